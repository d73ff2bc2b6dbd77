//! A ring file at one moment, and the copying of its parts.

use super::runs::Runs;
use super::source::{Activity, Source};
use crate::model::error::Error;
use crate::ring::directory::Section;
use crate::ring::header::FileHeader;
use crate::ring::region::Region;
use crate::ring::site_table::SiteTable;
use crate::ring::slots::Slot;
use gpulog_protocol::file::{self, Geometry};
use gpulog_protocol::slot;
use std::io;

#[derive(Debug)]
pub(super) struct Ring {
    pub(super) file: FileHeader,
    pub(super) cells: Source,
    pub(super) activity: Activity,
    /// Whether kernels could write to it as it was read, so that a hole may be a record on its way.
    pub(super) live: bool,
    /// A copy of all that stands before the cells.
    pub(super) tables: Region,
    /// The same for its trail.
    pub(super) trail: Option<Region>,
    pub(super) runs: Runs,
    /// Where the messages start that the program had not written out, if it never will.
    pub(super) unwritten_from: Option<u64>,
    /// The failures in the slots, oldest first, and their sequence numbers.
    pub(super) failures: Vec<Error>,
    pub(super) sequences: Vec<u64>,
}

/// A copy of the header.
pub(super) fn read_words(source: &Source) -> io::Result<Region> {
    let words = Region::anonymous(file::HEADER_BYTES)?;
    source.copy_to(&words, 0..file::HEADER_BYTES, Activity::AtRest)?;
    Ok(words)
}

/// Brings the copy of the tables up to date. A slot that the file's end cuts is left out: its values would be wrong.
pub(super) fn copy_tables(source: &Source, geometry: Geometry, tables: &Region) -> io::Result<()> {
    let slots = (source.length()?.saturating_sub(geometry.slots_at()) / slot::SLOT_BYTES).min(geometry.slots);
    source.copy_to(tables, 0..geometry.slots_at() + slots * slot::SLOT_BYTES, Activity::AtRest)
}

/// A copy of the trail, unless there is none or the file's end cuts it.
pub(super) fn copy_trail(source: &Source, file: &FileHeader) -> io::Result<Option<Region>> {
    let Some(at) = file.section_at(Section::TRAIL) else { return Ok(None) };
    if source.length()? < at + Section::TRAIL.bytes {
        return Ok(None);
    }
    let copy = Region::anonymous(Section::TRAIL.bytes)?;
    source.copy_part(&copy, at)?;
    Ok(Some(copy))
}

/// The failures that the slots hold, freed or not, oldest first.
pub(super) fn read_failures(tables: &Region, file: &FileHeader, sites: &mut SiteTable) -> Vec<(u64, Error)> {
    let (slots, at) = (file.geometry.slots, file.geometry.slots_at());
    let whole = |index: u64| tables.get(at + index * slot::SLOT_BYTES + slot::WHOLE).checked_sub(1);
    let mut sequences: Vec<u64> = (0..slots).filter_map(|index| whole(index).filter(|n| n % slots == index)).collect();
    sequences.sort_unstable();
    sequences.into_iter().map(|sequence| (sequence, Slot::new(tables, file, sequence).read(sites))).collect()
}

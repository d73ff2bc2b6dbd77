//! A ring file at one moment: its header, tables and errors, and what its counts say is missing.

use super::replay::Replay;
use super::runs::Runs;
use super::source::{Source, Window};
use super::state::{self, State};
use super::summary::{LAST_KERNELS, Summary};
use crate::drain::losses::COUNTED;
use crate::error::{Error, ErrorKind};
use crate::event::{Event, LossCause, Lost};
use crate::origin::Origin;
use crate::ring::header::FileHeader;
use crate::ring::lock::Lock;
use crate::ring::reader::Reader;
use crate::ring::region::Region;
use crate::ring::site_table::SiteTable;
use crate::ring::slots::Slot;
use crate::settings::{self, OnThrow, WhenFull};
use crate::wording::{Count, Grouped};
use gpulog_protocol::file::{self, Geometry};
use gpulog_protocol::record::CELL_BYTES;
use gpulog_protocol::{WIRE_VERSION, slot};
use std::io;
use std::sync::Arc;

/// A live ring of up to this many bytes is copied at once, so that a slow reader still sees one moment.
const FROZEN_BYTES: u64 = 64 << 20;
/// No ring gets this far, and sums of positions below it can't overflow.
const MAX_POSITION: u64 = 1 << 62;

#[derive(Debug)]
pub(super) struct Ring {
    pub(super) file: FileHeader,
    pub(super) cells: Source,
    /// Whether `cells` may be changing.
    pub(super) changing: bool,
    /// A copy of all that stands before the cells.
    pub(super) tables: Region,
    pub(super) runs: Runs,
    /// Where the messages start that the program had not written out, if it never will.
    pub(super) unwritten_from: Option<u64>,
    /// The failures in the slots, oldest first, with their sequence numbers.
    pub(super) failures: Vec<(u64, Error)>,
}

/// A copy of the header.
pub(super) fn read_words(source: &Source) -> io::Result<Region> {
    let words = Region::anonymous(file::HEADER_BYTES)?;
    source.copy_to(&words, 0..file::HEADER_BYTES, false)?;
    Ok(words)
}

fn read_text(words: &Region, offset: u64) -> String {
    let bytes = words.copy(offset, file::TEXT_BYTES);
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

fn read_header(words: &Region, length: u64) -> io::Result<FileHeader> {
    if length >= CELL_BYTES && words.get(file::VERSION) != u64::from(WIRE_VERSION) {
        return Err(super::other_version("ring file", words.get(file::VERSION), WIRE_VERSION));
    }
    if length < file::HEADER_BYTES {
        return Err(super::cut_in_header());
    }
    let [site_bytes, marks, slots, ring_cells] =
        [file::SITE_BYTES, file::MARK_COUNT, file::SLOT_COUNT, file::RING_CELLS].map(|offset| words.get(offset));
    let geometry = Geometry { site_bytes, marks, slots, ring_cells };
    if !geometry.is_valid() {
        return Err(io::Error::other(format!(
            "the header is damaged: {site_bytes} bytes of sites, {marks} marks, {slots} error slots and \
             {ring_cells} cells are not within a ring file's limits"
        )));
    }
    let number = |offset: u64| u32::try_from(words.get(offset)).ok();
    let mut policies = settings::WHEN_FULL.iter().map(|&(_, policy)| policy);
    Ok(FileHeader {
        geometry,
        start: Some(words.get(file::START)).filter(|&start| start < MAX_POSITION).unwrap_or(0),
        when_full: policies.find(|&policy| policy as u64 == words.get(file::WHEN_FULL)).unwrap_or_default(),
        on_throw: if words.get(file::ON_THROW) == OnThrow::Exit as u64 { OnThrow::Exit } else { OnThrow::Trap },
        created: words.get(file::CREATED),
        clock_offset: words.get(file::CLOCK_OFFSET),
        origin: Arc::new(Origin {
            program: read_text(words, file::PROGRAM),
            host: read_text(words, file::HOST),
            pid: number(file::PID).unwrap_or(0),
            rank: number(file::RANK),
            device: number(file::DEVICE),
            device_name: read_text(words, file::DEVICE_NAME),
        }),
    })
}

/// Brings the copy of the tables up to date. A slot that the file's end cuts is left out: its values would be wrong.
pub(super) fn copy_tables(source: &Source, geometry: Geometry, tables: &Region) -> io::Result<()> {
    let slots = (source.length()?.saturating_sub(geometry.slots_at()) / slot::SLOT_BYTES).min(geometry.slots);
    source.copy_to(tables, geometry.sites_at()..geometry.slots_at() + slots * slot::SLOT_BYTES, false)
}

/// The failures that the slots hold, freed or not, oldest first.
pub(super) fn read_failures(tables: &Region, file: &FileHeader, sites: &mut SiteTable) -> Vec<(u64, Error)> {
    let (slots, at) = (file.geometry.slots, file.geometry.slots_at());
    let whole = |index: u64| tables.get(at + index * slot::SLOT_BYTES + slot::WHOLE).checked_sub(1);
    let mut sequences: Vec<u64> = (0..slots).filter_map(|index| whole(index).filter(|n| n % slots == index)).collect();
    sequences.sort_unstable();
    sequences.into_iter().map(|sequence| (sequence, Slot::new(tables, file, sequence).read(sites))).collect()
}

impl Ring {
    pub(super) fn survey(source: Source, progress: &mut dyn FnMut(u64)) -> io::Result<(Arc<Ring>, Summary)> {
        // Before the header: a `Logger` sets its last state, and only then lets go of the lock.
        let in_use = if let Source::File(log) = &source { Lock::is_held(log) } else { Some(true) };
        let (length, words) = (source.length()?, read_words(&source)?);
        let file = read_header(&words, length)?;
        let geometry = file.geometry;
        let alive = match &source {
            Source::File(log) if in_use != Some(true) => state::is_alive(log, file.origin.pid, file.created),
            _ => in_use,
        };
        let (mut cells, mut changing) = (source.clone(), in_use != Some(false));
        if changing && geometry.ring_cells * CELL_BYTES <= FROZEN_BYTES {
            let copy = Region::anonymous(geometry.file_bytes())?;
            source.copy_to(&copy, geometry.ring_at()..geometry.file_bytes(), true)?;
            (cells, changing) = (Source::Memory(copy), false);
        }
        let plausible = |position: &u64| (file.start..MAX_POSITION).contains(position);
        let read_to = Some(words.get(file::POSITION)).filter(plausible).unwrap_or(file.start);
        let window = Window::new(cells.clone(), changing)?;
        let present = (length.saturating_sub(geometry.ring_at()) / CELL_BYTES).min(geometry.ring_cells);
        let runs = Runs::find(&Reader::new(&window, geometry), present, read_to, progress);
        window.check()?;
        // After the cells, so that they explain every record.
        let tables = Region::anonymous(geometry.ring_at())?;
        copy_tables(&source, geometry, &tables)?;
        let mut sites = SiteTable::new(tables.clone(), geometry);
        let failures = read_failures(&tables, &file, &mut sites);

        let mut summary = Summary::new(Arc::clone(&file.origin), file.created);
        let trapped = file.on_throw == OnThrow::Trap && !failures.is_empty();
        summary.state = if trapped { State::Faulted } else { State::of_ring(words.get(file::STATE), alive) };
        summary.in_use = in_use == Some(true);
        let freed = words.get(file::LIMIT).checked_sub(geometry.ring_cells).filter(plausible);
        let unwritten_from = freed.filter(|&freed| freed <= read_to && alive != Some(true));
        let ring = Arc::new(Ring { file, cells, changing, tables, runs, unwritten_from, failures });

        let mut replay = Replay::new(Arc::clone(&ring), 0)?.counting_below(read_to);
        while let Some(event) = replay.next()? {
            summary.note(&event);
        }
        (summary.last_kernels, summary.unwritten) = (sites.last_kernels(LAST_KERNELS), replay.unwritten);
        summary.last_launch = sites.launches().last().map(|(mark, _)| mark.launch);
        let mut closing = ring.count_losses(&mut summary, &words, &read_words(&source)?, replay.counted);
        if length < geometry.file_bytes() {
            summary.incomplete = true;
            let (has, of) = (Grouped(length), Grouped(geometry.file_bytes()));
            closing.push(Event::Notice(format!("the file is incomplete: it has {has} of its {of} bytes")));
        }
        closing.extend(ring.closing_errors(&mut summary, &words, &replay).map(Event::Error));
        closing.iter().for_each(|event| summary.note(event));
        summary.closing = closing;
        Ok((ring, summary))
    }

    /// The losses that have no place among the records. `words` is the header from before the cells were read, and
    /// `later` from after; the drain had read `held_read` of the messages that the ring holds.
    fn count_losses(&self, summary: &mut Summary, words: &Region, later: &Region, held_read: u64) -> Vec<Event> {
        let overwrites = self.file.when_full == WhenFull::Overwrite;
        let holes: u64 = summary.losses.iter().map(|lost| lost.count).sum();
        let sent = if overwrites { words.get(file::SENT).saturating_sub(holes) } else { 0 };
        if self.runs.floor > self.file.start {
            let read_and_gone = words.get(file::DELIVERED).saturating_sub(held_read);
            summary.overwritten = read_and_gone.max(sent.saturating_sub(summary.messages)).max(1);
        }
        let never_read = sent.saturating_sub(later.get(file::DELIVERED)).saturating_sub(summary.messages - held_read);
        let mirrors = COUNTED.into_iter().zip((file::LOST..).step_by(8).map(|offset| words.get(offset)));
        let mut counts: Vec<(LossCause, u64)> = mirrors.filter(|&(_, count)| count != 0).collect();
        if overwrites {
            counts.insert(0, (LossCause::Overwritten, never_read));
        }
        counts.push((LossCause::Incomplete, 0));
        // Mirrors lag, and the drain may have had the device's exact counts.
        let known = counts.iter().fold(holes, |sum, &(_, count)| sum.saturating_add(count));
        counts[0].1 = counts[0].1.saturating_add(words.get(file::REPORTED_LOST).saturating_sub(known));
        counts.push((LossCause::Slow, words.get(file::UNWRITTEN)));
        let lost = |(cause, count)| Event::Lost(Lost::new(cause, count, false, &self.file.origin));
        counts.into_iter().filter(|&(_, count)| count != 0).map(lost).collect()
    }

    /// The errors that have no slot.
    fn closing_errors(&self, summary: &mut Summary, words: &Region, replay: &Replay) -> impl Iterator<Item = Error> {
        let mut errors = Vec::new();
        let (unlisted, fault) = (words.get(file::UNLISTED), read_text(words, file::FAULT));
        if unlisted != 0 {
            let text = format!("{} failed with no error slot free to say more", Count(unlisted, "thread"));
            errors.push(Error::new(ErrorKind::Throw, text));
            errors[0].details_mut().count = unlisted;
        }
        let fault = Some(fault).filter(|fault| !fault.is_empty() && summary.state == State::Faulted);
        match (summary.errors.last_mut(), fault) {
            (Some(last), fault) if self.file.on_throw == OnThrow::Trap => last.details_mut().driver_error = fault,
            (_, Some(fault)) => {
                let mut error = Error::new(ErrorKind::Fault, fault.clone());
                let details = error.details_mut();
                details.driver_error = Some(fault);
                details.last_messages = replay.recent.before(None);
                details.last_kernels.clone_from(&summary.last_kernels);
                errors.push(error);
            }
            (_, None) => {}
        }
        errors.iter_mut().for_each(|error| error.details_mut().origin = Some(Arc::clone(&self.file.origin)));
        errors.into_iter()
    }
}

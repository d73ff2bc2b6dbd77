//! The section `nans`: a queue in which the scans of `--nans` put their findings, and then the report.

use super::directory::Section;
use super::last_words;
use super::region::Region;
use super::trail::sections::TrailSections;
use crate::model::batch::{Batch, BatchExt};
use crate::model::event::Event;
use crate::model::nan::FirstNan;
use crate::recording::decoder::Decoder;
use crate::recording::encoder::Encoder;

/// The queue's length. Only the process itself reads it.
pub const QUEUE_ENTRIES: u64 = 8192;
/// The size of an entry.
pub const FINDING_BYTES: u64 = 64;
/// Two halves like those of the last words.
const HALVES: u64 = QUEUE_ENTRIES * FINDING_BYTES;
/// The first half's number, which is stored last. A section gets one report at the most.
pub(crate) const IS_WRITTEN: u64 = HALVES;

fn halves(section: &Region) -> Region {
    section.part(HALVES, Section::NANS.bytes - HALVES)
}

/// Stores the report, if the file has the section and the report fits.
pub fn write(sections: &TrailSections, nan: &FirstNan) {
    let Some(halves) = sections.get(Section::NANS).as_ref().map(halves) else { return };
    let mut encoder = Encoder::new(nan.origin(), 0);
    encoder.write(&Batch::starting_with(Event::Nan(nan.clone())));
    if encoder.pending_bytes() <= last_words::room_in(&halves) {
        last_words::write(&halves, encoder.pending_frames());
    }
}

/// The report, if there is one.
pub(crate) fn read(sections: Option<&TrailSections>) -> Option<FirstNan> {
    let (frames, mut events) = (last_words::read(&halves(&sections?.get(Section::NANS)?)), Vec::new());
    Decoder::default().decode_all(&frames, &mut events).ok()?;
    if let Some(Event::Nan(nan)) = events.pop() { Some(nan) } else { None }
}

//! The part of a ring file's header that describes it.

use super::region::{Memory, Region};
use crate::model::event::LossCause;
use crate::model::origin::Origin;
use crate::model::records::Calibration;
use crate::model::settings::{OnThrow, WhenFull};
use gpulog_protocol::control::LOST_CAUSES;
use gpulog_protocol::file::{self, Geometry};
use gpulog_protocol::trail;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

/// What a ring file says about itself. The process that made the file keeps its own copy, and never reads it back.
#[derive(Clone, Debug)]
pub struct FileHeader {
    /// The sizes of its parts.
    pub geometry: Geometry,
    /// Whether a trail follows them.
    pub has_trail: bool,
    /// Whether last words follow that.
    pub has_last_words: bool,
    /// The position of the first record.
    pub start: u64,
    /// What writers do when the ring is full.
    pub when_full: WhenFull,
    /// What a failure does.
    pub on_throw: OnThrow,
    /// When it was made, in nanoseconds since 1970.
    pub created: u64,
    /// Added to the device's clock, wrapping, it gives nanoseconds since 1970.
    pub clock_offset: u64,
    /// Whose it is.
    pub origin: Arc<Origin>,
}

/// The causes of loss that writers count, in the order of their counters.
pub const COUNTED: [LossCause; LOST_CAUSES as usize] =
    [LossCause::RingFull, LossCause::TooLarge, LossCause::SiteTableFull];

/// The lower bounds of those counts that writers mirror in the header.
pub fn mirrored_losses(header: &Region) -> [u64; COUNTED.len()] {
    std::array::from_fn(|cause| header.get(file::LOST + cause as u64 * 8))
}

impl FileHeader {
    /// How the device's clock reads by this header alone.
    pub(crate) fn clock(&self) -> Calibration {
        Calibration { offset: self.clock_offset, earliest: 0 }
    }

    /// The trail's size, or zero.
    fn trail_bytes(&self) -> u64 {
        if self.has_trail { trail::BYTES } else { 0 }
    }

    fn last_words_bytes(&self) -> u64 {
        if self.has_last_words { file::LAST_WORDS_BYTES } else { 0 }
    }

    pub(crate) fn last_words_at(&self) -> u64 {
        self.geometry.file_bytes() + self.trail_bytes()
    }

    /// The file's size.
    pub fn bytes(&self) -> u64 {
        self.last_words_at() + self.last_words_bytes()
    }

    /// The trail in a mapping of the whole file.
    pub fn trail_in(&self, region: &Region) -> Option<Region> {
        self.has_trail.then(|| region.part(self.geometry.file_bytes(), trail::BYTES))
    }

    /// Sets up a zeroed file.
    pub fn write(&self, region: &Region) {
        let Geometry { site_bytes, marks, slots, ring_cells } = self.geometry;
        let origin = &self.origin;
        for (offset, value) in [
            (file::VERSION, file::CURRENT_VERSION.into()),
            (file::SITE_BYTES, site_bytes),
            (file::MARK_COUNT, marks),
            (file::SLOT_COUNT, slots),
            (file::RING_CELLS, ring_cells),
            (file::START, self.start),
            (file::WHEN_FULL, self.when_full as u64),
            (file::ON_THROW, self.on_throw as u64),
            (file::PID, origin.pid.into()),
            (file::RANK, origin.rank.map_or(file::NONE, u64::from)),
            (file::DEVICE, origin.device.map_or(file::NONE, u64::from)),
            (file::CREATED, self.created),
            (file::CLOCK_OFFSET, self.clock_offset),
            (trail::IN_HEADER, self.trail_bytes()),
            (file::LAST_WORDS, self.last_words_bytes()),
            (file::LIMIT, self.start + ring_cells),
            (file::POSITION, self.start),
        ] {
            region.set(offset, value);
        }
        write_text(region, file::PROGRAM, &origin.program);
        write_text(region, file::HOST, &origin.host);
        write_text(region, file::DEVICE_NAME, &origin.device_name);
        // Last, so that another process never takes half a header for a whole one.
        region.store(0, file::MAGIC, Release);
    }
}

/// One of the header's texts.
pub(crate) fn read_text(words: &Region, offset: u64) -> String {
    let bytes = words.copy(offset, file::TEXT_BYTES);
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// Stores one of the header's texts, cut to its room.
pub(crate) fn write_text(region: &Region, offset: u64, text: &str) {
    let mut bytes = [0; file::TEXT_BYTES as usize];
    let length = text.floor_char_boundary(bytes.len());
    bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
    region.set_bytes(offset, &bytes);
}

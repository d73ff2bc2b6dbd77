//! The ring file as the drain's parts share it, with what they have learnt from it so far.

use super::clock::Calibrator;
use crate::driver::Clock;
use crate::launch_tracker::LaunchTracker;
use gpulog_log::model::settings::{OnThrow, WhenFull};
use gpulog_log::ring::header::FileHeader;
use gpulog_log::ring::recent::Recent;
use gpulog_log::ring::region::Region;
use gpulog_log::ring::site_table::SiteTable;
use gpulog_log::ring::slots::Slot;
use gpulog_process::clock::unix_nanos;
use gpulog_protocol::file;
use std::sync::Arc;

#[derive(Debug)]
pub(super) struct LiveRing {
    pub(super) file: FileHeader,
    pub(super) region: Region,
    pub(super) sites: SiteTable,
    pub(super) tracker: Option<Arc<dyn LaunchTracker>>,
    pub(super) clock: Calibrator,
    pub(super) recent: Recent,
}

impl LiveRing {
    pub(super) fn new(
        file: FileHeader,
        region: Region,
        clock: Clock,
        tracker: Option<Arc<dyn LaunchTracker>>,
    ) -> LiveRing {
        let sites = SiteTable::new(region.clone(), file.geometry).with_trail(file.trail_in(&region));
        LiveRing { file, region, sites, tracker, clock: Calibrator::new(clock), recent: Recent::default() }
    }

    pub(super) fn overwrites(&self) -> bool {
        self.file.when_full == WhenFull::Overwrite
    }

    pub(super) fn traps(&self) -> bool {
        self.file.on_throw == OnThrow::Trap
    }

    pub(super) fn slot(&self, sequence: u64) -> Slot<'_> {
        Slot::new(&self.region, &self.file, sequence)
    }

    /// Something that the device stamped with `device_time` has arrived since the wall clock read `absent_at`.
    pub(super) fn calibrate(&mut self, device_time: u64, absent_at: u64) {
        self.clock.observe(device_time, absent_at, unix_nanos());
        let offset = self.clock.calibration().offset;
        if self.file.clock_offset != offset {
            self.file.clock_offset = offset;
            self.region.set(file::CLOCK_OFFSET, offset);
        }
    }
}

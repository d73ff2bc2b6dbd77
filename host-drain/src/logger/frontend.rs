//! A `Logger` that a front end makes for a program which has not asked for one, and what that front end needs of it.

use super::core::Core;
use crate::delivery::output::Output;
use crate::delivery::waiting;
use crate::launch_tracker::LaunchTracker;
use gpulog_log::model::event::Event;
use gpulog_log::model::origin::Origin;
use gpulog_log::model::settings::LineFormat;
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::trail::sections::TrailSections;
use gpulog_protocol::file;
use gpulog_protocol::filter::Filter;
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

/// The parts that a front end supplies. Its `Logger` must not stop the program, so a recording or an exporter that
/// can't be started gives a notice, and no error.
pub trait Frontend: Debug + Send + Sync {
    /// The output that takes the console's place.
    fn console(&self, format: LineFormat) -> Box<dyn Output>;

    /// Whether its ring files get this one of [`Section::DETAILS`].
    fn wants(&self, section: Section) -> bool;

    /// The tracker that fills `trail`, whose sections in a new ring file are zeroed.
    fn track_launches(&self, trail: TrailSections) -> Arc<dyn LaunchTracker>;
}

impl Core {
    /// What its front end's [`track_launches`](Frontend::track_launches) returned.
    pub fn tracker(&self) -> Option<&Arc<dyn LaunchTracker>> {
        self.tracker.as_ref()
    }

    /// Whose events it has.
    pub fn origin(&self) -> &Arc<Origin> {
        &self.file.origin
    }

    /// Gives every consumer an event of the front end's. It does not wait for them.
    pub fn send(&self, event: Event) {
        self.drain.lock().fanout.send(event);
    }

    /// The filter that is in force.
    pub fn filter(&self) -> Filter {
        self.attached.lock().modules.filter().clone()
    }

    /// The first word of the gate that a module gets when it is attached.
    pub fn gate_of_macros(&self) -> u64 {
        self.attached.lock().modules.gate()
    }

    /// Keeps the ring file when the `Logger` ends, for another process to judge and remove.
    pub fn hand_over_file(&self) {
        self.evidence.is_left_to_others.store(true, Release);
    }

    /// Whether a kernel has trapped or faulted.
    pub fn has_faulted(&self) -> bool {
        self.drain.lock().has_stopped()
    }

    /// Whether no kernel has printed or failed yet. It takes no lock.
    #[inline]
    pub fn is_untouched(&self) -> bool {
        let geometry = self.file.geometry;
        [geometry.sites_at(), geometry.slots_at(), file::PASSED_ON].iter().all(|&at| self.memory.region.get(at) == 0)
    }

    /// The position up to which the ring has been read.
    pub fn position(&self) -> u64 {
        self.drain.lock().position()
    }

    /// Whether the drain has met a failure or a hole, which only a flush with the driver's help can settle.
    pub fn needs_driver(&self) -> bool {
        let drain = self.drain.lock();
        drain.has_errors() || drain.stands_at_a_hole()
    }

    /// Waits until the console has written all that was read, however slow its reader is.
    pub fn await_console(&self) {
        waiting::outwait_console(&self.outputs());
    }
}

//! Captured assertions whose threads wait for the front end. Such a slot is *held*: it is no error yet. Either its
//! threads exit, and it is reported once its launch has ended, or the holding stops and it is a failure like any other.

use super::{Failures, Stage};
use crate::delivery::fanout::Fanout;
use crate::drain::live_ring::LiveRing;
use gpulog_log::model::error::{Error, ErrorExt};
use gpulog_log::model::event::Event;
use gpulog_log::model::trail::{Text, Trail};
use gpulog_log::ring::errors;
use gpulog_log::ring::slots::Slot;
use gpulog_protocol::file;
use std::sync::Arc;

/// What is known of an assertion whose threads exit.
#[derive(Clone, Debug)]
pub struct Exit {
    /// The launches as they stood while the threads waited.
    pub trail: Arc<Trail>,
    /// The kernel's name in the file's trail, if it is certain.
    pub kernel: Text,
    /// The threads that have failed so far.
    pub count: u64,
    /// Whether those are known to be of this launch alone.
    pub is_count_whole: bool,
    /// Whether the launch is known to have ended.
    pub has_ended: bool,
    /// When the last of them waited, on the device's clock. A graph's next replay has the same launch number.
    pub last_seen: u64,
}

impl Failures {
    pub(crate) fn start_holding(&mut self, may_exit: bool, ring: &LiveRing) {
        self.holds = true;
        ring.region.set(file::ASSERTIONS_EXIT_BELOW, if may_exit { u64::MAX } else { 0 });
    }

    fn is_held(&self, sequence: u64, ring: &LiveRing) -> bool {
        let slot = ring.slot(sequence);
        self.holds && !self.stages.contains_key(&sequence) && slot.is_whole() && slot.is_captured()
    }

    /// Whether a slot is for the front end to decide on or to report.
    pub(super) fn is_left_to_frontend(&self, sequence: u64, ring: &LiveRing) -> bool {
        matches!(self.stages.get(&sequence), Some(Stage::Exiting(_))) || self.is_held(sequence, ring)
    }

    /// The oldest slot that is held, and its failure with no trail.
    pub(crate) fn next_held(&self, ring: &mut LiveRing) -> Option<(u64, Error)> {
        let mut in_use = self.freed..self.freed + ring.file.geometry.slots;
        let sequence = in_use.find(|&sequence| self.is_held(sequence, ring))?;
        Some((sequence, Slot::new(&ring.region, &ring.file, sequence).read_without_trail(&mut ring.sites)))
    }

    /// Notes that a held slot's threads exit, or what has been learnt since. False if it is too late for that.
    pub(crate) fn note_exit(&mut self, sequence: u64, exit: &Exit, ring: &LiveRing) -> bool {
        if !self.is_left_to_frontend(sequence, ring) || sequence < self.freed {
            return false;
        }
        let is_exact = exit.is_count_whole && exit.has_ended;
        ring.slot(sequence).write_exit(exit.kernel, is_exact.then_some(exit.count));
        self.stages.insert(sequence, Stage::Exiting(exit.clone()));
        true
    }

    /// The threads that have found no slot, and that no report has counted.
    pub(crate) fn unlisted_since_report(&self, ring: &LiveRing) -> u64 {
        ring.region.get(file::UNLISTED).saturating_sub(self.unlisted_returned)
    }

    /// Announces and frees those of these slots whose threads exit. `position` is the drain's.
    pub(crate) fn report_exits(
        &mut self,
        sequences: &[u64],
        position: u64,
        ring: &mut LiveRing,
        fanout: &mut Fanout,
    ) -> Vec<Error> {
        let (mut reported, mut launches) = (Vec::new(), Vec::new());
        for &sequence in sequences {
            let Some(Stage::Exiting(exit)) = self.stages.get(&sequence) else { continue };
            let exit = exit.clone();
            let mut error = Slot::new(&ring.region, &ring.file, sequence).read_without_trail(&mut ring.sites);
            let printed = error.message().map(|failed| self.final_prints.printed_before(failed, ring));
            errors::add_printed(&mut error, printed.unwrap_or_default());
            errors::add_trail(&mut error, exit.trail);
            errors::add_last_messages(&mut error, &ring.recent);
            let details = error.details_mut();
            details.count = details.count.max(exit.count);
            details.unlisted = self.unlisted_since_report(ring);
            self.unlisted_returned += details.unlisted;
            self.stages.insert(sequence, Stage::Returned);
            self.final_prints.note_report(&error);
            fanout.send(Event::Error(error.clone()));
            launches.extend(error.launch().map(|launch| (launch, exit.last_seen)));
            reported.push(error);
        }
        // Only now, since one launch may have failed in several places.
        for (launch, until) in launches {
            self.final_prints.end_launch(launch, until, position, ring, fanout);
        }
        self.free_returned(ring);
        reported
    }

    /// No thread exits from now on. The exits from the slot `stuck` on are taken back, and the others are reported.
    pub(crate) fn stop_holding(&mut self, stuck: Option<u64>, position: u64, ring: &mut LiveRing, fanout: &mut Fanout) {
        if !self.holds {
            return;
        }
        let first_trapped = stuck.unwrap_or_else(|| self.next_unannounced());
        self.report_exits(&Vec::from_iter(self.freed..first_trapped), position, ring, fanout);
        self.stages.retain(|_, stage| !matches!(stage, Stage::Exiting(_)));
        (self.holds, self.is_ended_by_frontend) = (false, stuck.is_some());
        ring.region.update(file::ASSERTIONS_EXIT_BELOW, |below| Some(below.min(first_trapped)));
    }
}

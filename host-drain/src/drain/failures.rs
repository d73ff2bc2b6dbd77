//! Kernels' failures: announcing each at once, returning it once, and knowing when its count is exact.

mod held;

pub use held::Exit;

use super::final_prints::FinalPrints;
use super::live_ring::LiveRing;
use crate::delivery::fanout::Fanout;
use crate::driver::control::Tally;
use crate::driver::{DriverError, DriverErrorKind};
use gpulog_log::model::error::{Error, ErrorExt};
use gpulog_log::model::event::Event;
use gpulog_log::model::message::Message;
use gpulog_log::ring::errors::{self, Errors, Fault};
use gpulog_log::ring::region::Memory;
use gpulog_log::ring::slots::Slot;
use gpulog_protocol::file;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

/// A failure is announced once its count has stood still this long, the messages before it are out, and the streams
/// have been polled since,
const SETTLE: Duration = Duration::from_millis(3);
/// or after this long in any case.
const ANNOUNCE_BY: Duration = Duration::from_millis(100);
/// The launches that are remembered to have had an error returned while they may have been running.
const MAX_UNFINISHED: usize = 1_024;

#[derive(Debug, Default)]
pub(super) struct Failures {
    /// The ring file, if there is one.
    path: Option<PathBuf>,
    /// The sequence number of the oldest slot in use.
    freed: u64,
    /// The slots from there on that were announced.
    stages: BTreeMap<u64, Stage>,
    /// The slot that the last step found empty, and the wall clock before that step.
    empty: Option<(u64, u64)>,
    /// The next slot, once it is whole.
    settling: Option<Settling>,
    /// For each launch whose error was returned before it was known to have ended, that error's slot. Its later
    /// failures go to other slots.
    unfinished: BTreeMap<u64, u64>,
    /// Launches below this may have been dropped from those.
    forgotten_below: u64,
    unlisted_returned: u64,
    /// What ended the context. It is returned again and again.
    fault: Option<Fault>,
    fault_announced: bool,
    /// Whether a kernel has trapped or faulted.
    stopped: bool,
    /// Whether captured assertions are held. See `held`.
    holds: bool,
    /// Whether the front end has ended the context in the place of a trap.
    is_ended_by_frontend: bool,
    pub(super) final_prints: FinalPrints,
}

#[derive(Debug)]
enum Stage {
    /// With the messages from before it, which later ones may push out of the recent.
    Announced(Vec<Message>),
    /// Its threads exit, and its launch may still run.
    Exiting(Exit),
    Returned,
}

#[derive(Debug)]
struct Settling {
    seen_at: Instant,
    count: u64,
    counted_at: Instant,
}

/// What the driver adds to the file, when errors are collected.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// The device's counts, by slot.
    pub(crate) tallies: Vec<Tally>,
    pub(crate) unlisted: Option<u64>,
    /// The launches of the slots below this sequence number had ended before the tallies were read,
    pub(crate) ended_below: u64,
    /// and so had this one.
    pub(crate) ended_launch: Option<u64>,
    /// Whether launches may share a number, as the replays of a graph do.
    pub(crate) launches_repeat: bool,
    /// A trap that left the context alive, as one on the CPU does.
    pub(crate) trap: Option<DriverError>,
}

impl Findings {
    fn tally(&self, sequence: u64) -> Option<&Tally> {
        let index = sequence.checked_rem(self.tallies.len() as u64)?;
        Some(&self.tallies[index as usize]).filter(|tally| tally.whole == sequence + 1)
    }

    fn has_ended(&self, sequence: u64) -> bool {
        self.tally(sequence).is_some_and(|tally| sequence < self.ended_below || Some(tally.launch) == self.ended_launch)
    }
}

/// What becomes of errors once they are collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Then {
    /// They are the next caller's too.
    StayPending,
    /// Their slots are freed.
    AreReturned,
}

fn fault_of(error: &DriverError) -> Fault {
    Fault { words: error.words.clone(), is_trap: error.kind == DriverErrorKind::Trap }
}

impl Failures {
    pub(super) fn new(path: Option<PathBuf>) -> Failures {
        Failures { path, ..Failures::default() }
    }

    fn next_unannounced(&self) -> u64 {
        (self.freed..).find(|sequence| !self.stages.contains_key(sequence)).unwrap_or(self.freed)
    }

    fn note_unfinished(&mut self, launch: u64, sequence: u64) {
        self.unfinished.entry(launch).or_insert(sequence);
        if self.unfinished.len() > MAX_UNFINISHED
            && let Some((oldest, _)) = self.unfinished.pop_first()
        {
            self.forgotten_below = self.forgotten_below.max(oldest + 1);
        }
    }

    pub(super) fn slots_freed(&self) -> u64 {
        self.freed
    }

    /// Whether the driver has reported a fault.
    pub(super) fn has_fault(&self) -> bool {
        self.fault.is_some()
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.stopped
    }

    /// Announces the failures that have settled. `began_at` is the wall clock from before this step of the drain, and
    /// `caught_up` says whether that step found no message to read.
    pub(super) fn watch(&mut self, began_at: u64, caught_up: bool, ring: &mut LiveRing, fanout: &mut Fanout) {
        loop {
            let sequence = self.next_unannounced();
            if !ring.slot(sequence).is_whole() {
                self.empty = Some((sequence, began_at));
                return;
            }
            let (now, count) = (Instant::now(), ring.slot(sequence).count());
            if let Some((_, empty_at)) = self.empty.take().filter(|&(empty, _)| empty == sequence) {
                ring.calibrate(ring.slot(sequence).time(), empty_at);
            }
            if self.is_left_to_frontend(sequence, ring) {
                return;
            }
            if self.settling.is_none() && ring.slot(sequence).ends_context() {
                ring.tracker.iter().for_each(|tracker| tracker.note_failure());
            }
            let awaits_poll = ring.tracker.as_ref().is_some_and(|tracker| tracker.awaits_poll());
            let settling = self.settling.get_or_insert(Settling { seen_at: now, count, counted_at: now });
            if settling.count != count {
                (settling.count, settling.counted_at) = (count, now);
            }
            let has_settled = caught_up && !awaits_poll && now - settling.counted_at >= SETTLE;
            if !has_settled && now - settling.seen_at < ANNOUNCE_BY {
                return;
            }
            self.read_failure(sequence, &Findings::default(), ring, fanout);
        }
    }

    /// The threads of a slot's launch that failed in its place, by the device's count, and whether that is all.
    fn count_of(&self, sequence: u64, findings: &Findings, ring: &LiveRing) -> Option<(u64, bool)> {
        let tally = findings.tally(sequence)?;
        let is_final = !ring.traps() && findings.has_ended(sequence) && tally.launch >= self.forgotten_below;
        let Some(&first) = self.unfinished.get(&tally.launch) else { return Some((tally.count, is_final)) };
        if findings.launches_repeat || findings.tally(first).is_none() {
            return Some((tally.count, false));
        }
        let since_first = (first.min(sequence)..=sequence).filter_map(|earlier| findings.tally(earlier));
        let same = since_first.filter(|earlier| (earlier.launch, earlier.key) == (tally.launch, tally.key));
        Some((same.fold(0, |all, earlier| all.saturating_add(earlier.count)), is_final))
    }

    /// Reads a slot, and announces it if that is the first time.
    fn read_failure(&mut self, sequence: u64, findings: &Findings, ring: &mut LiveRing, fanout: &mut Fanout) -> Error {
        let mut error = Slot::new(&ring.region, &ring.file, sequence).read(&mut ring.sites);
        let is_new = !self.stages.contains_key(&sequence);
        if is_new && error.message().is_some_and(|failed| self.final_prints.note_thread(failed, ring)) {
            error = Slot::new(&ring.region, &ring.file, sequence).read(&mut ring.sites);
        }
        errors::add_last_messages(&mut error, &ring.recent);
        let details = error.details_mut();
        (details.count, details.exact) = self.count_of(sequence, findings, ring).unwrap_or((details.count, false));
        if ring.traps() {
            self.stopped = true;
            errors::mark_faulted(&ring.region);
            details.kept_file.clone_from(&self.path);
        }
        match self.stages.get(&sequence) {
            Some(Stage::Announced(earlier)) if earlier.len() > details.last_messages.len() => {
                details.last_messages.clone_from(earlier)
            }
            Some(_) => {}
            None => {
                self.stages.insert(sequence, Stage::Announced(details.last_messages.clone()));
                self.settling = None;
                self.final_prints.note_report(&error);
                fanout.send(Event::Error(error.clone()));
            }
        }
        error
    }

    /// The context has ended. Only the first cause counts, and only if a kernel was that.
    pub(super) fn note_end(&mut self, cause: &DriverError, ring: &LiveRing) {
        if self.fault.is_none() && cause.is_fault() {
            self.stopped = true;
            let fault = fault_of(cause);
            let is_trap = fault.is_trap || self.is_ended_by_frontend;
            self.fault.insert(Fault { is_trap, ..fault }).write(&ring.region);
        }
    }

    /// Whether [`collect`](Self::collect) may find any.
    pub(super) fn has_errors(&self, ring: &LiveRing) -> bool {
        let mut whole = (self.freed..).take_while(|&sequence| ring.slot(sequence).is_whole());
        self.fault.is_some()
            || whole.any(|sequence| self.is_to_collect(sequence, ring))
            || (self.collects_unlisted(ring) && self.unlisted_since_report(ring) != 0)
    }

    /// For a slot that is whole.
    fn is_to_collect(&self, sequence: u64, ring: &LiveRing) -> bool {
        !matches!(self.stages.get(&sequence), Some(Stage::Returned)) && !self.is_left_to_frontend(sequence, ring)
    }

    /// Otherwise the threads with no slot are counted with a held assertion, or once their trap has come.
    fn collects_unlisted(&self, ring: &LiveRing) -> bool {
        !(self.holds && ring.traps())
    }

    pub(super) fn unlisted_returned(&self) -> u64 {
        self.unlisted_returned
    }

    /// Announces what is not announced yet, and returns all pending errors as one. `lost` is the number of messages
    /// that are lost so far.
    pub(super) fn collect(
        &mut self,
        findings: &Findings,
        then: Then,
        lost: u64,
        ring: &mut LiveRing,
        fanout: &mut Fanout,
    ) -> Option<Error> {
        let failures = self.collect_failures(findings, then, ring, fanout);
        let ever_unlisted = findings.unlisted.unwrap_or_else(|| ring.region.get(file::UNLISTED));
        let unlisted =
            if self.collects_unlisted(ring) { ever_unlisted.saturating_sub(self.unlisted_returned) } else { 0 };
        let fault = self.fault.clone().or_else(|| findings.trap.as_ref().map(fault_of));
        if self.holds && failures.is_empty() && unlisted == 0 {
            // Final prints alone show no trap here: an assertion may follow them whose threads exit.
            return None;
        }
        let mut errors = errors::assemble(&ring.file, &mut ring.sites, failures, unlisted, fault.clone());
        if let Some(error) = errors.unlisted.as_ref().filter(|_| then == Then::AreReturned) {
            self.unlisted_returned = ever_unlisted;
            fanout.send(Event::Notice(error.text().to_owned()));
        }
        if let Some(fault) = &fault {
            self.stopped = true;
            let is_explained = errors.fault.as_ref().is_none_or(Error::is_printed_trap);
            Fault { is_trap: is_explained, ..fault.clone() }.write(&ring.region);
            if let Some(error) = &mut errors.fault {
                self.announce_fault(error, ring, fanout);
            }
        }
        let mut error = as_one(errors)?;
        if fault.is_some() {
            error.details_mut().lost = lost;
            error.details_mut().kept_file.clone_from(&self.path);
        }
        Some(error)
    }

    fn collect_failures(
        &mut self,
        findings: &Findings,
        then: Then,
        ring: &mut LiveRing,
        fanout: &mut Fanout,
    ) -> Vec<Error> {
        let (first, mut failures) = (self.freed, Vec::new());
        for sequence in first..first + ring.file.geometry.slots {
            // The tally's word counts too, so that a stray write to the slot can't hide a failure.
            let is_whole = findings.tally(sequence).is_some() || ring.slot(sequence).is_whole();
            if !is_whole || !self.is_to_collect(sequence, ring) {
                continue;
            }
            let error = self.read_failure(sequence, findings, ring, fanout);
            if then == Then::AreReturned {
                self.stages.insert(sequence, Stage::Returned);
                if let Some(launch) = error.launch().filter(|_| !findings.has_ended(sequence)) {
                    self.note_unfinished(launch, sequence);
                }
            }
            failures.push(error);
        }
        self.free_returned(ring);
        failures
    }

    fn free_returned(&mut self, ring: &LiveRing) {
        while let Some(Stage::Returned) = self.stages.get(&self.freed) {
            self.stages.remove(&self.freed);
            self.freed += 1;
            // Acquired by a failing thread before it takes a slot; without it, it could write under the reads above.
            ring.region.store(file::SLOTS_FREED, self.freed, Release);
        }
    }

    fn announce_fault(&mut self, error: &mut Error, ring: &LiveRing, fanout: &mut Fanout) {
        errors::add_last_messages(error, &ring.recent);
        error.details_mut().kept_file.clone_from(&self.path);
        // A dead context's fault is announced once. On the CPU, each trap is new.
        if !self.fault_announced {
            self.final_prints.note_report(error);
            fanout.send(Event::Error(error.clone()));
        }
        self.fault_announced = self.fault.is_some();
    }
}

/// The first error, with the rest as its others.
fn as_one(Errors { mut failures, mut unlisted, fault }: Errors) -> Option<Error> {
    if let Some(first) = failures.first_mut() {
        first.details_mut().unlisted = unlisted.take().map_or(0, |error| error.count());
    }
    let mut all = failures.into_iter().chain(unlisted).chain(fault);
    let mut first = all.next()?;
    first.details_mut().others = all.collect();
    Some(first)
}

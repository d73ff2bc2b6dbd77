//! Kernels' failures: announcing each at once, returning it once, and knowing when its count is exact.

use super::Drain;
use crate::driver::control::Tally;
use crate::driver::{DriverError, DriverErrorKind};
use gpulog_log::model::error::{Error, ErrorExt};
use gpulog_log::model::event::Event;
use gpulog_log::model::message::Message;
use gpulog_log::model::settings::OnThrow;
use gpulog_log::ring::errors::{self, Errors, Fault};
use gpulog_log::ring::region::Memory;
use gpulog_log::ring::slots::Slot;
use gpulog_protocol::file;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

/// A failure is announced once its count has stood still this long, the messages before it are out, and the streams
/// have been looked at since,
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
    /// The slot that the last look found empty, and the wall clock before that look.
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
}

#[derive(Debug)]
enum Stage {
    /// With the messages from before it, which later ones may push out of the recent.
    Announced(Vec<Message>),
    Returned,
}

#[derive(Debug)]
struct Settling {
    seen_at: Instant,
    count: u64,
    counted_at: Instant,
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

impl Drain {
    fn slot(&self, sequence: u64) -> Slot<'_> {
        Slot::new(&self.region, &self.file, sequence)
    }

    fn traps(&self) -> bool {
        self.file.on_throw == OnThrow::Trap
    }

    pub(crate) fn slots_freed(&self) -> u64 {
        self.failures.freed
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.failures.stopped
    }

    /// A wait has succeeded in a process that uses graphs.
    pub(crate) fn note_wait_among_graphs(&mut self) {
        // In this order: a failure that is pending may be of any launch so far, and must keep its kernel.
        let newest = self.sites.newest_mark();
        if !self.has_errors() {
            self.region.set(file::MARKED_BEFORE_WAIT, newest);
        }
    }

    /// `began_at` is the wall clock from before this look.
    pub(super) fn watch_failures(&mut self, began_at: u64) {
        loop {
            let sequence = self.failures.next_unannounced();
            if !self.slot(sequence).is_whole() {
                self.failures.empty = Some((sequence, began_at));
                return;
            }
            let (now, count) = (Instant::now(), self.slot(sequence).count());
            if let Some((_, empty_at)) = self.failures.empty.take().filter(|&(empty, _)| empty == sequence) {
                self.calibrate(self.slot(sequence).time(), empty_at);
            }
            if self.failures.settling.is_none() && self.slot(sequence).ends_context() {
                self.tracker.iter().for_each(|tracker| tracker.note_failure());
            }
            let awaits_poll = self.tracker.as_ref().is_some_and(|tracker| tracker.awaits_poll());
            let settling = self.failures.settling.get_or_insert(Settling { seen_at: now, count, counted_at: now });
            if settling.count != count {
                (settling.count, settling.counted_at) = (count, now);
            }
            let has_settled = self.caught_up && !awaits_poll && now - settling.counted_at >= SETTLE;
            if !has_settled && now - settling.seen_at < ANNOUNCE_BY {
                return;
            }
            self.read_failure(sequence, &Findings::default());
        }
    }

    /// The threads of a slot's launch that failed in its place, by the device's count, and whether that is all.
    fn count_of(&self, sequence: u64, findings: &Findings) -> Option<(u64, bool)> {
        let tally = findings.tally(sequence)?;
        let is_final = !self.traps() && findings.has_ended(sequence) && tally.launch >= self.failures.forgotten_below;
        let Some(&first) = self.failures.unfinished.get(&tally.launch) else { return Some((tally.count, is_final)) };
        if findings.launches_repeat || findings.tally(first).is_none() {
            return Some((tally.count, false));
        }
        let since_first = (first.min(sequence)..=sequence).filter_map(|earlier| findings.tally(earlier));
        let same = since_first.filter(|earlier| (earlier.launch, earlier.key) == (tally.launch, tally.key));
        Some((same.fold(0, |all, earlier| all.saturating_add(earlier.count)), is_final))
    }

    /// Reads a slot, and announces it if that is the first time.
    fn read_failure(&mut self, sequence: u64, findings: &Findings) -> Error {
        let mut error = Slot::new(&self.region, &self.file, sequence).read(&mut self.sites);
        errors::add_last_messages(&mut error, &self.recent);
        let details = error.details_mut();
        (details.count, details.exact) = self.count_of(sequence, findings).unwrap_or((details.count, false));
        if self.traps() {
            self.failures.stopped = true;
            errors::mark_faulted(&self.region);
            details.kept_file.clone_from(&self.failures.path);
        }
        match self.failures.stages.get(&sequence) {
            Some(Stage::Announced(earlier)) if earlier.len() > details.last_messages.len() => {
                details.last_messages.clone_from(earlier)
            }
            Some(_) => {}
            None => {
                self.failures.stages.insert(sequence, Stage::Announced(details.last_messages.clone()));
                self.failures.settling = None;
                self.fanout.send(Event::Error(error.clone()));
            }
        }
        error
    }

    /// The context has ended. Only the first cause counts, and only if a kernel was that.
    pub(crate) fn note_end(&mut self, cause: &DriverError) {
        if self.failures.fault.is_none() && cause.is_fault() {
            self.failures.stopped = true;
            self.failures.fault.insert(fault_of(cause)).write(&self.region);
        }
    }

    /// Whether [`collect_errors`](Self::collect_errors) may find any.
    pub(crate) fn has_errors(&self) -> bool {
        let failures = &self.failures;
        failures.fault.is_some()
            || self.slot(failures.freed).is_whole()
            || self.region.get(file::UNLISTED) > failures.unlisted_returned
    }

    pub(crate) fn unlisted_returned(&self) -> u64 {
        self.failures.unlisted_returned
    }

    /// Announces what is not announced yet, and returns all pending errors as one.
    pub(crate) fn collect_errors(&mut self, findings: &Findings, then: Then) -> Option<Error> {
        let failures = self.collect_failures(findings, then);
        let ever_unlisted = findings.unlisted.unwrap_or_else(|| self.region.get(file::UNLISTED));
        let unlisted = ever_unlisted.saturating_sub(self.failures.unlisted_returned);
        let fault = self.failures.fault.clone().or_else(|| findings.trap.as_ref().map(fault_of));
        let mut errors = errors::assemble(&self.file, &mut self.sites, failures, unlisted, fault.clone());
        if let Some(error) = errors.unlisted.as_ref().filter(|_| then == Then::AreReturned) {
            self.failures.unlisted_returned = ever_unlisted;
            self.notice(error.text().to_owned());
        }
        if let Some(fault) = &fault {
            self.failures.stopped = true;
            Fault { is_trap: errors.fault.is_none(), ..fault.clone() }.write(&self.region);
            errors.fault.iter_mut().for_each(|error| self.announce_fault(error));
        }
        let mut error = as_one(errors)?;
        if fault.is_some() {
            error.details_mut().lost = self.losses.total();
            error.details_mut().kept_file.clone_from(&self.failures.path);
        }
        Some(error)
    }

    fn collect_failures(&mut self, findings: &Findings, then: Then) -> Vec<Error> {
        let (first, mut failures) = (self.failures.freed, Vec::new());
        for sequence in first..first + self.file.geometry.slots {
            // The tally's word counts too, so that a stray write to the slot can't hide a failure.
            let is_whole = findings.tally(sequence).is_some() || self.slot(sequence).is_whole();
            if !is_whole || matches!(self.failures.stages.get(&sequence), Some(Stage::Returned)) {
                continue;
            }
            let error = self.read_failure(sequence, findings);
            if then == Then::AreReturned {
                self.failures.stages.insert(sequence, Stage::Returned);
                if let Some(launch) = error.launch().filter(|_| !findings.has_ended(sequence)) {
                    self.failures.note_unfinished(launch, sequence);
                }
            }
            failures.push(error);
        }
        while let Some(Stage::Returned) = self.failures.stages.get(&self.failures.freed) {
            self.failures.stages.remove(&self.failures.freed);
            self.failures.freed += 1;
            // Acquired by a failing thread before it takes a slot; without it, it could write under the reads above.
            self.region.store(file::SLOTS_FREED, self.failures.freed, Release);
        }
        failures
    }

    fn announce_fault(&mut self, error: &mut Error) {
        errors::add_last_messages(error, &self.recent);
        error.details_mut().kept_file.clone_from(&self.failures.path);
        // A dead context's fault is announced once. On the CPU, each trap is new.
        if !std::mem::replace(&mut self.failures.fault_announced, self.failures.fault.is_some()) {
            self.fanout.send(Event::Error(error.clone()));
        }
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

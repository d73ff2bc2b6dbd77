//! Kernels' failures: announcing each at once, and returning it once.

use super::Drain;
use crate::driver::control::Tally;
use crate::driver::{DriverError, DriverErrorKind};
use crate::error::{Error, ErrorKind};
use crate::event::{Event, Message};
use crate::ring::header::write_text;
use crate::ring::region::Memory;
use crate::ring::slots::Slot;
use crate::settings::OnThrow;
use crate::wording::Count;
use gpulog_protocol::file;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::{Duration, Instant};

/// A failure is announced once its count has stood still this long and the messages before it are out,
const SETTLE: Duration = Duration::from_millis(3);
/// or after this long in any case.
const ANNOUNCE_BY: Duration = Duration::from_millis(100);
/// The kernels that a fault lists.
const LAST_KERNELS: usize = 4;

#[derive(Debug)]
pub(super) struct Failures {
    /// The ring file, if there is one.
    path: Option<PathBuf>,
    /// The sequence number of the oldest slot in use.
    freed: u64,
    /// The slots from there on that were announced, with their last messages until they are returned.
    announced: BTreeMap<u64, Option<Vec<Message>>>,
    /// For the next slot, once it is whole: since when, and its count and since when that has stood.
    settling: Option<(Instant, u64, Instant)>,
    unlisted_returned: u64,
    /// What ended the context. It is returned again and again.
    fault: Option<DriverError>,
    fault_announced: bool,
    /// Whether a kernel has trapped or faulted.
    stopped: bool,
}

impl Failures {
    pub(super) fn new(path: Option<PathBuf>) -> Failures {
        Failures {
            path,
            freed: 0,
            announced: BTreeMap::new(),
            settling: None,
            unlisted_returned: 0,
            fault: None,
            fault_announced: false,
            stopped: false,
        }
    }

    fn next_unannounced(&self) -> u64 {
        (self.freed..).find(|sequence| !self.announced.contains_key(sequence)).unwrap_or(self.freed)
    }
}

/// What is known, beside the file, when errors are collected.
#[derive(Debug, Default)]
pub(crate) struct Ending {
    /// The device's exact counts, by slot; none without a synchronize or after a fault.
    pub(crate) tallies: Vec<Tally>,
    pub(crate) unlisted: Option<u64>,
    /// A trap that left the context alive, as one on the CPU does.
    pub(crate) trap: Option<DriverError>,
    /// Whether to leave the errors pending, for the next caller too.
    pub(crate) keep: bool,
}

impl Drain {
    fn slot(&self, sequence: u64) -> Slot<'_> {
        Slot::new(&self.region, &self.file, sequence)
    }

    pub(crate) fn slots_freed(&self) -> u64 {
        self.failures.freed
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.failures.stopped
    }

    pub(super) fn watch_failures(&mut self) {
        loop {
            let sequence = self.failures.next_unannounced();
            if !self.slot(sequence).is_whole() {
                return;
            }
            let (now, count) = (Instant::now(), self.slot(sequence).count());
            let (seen, last_count, still) = self.failures.settling.get_or_insert((now, count, now));
            if std::mem::replace(last_count, count) != count {
                *still = now;
            }
            if !((self.caught_up && now - *still >= SETTLE) || now - *seen >= ANNOUNCE_BY) {
                return;
            }
            self.read_failure(sequence, None);
        }
    }

    /// Reads a slot, and announces it if that is the first time.
    fn read_failure(&mut self, sequence: u64, tally: Option<&Tally>) -> Error {
        let mut error = Slot::new(&self.region, &self.file, sequence).read(&mut self.sites);
        let traps = self.file.on_throw == OnThrow::Trap;
        let details = error.details_mut();
        if let Some(tally) = tally {
            (details.count, details.exact) = (tally.count, !traps);
        }
        details.origin = Some(Arc::clone(&self.file.origin));
        details.last_messages = self.recent.before(details.message.as_ref());
        if traps {
            self.stop(None);
            details.kept_file.clone_from(&self.failures.path);
        }
        match self.failures.announced.get(&sequence) {
            // Later messages may have pushed those from before it out since.
            Some(Some(earlier)) if earlier.len() > details.last_messages.len() => {
                details.last_messages.clone_from(earlier)
            }
            Some(_) => {}
            None => {
                self.failures.announced.insert(sequence, Some(details.last_messages.clone()));
                self.failures.settling = None;
                self.fanout.send(Event::Error(error.clone()));
            }
        }
        error
    }

    /// Notes in the file that a kernel trapped or faulted.
    fn stop(&mut self, words: Option<&str>) {
        self.failures.stopped = true;
        words.into_iter().for_each(|words| write_text(&self.region, file::FAULT, words));
        self.region.store(file::STATE, file::STATE_FAULTED, Release);
    }

    /// The context is dead. Only the first cause counts.
    pub(crate) fn note_fault(&mut self, fault: DriverError) {
        if self.failures.fault.is_none() && fault.kind != DriverErrorKind::ShutDown {
            self.stop(Some(&fault.words));
            self.failures.fault = Some(fault);
        }
    }

    /// Whether [`collect_errors`](Self::collect_errors) may find any.
    pub(crate) fn has_errors(&self) -> bool {
        let failures = &self.failures;
        failures.fault.is_some()
            || self.slot(failures.freed).is_whole()
            || self.region.get(file::UNLISTED) > failures.unlisted_returned
    }

    /// Announces what is not announced yet, and returns all pending errors as one.
    pub(crate) fn collect_errors(&mut self, ending: &Ending) -> Option<Error> {
        let (first, slots) = (self.failures.freed, self.file.geometry.slots);
        let mut errors: Vec<Error> = Vec::new();
        for sequence in first..first + slots {
            let tally = ending.tallies.get((sequence % slots) as usize).filter(|tally| tally.whole == sequence + 1);
            let returned = matches!(self.failures.announced.get(&sequence), Some(None));
            // The tally's word counts too, so that a stray write to the slot can't hide a failure.
            if !returned && (tally.is_some() || self.slot(sequence).is_whole()) {
                errors.push(self.read_failure(sequence, tally));
                if !ending.keep {
                    self.failures.announced.insert(sequence, None);
                }
            }
        }
        while let Some(None) = self.failures.announced.get(&self.failures.freed) {
            self.failures.announced.remove(&self.failures.freed);
            self.failures.freed += 1;
            // Acquired by a failing thread before it takes a slot; without it, it could write under the reads above.
            self.region.store(file::SLOTS_FREED, self.failures.freed, Release);
        }
        self.add_unlisted(&mut errors, ending);
        self.add_fault(&mut errors, ending);
        let mut errors = errors.into_iter();
        let mut error = errors.next()?;
        let details = error.details_mut();
        details.others = errors.collect();
        if self.failures.fault.is_some() || ending.trap.is_some() {
            details.lost = self.losses.total();
            details.kept_file.clone_from(&self.failures.path);
        }
        Some(error)
    }

    fn add_unlisted(&mut self, errors: &mut Vec<Error>, ending: &Ending) {
        let total = ending.unlisted.unwrap_or_else(|| self.region.get(file::UNLISTED));
        let unlisted = total.saturating_sub(self.failures.unlisted_returned);
        if unlisted == 0 {
            return;
        }
        let text = format!("{} failed with no error slot free to say more", Count(unlisted, "thread"));
        if !ending.keep {
            self.failures.unlisted_returned = total;
            self.notice(text.clone());
        }
        match errors.first_mut() {
            Some(first) => first.details_mut().unlisted = unlisted,
            None => {
                let mut error = Error::new(ErrorKind::Throw, text);
                error.details_mut().count = unlisted;
                errors.push(error);
            }
        }
    }

    fn add_fault(&mut self, errors: &mut Vec<Error>, ending: &Ending) {
        let Some(fault) = self.failures.fault.clone().or_else(|| ending.trap.clone()) else { return };
        self.stop(Some(&fault.words));
        if let Some(first) = errors.first_mut()
            && fault.kind == DriverErrorKind::Trap
            && self.file.on_throw == OnThrow::Trap
        {
            first.details_mut().driver_error = self.failures.fault.is_some().then_some(fault.words);
            return;
        }
        let mut error = Error::new(ErrorKind::Fault, fault.words.clone());
        let details = error.details_mut();
        details.driver_error = Some(fault.words);
        details.origin = Some(Arc::clone(&self.file.origin));
        details.last_messages = self.recent.before(None);
        details.last_kernels = self.sites.last_kernels(LAST_KERNELS);
        details.kept_file.clone_from(&self.failures.path);
        if !std::mem::replace(&mut self.failures.fault_announced, self.failures.fault.is_some()) {
            self.fanout.send(Event::Error(error.clone()));
        }
        errors.push(error);
    }
}

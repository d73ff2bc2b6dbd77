//! A flush, a check and the rest of a synchronize: what each delivers, and which errors it returns.

use super::core::Core;
use super::deliver::{Reading, Writers};
use super::life::Life;
use crate::delivery::waiting;
use crate::drain::failures::{Findings, Then};
use crate::driver::{DriverError, DriverErrorKind};
use gpulog_log::model::error::{Error, ErrorKind};
use gpulog_log::model::settings::OnThrow;
use gpulog_process::stopwatch::TICK;
use gpulog_protocol::file;
use std::time::{Duration, Instant};

/// How long a synchronize that has found a failure waits for the rest of the device, to know that its count is final.
const EXACT_COUNT_TIMEOUT: Duration = Duration::from_millis(100);
const ASK_FOR_GRAPHS_EVERY: Duration = Duration::from_millis(10);

/// What a caller has waited for, and how that ended.
#[derive(Debug)]
pub enum Waited {
    /// One stream.
    Stream(Result<(), DriverError>),
    /// Every stream.
    Device(Result<(), DriverError>),
    /// The launch of this number, on the CPU.
    Launch(u64, Result<(), DriverError>),
}

impl Waited {
    /// The error that the wait ended with.
    pub fn error(&self) -> Option<&DriverError> {
        let (Waited::Stream(result) | Waited::Device(result) | Waited::Launch(_, result)) = self;
        result.as_ref().err()
    }
}

impl Reading {
    fn into_result(self) -> Result<(), Error> {
        if let Reading::Unsettled(Some(error)) = self { Err(error) } else { Ok(()) }
    }
}

impl Core {
    /// As [`Logger::flush`](super::Logger::flush).
    pub fn flush(&self) -> Result<(), Error> {
        self.usable().and_then(|()| self.flush_or_outcome())
    }

    /// A flush that was asked for while the `Logger` took work.
    pub(super) fn flush_or_outcome(&self) -> Result<(), Error> {
        match self.outcome() {
            Some(Err(error)) if error.kind() == ErrorKind::Timeout => return Err(error),
            // A flush does not return the errors of kernels.
            Some(_) => return Ok(()),
            None => {}
        }
        let reading = self.deliver(None, Writers::MayRun);
        self.collect_errors(self.findings(&reading, None), Then::StayPending);
        self.flush_outputs();
        reading.into_result()
    }

    fn outcome(&self) -> Option<Result<(), Error>> {
        if let Life::Closed { outcome } = &*self.life.lock() { Some(outcome.clone()) } else { None }
    }

    /// As [`Logger::check`](super::Logger::check).
    pub fn check(&self) -> Result<(), Error> {
        self.usable()?;
        if !self.drain.lock().has_errors() {
            return Ok(());
        }
        // For the messages just before it.
        self.drain_without_waiting();
        let then = if self.file.on_throw == OnThrow::Trap { Then::StayPending } else { Then::AreReturned };
        self.collect_errors(Findings::default(), then).map_or(Ok(()), Err)
    }

    /// The rest of a synchronize: delivers everything, and returns the kernels' error or else the wait's.
    pub fn conclude(&self, waited: Waited) -> Result<(), Error> {
        if let Some(outcome) = self.outcome() {
            return outcome;
        }
        self.evidence.note_wait_ended();
        let reading = self.deliver(waited.error(), Writers::MayRun);
        let mut findings = self.findings(&reading, Some(&waited));
        let refusal = match (waited.error(), &reading) {
            (_, Reading::Ended(end)) => Some(end),
            (Some(error), _) if error.kind == DriverErrorKind::Trap => {
                findings.trap = Some(error.clone());
                None
            }
            (error, _) => error,
        };
        // A runtime that has shut down runs nothing more, and an exception in a static destructor would abort.
        let refusal = refusal.filter(|error| error.kind != DriverErrorKind::ShutDown);
        let refusal = refusal.map(|error| self.refusal("wait for the kernels", error.clone()));
        // On a GPU a trap ends the context, so its error is the answer to every later synchronize too.
        let is_final = self.file.on_throw == OnThrow::Trap && self.device().is_some();
        let error = self.collect_errors(findings, if is_final { Then::StayPending } else { Then::AreReturned });
        if error.is_none() && refusal.is_none() && self.uses_graphs() {
            self.drain.lock().note_wait_among_graphs();
        }
        self.flush_outputs();
        if let Some(error) = error.or(refusal) {
            return Err(error);
        }
        reading.into_result()?;
        self.outcome_once_closed()
    }

    /// As of a moment ago, since asking takes longer than a wait does.
    fn uses_graphs(&self) -> bool {
        let is_known = || self.memory.region.get(file::MAY_HAVE_GRAPHS) != 0;
        let mut asked_at = self.graphs_asked_at.lock();
        if !is_known() && asked_at.is_none_or(|then| then.elapsed() >= ASK_FOR_GRAPHS_EVERY) {
            *asked_at = Some(Instant::now());
            drop(asked_at);
            self.memory.region.set(file::MAY_HAVE_GRAPHS, self.driver.may_have_graphs().into());
        }
        is_known()
    }

    /// An end that runs beside a synchronize may have taken its error.
    fn outcome_once_closed(&self) -> Result<(), Error> {
        while self.life.lock().is_closing_on_another_thread() {
            std::thread::sleep(TICK);
        }
        self.outcome().unwrap_or(Ok(()))
    }

    /// Asks the device about the pending failures, if there are any. What it refuses leaves their counts lower bounds.
    pub(super) fn findings(&self, reading: &Reading, waited: Option<&Waited>) -> Findings {
        let Reading::Settled(counters) = reading else { return Findings::default() };
        let mut findings = Findings { unlisted: Some(counters.unlisted), ..Findings::default() };
        if counters.slots_taken == self.drain.lock().slots_freed() {
            return findings;
        }
        if self.file.on_throw == OnThrow::Exit {
            findings.launches_repeat = self.driver.may_have_graphs();
            self.memory.region.set(file::MAY_HAVE_GRAPHS, findings.launches_repeat.into());
            // A slot does not say which stream its launch was on. So only an idle device shows that it has ended, and
            // a caller who has waited for less must not have other threads held up for that.
            let may_ask = match waited {
                None => false,
                Some(Waited::Stream(_)) => !findings.launches_repeat,
                Some(Waited::Device(_) | Waited::Launch(..)) => true,
            };
            if may_ask && self.wait_idle_within(EXACT_COUNT_TIMEOUT) == Some(Ok(())) {
                findings.ended_below = counters.slots_taken;
            }
            findings.ended_launch = if let Some(&Waited::Launch(number, _)) = waited { Some(number) } else { None };
        }
        if !self.driver.is_held_up() {
            findings.tallies = self.memory.control.tallies().unwrap_or_default();
        }
        findings
    }

    /// Announces the pending errors, and returns them as one.
    pub(super) fn collect_errors(&self, findings: Findings, then: Then) -> Option<Error> {
        let mut drain = self.drain.lock();
        let device_has_more = !findings.tallies.is_empty() || findings.unlisted > Some(drain.unlisted_returned());
        if !(device_has_more || findings.trap.is_some() || drain.has_errors()) {
            return None;
        }
        let error = drain.collect_errors(&findings, then);
        drop(drain);
        error.map(|error| self.save_for(error))
    }

    /// Waits, for a bounded time, until the outputs have written all that was read.
    pub fn flush_outputs(&self) {
        waiting::flush(&self.outputs());
        self.drain.lock().free();
    }
}

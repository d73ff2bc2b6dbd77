//! Flushing: reading the ring up to the device's head, settling the counts, and collecting errors.

use super::core::Core;
use super::life::Life;
use crate::delivery::waiting;
use crate::drain::Step;
use crate::drain::failures::{Findings, Then};
use crate::driver::control::Counters;
use crate::driver::{DriverError, DriverErrorKind};
use crate::model::error::{Error, ErrorKind};
use crate::model::settings::{OnThrow, WhenFull};
use crate::process::stopwatch::{Stopwatch, TICK};
use crate::ring::walk::Holes;
use std::time::Duration;

/// A claimed record is whole within microseconds. After this long, ask whether its writer is dead.
const SUSPECT_HOLE: Duration = Duration::from_millis(250);
/// A flush gives up on a hole after this long.
const HOLE_TIMEOUT: Duration = Duration::from_secs(5);
/// Handing the lock to and fro with the drain's thread takes longer than a step, so a flush takes so many at once.
const STEPS_A_TURN: usize = 64;
/// How long it sleeps when it can't go on.
const PAUSE: Duration = Duration::from_micros(50);
/// How long a synchronize that has found a failure waits for the rest of the device, to know that its count is final.
const EXACT_COUNT_TIMEOUT: Duration = Duration::from_millis(100);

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

/// Whether a hole may still be filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Writers {
    MayRun,
    HaveEnded,
}

/// What a delivery has learnt from the device.
#[derive(Debug)]
pub(super) enum Reading {
    /// All below the head in these is delivered or counted.
    Settled(Counters),
    /// The context has ended, and all that it left is delivered.
    Ended(DriverError),
    /// What could be read is delivered. The error, if it is one, says why that may not be all.
    Unsettled(Option<Error>),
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
        if let Some(outcome) = self.outcome() {
            return outcome.or_else(|error| if error.kind() == ErrorKind::Timeout { Err(error) } else { Ok(()) });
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
        // For the messages just before it. It waits for no consumer.
        let end = self.end_of_lap();
        while self.step_towards(end, Holes::Wait) == Some(Step::Moved) {}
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
        self.flush_outputs();
        error.or(refusal).map_or(Ok(()), Err).and(reading.into_result()).and_then(|()| self.outcome_once_closed())
    }

    /// An end that runs beside a synchronize may have taken its error.
    fn outcome_once_closed(&self) -> Result<(), Error> {
        while self.life.lock().is_closing_on_another_thread() {
            std::thread::sleep(TICK);
        }
        self.outcome().unwrap_or(Ok(()))
    }

    /// Hands on everything below the head, and every loss. `cause` is what a wait has just ended with.
    pub(super) fn deliver(&self, cause: Option<&DriverError>, writers: Writers) -> Reading {
        if self.driver.is_held_up() {
            self.read_what_is_there();
            return Reading::Unsettled(None);
        }
        let settled = self.read_up_to_head(writers).and_then(|counters| {
            if let Some(counters) = &counters {
                self.drain.lock().settle_losses(counters);
                self.settle_limited()?;
            }
            Ok(counters)
        });
        match settled {
            Ok(Some(counters)) => Reading::Settled(counters),
            Ok(None) => {
                let text =
                    "a record in the ring stays incomplete while kernels still run, and holds up those behind it";
                Reading::Unsettled(Some(Error::new(ErrorKind::Timeout, text).of(&self.file.origin)))
            }
            // The wait's words come first, since they are the nearer to the fault.
            Err(error) => {
                let end = cause.into_iter().chain([&error]).find(|error| error.is_sticky()).cloned();
                match end {
                    Some(end) => self.read_what_is_left(end),
                    None => {
                        self.read_what_is_there();
                        Reading::Unsettled(Some(self.refusal("read its counters on the device", error)))
                    }
                }
            }
        }
    }

    /// `None` if a hole stays in the way.
    fn read_up_to_head(&self, writers: Writers) -> Result<Option<Counters>, DriverError> {
        // Before the head is read, so that a position past that head can only come from stray bytes.
        let read_before = {
            let mut drain = self.drain.lock();
            drain.step(Holes::Wait);
            drain.position()
        };
        let counters = self.memory.control.counters()?;
        if read_before > counters.head {
            self.drain.lock().rewind(counters.head);
        }
        let dead = Holes::DeadBelow(counters.head);
        let mut holes = if writers == Writers::HaveEnded { dead } else { Holes::Wait };
        let (mut stood, mut stood_at, mut idle_wait) = (Stopwatch::start(), read_before, None);
        while let Some(step) = self.step_towards(counters.head, holes) {
            // The drain's own thread may be the one that moves.
            let position = self.drain.lock().position();
            if std::mem::replace(&mut stood_at, position) != position || step == Step::Blocked {
                stood = Stopwatch::start();
            }
            if step != Step::Moved {
                std::thread::sleep(PAUSE);
            }
            match stood.elapsed() {
                stood if stood >= HOLE_TIMEOUT => return Ok(None),
                stood if stood < SUSPECT_HOLE || holes == dead => {}
                // A writer that was overtaken leaves a hole, and the count of what was sent covers it.
                _ if self.file.when_full == WhenFull::Overwrite => holes = dead,
                _ => {
                    let answer = idle_wait.get_or_insert_with(|| self.start_idle_wait()).wait(Duration::ZERO);
                    if let Ok(waited) = answer {
                        holes = waited.map(|()| dead)?;
                    }
                }
            }
        }
        Ok(Some(counters))
    }

    /// Takes a few steps, and returns the last; `None` once the drain stands at `end`, or reads no more.
    fn step_towards(&self, end: u64, holes: Holes) -> Option<Step> {
        let mut drain = self.drain.lock();
        for _ in 0..STEPS_A_TURN {
            if drain.position() >= end || drain.has_stopped_reading() {
                return None;
            }
            match drain.step(holes) {
                Step::Moved => {}
                step => return Some(step),
            }
        }
        Some(Step::Moved)
    }

    fn end_of_lap(&self) -> u64 {
        self.drain.lock().position().saturating_add(self.file.geometry.ring_cells)
    }

    fn read_until_idle(&self, end: u64, holes: Holes) {
        loop {
            match self.step_towards(end, holes) {
                Some(Step::Moved) => {}
                Some(Step::Blocked) => std::thread::sleep(PAUSE),
                Some(Step::Idle) | None => return,
            }
        }
    }

    /// Without the driver: reads until the ring has no more for now or, since kernels may go on, for one lap.
    pub(super) fn read_what_is_there(&self) {
        self.read_until_idle(self.end_of_lap(), Holes::Wait);
        self.drain.lock().report_mirrored_losses();
    }

    fn read_what_is_left(&self, end: DriverError) -> Reading {
        self.read_until_idle(u64::MAX, Holes::AllDead);
        let mut drain = self.drain.lock();
        drain.note_end(&end);
        drain.settle_losses_for_good();
        Reading::Ended(end)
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

    pub(super) fn flush_outputs(&self) {
        waiting::flush(&self.outputs());
        self.drain.lock().free();
    }
}

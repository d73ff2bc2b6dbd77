//! Delivering: reading the ring up to the device's head, and settling the counts.

use super::core::Core;
use crate::drain::Step;
use crate::driver::control::Counters;
use crate::driver::{DriverError, DriverErrorKind};
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_log::model::settings::WhenFull;
use gpulog_log::ring::walk::Holes;
use gpulog_process::stopwatch::Stopwatch;
use std::time::Duration;

/// A claimed record is whole within microseconds. After this long, ask whether its writer is dead.
const SUSPECT_HOLE: Duration = Duration::from_millis(250);
/// A flush gives up on a hole after this long.
const HOLE_TIMEOUT: Duration = Duration::from_secs(5);
/// Handing the lock to and fro with the drain's thread takes longer than a step, so a flush takes so many at once.
const STEPS_A_TURN: usize = 64;
/// How long it sleeps when it can't go on.
const PAUSE: Duration = Duration::from_micros(50);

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

impl Core {
    /// Hands on everything below the head, and every loss. `cause` is what a wait has just ended with.
    pub(super) fn deliver(&self, cause: Option<&DriverError>, writers: Writers) -> Reading {
        if self.driver.is_held_up() && !cause.is_some_and(DriverError::is_sticky) {
            self.drain_one_lap();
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
                    "a record in the ring stays incomplete while kernels still run, and blocks the records after it";
                Reading::Unsettled(Some(Error::new(ErrorKind::Timeout, text).of(&self.file.origin)))
            }
            // The wait's words come first, since they are the nearer to the fault.
            Err(error) => {
                let end = cause.into_iter().chain([&error]).find(|error| error.is_sticky()).cloned();
                match end {
                    Some(end) => self.drain_ended_context(end),
                    None => {
                        self.drain_one_lap();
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
            if position != stood_at || step == Step::Blocked {
                stood_at = position;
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
    pub fn drain_one_lap(&self) {
        self.read_until_idle(self.end_of_lap(), Holes::Wait);
        self.drain.lock().report_mirrored_losses();
    }

    /// The same, but it stops at a consumer that has no room.
    pub(super) fn drain_without_waiting(&self) {
        let end = self.end_of_lap();
        while self.step_towards(end, Holes::Wait) == Some(Step::Moved) {}
    }

    fn drain_ended_context(&self, end: DriverError) -> Reading {
        if end.is_fault() {
            self.tracker.iter().for_each(|tracker| tracker.before_fault_report(end.kind == DriverErrorKind::Trap));
        }
        self.read_until_idle(u64::MAX, Holes::AllDead);
        let has_limit = self.may_have_limited();
        let mut drain = self.drain.lock();
        if has_limit && !drain.has_only_bounds() && end.kind != DriverErrorKind::ShutDown {
            drain.notice("the messages that a limit has suppressed since the last flush can't be counted".to_owned());
        }
        drain.note_end(&end);
        drain.settle_losses_for_good();
        Reading::Ended(end)
    }
}

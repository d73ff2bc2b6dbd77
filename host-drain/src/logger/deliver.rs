//! Flushing: reading the ring up to the device's head, settling the counts, and collecting errors.

use super::{Core, spawn};
use crate::drain::Ending;
use crate::driver::control::{Capped, Counters};
use crate::driver::{DriverError, DriverErrorKind};
use crate::error::{Error, ErrorKind};
use crate::output::fanout::{PATIENCE, wait_for_each};
use crate::settings::{OnThrow, WhenFull};
use gpulog_protocol::filter::Filter;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

/// A claimed record is whole within microseconds. After this long, ask whether its writer is dead.
const SUSPECT_HOLE: Duration = Duration::from_millis(250);
/// A flush gives up on a hole after this long.
const GIVE_UP: Duration = Duration::from_secs(5);
const STEPS_A_TURN: usize = 64;

/// What the device had to say: its counters, or that its context is dead.
type Reading = Result<Counters, DriverError>;

impl Core {
    pub(crate) fn flush(&self) -> Result<(), Error> {
        self.usable()?;
        let (reading, delivered) = self.deliver(None, false);
        self.errors(&reading, None, true);
        self.flush_outputs();
        delivered
    }

    /// The rest of a synchronize, given how the wait for the kernels ended.
    pub(crate) fn conclude(&self, waited: Result<(), DriverError>) -> Result<(), Error> {
        self.usable()?;
        self.evidence.timed_out.store(false, Relaxed);
        let (reading, delivered) = self.deliver(waited.as_ref().err(), false);
        let (trap, refusal) = match waited {
            Err(_) if reading.is_err() => (None, None),
            Err(error) if error.kind == DriverErrorKind::Trap => (Some(error), None),
            other => (None, other.err()),
        };
        // On a GPU a trap ends the context, so its error is the answer to every later synchronize too.
        let keep = self.file.on_throw == OnThrow::Trap && self.file.origin.device.is_some();
        let error = self.errors(&reading, trap, keep);
        self.flush_outputs();
        error.or(refusal.map(|error| error.while_trying_to("wait for the stream"))).map_or(delivered, Err)
    }

    /// Hands on everything below the head, and every loss. `cause` is the better name for a dead context's fault.
    /// With `idle`, no kernel is running.
    pub(super) fn deliver(&self, cause: Option<&DriverError>, idle: bool) -> (Reading, Result<(), Error>) {
        // Before the head is read, so that a position past that head can only come from stray bytes.
        let read_before = {
            let mut drain = self.drain.lock();
            drain.step(0);
            drain.position()
        };
        let mut reading = self.memory.control.counters();
        let mut delivered = Ok(());
        if let Ok(Counters { head, .. }) = reading {
            if read_before > head {
                self.drain.lock().rewind(head);
            }
            match self.read_up_to(head, idle) {
                Ok(result) => delivered = result,
                Err(fault) => reading = Err(fault),
            }
        }
        match &reading {
            Ok(_) => drop(self.settle_limited(self.modules.lock().filter())),
            Err(fault) => {
                self.read_what_is_there(u64::MAX);
                self.drain.lock().note_fault(cause.unwrap_or(fault).clone());
            }
        }
        if delivered.is_ok() {
            self.drain.lock().settle_losses(reading.as_ref().ok());
        }
        (reading, delivered)
    }

    /// The outer error is a fault that came meanwhile.
    fn read_up_to(&self, head: u64, idle: bool) -> Result<Result<(), Error>, DriverError> {
        let mut dead_below = if idle { head } else { 0 };
        let (mut moved_at, mut last_position, mut asked) = (Instant::now(), None, None);
        loop {
            let mut drain = self.drain.lock();
            if drain.position() >= head {
                return Ok(Ok(()));
            }
            // Many steps at a time: handing the lock to and fro with the drain's thread takes longer than a step.
            let mut step = drain.step(dead_below);
            for _ in 0..STEPS_A_TURN {
                if step.moved && drain.position() < head {
                    step = drain.step(dead_below);
                }
            }
            let (blocked, position) = (step.blocked, drain.position());
            drop(drain);
            if last_position.replace(position) != Some(position) {
                moved_at = Instant::now();
                continue;
            }
            std::thread::sleep(Duration::from_micros(50));
            if blocked {
                moved_at = Instant::now();
            } else if moved_at.elapsed() >= GIVE_UP {
                let text =
                    "a record in the ring stays incomplete while kernels still run, and holds up those behind it";
                return Ok(Err(Error::new(ErrorKind::Timeout, text)));
            } else if moved_at.elapsed() >= SUSPECT_HOLE {
                // Under `overwrite` a lapped writer leaves holes, and the count of what was sent covers them.
                if self.file.when_full == WhenFull::Overwrite
                    || asked.get_or_insert_with(|| self.ask_idle()).try_recv().ok().transpose()?.is_some()
                {
                    dead_below = head;
                }
            }
        }
    }

    /// Reads until the ring has no more for now, or for one lap.
    pub(super) fn read_what_is_there(&self, dead_below: u64) {
        let laps = if dead_below == u64::MAX { u64::MAX } else { self.file.geometry.ring_cells };
        let end = self.drain.lock().position().saturating_add(laps);
        loop {
            let mut drain = self.drain.lock();
            let step = drain.step(dead_below);
            if drain.position() >= end || !(step.moved || step.blocked) {
                return;
            }
            drop(drain);
            if step.blocked {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }

    /// Waits for the context's kernels on another thread, which a hung kernel may keep for ever.
    pub(super) fn ask_idle(&self) -> Receiver<Result<(), DriverError>> {
        let (driver, (sender, receiver)) = (Arc::clone(&self.driver), mpsc::channel());
        // With no thread there is no answer, which is how a context that is not idle looks.
        let _ = spawn("gpulog-wait", move || drop(sender.send(driver.wait_idle())));
        receiver
    }

    /// Reports what the filter's limit has held back, and returns the sites that have met it.
    pub(super) fn settle_limited(&self, filter: &Filter) -> Vec<Capped> {
        let capped = filter.cap.and_then(|_| self.memory.control.capped_sites().ok()).unwrap_or_default();
        let mut drain = self.drain.lock();
        capped.iter().for_each(|site| drain.settle_limited(site.site, site.over));
        capped
    }

    /// Announces the pending errors, and returns them.
    pub(super) fn errors(&self, reading: &Reading, trap: Option<DriverError>, keep: bool) -> Option<Error> {
        let mut ending = Ending { trap, keep, ..Ending::default() };
        if let Ok(counters) = reading {
            ending.unlisted = Some(counters.unlisted);
            if counters.slots_taken != self.drain.lock().slots_freed() {
                ending.tallies = self.memory.control.tallies().unwrap_or_default();
            } else if ending.trap.is_none() && !self.drain.lock().has_errors() {
                return None;
            }
        }
        let error = self.drain.lock().collect_errors(&ending);
        error.map(|error| self.save_for(error))
    }

    pub(super) fn flush_outputs(&self) {
        let outputs = self.drain.lock().fanout.outputs();
        let requests = outputs.into_iter().map(|outlet| (Arc::clone(&outlet), outlet.ask_flush())).collect();
        let idle =
            wait_for_each(requests, PATIENCE, |outlet, &request, deadline| outlet.wait_flushed(request, deadline));
        idle.iter().for_each(|outlet| outlet.give_up());
        self.drain.lock().free();
    }
}

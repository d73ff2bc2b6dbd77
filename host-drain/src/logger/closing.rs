//! Ending a `Logger`, with nothing freed or shrunk that a kernel could still write to.

use super::core::Core;
use super::deliver::{Reading, Writers};
use super::flush::Waited;
use super::life::{HUNG_KERNEL_TIMEOUT, KERNEL_TIMEOUT, Life};
use super::waits::Kernels;
use crate::delivery::console::Console;
use crate::delivery::outlet::{Consumer, Outlet};
use crate::delivery::queue::Goal;
use crate::delivery::text::Destination;
use crate::delivery::waiting;
use crate::drain::failures::Then;
use crate::driver::{DriverError, DriverErrorKind};
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_log::render::wording::{Count, escaped};
use gpulog_process::stopwatch::TICK;
use gpulog_process::threads::Background;
use gpulog_protocol::file;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// How often an end makes a call that the driver refuses. There is no later call to make up for it.
const TRIES: u32 = 5;
/// How long the last word on stderr is waited for, since that may be what is stuck.
const LAST_WORD_TIMEOUT: Duration = Duration::from_secs(1);

/// Who ends a `Logger`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Closer {
    /// It is dropped.
    Owner,
    /// It was never dropped, and the process has run its last destructor. Its memory is left to the process's end.
    Process,
}

/// Why something may yet be written to the ring, or has not been counted.
#[derive(Debug)]
enum Doubt {
    KernelRuns,
    /// The driver would not do this.
    Refused(&'static str, DriverError),
}

fn with_retries<T>(mut call: impl FnMut() -> T, is_done: impl Fn(&T) -> bool) -> T {
    let mut result = call();
    for _ in 1..TRIES {
        if is_done(&result) {
            break;
        }
        std::thread::sleep(TICK);
        result = call();
    }
    result
}

impl Core {
    /// Waits for the kernels, delivers what is left, and ends every stream. Only the first call does anything.
    pub(super) fn close(self: &Arc<Self>, closer: Closer) {
        if self.is_forked() {
            // Dropping it would call the parent's driver.
            return std::mem::forget(Arc::clone(self));
        }
        let Some(before) = self.life.lock().begin_closing() else { return };
        self.tracker.iter().for_each(|tracker| tracker.close());
        let was_told = matches!(before, Life::Exiting { kernel_runs: true });
        let is_hurried = was_told || self.tracker.is_some();
        let (kernels, doubt) = self.cut_off_kernels(if is_hurried { HUNG_KERNEL_TIMEOUT } else { KERNEL_TIMEOUT });
        let is_shut_down = matches!(&kernels, Kernels::Stopped(cause) if cause.kind == DriverErrorKind::ShutDown);
        if is_shut_down && !was_told && self.kernel_may_print() {
            // A destructor may have launched one just before, and the driver's exit neither waits for it nor stops it.
            std::thread::sleep(HUNG_KERNEL_TIMEOUT);
        }
        let reading = self.deliver_last(&kernels);
        let is_settled = !matches!(reading, Reading::Unsettled(_));
        let waited = (kernels == Kernels::Ended).then_some(Waited::Device(Ok(())));
        let findings = self.findings(&reading, waited.as_ref());
        self.drain.lock().stop_reading();
        if !is_settled || kernels.may_run() {
            self.drain.lock().settle_losses_for_good();
        }
        let error = self.collect_errors(findings, Then::AreReturned);
        let warning = self.warning(doubt.as_ref(), reading);
        if let Some(warning) = warning.as_ref().filter(|_| !was_told) {
            self.notice(warning);
        }
        self.say_if_nothing_matched();

        // Before the outputs end, since a recording ends with the state.
        let is_abandoned = doubt.is_some() && closer == Closer::Owner;
        let has_stopped = self.drain.lock().has_stopped();
        if !has_stopped {
            self.memory.region.set(file::STATE, if is_abandoned { file::STATE_ABANDONED } else { file::STATE_EXITED });
        }
        if is_abandoned {
            self.save();
        }
        let all_finished = self.close_outputs();
        self.drain.stop();
        let _ = self.drain_thread.lock().take().map(|thread| thread.join());

        if doubt.is_none() {
            let is_clean = is_settled && all_finished && !has_stopped && !self.evidence.names_the_ring();
            self.give_back_memory(closer, is_clean && !std::thread::panicking());
        }
        let warning = warning.map(|text| Error::new(ErrorKind::Timeout, text).of(&self.file.origin));
        *self.life.lock() = Life::Closed { outcome: error.or(warning).map_or(Ok(()), Err) };
    }

    /// Waits for the kernels and detaches their modules. With no doubt, nothing can write to the ring any more.
    fn cut_off_kernels(&self, limit: Duration) -> (Kernels, Option<Doubt>) {
        let mut kernels = self.await_kernels(limit);
        let mut detached = Ok(());
        if !kernels.may_run() {
            let is_done = |result: &Result<(), DriverError>| result.as_ref().err().is_none_or(DriverError::is_sticky);
            detached = with_retries(|| self.attached.lock().modules.close(), is_done);
        }
        if kernels == Kernels::Ended {
            // Another thread may have launched a kernel between the wait and the detaching.
            kernels = self.await_kernels(limit);
        }
        let doubt = match (&kernels, detached) {
            (Kernels::Running, _) => Some(Doubt::KernelRuns),
            (Kernels::Unknown(error), _) => Some(Doubt::Refused("wait for the kernels", error.clone())),
            (_, Err(error)) if !error.is_sticky() => Some(Doubt::Refused("detach a module", error)),
            _ => None,
        };
        (kernels, doubt)
    }

    /// Delivers at an end, by what is known of the kernels.
    pub(super) fn deliver_last(&self, kernels: &Kernels) -> Reading {
        let (cause, writers) = match kernels {
            Kernels::Ended => (None, Writers::HaveEnded),
            Kernels::Stopped(cause) => (Some(cause), Writers::HaveEnded),
            Kernels::Unknown(_) => (None, Writers::MayRun),
            // The driver is left alone: its calls may block behind the wait that has not ended.
            Kernels::Running => {
                self.drain_one_lap();
                return Reading::Unsettled(None);
            }
        };
        let is_refused =
            |reading: &Reading| matches!(reading, Reading::Unsettled(Some(error)) if error.kind() == ErrorKind::Driver);
        with_retries(|| self.deliver(cause, writers), |reading| !is_refused(reading))
    }

    fn warning(&self, doubt: Option<&Doubt>, reading: Reading) -> Option<String> {
        let warning = match (doubt, reading) {
            (Some(Doubt::KernelRuns), _) => {
                "the Logger ended while a kernel still runs, so later messages are not shown".to_owned()
            }
            (Some(Doubt::Refused(what, error)), _) => {
                format!("the Logger ended and could not {what}, so later messages are not shown: {}", error.words)
            }
            (None, Reading::Unsettled(error)) => {
                let words = error.as_ref().and_then(Error::driver_error).unwrap_or("the driver is busy");
                format!(
                    "the Logger ended and could not read its counters, so more messages may be lost than it has \
                     reported: {words}"
                )
            }
            (None, Reading::Settled(_) | Reading::Ended(_)) => return None,
        };
        Some(warning + &self.where_kept())
    }

    /// Whether a kernel that still runs could print. Only a trail can rule that out.
    pub(super) fn kernel_may_print(&self) -> bool {
        self.tracker.as_ref().is_none_or(|tracker| tracker.printer_may_run())
    }

    /// Nothing under `gpulog run`, where the file is kept or removed by how the whole run ends.
    pub(super) fn where_kept(&self) -> String {
        self.path()
            .filter(|_| self.tracker.is_none())
            .map_or(String::new(), |path| format!("; the log is kept in {}", path.display()))
    }

    /// For a ring that no kernel can reach.
    fn give_back_memory(&self, closer: Closer, is_clean: bool) {
        let may_remove = !self.evidence.is_left_to_others.load(Relaxed);
        match &self.memory.file {
            Some(file) if is_clean && may_remove => file.remove(),
            Some(file) => file.shrink(&self.memory.region),
            None => {}
        }
        if closer == Closer::Owner {
            // SAFETY: the context is idle and no module leads here, or it has ended and runs nothing again.
            unsafe { self.memory.release() };
        }
    }

    /// Ends every stream, and says once what each output has lost and was not told of. Returns whether all finished.
    fn close_outputs(&self) -> bool {
        let outputs = self.outputs();
        let (consoles, sinks): (Vec<_>, Vec<_>) =
            outputs.iter().cloned().partition(|outlet| outlet.consumer == Consumer::Console);
        waiting::finish(&sinks, Goal::Idle);
        let straggler = self.straggler.lock().take();
        if let Some(loss) = straggler.and_then(|straggler| straggler.finish()) {
            self.notice(loss);
        }
        self.drain.lock().free();
        sinks.iter().filter_map(|sink| self.untold_loss(sink)).for_each(|loss| self.notice(loss));
        self.drain.lock().fanout.close();
        waiting::finish(&outputs, Goal::Ended);
        self.drain.lock().free();
        for loss in consoles.iter().filter_map(|console| self.untold_loss(console)) {
            let line = format!("gpulog: {}\n", escaped(&loss));
            let _ = Background::start(move || Console::default().notice(line.as_bytes())).wait(LAST_WORD_TIMEOUT);
        }
        !outputs.iter().any(|outlet| outlet.is_written_off())
    }

    /// Ends one sink's stream, while the others go on.
    pub(crate) fn remove_sink(&self, sink: &Arc<Outlet>) {
        sink.close();
        waiting::finish(std::slice::from_ref(sink), Goal::Ended);
        self.drain.lock().free();
        if let Some(loss) = self.untold_loss(sink) {
            self.notice(loss);
        }
        sink.abandon();
        self.flush_outputs();
    }

    fn untold_loss(&self, outlet: &Outlet) -> Option<String> {
        let (lost, name) = (Count(outlet.untold(), "message"), outlet.consumer.name());
        if lost.0 == 0 {
            None
        } else if outlet.is_written_off() {
            Some(format!("lost {lost}, which {name} had not written at its end{}", self.where_kept()))
        } else {
            // An earlier notice has said which, and why.
            Some(format!("lost {lost}, which a broken output did not write"))
        }
    }
}

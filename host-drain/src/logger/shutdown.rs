//! Ending a `Logger`, in bounded time, with nothing freed that a kernel could still write to.

use super::{Core, Logger, spawn};
use crate::driver::DriverError;
use crate::output::console;
use crate::output::fanout::wait_for_each;
use crate::output::text::Channel;
use crate::wording::{Count, escaped};
use gpulog_protocol::file;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

/// How long kernels are waited for, and then outputs that do nothing.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

impl Drop for Logger {
    fn drop(&mut self) {
        if self.core.is_forked() {
            return std::mem::forget((Arc::clone(&self.core), self.thread.take()));
        }
        let core = &self.core;
        super::exit::forget(core);
        let idle = core.stop_kernels();
        match &idle {
            Some(waited) => {
                let (reading, _) = core.deliver(waited.as_ref().err(), true);
                core.errors(&reading, None, false);
            }
            None => core.abandon(),
        }
        core.pace.stop();
        let _ = self.thread.take().map(|thread| thread.join());

        let stopped = core.drain.lock().has_stopped();
        if !stopped {
            core.memory
                .region
                .set(file::STATE, if idle.is_some() { file::STATE_EXITED } else { file::STATE_ABANDONED });
        }
        if idle.is_none() {
            core.save();
        }
        // After the state is set, since a recording ends with it.
        let written = core.close_outputs();
        let clean = written && !stopped && !core.evidence.timed_out.load(Relaxed) && !std::thread::panicking();
        match &core.memory.file {
            Some(file) if idle.is_some() && clean => file.remove(),
            Some(file) if idle.is_some() => file.shrink(&core.memory.region),
            _ => {}
        }
    }
}

impl Core {
    /// Waits for the kernels and detaches their modules. Returns how the context stood, or `None` if it stayed busy.
    fn stop_kernels(&self) -> Option<Result<(), DriverError>> {
        let deadline = Instant::now() + PATIENCE;
        let wait = |patience: Duration| self.ask_idle().recv_timeout(patience).ok();
        let first = wait(PATIENCE)?;
        let detached = self.modules.lock().detach_all();
        // Another thread may have launched a kernel between the wait and the detaching.
        let second = wait(deadline.saturating_duration_since(Instant::now()).max(PATIENCE / 5))?;
        if detached.is_ok() || self.memory.control.counters().is_err() {
            // SAFETY: the context is idle, and either no module leads here or it is dead and runs nothing again.
            unsafe { self.memory.release() };
        }
        Some(first.and(second))
    }

    /// The driver is left alone: its calls may block behind the wait that has not ended.
    fn abandon(&self) {
        self.read_what_is_there(0);
        let mut drain = self.drain.lock();
        drain.settle_losses(None);
        drain.collect_errors(&Default::default());
        drain.notice(format!(
            "the Logger ended while a kernel still runs, so later messages are not shown{}",
            self.kept()
        ));
    }

    fn kept(&self) -> String {
        let path = self.memory.file.as_ref().map(|file| file.path().display());
        path.map_or(String::new(), |path| format!("; the log is kept in {path}"))
    }

    /// Ends every stream, and returns whether the outputs took all that was queued.
    pub(super) fn close_outputs(&self) -> bool {
        let mut drain = self.drain.lock();
        drain.free();
        drain.fanout.close();
        let outputs = drain.fanout.outputs().into_iter().map(|outlet| (outlet, ())).collect();
        drop(drain);
        let stuck = wait_for_each(outputs, PATIENCE, |outlet, (), deadline| outlet.wait_ended(deadline));
        let unwritten =
            self.drain.lock().free().unwritten + stuck.iter().map(|outlet| outlet.unfinished()).sum::<u64>();
        if unwritten != 0 && self.console {
            let kept = if stuck.is_empty() { String::new() } else { escaped(&self.kept()) };
            say(format!(
                "gpulog: lost {}, which a stuck or broken output did not write{kept}\n",
                Count(unwritten, "message")
            ));
        }
        stuck.is_empty()
    }
}

/// Writes to stderr from another thread, since stderr may be what is stuck.
fn say(line: String) {
    let (sender, receiver) = mpsc::channel();
    let _ = spawn("gpulog-output", move || {
        crate::output::worker::block_write_signals();
        let _ = sender.send(console::write_lines(Channel::Err, line.as_bytes()));
    });
    let _ = receiver.recv_timeout(PATIENCE / 5);
}

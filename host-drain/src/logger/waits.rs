//! Waiting for kernels, and what a wait tells of them.

use super::core::{Core, IdleWait};
use super::flush::Waited;
use super::life::HUNG_KERNEL_TIMEOUT;
use crate::driver::{DriverError, Handle};
use crate::launch_tracker::LaunchTracker;
use crossbeam_channel::RecvTimeoutError;
use gpulog_log::model::error::Error;
use gpulog_process::stopwatch::{Stopwatch, TICK};
use gpulog_process::threads::Background;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What is known of the kernels that were launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Kernels {
    /// A wait for them succeeded.
    Ended,
    /// Their context has ended.
    Stopped(DriverError),
    /// They outlasted the wait.
    Running,
    /// Every wait was refused.
    Unknown(DriverError),
}

impl Kernels {
    pub(super) fn may_run(&self) -> bool {
        matches!(self, Kernels::Running | Kernels::Unknown(_))
    }
}

impl Core {
    pub(super) fn start_idle_wait(&self) -> IdleWait {
        let driver = Arc::clone(&self.driver);
        let tracker = self.tracker.clone();
        Background::start(move || {
            let on_success = tracker.as_ref().map(|tracker| tracker.begin_device_wait());
            driver.wait_idle()?;
            if let Some(on_success) = on_success {
                on_success();
            }
            Ok(())
        })
    }

    /// `None` if kernels still run after `limit`.
    pub(super) fn wait_idle_within(&self, limit: Duration) -> Option<Result<(), DriverError>> {
        let finish = |wait: IdleWait| match wait.wait(limit) {
            Ok(waited) => Some(waited),
            Err(RecvTimeoutError::Disconnected) => {
                Some(Err(DriverError::passing("no thread could be started for the wait")))
            }
            Err(RecvTimeoutError::Timeout) => {
                *self.unfinished_wait.lock() = Some(wait);
                None
            }
        };
        // An earlier wait's answer is stale, but while it has none, another would only take another thread.
        let unfinished = self.unfinished_wait.lock().take();
        if let Some(earlier) = unfinished {
            drop(finish(earlier)?);
        }
        finish(self.start_idle_wait())
    }

    /// At an exit, which a program without gpulog makes at once. It leaves no call behind that the driver's own exit
    /// would have to wait for.
    pub(super) fn await_followed_kernels(&self, tracker: &dyn LaunchTracker) -> Kernels {
        let mut waited = Stopwatch::start();
        while tracker.is_busy() && !self.drain.lock().has_stopped() {
            if waited.elapsed() >= HUNG_KERNEL_TIMEOUT {
                return Kernels::Running;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        self.await_kernels(HUNG_KERNEL_TIMEOUT)
    }

    /// Waits for about `limit`, and tries again while the driver refuses.
    pub(super) fn await_kernels(&self, limit: Duration) -> Kernels {
        let began = Instant::now();
        loop {
            match self.wait_idle_within(limit) {
                None => return Kernels::Running,
                Some(Ok(())) => return Kernels::Ended,
                Some(Err(error)) if error.is_sticky() => return Kernels::Stopped(error),
                Some(Err(error)) if began.elapsed() >= limit => return Kernels::Unknown(error),
                Some(Err(_)) => std::thread::sleep(TICK),
            }
        }
    }

    /// Waits for a stream, or with none for the device, and returns how that ended.
    ///
    /// # Errors
    /// It can't be used, or `limit` has passed.
    ///
    /// # Safety
    /// The stream must be valid.
    pub unsafe fn wait(&self, stream: Option<Handle>, limit: Option<Duration>) -> Result<Waited, Error> {
        self.usable()?;
        let in_time = |waited: Option<_>, limit| waited.ok_or_else(|| self.timed_out(limit));
        // SAFETY: the caller keeps the stream valid, which is all that these waits require.
        Ok(unsafe {
            match (stream, limit) {
                (None, None) => Waited::Device(self.driver.wait_idle()),
                (None, Some(limit)) => Waited::Device(in_time(self.wait_idle_within(limit), limit)?),
                (Some(stream), None) => Waited::Stream(self.driver.wait_stream(stream)),
                (Some(stream), Some(limit)) => {
                    Waited::Stream(in_time(Arc::clone(&self.driver).wait_stream_within(stream, limit), limit)?)
                }
            }
        })
    }
}

//! One device's ring, from its making to its end.
//!
//! - [`Logger`]: what a Rust program holds, with `cuda` for its calls over cudarc and `run` for a launch on the CPU.
//! - `core`: what that shares with the threads and hooks that work for it. The registry holds the same.
//! - `builder` gathers its `options`. `start` makes it, and gets its `memory`. `export` adds a collector.
//! - `modules` connects kernels to it. `waits` waits for them, `deliver` hands on what they printed, and `flush` adds
//!   their errors.
//! - `life` says which stage it is in. `closing` ends it, and `exit` when the process does. `saving` keeps the `evidence` that a
//!   fault or a hang leaves.
//! - `frontend`: one that is made for a program which has not asked for it. `held`: that front end's hold on
//!   failed assertions.

pub mod builder;
mod closing;
pub mod core;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod deliver;
mod evidence;
mod exit;
mod export;
mod flush;
pub mod frontend;
pub mod held;
mod life;
mod memory;
mod modules;
pub mod options;
pub(crate) mod run;
mod saving;
mod start;
mod waits;

use self::core::Core;
use crate::delivery::subscription::Subscription;
use closing::Closer;
pub use flush::Waited;
use futures_channel::oneshot;
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_log::model::event::Stats;
use gpulog_process::threads;
pub use modules::parse_filter;
use std::path::Path;
use std::sync::Arc;

/// Receives the messages and errors of kernels. Create a `Logger` with [`Logger::builder`].
///
/// A `Logger` owns the *ring*, a ring buffer in host memory that kernels print into, and the background thread that
/// reads the ring. It needs no async runtime.
///
/// Dropping a `Logger` waits up to five seconds for the kernels of its context, and then delivers the remaining events.
/// If the reader of stdout is slow, the drop waits for that reader with no time limit, as any program does. In a forked
/// child process, a `Logger` does nothing and its methods return errors.
pub struct Logger {
    pub(crate) core: Arc<Core>,
}

impl Logger {
    /// Returns a stream of all future events. The stream starts with the notices that this `Logger` has already issued.
    pub fn subscribe(&self) -> Subscription {
        self.core.subscribe()
    }

    /// Waits until every message printed so far is queued for subscribers and written by sinks, and every loss is
    /// reported.
    ///
    /// This method does not wait for kernels to finish. Their errors stay pending for a later check or synchronize.
    ///
    /// # Errors
    /// - [`ErrorKind::Timeout`] if a record in the ring stays incomplete while kernels keep running. Only a stray write
    ///   to the ring causes this.
    /// - [`ErrorKind::Driver`] if a driver call failed. The next flush may succeed.
    pub fn flush(&self) -> Result<(), Error> {
        self.core.flush()
    }

    /// The async form of [`flush`](Self::flush), for any executor. The flush starts at once, before the future is
    /// polled.
    pub fn flush_async(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.in_background(Core::flush_or_outcome)
    }

    /// Returns a pending kernel error, without waiting for the GPU or calling the driver.
    ///
    /// Use this method where other code synchronizes with the GPU. The error's count of failed threads is a lower
    /// bound. A hardware fault is reported only after a flush or a synchronize.
    ///
    /// # Errors
    /// Returns the kernel failures that have not been returned yet. A failure that trapped stays pending, so a later
    /// synchronize returns it too.
    pub fn check(&self) -> Result<(), Error> {
        self.core.check()
    }

    /// Replaces the filter, and resets the message count that each site keeps for `limit`.
    ///
    /// `filter` has the syntax of the environment variable `GPULOG`. This method first waits for all launched kernels,
    /// so the new filter applies to exactly the kernels that are launched later.
    ///
    /// # Errors
    /// Fails if `filter` is not valid, and then keeps the old filter. Also fails if a driver call fails; in that case,
    /// call this method again.
    pub fn set_filter(&self, filter: &str) -> Result<(), Error> {
        self.core.set_filter(filter)
    }

    /// Returns the message counts so far. The counts are complete after a flush or a synchronize.
    pub fn stats(&self) -> Stats {
        self.core.stats()
    }

    /// Returns the path of the ring file.
    ///
    /// Returns `None` if the ring had to be placed in the process's own memory, where it does not survive a kill.
    pub fn path(&self) -> Option<&Path> {
        self.core.path()
    }

    /// Runs a blocking call on a thread of its own, so that any executor can wait for it. It may outlive the `Logger`.
    fn in_background<F>(&self, call: F) -> impl Future<Output = Result<(), Error>> + Send + use<F>
    where
        F: FnOnce(&Core) -> Result<(), Error> + Send + 'static,
    {
        let (core, (sender, receiver)) = (Arc::clone(&self.core), oneshot::channel());
        let start = || threads::spawn("gpulog-wait", move || drop(sender.send(call(&core)))).map_err(Error::no_thread);
        answer(self.core.usable().and_then(|()| start()).map(|_| receiver))
    }
}

/// All that a `Logger` can do, for gpulog's other crates. It is not a method, which would be part of the stable type.
pub fn core_of(logger: &Logger) -> &Core {
    &logger.core
}

/// The result of a call on another thread, or the reason why that did not start.
async fn answer(started: Result<oneshot::Receiver<Result<(), Error>>, Error>) -> Result<(), Error> {
    started?.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Io, "gpulog's waiting thread panicked")))
}

impl Drop for Logger {
    fn drop(&mut self) {
        self.core.close(Closer::Owner);
    }
}

impl std::fmt::Debug for Logger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Logger")
            .field("origin", &self.core.file.origin)
            .field("path", &self.path())
            .finish_non_exhaustive()
    }
}

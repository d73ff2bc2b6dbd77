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

/// A ring that kernels print into, and the thread that drains it. It needs no async runtime.
///
/// Dropping it waits up to five seconds for the context's kernels, and delivers what is left. For a slow reader
/// of stdout it waits without limit, as any program does. In a forked child it does nothing, and its methods fail.
pub struct Logger {
    pub(crate) core: Arc<Core>,
}

impl Logger {
    /// A stream of every event from now on, behind the notices given so far.
    pub fn subscribe(&self) -> Subscription {
        self.core.subscribe()
    }

    /// Returns once all that kernels have printed so far is queued for subscribers and written by sinks, with every
    /// loss reported. It does not wait for kernels, and leaves their errors pending.
    ///
    /// # Errors
    /// [`ErrorKind::Timeout`] if a record stays incomplete while kernels keep running, which takes a stray write.
    /// [`ErrorKind::Driver`] if the driver refused a call, and then the next flush may work.
    pub fn flush(&self) -> Result<(), Error> {
        self.core.flush()
    }

    /// [`flush`](Self::flush), for any executor. It starts at once.
    pub fn flush_async(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.in_background(Core::flush_or_outcome)
    }

    /// Returns a pending error without waiting for the GPU or calling its driver, for code that does not own the
    /// synchronize. Its count is a lower bound. A hardware fault is known only after a flush or a synchronize.
    ///
    /// # Errors
    /// The failures since the last that were returned. One that trapped stays pending for the synchronize too.
    pub fn check(&self) -> Result<(), Error> {
        self.core.check()
    }

    /// Replaces the filter, in the syntax of `GPULOG`, and starts every site's `limit` afresh. It first waits for the
    /// kernels that were launched, so it applies to exactly the later ones.
    ///
    /// # Errors
    /// A filter that is not valid leaves the old one in place. After an error of the driver's, call it again.
    pub fn set_filter(&self, filter: &str) -> Result<(), Error> {
        self.core.set_filter(filter)
    }

    /// The counts so far. They are complete after a flush or a synchronize.
    pub fn stats(&self) -> Stats {
        self.core.stats()
    }

    /// The ring file; `None` if the ring had to go in memory that a kill takes with it.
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

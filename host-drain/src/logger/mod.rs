//! The `Logger`: `builder` makes it, `deliver` flushes it, `run` launches on the CPU, and `shutdown` ends it, or
//! else `exit`. `evidence` keeps what a fault or a hang leaves.

pub(crate) mod builder;
mod deliver;
mod evidence;
mod exit;
mod memory;
pub(crate) mod run;
pub(crate) mod shared;
mod shutdown;

use crate::drain::pace::Pace;
use crate::drain::{Drain, Ending, Stats};
use crate::driver::modules::{Modules, Symbols};
use crate::driver::{Driver, DriverError};
use crate::error::{Error, ErrorKind};
use crate::output::outlet::Outlet;
use crate::ring::header::FileHeader;
use crate::settings::OnThrow;
use crate::subscription::Subscription;
use builder::Builder;
use gpulog_protocol::filter::Filter;
use memory::Memory;
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

/// A ring that kernels print into, and the thread that drains it. It needs no async runtime.
///
/// Dropping it waits up to five seconds for the context's kernels, and delivers what is left. In a forked child it
/// does nothing, and its methods fail.
pub struct Logger {
    pub(crate) core: Arc<Core>,
    thread: Option<JoinHandle<()>>,
}

/// What a `Logger` shares with the threads that work for it.
pub(crate) struct Core {
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) file: FileHeader,
    pub(crate) drain: Mutex<Drain>,
    pace: Arc<Pace>,
    modules: Mutex<Modules>,
    memory: Memory,
    console: bool,
    evidence: evidence::Evidence,
}

impl Core {
    fn is_forked(&self) -> bool {
        self.file.origin.pid != std::process::id()
    }

    /// In a forked child the threads are gone, locks may be held for ever, and the ring is the parent's.
    pub(crate) fn usable(&self) -> Result<(), Error> {
        if self.is_forked() {
            return Err(Error::new(
                ErrorKind::Setting,
                "this Logger belongs to the parent process: make one after the fork",
            ));
        }
        Ok(())
    }

    /// Runs a blocking call on a thread of its own, so that any executor can wait for it.
    pub(crate) fn in_background<F>(self: &Arc<Self>, call: F) -> impl Future<Output = Result<(), Error>> + Send + use<F>
    where
        F: FnOnce(&Core) -> Result<(), Error> + Send + 'static,
    {
        let (core, (sender, receiver)) = (Arc::clone(self), futures_channel::oneshot::channel());
        let started = spawn("gpulog-wait", move || drop(sender.send(call(&core))));
        async move {
            started?;
            receiver.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Io, "gpulog's waiting thread panicked")))
        }
    }
}

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, Error> {
    std::thread::Builder::new().name(name.to_owned()).spawn(body).map_err(no_thread)
}

fn no_thread(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("gpulog could not start a thread: {error}"))
}

fn parse_filter(filter: &str) -> Result<Filter, Error> {
    Filter::parse(filter).map_err(|why| Error::new(ErrorKind::Setting, format!("filter {filter:?}: {why}")))
}

impl Logger {
    /// Starts making one. The builder's last call chooses the GPU or the CPU.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A stream of every event from now on, behind the notices given so far.
    pub fn subscribe(&self) -> Subscription {
        let outlet = Arc::new(Outlet::new(false));
        if self.core.is_forked() {
            outlet.close();
        } else {
            self.core.drain.lock().fanout.add(Arc::clone(&outlet));
        }
        Subscription::new(outlet, Arc::clone(&self.core.pace))
    }

    /// Returns once all that kernels have printed so far is queued for subscribers and written by sinks, with every
    /// loss reported. It does not wait for kernels, and leaves their errors pending.
    ///
    /// # Errors
    /// [`ErrorKind::Timeout`] if a record stays incomplete while kernels keep running, which takes a stray write.
    pub fn flush(&self) -> Result<(), Error> {
        self.core.flush()
    }

    /// [`flush`](Self::flush), for any executor. It starts at once.
    pub fn flush_async(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        self.core.in_background(Core::flush)
    }

    /// Returns a pending error without waiting for the GPU or calling its driver, for code that does not own the
    /// synchronize. Its count is a lower bound. A hardware fault is known only after a flush or a synchronize.
    ///
    /// # Errors
    /// The failures since the last that were returned. One that trapped stays pending for the synchronize too.
    pub fn check(&self) -> Result<(), Error> {
        self.core.usable()?;
        let mut drain = self.core.drain.lock();
        if !drain.has_errors() {
            return Ok(());
        }
        // For the messages just before it: one lap at the most, since kernels may go on printing.
        let end = drain.position().saturating_add(self.core.file.geometry.ring_cells);
        while drain.position() < end && drain.step(0).moved {}
        let keep = self.core.file.on_throw == OnThrow::Trap;
        let error = drain.collect_errors(&Ending { keep, ..Ending::default() });
        drop(drain);
        error.map_or(Ok(()), |error| Err(self.core.save_for(error)))
    }

    /// Replaces the filter, in the syntax of `GPULOG`, and starts every site's `limit` afresh. It first waits for the
    /// kernels that were launched, so it applies to exactly the later ones.
    ///
    /// # Errors
    /// A filter that is not valid leaves the old one in place.
    pub fn set_filter(&self, filter: &str) -> Result<(), Error> {
        let (core, filter) = (&self.core, parse_filter(filter)?);
        let refused = |error: DriverError| error.while_trying_to("set the filter");
        core.usable()?;
        core.driver.wait_idle().map_err(refused)?;
        let mut modules = core.modules.lock();
        let capped = core.settle_limited(modules.filter());
        core.memory.control.set_filter(&filter, &capped).map_err(refused)?;
        modules.set_filter(filter).map_err(refused)
    }

    /// The counts so far. They are complete after a flush or a synchronize.
    pub fn stats(&self) -> Stats {
        if self.core.is_forked() { Stats::default() } else { self.core.drain.lock().stats() }
    }

    /// The ring file; `None` if the ring had to go in memory that a kill takes with it.
    pub fn path(&self) -> Option<&Path> {
        self.core.memory.file.as_ref().map(|file| file.path())
    }

    /// Attaches a module by the addresses of its symbols.
    ///
    /// # Safety
    /// They must stay loaded while their owner lives or, with none, until they are detached or this is dropped.
    #[doc(hidden)]
    pub unsafe fn attach_symbols(&self, symbols: Symbols) -> Result<(), Error> {
        self.core.usable()?;
        // SAFETY: the caller's promise.
        unsafe { self.core.modules.lock().attach(symbols) }
    }

    /// Detaches the module whose link is at this address.
    #[doc(hidden)]
    pub fn detach_symbols(&self, link: u64) -> Result<(), Error> {
        self.core.usable()?;
        self.core.modules.lock().detach(link).map_err(|error| error.while_trying_to("detach the module"))
    }

    /// The rest of a synchronize, given how the wait for the kernels ended. An error of kind `Trap` from a context
    /// that still answers is a trap on the CPU.
    #[doc(hidden)]
    pub fn conclude(&self, waited: Result<(), DriverError>) -> Result<(), Error> {
        self.core.conclude(waited)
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

//! What a `Logger` shares with the threads and hooks that work for it, and its consumers.

use super::evidence::Evidence;
use super::life::Life;
use super::memory::Memory;
use crate::delivery::outlet::{Consumer, Outlet};
use crate::delivery::output::{self, Output, Straggler};
use crate::delivery::subscription::Subscription;
use crate::drain::thread::SharedDrain;
use crate::driver::modules::Modules;
use crate::driver::{Driver, DriverError};
use crate::launch_tracker::LaunchTracker;
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_log::model::event::Stats;
use gpulog_log::ring::header::FileHeader;
use gpulog_process::sync::Mutex;
use gpulog_process::threads::Background;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

/// A wait for the whole device, which a hung kernel may keep for ever.
pub(super) type IdleWait = Background<Result<(), DriverError>>;

/// The modules, and what their filter has let through.
pub(super) struct Attached {
    pub(super) modules: Modules,
    /// The messages that had passed any filter when this one was set; `None` once it has been judged.
    pub(super) passed_before: Option<u64>,
}

/// A `Logger` without its ownership: it goes on existing after it has ended, and then refuses what it can't do.
///
/// Its locks are taken in this order: `attached`, then `drain`. No user's code runs under any.
pub struct Core {
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) file: FileHeader,
    pub(super) life: Mutex<Life>,
    pub(super) drain: Arc<SharedDrain>,
    pub(super) drain_thread: Mutex<Option<JoinHandle<()>>>,
    pub(super) attached: Mutex<Attached>,
    pub(super) memory: Memory,
    pub(super) evidence: Evidence,
    pub(super) tracker: Option<Arc<dyn LaunchTracker>>,
    pub(super) straggler: Mutex<Option<Arc<dyn Straggler>>>,
    /// A wait for the device that ran out of time, and whose thread still waits.
    pub(super) unfinished_wait: Mutex<Option<IdleWait>>,
    /// When the driver was last asked whether the process has graphs.
    pub(super) graphs_asked_at: Mutex<Option<Instant>>,
}

impl Core {
    /// The device that it is for.
    pub fn driver(&self) -> &dyn Driver {
        &*self.driver
    }

    /// The GPU's ordinal; `None` on the CPU.
    pub fn device(&self) -> Option<u32> {
        self.file.origin.device
    }

    /// In a forked child the threads are gone, locks may be held for ever, and the ring is the parent's.
    pub(crate) fn is_forked(&self) -> bool {
        self.file.origin.pid != std::process::id()
    }

    /// Fails in a forked child, and once it has ended.
    pub fn usable(&self) -> Result<(), Error> {
        let refusal = if self.is_forked() {
            "this Logger belongs to the parent process: make one after the fork"
        } else if self.life.lock().takes_work() {
            return Ok(());
        } else {
            "this Logger has ended"
        };
        Err(Error::new(ErrorKind::Setting, refusal))
    }

    /// The error of a call for which the driver would not `what`.
    pub fn refusal(&self, what: &str, error: DriverError) -> Error {
        error.while_trying_to(what).of(&self.file.origin)
    }

    pub(super) fn new_outlet(&self, consumer: Consumer) -> Arc<Outlet> {
        Outlet::new(consumer, &self.file.origin, self.file.geometry.ring_cells)
    }

    /// As [`Logger::subscribe`](super::Logger::subscribe).
    pub fn subscribe(&self) -> Subscription {
        let outlet = self.new_outlet(Consumer::Subscriber);
        if self.is_forked() {
            outlet.close();
        } else {
            self.drain.lock().fanout.add(Arc::clone(&outlet));
        }
        Subscription::new(outlet, Arc::clone(&self.drain.doorbell))
    }

    /// Gives `output` every event from now on, behind the notices given so far.
    pub(crate) fn add_output(&self, consumer: Consumer, output: Box<dyn Output>) -> Result<Arc<Outlet>, Error> {
        let outlet = self.new_outlet(consumer);
        self.start_output(&outlet, output).map(|()| outlet)
    }

    pub(super) fn start_output(&self, outlet: &Arc<Outlet>, output: Box<dyn Output>) -> Result<(), Error> {
        output::start(outlet, output).map_err(Error::no_thread)?;
        self.drain.lock().fanout.add(Arc::clone(outlet));
        Ok(())
    }

    pub(super) fn outputs(&self) -> Vec<Arc<Outlet>> {
        self.drain.lock().fanout.outputs()
    }

    /// Sends a notice to every consumer.
    pub(crate) fn notice(&self, notice: impl Into<String>) {
        if !self.is_forked() {
            self.drain.lock().notice(notice.into());
        }
    }

    /// Leaves the ring and the control block in place for ever, for a module that can't be detached.
    pub(crate) fn pin_memory(&self) {
        self.memory.pin();
    }

    /// The device address of its control block.
    pub fn control_address(&self) -> u64 {
        self.memory.control.address()
    }

    /// As [`Logger::stats`](super::Logger::stats).
    pub fn stats(&self) -> Stats {
        if self.is_forked() { Stats::default() } else { self.drain.lock().stats() }
    }

    /// As [`Logger::path`](super::Logger::path).
    pub fn path(&self) -> Option<&Path> {
        self.memory.file.as_ref().map(|file| file.path())
    }
}

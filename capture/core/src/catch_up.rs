//! Writing out what kernels have printed, at the moments at which the vendor's `printf` would.

use gpulog_host::logger::Waited;
use gpulog_host::logger::core::Core;
use gpulog_log::{Error, ErrorKind};
use gpulog_trail::TrailWriter;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// How far one context's output had come when it last caught up. Its methods take that context's `Logger`.
#[derive(Debug)]
pub struct CatchUp {
    trail: Arc<TrailWriter>,
    /// All below this position was written out.
    position: AtomicU64,
    /// As [`TrailWriter::printers_done`] gave it.
    printers_done: AtomicU64,
}

impl CatchUp {
    /// For a context that has printed nothing yet.
    pub fn new(trail: Arc<TrailWriter>) -> CatchUp {
        CatchUp { trail, position: AtomicU64::new(0), printers_done: AtomicU64::new(0) }
    }

    /// After a wait that succeeded: writes out what its kernels have printed, however slow the console is, and
    /// returns their error.
    ///
    /// It calls the driver only if it has to. A copy would wait behind another thread's `cuMemFree`, and so for a
    /// kernel that may be waiting for this thread.
    pub fn after_wait(&self, core: &Core) -> Option<Error> {
        // A launch that could have printed is forgotten only once the ring was found empty.
        if (core.is_untouched() && !self.trail.has_printers()) || core.usable().is_err() {
            return None;
        }
        core.drain_one_lap();
        if core.needs_driver() {
            return with_the_driver(core);
        }
        self.write_out(core);
        None
    }

    /// Writes out what kernels have printed, from a stream's callback, which may not call the driver.
    pub fn in_callback(&self, core: &Core) {
        if !core.is_untouched() && core.usable().is_ok() {
            core.drain_one_lap();
            self.write_out(core);
        }
    }

    /// Whether a launch that can print may have finished since the output last caught up.
    pub fn has_printer_finished(&self) -> bool {
        self.trail.printers_done().is_none_or(|done| self.printers_done.load(Acquire) != done)
    }

    /// Waits until the outputs have written all that the drain has read.
    fn write_out(&self, core: &Core) {
        let printers_done = self.trail.printers_done();
        let position = core.position();
        if self.position.load(Acquire) != position {
            core.flush_outputs();
            core.await_console();
            self.position.store(position, Release);
        }
        if let Some(done) = printers_done {
            self.printers_done.store(done, Release);
        }
    }
}

/// Writes out all that was printed, with the device's exact counts and the report of any failure or fault.
pub fn with_the_driver(core: &Core) -> Option<Error> {
    after_own_wait(core, Waited::Stream(Ok(())))
}

/// As [`with_the_driver`], after a wait that the shim made itself.
pub fn after_own_wait(core: &Core, waited: Waited) -> Option<Error> {
    core.usable().ok()?;
    let error = core.conclude(waited).err();
    core.await_console();
    // The program has the driver's own answer to anything else.
    error.filter(|error| {
        matches!(error.kind(), ErrorKind::Throw | ErrorKind::Assertion | ErrorKind::Panic | ErrorKind::Fault)
    })
}

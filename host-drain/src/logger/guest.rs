//! A `Logger` that stands in a program which knows nothing of it, and lasts as long as its context or the process.

use super::core::Core;
use super::flush::Waited;
use crate::delivery::waiting;
use crate::driver::Driver;
use crate::driver::control::gate_word;
use crate::driver::modules::{Owner, Symbols};
use crate::model::error::{Error, ErrorKind};
use crate::ring::trail::writer::TrailWriter;
use gpulog_protocol::control::{LINK_CONTROL, LINK_VERSION};
use gpulog_protocol::{FIRST_WIRE_VERSION, capture, file};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Where captured calls keep their sites, in a device's memory. It is never freed: it goes with the context.
#[derive(Clone, Copy, Debug)]
pub struct Catalogue {
    address: u64,
    reads: Reads,
}

/// How the writer reads a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    /// In aligned words, which may hold other bytes too.
    Words,
    /// In single bytes, for a tool that would take the other way for an overrun.
    Bytes,
}

/// How a failed assertion ends its launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assertions {
    /// In the vendor's function, so that the program gets the error that it would get without gpulog.
    PassOn,
    /// In a trap, which keeps the callers for a core dump. That ends the process before it can see the error.
    Trap,
}

/// How far a guest had come when it last caught up.
#[derive(Debug, Default)]
pub struct Progress {
    /// All below this position was written out.
    position: AtomicU64,
    /// As [`TrailWriter::printers_done`] gave it.
    printers_done: AtomicU64,
}

/// Whether a link leads to no `Logger`.
///
/// # Safety
/// It must be the address of a loaded module's link.
pub unsafe fn is_unattached(driver: &dyn Driver, link: u64) -> Result<bool, Error> {
    let mut control = [0];
    // SAFETY: the caller's promise.
    let read = unsafe { driver.read(link + LINK_CONTROL, &mut control) };
    read.map(|()| control == [0]).map_err(|error| error.while_trying_to("attach a module"))
}

impl Core {
    /// Makes an empty catalogue, with the filter's text.
    pub fn new_catalogue(&self, reads: Reads, assertions: Assertions) -> Result<Catalogue, Error> {
        let text = self.attached.lock().modules.filter().text.clone().unwrap_or_default();
        let mut bytes = vec![0; (capture::FORMATS + capture::TABLE_ENTRIES) as usize];
        bytes[capture::ASSERTIONS_TRAP as usize] = (assertions == Assertions::Trap).into();
        bytes[capture::TEXT_LENGTH as usize..][..4].copy_from_slice(&(text.len() as u32).to_le_bytes());
        bytes[capture::TEXT as usize..][..text.len()].copy_from_slice(text.as_bytes());
        let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let empty_table = &words[capture::FORMATS as usize / 8..];
        let made = self.driver.allocate(capture::CATALOGUE_BYTES as usize).and_then(|address| {
            // SAFETY: both ranges lie within that allocation.
            unsafe {
                self.driver.write(address, &words)?;
                self.driver.write(address + capture::OTHERS, empty_table)?;
            }
            Ok(Catalogue { address, reads })
        });
        made.map_err(|error| self.refusal("allocate its table of formats on the device", error))
    }

    /// Keeps the ring file at the end, however that goes. Only `gpulog run` learns how the program ends.
    pub fn hand_over_file(&self) {
        self.evidence.is_left_to_others.store(true, Release);
    }

    /// Where its context's launches are noted, if its file has a trail.
    pub fn trail(&self) -> Option<&Arc<TrailWriter>> {
        self.trail.as_ref()
    }

    /// Whether a kernel has trapped or faulted.
    pub fn has_faulted(&self) -> bool {
        self.drain.lock().has_stopped()
    }

    /// Attaches a module of gpulog's macros. It is never touched again, so it may be unloaded or taken over.
    ///
    /// # Safety
    /// These must be the addresses of a loaded module's symbols, and this `Logger` must not end before its context or
    /// the process does.
    pub unsafe fn adopt(&self, link: u64, gate: u64) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.attach_symbols(Symbols { link, gate, owner: Owner::Nobody }) }
    }

    /// The same for the symbol of a module whose calls are captured.
    ///
    /// # Safety
    /// As for [`adopt`](Self::adopt). The catalogue must be this `Logger`'s.
    pub unsafe fn adopt_captured(&self, link: u64, catalogue: Catalogue) -> Result<(), Error> {
        let mut words = [0; capture::LINK_BYTES as usize / 8];
        // Like that version, it has the shorter gate and knows no grants.
        words[LINK_VERSION as usize / 8] = FIRST_WIRE_VERSION.into();
        words[capture::LINK_CATALOGUE as usize / 8] = catalogue.address;
        // Before the link, or a kernel that is running would meet a closed gate, and lose lines uncounted.
        words[capture::LINK_GATE as usize / 8] = gate_word(self.attached.lock().modules.filter());
        let shortcut = if catalogue.reads == Reads::Bytes { 0 } else { catalogue.address };
        let refused = |error| self.refusal("attach a module", error);
        // SAFETY: the caller's promise.
        unsafe {
            self.driver.write(link, &words).map_err(refused)?;
            self.adopt(link, link + capture::LINK_GATE)?;
            self.driver.write(link + capture::LINK_SHORTCUT, &[shortcut]).map_err(refused)
        }
    }

    /// After a wait that succeeded: writes out what its kernels have printed, however slow the console is, and
    /// returns their error.
    ///
    /// It calls the driver only if it has to. A copy would wait behind another thread's `cuMemFree`, and so for a
    /// kernel that may be waiting for this thread.
    pub fn catch_up(&self, progress: &Progress) -> Option<Error> {
        // A launch that could have printed is forgotten only once the ring was found empty.
        if (self.is_untouched() && !self.trail().is_some_and(|trail| trail.has_printers())) || self.usable().is_err() {
            return None;
        }
        self.read_what_is_there();
        let needs_driver = {
            let drain = self.drain.lock();
            drain.has_errors() || drain.stands_at_a_hole()
        };
        if needs_driver {
            return self.catch_up_with_the_driver();
        }
        self.write_out(progress);
        None
    }

    /// The same in a stream's callback, which may not call the driver.
    pub fn catch_up_without_the_driver(&self, progress: &Progress) {
        if !self.is_untouched() && self.usable().is_ok() {
            self.read_what_is_there();
            self.write_out(progress);
        }
    }

    /// Whether no kernel has printed or failed yet.
    #[inline]
    pub fn is_untouched(&self) -> bool {
        let geometry = self.file.geometry;
        [geometry.sites_at(), geometry.slots_at(), file::PASSED_ON].iter().all(|&at| self.memory.region.get(at) == 0)
    }

    /// Whether a launch that can print may have finished since the guest last caught up.
    pub fn has_printer_finished(&self, progress: &Progress) -> bool {
        let done = self.trail().and_then(|trail| trail.printers_done());
        done.is_none_or(|done| progress.printers_done.load(Acquire) != done)
    }

    /// Waits until the outputs have written all that the drain has read.
    fn write_out(&self, progress: &Progress) {
        let printers_done = self.trail().and_then(|trail| trail.printers_done());
        let position = self.drain.lock().position();
        if progress.position.load(Acquire) != position {
            self.flush_outputs();
            waiting::outwait_console(&self.outputs());
            progress.position.store(position, Release);
        }
        printers_done.inspect(|&done| progress.printers_done.store(done, Release));
    }

    /// The same, with the device's exact counts and the report of any failure or fault.
    pub fn catch_up_with_the_driver(&self) -> Option<Error> {
        self.catch_up_after(Waited::Stream(Ok(())))
    }

    /// The same after a wait of the caller's own.
    pub fn catch_up_after(&self, waited: Waited) -> Option<Error> {
        self.usable().ok()?;
        let error = self.conclude(waited).err();
        waiting::outwait_console(&self.outputs());
        // The program has the driver's own answer to anything else.
        error.filter(|error| {
            matches!(error.kind(), ErrorKind::Throw | ErrorKind::Assertion | ErrorKind::Panic | ErrorKind::Fault)
        })
    }
}

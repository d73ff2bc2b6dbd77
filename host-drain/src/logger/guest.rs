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
use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Where captured calls keep their sites, in a device's memory. It is never freed: it goes with the context.
#[derive(Clone, Copy, Debug)]
pub struct Catalogue {
    address: u64,
    /// Whether compute-sanitizer runs this process. It would take a word that is partly a format's for an overrun.
    is_watched: bool,
}

/// The position below which all was written out at the last wait.
#[derive(Debug, Default)]
pub struct Progress(AtomicU64);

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
    pub fn new_catalogue(&self) -> Result<Catalogue, Error> {
        let text = self.attached.lock().modules.filter().text.clone().unwrap_or_default();
        let mut bytes = vec![0; (capture::FORMATS + capture::TABLE_ENTRIES) as usize];
        bytes[capture::TEXT_LENGTH as usize..][..4].copy_from_slice(&(text.len() as u32).to_le_bytes());
        bytes[capture::TEXT as usize..][..text.len()].copy_from_slice(text.as_bytes());
        let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let empty_table = &words[capture::FORMATS as usize / 8..];
        let is_watched =
            fs::read("/proc/self/maps").is_ok_and(|maps| String::from_utf8_lossy(&maps).contains("/libsanitizer-"));
        let made = self.driver.allocate(capture::CATALOGUE_BYTES as usize).and_then(|address| {
            // SAFETY: both ranges lie within that allocation.
            unsafe {
                self.driver.write(address, &words)?;
                self.driver.write(address + capture::OTHERS, empty_table)?;
            }
            Ok(Catalogue { address, is_watched })
        });
        made.map_err(|error| self.refusal("allocate its table of formats on the device", error))
    }

    /// Keeps the ring file at the end, however that goes. Only `gpulog run` learns how the program ends.
    pub fn hand_over_file(&self) {
        self.evidence.is_left_to_others.store(true, Release);
    }

    /// With no `gpulog run` above the process: its file goes at an `exit` with no fault and no kernel running.
    pub fn remove_file_at_exit(&self) {
        self.evidence.ends_with_the_process.store(true, Release);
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
        let shortcut = if catalogue.is_watched { 0 } else { catalogue.address };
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
        let geometry = self.file.geometry;
        let firsts = [geometry.sites_at(), geometry.slots_at(), file::PASSED_ON];
        let is_untouched = firsts.iter().all(|&at| self.memory.region.get(at) == 0);
        // A launch that could have printed is forgotten only once the ring was found empty.
        if (is_untouched && !self.trail().is_some_and(|trail| trail.has_printers())) || self.usable().is_err() {
            return None;
        }
        self.read_what_is_there();
        let (position, needs_driver) = {
            let drain = self.drain.lock();
            (drain.position(), drain.has_errors() || drain.stands_at_a_hole())
        };
        if needs_driver {
            return self.catch_up_with_the_driver();
        }
        if progress.0.load(Acquire) != position {
            self.flush_outputs();
            waiting::outwait_console(&self.outputs());
            progress.0.store(position, Release);
        }
        None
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

//! Attaching modules whose `printf` and `assert` are captured, and the device memory in which they keep their sites.

use crate::mailbox::Mailbox;
use gpulog_host::driver::Driver;
use gpulog_host::driver::control::gate_word;
use gpulog_host::driver::modules::{Owner, Symbols};
use gpulog_host::logger::core::Core;
use gpulog_log::Error;
use gpulog_protocol::control::{LINK_CONTROL, LINK_VERSION};
use gpulog_protocol::{WIRE_VERSION, capture};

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
    /// It may not: the failed threads exit, if the answer in the mailbox lets them. Otherwise as `PassOn`.
    Exit,
}

/// Whether a module's `printf`s may go to the ring. Its failed assertions always do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gate {
    /// As far as the filter's level and blocks allow.
    #[default]
    Open,
    /// The filter's `kernel=` or `rank=` wants none of them.
    Closed,
}

/// Whether a link leads to no `Logger`.
///
/// # Safety
/// It must be the address of a loaded module's link.
pub unsafe fn is_unattached(driver: &dyn Driver, link: u64) -> Result<bool, Error> {
    let mut control = [0];
    // SAFETY: the caller gives a loaded module's link, and this word is part of every link.
    let read = unsafe { driver.read(link + LINK_CONTROL, &mut control) };
    read.map(|()| control == [0]).map_err(|error| error.while_trying_to("attach a module"))
}

/// Attaches a module of gpulog's macros. It is never touched again, so it may be unloaded or taken over.
///
/// # Safety
/// These must be the addresses of a loaded module's symbols, and the `Logger` must not end before its context or the
/// process does.
pub unsafe fn adopt(core: &Core, link: u64, gate: u64) -> Result<(), Error> {
    // SAFETY: the addresses are a loaded module's, and with no owner they are not used again.
    unsafe { core.attach_symbols(Symbols { link, gate, owner: Owner::Nobody }) }
}

impl Catalogue {
    /// Makes an empty catalogue, with the filter's text.
    pub fn new(core: &Core, reads: Reads, assertions: Assertions) -> Result<Catalogue, Error> {
        let text = core.filter().text.unwrap_or_default();
        let mut bytes = vec![0; (capture::FORMATS + capture::TABLE_ENTRIES) as usize];
        bytes[capture::ASSERTIONS_TRAP as usize] = (assertions == Assertions::Trap).into();
        bytes[capture::ASSERTIONS_EXIT as usize] = (assertions == Assertions::Exit).into();
        bytes[capture::TEXT_LENGTH as usize..][..4].copy_from_slice(&(text.len() as u32).to_le_bytes());
        bytes[capture::TEXT as usize..][..text.len()].copy_from_slice(text.as_bytes());
        let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let empty_table = &words[capture::FORMATS as usize / 8..];
        let made = core.driver().allocate(capture::CATALOGUE_BYTES as usize).and_then(|address| {
            // SAFETY: both ranges lie within that allocation.
            unsafe {
                core.driver().write(address, &words)?;
                core.driver().write(address + capture::OTHERS, empty_table)?;
            }
            Ok(Catalogue { address, reads })
        });
        made.map_err(|error| core.refusal("allocate its table of formats on the device", error))
    }

    /// Has the threads that fail an assertion wait for an answer in this mailbox.
    pub fn hold_assertions(self, core: &Core, mailbox: &Mailbox) -> Result<(), Error> {
        // SAFETY: the word lies within the catalogue, which is never freed.
        let written = unsafe { core.driver().write(self.address + capture::MAILBOX, &[mailbox.address()]) };
        written.map_err(|error| core.refusal("set up its mailbox", error))
    }

    /// Attaches a module whose calls are captured, by the address of its symbol.
    ///
    /// # Safety
    /// As for [`adopt`]. This must be the catalogue of that `Logger`.
    pub unsafe fn attach(self, core: &Core, link: u64, gate: Gate) -> Result<(), Error> {
        let gate = if gate == Gate::Open { gate_word(&core.filter()) } else { 0 };
        let mut words = [0; capture::LINK_BYTES as usize / 8];
        words[LINK_VERSION as usize / 8] = WIRE_VERSION.into();
        words[capture::LINK_CATALOGUE as usize / 8] = self.address;
        // Before the link, or a kernel that is running would meet a closed gate, and lose lines uncounted.
        words[capture::LINK_GATE as usize / 8] = gate;
        let shortcut = if self.reads == Reads::Bytes { 0 } else { self.address };
        let refused = |error| core.refusal("attach a module", error);
        // SAFETY: the caller gives a loaded module's symbol, which has room for these words, and keeps the `Logger`
        // alive.
        unsafe {
            core.driver().write(link, &words).map_err(refused)?;
            adopt(core, link, link + capture::LINK_GATE)?;
            if gate != core.gate_of_macros() {
                core.driver().write(link + capture::LINK_GATE, &[gate]).map_err(refused)?;
            }
            core.driver().write(link + capture::LINK_SHORTCUT, &[shortcut]).map_err(refused)
        }
    }
}

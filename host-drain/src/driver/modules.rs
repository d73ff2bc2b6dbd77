//! The modules that are attached to a `Logger`, and the filter that they share.

use super::control::gate_word;
use super::{Driver, DriverError};
use crate::error::{Error, ErrorKind};
use gpulog_protocol::WIRE_VERSION;
use gpulog_protocol::control::{LINK_CONTROL, LINK_VERSION};
use gpulog_protocol::filter::Filter;
use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

/// The device addresses of a module's two symbols.
#[derive(Clone, Debug)]
pub struct Symbols {
    /// Of `gpulog_link`.
    pub link: u64,
    /// Of `gpulog_gate`.
    pub gate: u64,
    /// The module's owner, if the module can go away without being detached.
    pub owner: Option<Weak<dyn Any + Send + Sync>>,
}

pub(crate) struct Modules {
    driver: Arc<dyn Driver>,
    control: u64,
    filter: Filter,
    /// By the link's address.
    attached: HashMap<u64, Symbols>,
}

impl Modules {
    pub(crate) fn new(driver: Arc<dyn Driver>, control: u64, filter: Filter) -> Modules {
        Modules { driver, control, filter, attached: HashMap::new() }
    }

    pub(crate) fn filter(&self) -> &Filter {
        &self.filter
    }

    /// # Safety
    /// The symbols must stay loaded while their owner lives or, with none, until they are detached.
    pub(crate) unsafe fn attach(&mut self, symbols: Symbols) -> Result<(), Error> {
        // SAFETY: the caller's promise, and the version gives the symbols' sizes.
        unsafe {
            check_version(&*self.driver, symbols.link)?;
            self.write(&symbols, self.control, gate_word(&self.filter)).map_err(refused)?;
        }
        if self.attached.len().is_power_of_two() {
            self.attached.retain(|_, symbols| symbols.owner.as_ref().is_none_or(|owner| owner.strong_count() != 0));
        }
        self.attached.insert(symbols.link, symbols);
        Ok(())
    }

    unsafe fn write(&self, symbols: &Symbols, control: u64, gate: u64) -> Result<(), DriverError> {
        // SAFETY: the caller vouches that both are loaded.
        unsafe {
            self.driver.write(symbols.link + LINK_CONTROL, &[control])?;
            self.driver.write(symbols.gate, &[gate])
        }
    }

    /// Rewrites a module that is still loaded, and that no later `Logger` has taken over.
    fn update(&self, symbols: &Symbols, control: u64, gate: u64) -> Result<(), DriverError> {
        let held = symbols.owner.as_ref().map(Weak::upgrade);
        if let Some(None) = held {
            return Ok(());
        }
        let mut current = [0];
        // SAFETY: `held` keeps the module loaded, or else whoever attached it does.
        unsafe {
            self.driver.read(symbols.link + LINK_CONTROL, &mut current)?;
            if current == [self.control] { self.write(symbols, control, gate) } else { Ok(()) }
        }
    }

    pub(crate) fn set_filter(&mut self, filter: Filter) -> Result<(), DriverError> {
        self.filter = filter;
        self.attached.values().try_for_each(|symbols| self.update(symbols, self.control, gate_word(&self.filter)))
    }

    pub(crate) fn detach(&mut self, link: u64) -> Result<(), DriverError> {
        self.attached.remove(&link).map_or(Ok(()), |symbols| self.update(&symbols, 0, 0))
    }

    /// Tries every module, and returns the last failure.
    pub(crate) fn detach_all(&mut self) -> Result<(), DriverError> {
        let links: Vec<u64> = self.attached.keys().copied().collect();
        links.into_iter().filter_map(|link| self.detach(link).err()).last().map_or(Ok(()), Err)
    }
}

fn refused(error: DriverError) -> Error {
    error.while_trying_to("attach the module")
}

/// # Safety
/// `link` must be the address of a loaded module's link, of any version.
pub(crate) unsafe fn check_version(driver: &dyn Driver, link: u64) -> Result<(), Error> {
    let mut found = [0];
    // SAFETY: the caller's promise. Every wire version has this word.
    unsafe { driver.read(link + LINK_VERSION, &mut found) }.map_err(refused)?;
    let [version] = found;
    if version == u64::from(WIRE_VERSION) {
        return Ok(());
    }
    let text = format!(
        "the module was built with gpulog's wire version {version}, and this program reads version {WIRE_VERSION}: \
         build the kernels and the program with the same release"
    );
    Err(Error::new(ErrorKind::Module, text))
}

//! Connecting modules to a `Logger`, and changing the filter that they share.

use super::core::Core;
use super::deliver::Writers;
use super::life::KERNEL_TIMEOUT;
use crate::driver::control::Capped;
use crate::driver::cuda::CudaDriver;
use crate::driver::modules::{Owner, Symbols, check_version};
use crate::driver::{DriverError, Handle, Symbol};
use gpulog_cuda::Library;
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_protocol::file;
use gpulog_protocol::filter::Filter;
use std::any::Any;

/// Looks one module's symbols up.
pub(super) type Finder<'a> = &'a dyn Fn(Symbol) -> Result<Option<u64>, DriverError>;

/// Reads a filter that a program has given.
pub fn parse_filter(filter: &str) -> Result<Filter, Error> {
    Filter::parse(filter).map_err(|why| Error::new(ErrorKind::Setting, format!("filter {filter:?}: {why}")))
}

impl Core {
    /// Attaches a module by the addresses of its symbols.
    ///
    /// # Safety
    /// Their owner must keep them loaded.
    pub unsafe fn attach_symbols(&self, symbols: Symbols) -> Result<(), Error> {
        self.usable()?;
        let ours = |error: Error| error.of(&self.file.origin);
        // SAFETY: the caller keeps the symbols loaded.
        unsafe { check_version(&*self.driver, symbols.link) }.map_err(ours)?;
        // SAFETY: the caller keeps the symbols loaded, and they have just been found to be of this wire version.
        unsafe { self.attached.lock().modules.attach(symbols) }.map_err(ours)
    }

    /// Detaches the module whose link is at this address, once the kernels that were launched have ended: they would
    /// fall silent in the middle.
    pub fn detach_symbols(&self, link: u64) -> Result<(), Error> {
        self.usable()?;
        if self.await_kernels(KERNEL_TIMEOUT).may_run() {
            self.notice("a module was detached while a kernel may still run, so its later messages are not shown");
        }
        match self.attached.lock().modules.detach(link) {
            Err(error) if !error.is_sticky() => Err(self.refusal("detach the module", error)),
            _ => Ok(()),
        }
    }

    /// Attaches a `CUmodule` or a `hipModule_t`.
    ///
    /// # Safety
    /// It must stay loaded until it is detached, or this has ended.
    pub unsafe fn attach_module(&self, module: Handle) -> Result<(), Error> {
        // SAFETY: the caller keeps the module loaded for as long as `Owner::Program` demands.
        unsafe { self.attach_found(&|symbol| self.driver.find_symbol(module, symbol), Owner::Program) }
    }

    /// Undoes that.
    ///
    /// # Safety
    /// The module must be valid.
    pub unsafe fn detach_module(&self, module: Handle) -> Result<(), Error> {
        // SAFETY: the caller keeps the module valid during the call.
        self.detach_found(&|symbol| unsafe { self.driver.find_symbol(module, symbol) })
    }

    /// Attaches this context's copy of a `CUlibrary`.
    ///
    /// # Safety
    /// The library must be null, or stay loaded until it is detached or this has ended.
    pub unsafe fn attach_library(&self, library: Handle) -> Result<(), Error> {
        // SAFETY: the caller keeps the library loaded for as long as `Owner::Program` demands.
        unsafe { self.attach_found(&self.library_finder(library)?, Owner::Program) }
    }

    /// Undoes `attach_library`.
    ///
    /// # Safety
    /// The library must be null or valid.
    pub unsafe fn detach_library(&self, library: Handle) -> Result<(), Error> {
        // SAFETY: the caller keeps the library valid during the call.
        self.detach_found(&unsafe { self.library_finder(library) }?)
    }

    /// # Safety
    /// The library must be null, or valid while the result is used.
    unsafe fn library_finder(
        &self,
        library: Handle,
    ) -> Result<impl Fn(Symbol) -> Result<Option<u64>, DriverError>, Error> {
        let Some(driver) = (&*self.driver as &dyn Any).downcast_ref::<CudaDriver>() else {
            return Err(Error::new(ErrorKind::Setting, "only a Logger for an NVIDIA GPU takes a library"));
        };
        if !gpulog_cuda::has_libraries() {
            let text = "the CUDA driver is older than 12.0, and has no libraries: attach a CUmodule";
            return Err(Error::new(ErrorKind::Driver, text));
        }
        // SAFETY: the caller keeps the library valid while the result is used.
        let Some(library) = unsafe { Library::from_raw(library.0) }.non_null() else {
            return Err(Error::new(ErrorKind::Setting, "the argument `library` is null"));
        };
        Ok(move |symbol| driver.find_library_symbol(library, symbol))
    }

    /// # Safety
    /// As for [`attach_symbols`](Self::attach_symbols).
    pub(super) unsafe fn attach_found(&self, find: Finder<'_>, owner: Owner) -> Result<(), Error> {
        self.usable()?;
        let find = |symbol| find(symbol).map_err(|error| self.refusal("attach the module", error));
        let unfit = |why: &str| Error::new(ErrorKind::Module, why).of(&self.file.origin);
        let Some(link) = find(Symbol::Link)? else {
            self.notice("a module was attached that has no gpulog in it, so it will print nothing");
            return Ok(());
        };
        if self.driver.is_foreign(link) {
            return Err(unfit("the module is loaded in a different context from this Logger's"));
        }
        // SAFETY: `find` gives the addresses of one module's symbols, whose owner keeps them loaded.
        unsafe {
            // First, since a module of another version may have no gate.
            check_version(&*self.driver, link)?;
            let gate =
                find(Symbol::Gate)?.ok_or_else(|| unfit("the module defines gpulog_link, but not gpulog_gate"))?;
            self.attach_symbols(Symbols { link, gate, owner })
        }
    }

    pub(super) fn detach_found(&self, find: Finder<'_>) -> Result<(), Error> {
        self.usable()?;
        let link = find(Symbol::Link).map_err(|error| self.refusal("detach the module", error))?;
        link.map_or(Ok(()), |link| self.detach_symbols(link))
    }

    /// As [`Logger::set_filter`](super::Logger::set_filter).
    pub fn set_filter(&self, filter: &str) -> Result<(), Error> {
        let (filter, refused) = (parse_filter(filter)?, |error| self.refusal("set the filter", error));
        self.usable()?;
        self.driver.wait_idle().map_err(refused)?;
        if self.attached.lock().modules.filter().narrowing_terms().is_some() || filter.narrowing_terms().is_some() {
            // So that what has passed is all counted.
            self.deliver(None, Writers::MayRun);
            self.say_if_nothing_matched();
        }
        self.say_if_rank_is_unknown(&filter);
        let capped = self.settle_capped_sites().map_err(refused)?;
        let mut attached = self.attached.lock();
        self.memory.control.set_filter(&filter, &capped).map_err(refused)?;
        self.drain.lock().set_filter(&filter);
        attached.passed_before = Some(self.passed());
        attached.modules.set_filter(filter).map_err(refused)
    }

    pub(super) fn may_have_limited(&self) -> bool {
        // A writer that meets a limit says so in the file, but a fault can cut that store off.
        self.attached.lock().modules.filter().cap.is_some() || self.memory.region.get(file::ANY_OVER) != 0
    }

    /// Reports what the filter's limit, or a site's own, has held back.
    pub(super) fn settle_limited(&self) -> Result<(), DriverError> {
        if self.may_have_limited() { self.settle_capped_sites().map(drop) } else { Ok(()) }
    }

    /// The same in any case. Returns the sites that have counted against a limit.
    fn settle_capped_sites(&self) -> Result<Vec<Capped>, DriverError> {
        let capped = self.memory.control.capped_sites()?;
        let mut drain = self.drain.lock();
        capped.iter().for_each(|site| drain.settle_limited(site.site, site.over));
        Ok(capped)
    }

    fn passed(&self) -> u64 {
        let stats = self.stats();
        stats.delivered.saturating_add(stats.lost).saturating_add(stats.limited)
    }

    pub(super) fn say_if_rank_is_unknown(&self, filter: &Filter) {
        if filter.ranks.is_some() && self.file.origin.rank.is_none() {
            self.notice(
                "rank= lets this process's messages pass, since its rank is not known: set RANK before CUDA starts",
            );
        }
    }

    /// For a filter whose time is over. Silence could otherwise be taken for code that never ran.
    pub(super) fn say_if_nothing_matched(&self) {
        let mut attached = self.attached.lock();
        let matched_nothing = attached.passed_before.take() == Some(self.passed());
        let (filter, is_open) = (attached.modules.filter(), attached.modules.gate() as u32 != 0);
        if let Some(terms) = filter.narrowing_terms().filter(|_| matched_nothing && is_open) {
            let has_wildcard = filter.place.as_ref().is_some_and(|place| place.file.contains(['*', '?']));
            let hint = if has_wildcard { "; file= takes the end of a path, with no wildcard" } else { "" };
            self.notice(format!("no message matched the filter {terms}{hint}"));
        }
    }
}

//! A program's handle on a ring.

use crate::boundary::{from_c, infallible, required, to_c};
use crate::error::{fallible, gpulog_error};
use crate::event::{Callback, Storage};
use crate::events::{Source, gpulog_events};
use crate::options::gpulog_options;
use crate::runtime::gpulog_unit;
use crate::units::LastError;
use crate::{device, units};
use gpulog_host::driver::Handle;
use gpulog_host::driver::cuda::KeptContext;
use gpulog_host::logger::Waited;
use gpulog_host::logger::core::Core;
use gpulog_host::registry::{Lease, loader};
use gpulog_log::{Error, ErrorExt, ErrorKind};
use std::ffi::{CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// The counts of a ring. They are complete after a flush or a synchronize.
#[repr(C)]
#[derive(Default)]
pub struct gpulog_stats {
    /// Read from the ring.
    delivered: u64,
    /// Never read from the ring.
    lost: u64,
    /// False if `lost` is a lower bound, as after a fault.
    exact: bool,
    /// Held back by the filter's `limit`.
    limited: u64,
    /// Delivered, but missed by a sink that was stuck or broken.
    skipped: u64,
}

/// A ring that kernels print into, and the thread that drains it. The loggers of one device share a ring.
pub struct gpulog_logger {
    lease: Lease,
    /// The runtime whose default stream a null stream means.
    unit: Option<gpulog_unit>,
    /// Tells its sink that it has ended.
    ended: Arc<AtomicBool>,
    path: CString,
    /// Whether it is on the CPU only because no unit was there.
    found_no_unit: bool,
}

impl gpulog_logger {
    /// # Safety
    /// As for `gpulog_logger_new`.
    unsafe fn new(options: &gpulog_options) -> Result<gpulog_logger, Error> {
        let (&gpulog_options { sink, release, user, .. }, ended) = (options, Arc::<AtomicBool>::default());
        // First, so that `release` is called after any error.
        let mut callback =
            Callback { sink, release, user, ended: Arc::clone(&ended), device: None, storage: Storage::default() };
        // A logger that ended within a `dlclose` would wait for threads that wait for the loader.
        [sink.map(|sink| sink as usize), release.map(|release| release as usize)]
            .into_iter()
            .flatten()
            .for_each(loader::keep_loaded);
        // SAFETY: the caller vouches for the options' texts.
        let (settings, ordinal) = (unsafe { options.settings() }?, options.device()?);
        let needs_no_unit = options.cpu || (ordinal.is_some() && options.unit.is_null());
        // SAFETY: the caller vouches for the options' unit.
        let unit = if needs_no_unit { None } else { unsafe { units::runtime(options.unit) }? };
        let mut lease = match (unit, ordinal) {
            // SAFETY: `units::runtime` keeps the code loaded.
            (Some(unit), _) => unsafe { device::of_unit(unit, ordinal, &settings) },
            (None, Some(ordinal)) => {
                // SAFETY: the option `on_device` demands that a current context outlive the logger.
                device::over_the_driver(unsafe { KeptContext::current_or_primary(ordinal) }?, &settings)
            }
            (None, None) => Lease::on_cpu(&settings),
        }?;
        if sink.is_some() {
            callback.device = lease.core().device();
            lease.add_sink(callback)?;
        }
        lease.attach_units();
        let path = to_c(lease.core().path().map(|path| path.as_os_str().as_bytes()).unwrap_or_default());
        Ok(gpulog_logger { lease, unit, ended, path, found_no_unit: unit.is_none() && !needs_no_unit })
    }

    pub(crate) fn core(&self) -> &Core {
        self.lease.core()
    }

    /// Fails if it can't serve the program's kernels.
    fn usable(&self) -> Result<&Core, Error> {
        let core = self.core();
        core.usable()?;
        if self.found_no_unit && units::any() {
            let text = "this Logger is for the CPU, since no code for a GPU was loaded when it was made: make it later";
            return Err(Error::new(ErrorKind::Setting, text));
        }
        if core.driver().was_reset() {
            let text = "the device was reset after this Logger was made: make the Logger after the reset";
            return Err(Error::new(ErrorKind::Driver, text));
        }
        Ok(core)
    }

    /// The logger on a GPU that is to take `module`.
    fn with_module(&self, module: *mut c_void) -> Result<(&Core, Handle), Error> {
        let core = self.usable()?;
        if core.device().is_none() {
            let text = "this Logger is for the CPU, and takes no module: for a GPU, set the option `on_device`";
            return Err(Error::new(ErrorKind::Setting, text));
        }
        required(std::ptr::NonNull::new(module), "module").map(|module| (core, Handle(module.as_ptr())))
    }

    /// # Safety
    /// The stream must be valid.
    unsafe fn synchronize(&self, stream: Option<Handle>, limit: Option<Duration>) -> Result<(), Error> {
        let core = self.usable()?;
        // First, since a call that fails below would take its place.
        let refused = core.device().and_then(|_| units::refused_launch(LastError::Stays));
        let waited = match (self.unit, stream, limit) {
            // A launch on the CPU ends before its call returns.
            (_, _, None) if core.device().is_none() => Waited::Stream(Ok(())),
            // The unit may have been compiled to mean this thread's own stream by that.
            (Some(unit), Some(default), None) if default.0.is_null() => {
                // SAFETY: `units::runtime` keeps the code loaded.
                Waited::Stream(device::call_unit(core.driver(), |device| unsafe { unit.wait_for(device, stream) }))
            }
            // SAFETY: the caller keeps the stream valid for as long as the wait may last.
            _ => unsafe { core.wait(stream, limit) }?,
        };
        self.lease.conclude(waited)?;
        refused.map_or(Ok(()), |refused| Err(units::refused_launch(LastError::IsCleared).unwrap_or(refused)))
    }

    fn end(self) {
        drop(self.lease);
        self.ended.store(true, Relaxed);
    }
}

/// Makes a logger for this thread's current device, or for the CPU in a program with no kernels for a GPU, unless the
/// options choose. With null for `options`, all are zero. The shared objects that hold its callbacks and its unit are
/// never unloaded.
///
/// # Safety
/// The options' texts and functions must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_new(
    options: *const gpulog_options,
    logger: Option<&mut *mut gpulog_logger>,
) -> *mut gpulog_error {
    fallible(|| {
        // SAFETY: the caller gives null or options of the size that they state, with valid texts and functions.
        let made = unsafe { gpulog_logger::new(&gpulog_options::read(options)?) }?;
        *required(logger, "logger")? = Box::into_raw(Box::new(made));
        Ok(())
    })
}

/// Ends a logger. The last one of a device waits up to five seconds for its kernels, and delivers what is left; any
/// other flushes. Null is allowed.
///
/// # Safety
/// The logger must not be in use, or be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_free(logger: *mut gpulog_logger) {
    if !logger.is_null() {
        // SAFETY: `gpulog_logger_new` made it as a box, and the caller gives it up.
        infallible(|| unsafe { Box::from_raw(logger) }.end());
    }
}

/// Waits for `*stream` or, with null, for the device. Then delivers everything, and returns the kernels' error, or
/// else that of a launch that the runtime refused on this thread.
///
/// # Safety
/// The stream must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_synchronize(
    logger: Option<&gpulog_logger>,
    stream: Option<&*mut c_void>,
) -> *mut gpulog_error {
    // SAFETY: the caller keeps the stream valid during the call.
    fallible(|| unsafe { required(logger, "logger")?.synchronize(stream.copied().map(Handle), None) })
}

/// The same with a time limit, for a kernel that may hang. Past it, the error is of kind `GPULOG_ERROR_TIMEOUT` and
/// says where each warp was last heard from. The kernel runs on. Here a null `*stream` is the legacy default stream.
///
/// # Safety
/// The stream must be valid until its kernels have ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_synchronize_timeout(
    logger: Option<&gpulog_logger>,
    stream: Option<&*mut c_void>,
    milliseconds: u64,
) -> *mut gpulog_error {
    let limit = Some(Duration::from_millis(milliseconds));
    // SAFETY: the caller keeps the stream valid until its kernels have ended, which covers a wait that times out.
    fallible(|| unsafe { required(logger, "logger")?.synchronize(stream.copied().map(Handle), limit) })
}

/// The events from now on, for `gpulog_events_next` and `gpulog_events_free`. They may outlive the logger. Up to
/// 4 GiB of them wait to be read, most in a temporary file; past that, the program is told what it has missed.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_subscribe(
    logger: Option<&gpulog_logger>,
    events: Option<&mut *mut gpulog_events>,
) -> *mut gpulog_error {
    fallible(|| {
        let (core, events) = (required(logger, "logger")?.core(), required(events, "events")?);
        core.usable()?;
        *events = gpulog_events::new(Source::Live(core.subscribe()), core.device());
        Ok(())
    })
}

/// Returns once all that kernels have printed so far is written. It waits for no kernel, and leaves errors pending.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_flush(logger: Option<&gpulog_logger>) -> *mut gpulog_error {
    fallible(|| required(logger, "logger")?.core().flush())
}

/// Returns a pending error without waiting for the GPU or calling its runtime.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_check(logger: Option<&gpulog_logger>) -> *mut gpulog_error {
    fallible(|| required(logger, "logger")?.core().check())
}

/// Waits for the kernels that were launched, and replaces the filter for later ones.
///
/// # Safety
/// The text must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_set_filter(
    logger: Option<&gpulog_logger>,
    filter: *const c_char,
) -> *mut gpulog_error {
    // SAFETY: the caller keeps the text valid during the call.
    let filter = unsafe { from_c(filter) };
    fallible(|| required(logger, "logger")?.core().set_filter(&required(filter, "filter")?.to_string_lossy()))
}

/// Attaches the units that could not attach themselves as they were loaded: those of HIP, and some built with -rdc.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_attach_units(logger: Option<&gpulog_logger>) -> *mut gpulog_error {
    fallible(|| {
        let logger = required(logger, "logger")?;
        logger.usable()?;
        logger.lease.attach_units();
        Ok(())
    })
}

/// Attaches a `CUmodule` or a `hipModule_t`, such as one that NVRTC compiled. A `CUlibrary` takes
/// `gpulog_logger_attach_library`.
///
/// # Safety
/// The module must stay loaded until it is detached, or the device's last logger has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_attach(
    logger: Option<&gpulog_logger>,
    module: *mut c_void,
) -> *mut gpulog_error {
    fallible(|| {
        let (core, module) = required(logger, "logger")?.with_module(module)?;
        // SAFETY: the caller keeps the module loaded until it is detached, or the device's last logger has ended.
        unsafe { core.attach_module(module) }
    })
}

/// Undoes `gpulog_logger_attach`, so that the module can be unloaded. It first waits up to five seconds for the
/// kernels that were launched.
///
/// # Safety
/// The module must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_detach(
    logger: Option<&gpulog_logger>,
    module: *mut c_void,
) -> *mut gpulog_error {
    fallible(|| {
        let (core, module) = required(logger, "logger")?.with_module(module)?;
        // SAFETY: the caller keeps the module valid during the call.
        unsafe { core.detach_module(module) }
    })
}

/// Attaches a `CUlibrary` or a `cudaLibrary_t`. Each context has its own copy of a library: this attaches the copy in
/// the logger's context, and makes the driver load that copy if it has not yet.
///
/// # Safety
/// The library must stay loaded until it is detached, or the device's last logger has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_attach_library(
    logger: Option<&gpulog_logger>,
    library: *mut c_void,
) -> *mut gpulog_error {
    // SAFETY: the caller keeps the library loaded until it is detached, or the device's last logger has ended.
    fallible(|| unsafe { required(logger, "logger")?.usable()?.attach_library(Handle(library)) })
}

/// Undoes `gpulog_logger_attach_library`, as `gpulog_logger_detach` does for a module.
///
/// # Safety
/// The library must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_detach_library(
    logger: Option<&gpulog_logger>,
    library: *mut c_void,
) -> *mut gpulog_error {
    // SAFETY: the caller keeps the library valid during the call.
    fallible(|| unsafe { required(logger, "logger")?.usable()?.detach_library(Handle(library)) })
}

/// The counts so far.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_stats(logger: Option<&gpulog_logger>) -> gpulog_stats {
    infallible(|| {
        let gpulog_log::Stats { delivered, lost, exact, limited, skipped, .. } = logger?.core().stats();
        Some(gpulog_stats { delivered, lost, exact, limited, skipped })
    })
    .unwrap_or_default()
}

/// The ring file; empty if the ring had to go in memory that a kill takes with it.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_path(logger: Option<&gpulog_logger>) -> *const c_char {
    logger.map_or(c"", |logger| &logger.path).as_ptr()
}

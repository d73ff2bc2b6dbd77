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

/// The message counts of a logger's ring. The counts are complete after a flush or a synchronize.
#[repr(C)]
#[derive(Default)]
pub struct gpulog_stats {
    /// The number of messages that were read from the ring.
    delivered: u64,
    /// The number of messages that were lost before they could be read from the ring.
    lost: u64,
    /// False if `lost` is only a lower bound, for example after a fault.
    exact: bool,
    /// The number of messages that the filter's `limit` suppressed.
    limited: u64,
    /// The number of delivered messages that a stuck or failed sink missed.
    skipped: u64,
}

/// Receives the messages and errors of kernels. Kernels print into the ring, a ring buffer in host memory, and a
/// background thread reads the ring. All loggers of one device share one ring.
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
            let text = "this Logger is for the CPU, since no GPU code was loaded when it was created: create it \
                        after loading the kernels";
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
            let text = "this Logger is for the CPU, and can't attach a module: for a GPU, set the option `on_device`";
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

/// Creates a logger, and stores it in `*logger`. Free it with `gpulog_logger_free`.
///
/// Unless `options` selects a device, the logger is for the calling thread's current device. In a program with no GPU
/// kernels, it is for the CPU. If `options` is null, every option is zero.
///
/// The shared objects that contain the logger's callbacks and its translation unit are never unloaded.
///
/// # Safety
/// The strings and functions in `options` must be valid.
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

/// Ends and frees a logger. Does nothing if `logger` is null.
///
/// The last logger of a device waits up to five seconds for the device's kernels, and then delivers the remaining
/// events. Any other logger only flushes.
///
/// # Safety
/// `logger` must not be in use, and must not be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_free(logger: *mut gpulog_logger) {
    if !logger.is_null() {
        // SAFETY: `gpulog_logger_new` made it as a box, and the caller gives it up.
        infallible(|| unsafe { Box::from_raw(logger) }.end());
    }
}

/// Waits for `*stream`, or for the whole device if `stream` is null. Then delivers all events, and returns any kernel
/// error. If no kernel failed, returns the error of any launch that the runtime rejected on this thread.
///
/// # Safety
/// `*stream` must be a valid stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_synchronize(
    logger: Option<&gpulog_logger>,
    stream: Option<&*mut c_void>,
) -> *mut gpulog_error {
    // SAFETY: the caller keeps the stream valid during the call.
    fallible(|| unsafe { required(logger, "logger")?.synchronize(stream.copied().map(Handle), None) })
}

/// Like `gpulog_logger_synchronize`, but waits no longer than `milliseconds`. Use it for a kernel that may hang.
///
/// If the time expires, returns an error of kind `GPULOG_ERROR_TIMEOUT` that shows where each warp last printed. The
/// kernel keeps running. In this function, a null `*stream` always means the legacy default stream.
///
/// # Safety
/// `*stream` must stay valid until its kernels have finished.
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

/// Stores an iterator over all future events in `*events`. Read it with `gpulog_events_next`, and free it with
/// `gpulog_events_free`. The iterator may outlive the logger.
///
/// Up to 4 GiB of events can wait to be read, most of them in a temporary file. Beyond that limit, an event of kind
/// `GPULOG_EVENT_LOST` reports the messages that the program missed.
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

/// Waits until every message printed so far is written. Does not wait for kernels to finish. Their errors stay pending
/// for a later check or synchronize.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_flush(logger: Option<&gpulog_logger>) -> *mut gpulog_error {
    fallible(|| required(logger, "logger")?.core().flush())
}

/// Returns a pending kernel error, or null, without waiting for the GPU or calling its runtime.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_check(logger: Option<&gpulog_logger>) -> *mut gpulog_error {
    fallible(|| required(logger, "logger")?.core().check())
}

/// Waits for all launched kernels, and then replaces the filter for later launches. `filter` has the syntax of the
/// environment variable `GPULOG`.
///
/// # Safety
/// `filter` must be a valid string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_set_filter(
    logger: Option<&gpulog_logger>,
    filter: *const c_char,
) -> *mut gpulog_error {
    // SAFETY: the caller keeps the text valid during the call.
    let filter = unsafe { from_c(filter) };
    fallible(|| required(logger, "logger")?.core().set_filter(&required(filter, "filter")?.to_string_lossy()))
}

/// Attaches the translation units that could not attach themselves when they were loaded: all HIP units, and some CUDA
/// units that were built with `-rdc`.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_attach_units(logger: Option<&gpulog_logger>) -> *mut gpulog_error {
    fallible(|| {
        let logger = required(logger, "logger")?;
        logger.usable()?;
        logger.lease.attach_units();
        Ok(())
    })
}

/// Connects the kernels of a `CUmodule` or a `hipModule_t`, such as a module that NVRTC compiled, to the logger. For a
/// `CUlibrary`, use `gpulog_logger_attach_library`.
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

/// Undoes `gpulog_logger_attach`, so that the module can be unloaded. First waits up to five seconds for all launched
/// kernels.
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

/// Connects the kernels of a `CUlibrary` or a `cudaLibrary_t` to the logger.
///
/// Each context has its own copy of a library. This function attaches the copy in the logger's context, and makes the
/// driver load that copy if necessary.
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

/// Returns the message counts so far.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_stats(logger: Option<&gpulog_logger>) -> gpulog_stats {
    infallible(|| {
        let gpulog_log::Stats { delivered, lost, exact, limited, skipped, .. } = logger?.core().stats();
        Some(gpulog_stats { delivered, lost, exact, limited, skipped })
    })
    .unwrap_or_default()
}

/// Returns the path of the ring file. Returns an empty string if the ring had to be placed in the process's own memory,
/// where it does not survive a kill.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_path(logger: Option<&gpulog_logger>) -> *const c_char {
    logger.map_or(c"", |logger| &logger.path).as_ptr()
}

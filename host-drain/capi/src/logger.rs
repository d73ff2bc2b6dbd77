//! A program's handle on a ring.

use crate::boundary::{fallible, from_c, infallible, required, to_c};
use crate::error::gpulog_error;
use crate::event::{Callback, Storage, gpulog_release, gpulog_sink};
use crate::rings::{self, Ring, Settings};
use crate::runtime::{GPULOG_CAUSE_SYMBOL, Runtime, gpulog_unit};
use crate::{loader, units};
use gpulog_host::driver::modules::Symbols;
use gpulog_host::{AddedSink, Error, ErrorKind, LineFormat, OnThrow, WhenFull};
use std::ffi::{CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Formats of the console: lines that start with the block and the thread.
pub const GPULOG_FORMAT_TEXT: u32 = 1;
/// Lines with no prefix.
pub const GPULOG_FORMAT_PLAIN: u32 = 2;
/// One object a line.
pub const GPULOG_FORMAT_JSON: u32 = 3;
/// When the ring is full, a thread waits, within bounds.
pub const GPULOG_WHEN_FULL_WAIT: u32 = 1;
/// It counts its message lost.
pub const GPULOG_WHEN_FULL_DROP: u32 = 2;
/// It writes over the oldest messages.
pub const GPULOG_WHEN_FULL_OVERWRITE: u32 = 3;
/// A failure stops the kernel.
pub const GPULOG_ON_THROW_TRAP: u32 = 1;
/// It ends only its own thread.
pub const GPULOG_ON_THROW_EXIT: u32 = 2;

/// The settings of a logger. What is zero or null comes from its environment variable, or has its default.
#[repr(C)]
pub struct gpulog_options {
    /// `sizeof(gpulog_options)`, by which later releases can add fields.
    size: usize,
    /// Which messages leave the device, as in "debug,block=3,thread=0..4,file=solver.cu:40,limit=100".
    filter: *const c_char,
    /// The folder for the ring file.
    dir: *const c_char,
    /// The ring's bytes.
    capacity: u64,
    /// One of the `GPULOG_FORMAT_` values.
    format: u32,
    /// One of the `GPULOG_WHEN_FULL_` values.
    when_full: u32,
    /// One of the `GPULOG_ON_THROW_` values.
    on_throw: u32,
    /// Writes nothing to stdout or stderr.
    no_console: bool,
    /// For `gpulog_logger_run`, even in a program that has kernels for a GPU.
    cpu: bool,
    sink: gpulog_sink,
    /// Is called even if no logger could be made.
    release: gpulog_release,
    user: *mut c_void,
    /// Null, or the unit whose runtime is to be used.
    unit: *const gpulog_unit,
}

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
    pub(crate) ring: Arc<Ring>,
    sink: Option<(AddedSink, Arc<AtomicBool>)>,
    path: CString,
    /// Whether it is on the CPU only because no unit was there.
    found_no_unit: bool,
}

fn choice<T: Copy>(name: &str, value: u32, choices: &[(u32, T)]) -> Result<Option<T>, Error> {
    match choices.iter().find(|&&(known, _)| known == value) {
        None if value != 0 => {
            Err(Error::new(ErrorKind::Setting, format!("{name} is {value}: use 0 to {}", choices.len())))
        }
        found => Ok(found.map(|&(_, choice)| choice)),
    }
}

impl gpulog_options {
    /// # Safety
    /// Its texts must be valid.
    unsafe fn settings(&self) -> Result<Settings, Error> {
        let formats = [
            (GPULOG_FORMAT_TEXT, LineFormat::Text),
            (GPULOG_FORMAT_PLAIN, LineFormat::Plain),
            (GPULOG_FORMAT_JSON, LineFormat::Json),
        ];
        let policies = [
            (GPULOG_WHEN_FULL_WAIT, WhenFull::Wait),
            (GPULOG_WHEN_FULL_DROP, WhenFull::Drop),
            (GPULOG_WHEN_FULL_OVERWRITE, WhenFull::Overwrite),
        ];
        let actions = [(GPULOG_ON_THROW_TRAP, OnThrow::Trap), (GPULOG_ON_THROW_EXIT, OnThrow::Exit)];
        // SAFETY: the caller's promise.
        let [filter, dir] = [self.filter, self.dir].map(|text| unsafe { from_c(text) });
        Ok(Settings {
            filter: filter.map(|filter| filter.to_string_lossy().into_owned()),
            format: choice("format", self.format, &formats)?,
            capacity: Some(self.capacity).filter(|&bytes| bytes != 0),
            when_full: choice("when_full", self.when_full, &policies)?,
            on_throw: choice("on_throw", self.on_throw, &actions)?,
            dir: dir.map(|dir| OsStr::from_bytes(dir.to_bytes()).into()),
            no_console: self.no_console,
        })
    }
}

impl gpulog_logger {
    /// # Safety
    /// As for `gpulog_logger_new`.
    unsafe fn new(options: &gpulog_options) -> Result<gpulog_logger, Error> {
        let (&gpulog_options { sink, release, user, .. }, ended) = (options, Arc::<AtomicBool>::default());
        let callback = Callback { sink, release, user, ended: Arc::clone(&ended), storage: Storage::default() };
        // A logger that ended within a `dlclose` would wait for threads that wait for the loader.
        [sink.map(|sink| sink as _), release.map(|release| release as _)]
            .into_iter()
            .flatten()
            .for_each(loader::keep_loaded);
        // SAFETY: the caller's promise.
        let (settings, wanted) = unsafe { (options.settings()?, options.unit.as_ref()) };
        let unit = if options.cpu { None } else { units::runtime(wanted) };
        let _turn = unit.map(|_| rings::turn());
        // SAFETY: `units::runtime` keeps the code loaded.
        let ring = unit.map_or_else(|| Ring::on_cpu(&settings), |unit| unsafe { Ring::on_gpu(unit, &settings) })?;
        let sink = sink.map(|_| ring.log.add_sink(callback)).transpose()?.map(|sink| (sink, ended));
        units::attach_all(&ring, true);
        let path = to_c(ring.log.path().map(|path| path.as_os_str().as_bytes()).unwrap_or_default());
        Ok(gpulog_logger { ring, sink, path, found_no_unit: unit.is_none() && !options.cpu })
    }

    fn end(self) {
        let gpulog_logger { ring, sink, .. } = self;
        if ring.is_forked() {
            return std::mem::forget((ring, sink));
        }
        let _turn = ring.runtime.as_ref().map(|_| rings::turn());
        let (sink, ended) = sink.unzip();
        if Arc::strong_count(&ring) > 1 {
            let _ = ring.log.flush();
            sink.into_iter().for_each(|sink| ring.log.remove_sink(sink));
        }
        drop(ring);
        ended.inspect(|ended| ended.store(true, Relaxed));
    }

    /// The runtime of a logger on a GPU that can still be used.
    fn runtime(&self) -> Result<Option<&Runtime>, Error> {
        if self.ring.is_forked() {
            // The `Logger` has the words for this.
            self.ring.log.check()?;
        }
        if self.found_no_unit && units::any() {
            let text = "this Logger is for the CPU, since no code for a GPU was loaded when it was made: make it later";
            return Err(Error::new(ErrorKind::Setting, text));
        }
        self.ring.runtime.as_deref().map(|runtime| runtime.usable().map(|()| runtime)).transpose()
    }

    /// # Safety
    /// The module must be valid.
    unsafe fn locate(&self, module: *mut c_void) -> Result<Option<[u64; 2]>, Error> {
        let on_cpu = || Error::new(ErrorKind::Setting, "this Logger is for the CPU, and takes no module");
        let runtime = self.runtime()?.ok_or_else(on_cpu)?;
        let module = required(std::ptr::NonNull::new(module), "module")?;
        // SAFETY: the caller's promise, and a runtime's unit stays loaded.
        match unsafe { runtime.locate(&runtime.unit, module.as_ptr()) } {
            Ok(symbols) => Ok(Some(symbols)),
            Err(status) if status.cause == GPULOG_CAUSE_SYMBOL => Ok(None),
            Err(status) => status.checked().map(|()| None).map_err(|error| error.while_trying_to("read the module")),
        }
    }
}

/// Makes a logger for this thread's current device, or for the CPU in a program with no kernels for a GPU. With null
/// for `options`, all are zero. The shared objects that hold its callbacks and its unit are never unloaded.
///
/// # Safety
/// The options' texts and functions must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_new(
    options: *const gpulog_options,
    logger: Option<&mut *mut gpulog_logger>,
) -> *mut gpulog_error {
    fallible(|| {
        // SAFETY: zeros are valid for every field, and the options of every release open with their size.
        let (none, size) = unsafe { (std::mem::zeroed(), options.cast::<usize>().as_ref()) };
        if let Some(size) = size.filter(|&&size| size != size_of::<gpulog_options>()) {
            let text = format!(
                "the options' size is {size}, and this library's is {}: set it, and use a library as new as the header",
                size_of::<gpulog_options>()
            );
            return Err(Error::new(ErrorKind::Setting, text));
        }
        // SAFETY: the caller's promise.
        let made = unsafe { gpulog_logger::new(options.as_ref().unwrap_or(&none)) }?;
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
        // SAFETY: the caller's promise.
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
    fallible(|| {
        let logger = required(logger, "logger")?;
        let Some(runtime) = logger.runtime()? else { return logger.ring.log.conclude(Ok(())) };
        // First, since a call that fails below would take its place.
        let refused = units::refused_launch(false);
        // SAFETY: the caller's promise.
        let waited = unsafe { runtime.wait(stream) };
        if waited.is_ok() {
            logger.ring.catch_up();
        }
        logger.ring.log.conclude(waited)?;
        refused.map_or(Ok(()), |refused| Err(units::refused_launch(true).unwrap_or(refused)))
    })
}

/// Returns once all that kernels have printed so far is written. It waits for no kernel, and leaves errors pending.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_flush(logger: Option<&gpulog_logger>) -> *mut gpulog_error {
    fallible(|| required(logger, "logger")?.ring.log.flush())
}

/// Returns a pending error without waiting for the GPU or calling its runtime.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_check(logger: Option<&gpulog_logger>) -> *mut gpulog_error {
    fallible(|| required(logger, "logger")?.ring.log.check())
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
    // SAFETY: the caller's promise.
    let filter = unsafe { from_c(filter) };
    fallible(|| required(logger, "logger")?.ring.log.set_filter(&required(filter, "filter")?.to_string_lossy()))
}

/// Attaches the units that could not attach themselves as they were loaded: those of HIP, and some built with -rdc.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_attach_units(logger: Option<&gpulog_logger>) -> *mut gpulog_error {
    fallible(|| {
        let logger = required(logger, "logger")?;
        logger.runtime()?;
        units::attach_all(&logger.ring, true);
        Ok(())
    })
}

/// Attaches a `CUmodule` or a `hipModule_t`, such as one that NVRTC compiled.
///
/// # Safety
/// The module must stay loaded until it is detached, or the device's last logger has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_attach(
    logger: Option<&gpulog_logger>,
    module: *mut c_void,
) -> *mut gpulog_error {
    fallible(|| {
        let logger = required(logger, "logger")?;
        // SAFETY: the caller's promise.
        unsafe {
            if let Some([link, gate]) = logger.locate(module)? {
                return logger.ring.log.attach_symbols(Symbols { link, gate, owner: None });
            }
        }
        logger.ring.log.notice("a module was attached that has no gpulog in it, so it will print nothing".to_owned());
        Ok(())
    })
}

/// Undoes `gpulog_logger_attach`, so that the module can be unloaded.
///
/// # Safety
/// The module must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_detach(
    logger: Option<&gpulog_logger>,
    module: *mut c_void,
) -> *mut gpulog_error {
    fallible(|| {
        let logger = required(logger, "logger")?;
        // SAFETY: the caller's promise.
        unsafe { logger.locate(module) }?.map_or(Ok(()), |[link, _]| logger.ring.log.detach_symbols(link))
    })
}

/// The counts so far.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_stats(logger: Option<&gpulog_logger>) -> gpulog_stats {
    infallible(|| {
        let gpulog_host::Stats { delivered, lost, exact, limited, skipped, .. } = logger?.ring.log.stats();
        Some(gpulog_stats { delivered, lost, exact, limited, skipped })
    })
    .unwrap_or_default()
}

/// The ring file; empty if the ring had to go in memory that a kill takes with it.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_logger_path(logger: Option<&gpulog_logger>) -> *const c_char {
    logger.map_or(c"", |logger| &logger.path).as_ptr()
}

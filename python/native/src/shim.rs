//! The shim that stands in front of this process's driver. It may be another release's.

use crate::events::Batch;
use crossbeam_channel::RecvTimeoutError;
use gpulog_capture::interface::{self, Interface, Reply};
use gpulog_capture::tap::Receiver;
use gpulog_cuda::library;
use gpulog_process::sync::Mutex;
use gpulog_protocol::filter::Filter;
use gpulog_protocol::site::Level;
use gpulog_settings::FILTER;
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::time::Duration;

/// How often a wait looks for Ctrl-C.
const TICK: Duration = Duration::from_millis(50);

pub(crate) fn c_text(text: impl AsRef<OsStr>) -> PyResult<CString> {
    CString::new(text.as_ref().as_bytes()).map_err(|_| PyValueError::new_err("a setting can't have a zero byte in it"))
}

/// The one part of a reply.
fn only(mut parts: Vec<(u64, Vec<u8>)>) -> Option<OsString> {
    parts.pop().map(|(_, bytes)| OsString::from_vec(bytes))
}

/// Whether anything has loaded the driver, or a shim.
#[pyfunction]
pub fn is_driver_loaded() -> bool {
    library::is_loaded()
}

/// Whether a shim is loaded, whatever its interface.
#[pyfunction]
pub fn is_any_shim_loaded() -> bool {
    // SAFETY: with `RTLD_NOLOAD` no library's code runs.
    !unsafe { libc::dlopen(c"libgpulog-shim.so".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null()
}

#[pyclass(frozen, module = "gpulog._native")]
pub struct Shim(pub &'static Interface);

impl Shim {
    fn find_in(library: *mut libc::c_void) -> Option<Shim> {
        // SAFETY: the handle is valid. Only a shim has that symbol, and no shim is ever unloaded.
        unsafe { libc::dlsym(library, interface::SYMBOL.as_ptr()).cast::<Interface>().as_ref().map(Shim) }
    }

    fn open(file: &CStr, flags: libc::c_int) -> Option<Shim> {
        // SAFETY: the library is a shim or the driver, whose constructors may run in any process.
        let library = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | flags) };
        if library.is_null() { None } else { Shim::find_in(library) }
    }

    /// Makes a call that may wait for a kernel. Ctrl-C leaves it behind on its thread.
    fn interruptibly(py: Python<'_>, call: extern "C" fn()) -> PyResult<()> {
        let (sender, done) = crossbeam_channel::bounded::<()>(0);
        std::thread::Builder::new().name("gpulog-wait".to_owned()).spawn(move || {
            call();
            drop(sender);
        })?;
        while py.detach(|| done.recv_timeout(TICK)) == Err(RecvTimeoutError::Timeout) {
            py.check_signals()?;
        }
        Ok(())
    }

    fn error(&self, take: bool) -> Option<(u64, Vec<u8>)> {
        // SAFETY: the shim uses `reply` only during this call, which `collect` outlasts.
        Reply::collect(|reply| unsafe { (self.0.last_error)(take, reply) }).1.pop()
    }
}

#[pymethods]
impl Shim {
    /// The one that is loaded.
    #[staticmethod]
    pub fn find() -> Option<Shim> {
        Shim::find_in(libc::RTLD_DEFAULT)
    }

    #[staticmethod]
    fn load(path: OsString) -> PyResult<Shim> {
        if Shim::open(&c_text(&path)?, libc::RTLD_GLOBAL).is_none() {
            // SAFETY: the loader's last error is null, or a text that lasts until its next call.
            let why = unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy()) };
            return Err(PyOSError::new_err(format!("the shim could not be loaded: {}", why.unwrap_or_default())));
        }
        // As it is loaded, the shim loads the driver and takes its name.
        Shim::open(library::SONAME, libc::RTLD_NOLOAD).ok_or_else(|| {
            PyOSError::new_err("gpulog could not intercept the driver's calls: start Python with `gpulog run`")
        })
    }

    /// Returns the variable that gives it to children, or `None` if a flag of `gpulog run` wins. Raises
    /// `RuntimeError` if it is refused.
    fn set(&self, flag: &str, value: OsString) -> PyResult<Option<OsString>> {
        let (flag, value) = (c_text(flag)?, c_text(value)?);
        // SAFETY: both texts end with a zero, and the shim uses them and `reply` only during this call.
        match Reply::collect(|reply| unsafe { (self.0.set)(flag.as_ptr(), value.as_ptr(), reply) }) {
            (interface::SET, variable) => Ok(only(variable)),
            (interface::OVERRULED, _) => Ok(None),
            (_, why) => Err(PyRuntimeError::new_err(only(why).unwrap_or_default())),
        }
    }

    fn get(&self, flag: &str) -> PyResult<Option<OsString>> {
        let flag = c_text(flag)?;
        // SAFETY: the text ends with a zero, and the shim uses it and `reply` only during this call.
        Ok(only(Reply::collect(|reply| unsafe { (self.0.get)(flag.as_ptr(), reply) }).1))
    }

    /// Whether the filter may hold back a `printf`.
    fn is_filtered(&self) -> PyResult<bool> {
        let passes_all = |filter: Filter| {
            filter.narrowing_terms().is_none() && filter.cap.is_none() && filter.level >= Some(Level::Info)
        };
        Ok(self.get(FILTER.name)?.is_some_and(|text| !Filter::parse(&text.to_string_lossy()).is_ok_and(passes_all)))
    }

    fn listen(&self, role: &str) -> Listener {
        let role = match role {
            "collector" => interface::COLLECTOR,
            "printer" => interface::PRINTER,
            _ => interface::WATCHER,
        };
        Listener { shim: self.0, number: (self.0.listen)(role), receiver: Mutex::default() }
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        Shim::interruptibly(py, self.0.flush)
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        Shim::interruptibly(py, self.0.synchronize)
    }

    /// As JSON.
    fn last_error(&self) -> Option<Vec<u8>> {
        self.error(false).map(|(_, event)| event)
    }

    /// The same, unless it has been taken since it was last found.
    fn take_error(&self) -> Option<Vec<u8>> {
        self.error(true).filter(|&(is_pending, _)| is_pending != 0).map(|(_, event)| event)
    }
}

/// It stops when it is dropped. In a forked child it gets nothing.
#[pyclass(frozen, module = "gpulog._native")]
pub struct Listener {
    shim: &'static Interface,
    number: u64,
    /// Only locked by a thread that is attached to the interpreter. `os.fork` waits for such threads, with or without a
    /// GIL, so a child can't find it locked.
    receiver: Mutex<Receiver>,
}

impl Listener {
    fn receive(&self, call: unsafe extern "C" fn(u64, Reply)) -> PyResult<Vec<Batch>> {
        let (mut receiver, mut batches) = (self.receiver.lock(), Vec::new());
        // SAFETY: the shim uses `reply` only during this call, which `collect` outlasts.
        for (logger, frames) in Reply::collect(|reply| unsafe { call(self.number, reply) }).1 {
            let newer = || {
                PyRuntimeError::new_err(
                    "the gpulog that runs this process is newer than the Python package: upgrade the package",
                )
            };
            batches.extend(receiver.decode(logger, &frames).ok_or_else(newer)?.into_iter().map(Batch));
        }
        Ok(batches)
    }
}

#[pymethods]
impl Listener {
    /// Returns once there are events, it is stopped, or the time has passed.
    fn wait(&self, py: Python<'_>, seconds: f64) {
        py.detach(|| (self.shim.wait)(self.number, (seconds * 1e3) as u32));
    }

    fn take(&self) -> PyResult<Vec<Batch>> {
        self.receive(self.shim.take)
    }

    /// Returns the last events.
    fn stop(&self) -> PyResult<Vec<Batch>> {
        self.receive(self.shim.stop)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // SAFETY: the shim uses `reply` only during this call, which `collect` outlasts.
        Reply::collect(|reply| unsafe { (self.shim.stop)(self.number, reply) });
    }
}

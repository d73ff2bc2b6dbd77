//! All that knows CUDA: a `Logger` over a context, its modules and its streams.

mod context;
mod launch;

use crate::driver::DriverError;
use crate::driver::modules::Symbols;
use crate::error::{Error, ErrorKind};
use crate::logger::builder::Builder;
use crate::logger::{Core, Logger};
use context::{CudaDriver, checked, describe};
use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaContext, CudaModule, CudaStream, DevicePtr};
use gpulog_protocol::control::{GATE_SYMBOL, LINK_SYMBOL};
pub use launch::{check_launch, explain_launch};
use std::any::Any;
use std::ffi::CString;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// The primary context of a GPU, as `CudaContext::new` gives it. Where there is no driver that panics, and this
/// returns an error, so a program can fall back to the CPU.
///
/// # Errors
/// [`ErrorKind::Driver`] if there is no driver, or no such GPU.
pub fn cuda_context(ordinal: usize) -> Result<Arc<CudaContext>, Error> {
    context::require_driver()?;
    CudaContext::new(ordinal).map_err(|error| describe(error.0).while_trying_to(&format!("open GPU {ordinal}")))
}

impl Builder {
    /// A `Logger` for the kernels of the program's own context.
    ///
    /// # Errors
    /// A setting is not valid, or the driver or the system refuses what the ring needs.
    pub fn cuda(self, context: &Arc<CudaContext>) -> Result<Logger, Error> {
        // SAFETY: the driver holds the context's owner.
        self.with_driver(Arc::new(unsafe { CudaDriver::new(context.cu_ctx(), Some(Arc::clone(context))) }?))
    }

    /// The same for a `CUcontext` of other bindings, or one that a framework owns.
    ///
    /// # Errors
    /// As [`cuda`](Self::cuda), and if there is no driver.
    ///
    /// # Safety
    /// The context must be valid until the `Logger`, and any future that it returned, is done.
    pub unsafe fn cuda_raw(self, context: sys::CUcontext) -> Result<Logger, Error> {
        context::require_driver()?;
        // SAFETY: the caller's promise.
        self.with_driver(Arc::new(unsafe { CudaDriver::new(context, None) }?))
    }
}

impl Core {
    fn cuda(&self) -> Result<&CudaDriver, Error> {
        self.usable()?;
        let wrong =
            || Error::new(ErrorKind::Setting, "this Logger is for the CPU: make one with `cuda()`, or call `run`");
        (&*self.driver as &dyn Any).downcast_ref().ok_or_else(wrong)
    }
}

impl Logger {
    /// Connects a module's kernels to this `Logger`, taking it over from any other. Until then their prints do
    /// nothing. A module with no gpulog in it gets a notice.
    ///
    /// # Errors
    /// [`ErrorKind::Module`] if it was built for another wire version, or loaded in another context.
    pub fn attach(&self, module: &Arc<CudaModule>) -> Result<(), Error> {
        let owner: Weak<CudaModule> = Arc::downgrade(module);
        let stream = self.core.cuda()?.default_stream()?;
        let find = |name: &str| {
            module.get_global(name, &stream).map(|view| view.device_ptr(&stream).0).map_err(|error| error.0)
        };
        // SAFETY: the symbols are loaded while their owner lives.
        unsafe { self.attach_found(find, Some(owner)) }
    }

    /// The same for a `CUmodule`.
    ///
    /// # Errors
    /// As [`attach`](Self::attach).
    ///
    /// # Safety
    /// The module must be valid, and stay loaded until this `Logger` is dropped.
    pub unsafe fn attach_raw(&self, module: sys::CUmodule) -> Result<(), Error> {
        let cuda = self.core.cuda()?;
        let find = |name: &str| {
            let (name, mut address, mut bytes) = (CString::new(name).unwrap_or_default(), 0, 0);
            // SAFETY: the caller's promise; the rest are locals.
            let call = || unsafe { sys::cuModuleGetGlobal_v2(&raw mut address, &raw mut bytes, module, name.as_ptr()) };
            match cuda.with_context(call) {
                CUresult::CUDA_SUCCESS => Ok(address),
                error => Err(error),
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.attach_found(find, None) }
    }

    unsafe fn attach_found(
        &self,
        find: impl Fn(&str) -> Result<u64, CUresult>,
        owner: Option<Weak<dyn Any + Send + Sync>>,
    ) -> Result<(), Error> {
        let refused = |error: CUresult| describe(error).while_trying_to("attach the module");
        let link = match find(LINK_SYMBOL) {
            Err(CUresult::CUDA_ERROR_NOT_FOUND) => {
                let notice = "a module was attached that has no gpulog in it, so it will print nothing";
                self.core.drain.lock().notice(notice.to_owned());
                return Ok(());
            }
            link => link.map_err(refused)?,
        };
        if self.core.cuda()?.is_foreign(link) {
            return Err(Error::new(ErrorKind::Module, "the module is loaded in another context than this Logger's"));
        }
        // SAFETY: the caller's promise.
        unsafe {
            // First, since a module of another version may have no gate.
            crate::driver::modules::check_version(&*self.core.driver, link)?;
            self.attach_symbols(Symbols { link, gate: find(GATE_SYMBOL).map_err(refused)?, owner })
        }
    }

    /// Waits for the stream's kernels, delivers everything as [`flush`](Self::flush) does, and returns their error.
    ///
    /// # Errors
    /// The failures of this `Logger`'s kernels, on any stream, since the last that were returned; or the fault that
    /// ended the context. After a trap or a fault, every later call returns it again.
    pub fn synchronize(&self, stream: &CudaStream) -> Result<(), Error> {
        // SAFETY: the borrow keeps the stream valid.
        unsafe { self.synchronize_raw(stream.cu_stream()) }
    }

    /// The same for a `CUstream`.
    ///
    /// # Errors
    /// As [`synchronize`](Self::synchronize).
    ///
    /// # Safety
    /// The stream must be valid, or null for the default stream of this `Logger`'s context.
    pub unsafe fn synchronize_raw(&self, stream: sys::CUstream) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        let waited = self.core.cuda()?.with_context(|| unsafe { sys::cuStreamSynchronize(stream) });
        self.core.conclude(checked(waited))
    }

    /// [`synchronize`](Self::synchronize) with a time limit, for a kernel that may hang. The kernel is not stopped, and
    /// the call can be made again.
    ///
    /// # Errors
    /// As `synchronize`; or [`ErrorKind::Timeout`], whose text says where each warp was last heard from, as
    /// `gpulog dump --where` does.
    pub fn synchronize_timeout(&self, stream: &CudaStream, limit: Duration) -> Result<(), Error> {
        let (cuda, began) = (self.core.cuda()?, Instant::now());
        loop {
            // SAFETY: the borrow keeps the stream valid.
            match cuda.with_context(|| unsafe { sys::cuStreamQuery(stream.cu_stream()) }) {
                CUresult::CUDA_ERROR_NOT_READY if began.elapsed() >= limit => return Err(self.timed_out(limit)),
                CUresult::CUDA_ERROR_NOT_READY => {
                    std::thread::sleep((began.elapsed() / 8).min(Duration::from_millis(1)))
                }
                waited => return self.core.conclude(checked(waited)),
            }
        }
    }

    /// [`synchronize`](Self::synchronize), for any executor. It waits for what is in the stream at this call, and
    /// starts at once. If the future is dropped, its error still reaches the console and subscribers.
    pub fn synchronize_async(&self, stream: &CudaStream) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        // SAFETY: the borrow keeps the stream valid.
        let point = self.core.cuda().map(|cuda| unsafe { cuda.record(stream.cu_stream()) });
        self.core.in_background(move |core| {
            let waited: Result<(), DriverError> =
                point?.and_then(|point| core.cuda().map_or(Ok(()), |cuda| cuda.wait_for(point)));
            core.conclude(waited)
        })
    }
}

//! A `Logger`'s calls for programs that use cudarc, or the driver's handles as cudarc names them.

mod launch;

use super::Logger;
use super::builder::Builder;
use super::core::Core;
use super::flush::Waited;
use crate::driver::cuda::{self, CudaDriver, KeptContext};
use crate::driver::modules::Owner;
use crate::driver::{Driver, DriverError, Handle, Symbol};
use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaContext, CudaFunction, CudaModule, CudaStream, DevicePtr};
use gpulog_cuda::{Function, Stream};
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use launch::describe;
pub use launch::{check_launch, explain_launch};
use std::any::Any;
use std::ffi::c_void;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// Returns the primary context of the GPU with this ordinal, as cudarc's `CudaContext::new` does.
///
/// If no driver is installed, `CudaContext::new` panics. This function returns an error instead, so a program can fall
/// back to the CPU.
///
/// # Errors
/// [`ErrorKind::Driver`] if there is no driver, or no such GPU.
pub fn cuda_context(ordinal: usize) -> Result<Arc<CudaContext>, Error> {
    cuda::require_library()?;
    CudaContext::new(ordinal).map_err(|error| describe(error).while_trying_to(&format!("open GPU {ordinal}")))
}

impl Builder {
    /// Creates a `Logger` for the kernels that run in `context`.
    ///
    /// # Errors
    /// Fails if a setting is not valid, or if the driver or the system cannot provide the resources for the ring.
    pub fn cuda(self, context: &Arc<CudaContext>) -> Result<Logger, Error> {
        let owner = Box::new(Arc::clone(context));
        // SAFETY: cudarc keeps the context valid while `owner` lives.
        self.in_context(unsafe { KeptContext::borrowed(Handle(context.cu_ctx().cast()), Some(owner)) }?)
    }

    /// Creates a `Logger` for a raw `CUcontext`, such as one from other CUDA bindings or one that a framework owns.
    ///
    /// # Errors
    /// Fails in the same cases as [`cuda`](Self::cuda), and if no driver is installed.
    ///
    /// # Safety
    /// The context must stay valid until the `Logger` is dropped and every future that it returned has finished.
    pub unsafe fn cuda_raw(self, context: sys::CUcontext) -> Result<Logger, Error> {
        // SAFETY: the caller keeps the context valid until the `Logger` is done.
        self.in_context(unsafe { KeptContext::borrowed(Handle(context.cast()), None) }?)
    }

    fn in_context(self, context: KeptContext) -> Result<Logger, Error> {
        self.with_driver(Arc::new(CudaDriver::new(context)?))
    }
}

impl Core {
    fn cuda(&self) -> Result<&CudaDriver, Error> {
        let wrong =
            || Error::new(ErrorKind::Setting, "this Logger is for the CPU: make one with `cuda()`, or call `run`");
        (&*self.driver as &dyn Any).downcast_ref().ok_or_else(wrong)
    }

    /// # Safety
    /// The stream must be valid.
    unsafe fn synchronize(&self, stream: sys::CUstream, limit: Option<Duration>) -> Result<(), Error> {
        self.cuda()?;
        // SAFETY: the caller keeps the stream valid.
        self.conclude(unsafe { self.wait(Some(Handle(stream.cast())), limit) }?)
    }

    fn module_of(&self, function: &CudaFunction) -> Result<Handle, Error> {
        self.usable()?;
        // SAFETY: the borrow keeps the function valid.
        let function = unsafe { Function::from_raw(function.cu_function().cast()) };
        self.cuda()?.module_of(function).map_err(|error| self.refusal("find the function's module", error))
    }
}

/// cudarc keeps a module's handle to itself, and looks a symbol up only with a stream to hand.
fn find_symbol(driver: &CudaDriver, module: &Arc<CudaModule>, symbol: Symbol) -> Result<Option<u64>, DriverError> {
    let find = || {
        let stream = match driver.context().owner().and_then(|owner| owner.downcast_ref::<Arc<CudaContext>>()) {
            Some(context) => context.default_stream(),
            None => CudaContext::new(driver.context().ordinal() as usize)?.default_stream(),
        };
        module.get_global(cuda::symbol_name(symbol), &stream).map(|view| view.device_ptr(&stream).0)
    };
    match driver.enter(find)? {
        Err(error) if error.0 == CUresult::CUDA_ERROR_NOT_FOUND => Ok(None),
        found => found.map(Some).map_err(describe),
    }
}

impl Logger {
    /// Connects the kernels of `module` to this `Logger`. Until a module is attached, its print macros do nothing.
    ///
    /// If the module is attached to another `Logger`, this `Logger` takes it over. If the module does not use gpulog,
    /// the `Logger` issues a notice.
    ///
    /// # Errors
    /// [`ErrorKind::Module`] if the module was built for another version of gpulog's wire protocol, or was loaded in
    /// another context.
    pub fn attach(&self, module: &Arc<CudaModule>) -> Result<(), Error> {
        let (driver, owner): (_, Weak<CudaModule>) = (self.core.cuda()?, Arc::downgrade(module));
        // SAFETY: the symbols are loaded while their owner lives.
        unsafe { self.core.attach_found(&|symbol| find_symbol(driver, module, symbol), Owner::Watched(owner)) }
    }

    /// Connects the kernels of a raw `CUmodule` to this `Logger`.
    ///
    /// # Errors
    /// Fails in the same cases as [`attach`](Self::attach).
    ///
    /// # Safety
    /// The module must be valid, and stay loaded until it is detached or this `Logger` is dropped.
    pub unsafe fn attach_raw(&self, module: sys::CUmodule) -> Result<(), Error> {
        self.core.cuda()?;
        // SAFETY: the caller keeps the module loaded for as long as it is attached.
        unsafe { self.core.attach_module(Handle(module.cast())) }
    }

    /// Connects the kernels of a `CUlibrary` to this `Logger`.
    ///
    /// Pass the handle as `library.cast()`. The parameter is untyped because cudarc defines `CUlibrary` only when it is
    /// built for CUDA 12.
    ///
    /// Each context has its own copy of a library. This method connects the copy in this `Logger`'s context, and makes
    /// the driver load that copy if necessary. For other contexts, attach the library to the `Logger` of each context.
    ///
    /// # Errors
    /// Fails in the same cases as [`attach`](Self::attach). Also returns [`ErrorKind::Driver`] if the driver cannot
    /// load the library in this context, or is older than CUDA 12.
    ///
    /// # Safety
    /// The library must be valid, and stay loaded until it is detached or this `Logger` is dropped.
    pub unsafe fn attach_library(&self, library: *mut c_void) -> Result<(), Error> {
        // SAFETY: the caller keeps the library loaded for as long as it is attached.
        unsafe { self.core.attach_library(Handle(library)) }
    }

    /// Connects the module that contains `function` to this `Logger`. Use this method with frameworks that do not
    /// expose their modules.
    ///
    /// # Errors
    /// Fails in the same cases as [`attach`](Self::attach).
    pub fn attach_function(&self, function: &CudaFunction) -> Result<(), Error> {
        let (driver, module) = (self.core.cuda()?, self.core.module_of(function)?);
        // SAFETY: a copy of the function keeps its module loaded while it is attached.
        unsafe {
            self.core
                .attach_found(&|symbol| driver.find_symbol(module, symbol), Owner::Kept(Arc::new(function.clone())))
        }
    }

    /// Undoes [`attach`](Self::attach), so that the print macros of `module` do nothing again.
    ///
    /// This method first waits up to five seconds for all launched kernels. A module that is not attached to this
    /// `Logger` is not changed.
    ///
    /// # Errors
    /// [`ErrorKind::Driver`] if a driver call failed. The module then stays attached.
    pub fn detach(&self, module: &Arc<CudaModule>) -> Result<(), Error> {
        let driver = self.core.cuda()?;
        self.core.detach_found(&|symbol| find_symbol(driver, module, symbol))
    }

    /// Detaches a raw `CUmodule` from this `Logger`, so that the module can be unloaded.
    ///
    /// # Errors
    /// Fails in the same cases as [`detach`](Self::detach).
    ///
    /// # Safety
    /// The module must be valid.
    pub unsafe fn detach_raw(&self, module: sys::CUmodule) -> Result<(), Error> {
        self.core.cuda()?;
        // SAFETY: the caller keeps the module loaded during this call.
        unsafe { self.core.detach_module(Handle(module.cast())) }
    }

    /// Detaches a `CUlibrary` from this `Logger`. The library can be unloaded after every `Logger` that attached it has
    /// detached it.
    ///
    /// # Errors
    /// Fails in the same cases as [`detach`](Self::detach).
    ///
    /// # Safety
    /// The library must be valid.
    pub unsafe fn detach_library(&self, library: *mut c_void) -> Result<(), Error> {
        // SAFETY: the caller keeps the library loaded during this call.
        unsafe { self.core.detach_library(Handle(library)) }
    }

    /// Detaches the module that contains `function` from this `Logger`.
    ///
    /// [`attach_function`](Self::attach_function) keeps the module loaded until it is detached.
    ///
    /// # Errors
    /// Fails in the same cases as [`detach`](Self::detach).
    pub fn detach_function(&self, function: &CudaFunction) -> Result<(), Error> {
        // SAFETY: the borrow keeps the module valid.
        unsafe { self.core.detach_module(self.core.module_of(function)?) }
    }

    /// Waits for the kernels in `stream`, delivers all events as [`flush`](Self::flush) does, and returns any kernel
    /// error.
    ///
    /// # Errors
    /// Returns the kernel failures that have not been returned yet, from any stream of this `Logger`'s context, or the
    /// fault that made the context unusable. After a trap or a fault, every later call returns that error again.
    pub fn synchronize(&self, stream: &CudaStream) -> Result<(), Error> {
        // SAFETY: the borrow keeps the stream valid.
        unsafe { self.synchronize_raw(stream.cu_stream()) }
    }

    /// Like [`synchronize`](Self::synchronize), but accepts a raw `CUstream`.
    ///
    /// # Errors
    /// Fails in the same cases as [`synchronize`](Self::synchronize).
    ///
    /// # Safety
    /// The stream must be valid, or null for the default stream of this `Logger`'s context.
    pub unsafe fn synchronize_raw(&self, stream: sys::CUstream) -> Result<(), Error> {
        // SAFETY: the caller keeps the stream valid during this call.
        unsafe { self.core.synchronize(stream, None) }
    }

    /// Like [`synchronize`](Self::synchronize), but waits no longer than `limit`. Use this method for a kernel that may
    /// hang.
    ///
    /// A timeout does not stop the kernel, and you can call this method again.
    ///
    /// # Errors
    /// Fails in the same cases as `synchronize`. Also returns [`ErrorKind::Timeout`] when `limit` expires. The text of
    /// that error shows where each warp last printed, as `gpulog dump --where` does.
    pub fn synchronize_timeout(&self, stream: &CudaStream, limit: Duration) -> Result<(), Error> {
        // SAFETY: the borrow keeps the stream valid.
        unsafe { self.core.synchronize(stream.cu_stream(), Some(limit)) }
    }

    /// The async form of [`synchronize`](Self::synchronize), for any executor.
    ///
    /// The future waits for the work that is in `stream` at the time of this call. The wait starts at once, before the
    /// future is polled. If the future is dropped, a kernel error still reaches the console and the subscribers.
    pub fn synchronize_async(&self, stream: &CudaStream) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let driver = self.core.usable().and_then(|()| self.core.cuda());
        // SAFETY: the borrow keeps the stream valid, and the future does not use it.
        let stream = unsafe { Stream::from_raw(stream.cu_stream().cast()) };
        let recorded = driver.map(|driver| driver.record(stream));
        self.in_background(move |core| {
            let (event, driver) = (recorded?, core.cuda()?);
            core.conclude(Waited::Stream(event.and_then(|event| driver.wait_for(event))))
        })
    }
}

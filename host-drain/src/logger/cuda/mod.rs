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

/// The primary context of a GPU, as `CudaContext::new` gives it. Where there is no driver that panics, and this
/// returns an error, so a program can fall back to the CPU.
///
/// # Errors
/// [`ErrorKind::Driver`] if there is no driver, or no such GPU.
pub fn cuda_context(ordinal: usize) -> Result<Arc<CudaContext>, Error> {
    cuda::require_library()?;
    CudaContext::new(ordinal).map_err(|error| describe(error).while_trying_to(&format!("open GPU {ordinal}")))
}

impl Builder {
    /// A `Logger` for the kernels of the program's own context.
    ///
    /// # Errors
    /// A setting is not valid, or the driver or the system refuses what the ring needs.
    pub fn cuda(self, context: &Arc<CudaContext>) -> Result<Logger, Error> {
        let owner = Box::new(Arc::clone(context));
        // SAFETY: cudarc keeps the context valid while `owner` lives.
        self.in_context(unsafe { KeptContext::borrowed(Handle(context.cu_ctx().cast()), Some(owner)) }?)
    }

    /// The same for a `CUcontext` of other bindings, or one that a framework owns.
    ///
    /// # Errors
    /// As [`cuda`](Self::cuda), and if there is no driver.
    ///
    /// # Safety
    /// The context must be valid until the `Logger`, and any future that it returned, is done.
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
    /// Connects a module's kernels to this `Logger`, taking it over from any other. Until then their prints do
    /// nothing. A module with no gpulog in it gets a notice.
    ///
    /// # Errors
    /// [`ErrorKind::Module`] if it was built for another wire version, or loaded in another context.
    pub fn attach(&self, module: &Arc<CudaModule>) -> Result<(), Error> {
        let (driver, owner): (_, Weak<CudaModule>) = (self.core.cuda()?, Arc::downgrade(module));
        // SAFETY: the symbols are loaded while their owner lives.
        unsafe { self.core.attach_found(&|symbol| find_symbol(driver, module, symbol), Owner::Watched(owner)) }
    }

    /// The same for a `CUmodule`.
    ///
    /// # Errors
    /// As [`attach`](Self::attach).
    ///
    /// # Safety
    /// The module must be valid, and stay loaded until it is detached or this `Logger` is dropped.
    pub unsafe fn attach_raw(&self, module: sys::CUmodule) -> Result<(), Error> {
        self.core.cuda()?;
        // SAFETY: the caller keeps the module loaded for as long as it is attached.
        unsafe { self.core.attach_module(Handle(module.cast())) }
    }

    /// The same for a `CUlibrary`, given as `library.cast()`: cudarc has that type only when it is built for CUDA 12.
    ///
    /// Each context has its own copy of a library. This connects the copy in this `Logger`'s context, and makes the
    /// driver load that copy if it has not yet. The `Logger`s of other contexts attach the library for themselves.
    ///
    /// # Errors
    /// As [`attach`](Self::attach); or [`ErrorKind::Driver`] if the driver can't load the library in this context, or
    /// is older than CUDA 12.
    ///
    /// # Safety
    /// The library must be valid, and stay loaded until it is detached or this `Logger` is dropped.
    pub unsafe fn attach_library(&self, library: *mut c_void) -> Result<(), Error> {
        // SAFETY: the caller keeps the library loaded for as long as it is attached.
        unsafe { self.core.attach_library(Handle(library)) }
    }

    /// The same for the module of one of its functions, for frameworks that keep their modules to themselves.
    ///
    /// # Errors
    /// As [`attach`](Self::attach).
    pub fn attach_function(&self, function: &CudaFunction) -> Result<(), Error> {
        let (driver, module) = (self.core.cuda()?, self.core.module_of(function)?);
        // SAFETY: a copy of the function keeps its module loaded while it is attached.
        unsafe {
            self.core
                .attach_found(&|symbol| driver.find_symbol(module, symbol), Owner::Kept(Arc::new(function.clone())))
        }
    }

    /// Undoes [`attach`](Self::attach): the module's prints do nothing again. It first waits up to five seconds for
    /// the kernels that were launched. A module that is not attached to this `Logger` is left alone.
    ///
    /// # Errors
    /// [`ErrorKind::Driver`] if the driver refused, and then it is still attached.
    pub fn detach(&self, module: &Arc<CudaModule>) -> Result<(), Error> {
        let driver = self.core.cuda()?;
        self.core.detach_found(&|symbol| find_symbol(driver, module, symbol))
    }

    /// The same for a `CUmodule`, which can then be unloaded.
    ///
    /// # Errors
    /// As [`detach`](Self::detach).
    ///
    /// # Safety
    /// The module must be valid.
    pub unsafe fn detach_raw(&self, module: sys::CUmodule) -> Result<(), Error> {
        self.core.cuda()?;
        // SAFETY: the caller keeps the module loaded during this call.
        unsafe { self.core.detach_module(Handle(module.cast())) }
    }

    /// The same for a `CUlibrary`, which can be unloaded once every `Logger` that attached it has detached it.
    ///
    /// # Errors
    /// As [`detach`](Self::detach).
    ///
    /// # Safety
    /// The library must be valid.
    pub unsafe fn detach_library(&self, library: *mut c_void) -> Result<(), Error> {
        // SAFETY: the caller keeps the library loaded during this call.
        unsafe { self.core.detach_library(Handle(library)) }
    }

    /// The same for the module of a function. Until then, [`attach_function`](Self::attach_function) keeps that
    /// module loaded.
    ///
    /// # Errors
    /// As [`detach`](Self::detach).
    pub fn detach_function(&self, function: &CudaFunction) -> Result<(), Error> {
        // SAFETY: the borrow keeps the module valid.
        unsafe { self.core.detach_module(self.core.module_of(function)?) }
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
        // SAFETY: the caller keeps the stream valid during this call.
        unsafe { self.core.synchronize(stream, None) }
    }

    /// [`synchronize`](Self::synchronize) with a time limit, for a kernel that may hang. The kernel is not stopped, and
    /// the call can be made again.
    ///
    /// # Errors
    /// As `synchronize`; or [`ErrorKind::Timeout`], whose text says where each warp was last heard from, as
    /// `gpulog dump --where` does.
    pub fn synchronize_timeout(&self, stream: &CudaStream, limit: Duration) -> Result<(), Error> {
        // SAFETY: the borrow keeps the stream valid.
        unsafe { self.core.synchronize(stream.cu_stream(), Some(limit)) }
    }

    /// [`synchronize`](Self::synchronize), for any executor. It waits for what is in the stream at this call, and
    /// starts at once. If the future is dropped, its error still reaches the console and subscribers.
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

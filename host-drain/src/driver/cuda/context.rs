//! Choosing a CUDA context, and keeping it alive.

use crate::driver::{DriverError, Handle};
use gpulog_cuda::{self as cuda, Context, Device, LoadError, PrimaryContext};
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use std::any::Any;
use std::ffi::c_int;

/// Loads the driver's library, or says that there is none.
pub fn require_library() -> Result<(), Error> {
    cuda::load().map_err(|why| {
        let advice = if matches!(why, LoadError::NoDriver) { "; `cpu()` needs none" } else { "" };
        Error::new(ErrorKind::Driver, format!("{why}{advice}"))
    })
}

/// A context, with what keeps it alive.
enum Keeper {
    Primary(PrimaryContext),
    /// The program keeps it alive, through `owner` or by its promise.
    Program {
        handle: Context<'static>,
        owner: Option<Box<dyn Any + Send + Sync>>,
    },
}

/// A context on one GPU, which is valid while this lives.
pub struct KeptContext {
    pub(super) device: Device,
    keeper: Keeper,
}

impl KeptContext {
    /// A context of the program's.
    ///
    /// # Safety
    /// The context must be valid while `owner` lives or, with no owner, while the result is used.
    pub unsafe fn borrowed(handle: Handle, owner: Option<Box<dyn Any + Send + Sync>>) -> Result<KeptContext, Error> {
        require_library()?;
        // SAFETY: the caller keeps the context valid for as long as `self`, and `handle` lends it for no longer.
        let handle = unsafe { Context::from_raw(handle.0) };
        let device = handle.enter_relaxed().and_then(|current| current.device());
        let device = device.map_err(|error| DriverError::from(error).while_trying_to("use the context"))?;
        Ok(KeptContext { device, keeper: Keeper::Program { handle, owner } })
    }

    /// A GPU's primary context, which is the runtime's. No context is made on any other GPU.
    pub fn primary(ordinal: c_int) -> Result<KeptContext, Error> {
        require_library()?;
        let open = || {
            cuda::init()?;
            let device = Device::get(ordinal)?;
            Ok(KeptContext { device, keeper: Keeper::Primary(PrimaryContext::retain(device)?) })
        };
        open().map_err(|error: DriverError| error.while_trying_to(&format!("open GPU {ordinal}")))
    }

    /// This thread's current context if that is on this GPU, and otherwise the GPU's primary one.
    ///
    /// # Safety
    /// A context that the program created must be valid while the result is used.
    pub unsafe fn current_or_primary(ordinal: c_int) -> Result<KeptContext, Error> {
        require_library()?;
        let device = Device(ordinal);
        // SAFETY: the caller keeps a context that the program created valid. Of the primary one only the address is
        // used.
        let current = unsafe { Context::current() }.filter(|_| Device::current() == Some(device));
        let Some(current) = current else { return KeptContext::primary(ordinal) };
        // To retain a primary context that does not exist would make it.
        if device.has_primary_context() != Ok(false) {
            let primary = KeptContext::primary(ordinal)?;
            if primary.handle() == current {
                return Ok(primary);
            }
        }
        // SAFETY: the current context is not the primary one, so the program created it, and the caller keeps it valid.
        unsafe { KeptContext::borrowed(Handle(current.as_raw()), None) }
    }

    /// Its GPU.
    pub fn ordinal(&self) -> u32 {
        self.device.0 as u32
    }

    /// The value that keeps it alive, if the program gave one.
    pub fn owner(&self) -> Option<&(dyn Any + Send + Sync)> {
        if let Keeper::Program { owner, .. } = &self.keeper { owner.as_deref() } else { None }
    }

    /// Its address, unless it is known to be the primary one.
    pub fn own_address(&self) -> Option<usize> {
        matches!(self.keeper, Keeper::Program { .. }).then(|| self.handle().addr())
    }

    pub(super) fn handle(&self) -> Context<'_> {
        match &self.keeper {
            Keeper::Primary(primary) => primary.context(),
            Keeper::Program { handle, .. } => *handle,
        }
    }

    /// Makes calls in this context. They leave the thread's own context as it was, and ruin no thread's capture merely
    /// by allocating.
    pub(super) fn call<'a, T>(
        &'a self,
        calls: impl FnOnce(&cuda::Current<'a>) -> Result<T, cuda::Error>,
    ) -> Result<T, cuda::Error> {
        calls(&self.handle().enter_relaxed()?)
    }
}

//! Choosing a CUDA context, keeping it alive, and making calls in it.

use super::api::{self, Api, Code, Object, SUCCESS};
use crate::driver::{DriverError, Handle};
use gpulog_log::model::error::Error;
use std::any::Any;
use std::ffi::c_int;
use std::ptr::null_mut;

/// What keeps a context alive.
enum Keeper {
    /// It is a device's primary context, which was retained here.
    Retained,
    /// The program, by this value or by its promise.
    Program(Option<Box<dyn Any + Send + Sync>>),
}

/// A context on one GPU.
pub struct Context {
    pub(super) api: &'static Api,
    pub(super) handle: Object,
    pub(super) device: c_int,
    keeper: Keeper,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    /// A context of the program's.
    ///
    /// # Safety
    /// It must be valid while `owner` lives or, with none, while this does.
    pub unsafe fn borrowed(handle: Handle, owner: Option<Box<dyn Any + Send + Sync>>) -> Result<Context, Error> {
        let (api, keeper) = (Api::load()?, Keeper::Program(owner));
        let (mut context, mut device) = (Context { api, handle: handle.0, device: 0, keeper }, 0);
        // SAFETY: writes to a local.
        let found = context.call(|| unsafe { (api.cuCtxGetDevice)(&raw mut device) });
        found.map_err(|error| error.while_trying_to("use the context"))?;
        context.device = device;
        Ok(context)
    }

    /// A GPU's primary context, which is the runtime's. No context is made on any other GPU.
    pub fn primary(ordinal: c_int) -> Result<Context, Error> {
        let (api, mut device, mut handle) = (Api::load()?, 0, null_mut());
        // SAFETY: each writes to a local.
        let retained = unsafe {
            api.checked((api.cuInit)(0))
                .and_then(|()| api.checked((api.cuDeviceGet)(&raw mut device, ordinal)))
                .and_then(|()| api.checked((api.cuDevicePrimaryCtxRetain)(&raw mut handle, device)))
        };
        retained.map_err(|error| error.while_trying_to(&format!("open GPU {ordinal}")))?;
        Ok(Context { api, handle, device, keeper: Keeper::Retained })
    }

    /// This thread's current context if that is on this GPU, and otherwise the GPU's primary one.
    ///
    /// # Safety
    /// A context that the program created must be valid while this lives.
    pub unsafe fn current_or_primary(ordinal: c_int) -> Result<Context, Error> {
        let (api, mut current, mut device, mut flags, mut primary_is_active) = (Api::load()?, null_mut(), 0, 0, 0);
        // SAFETY: each writes to locals.
        let is_current = unsafe {
            (api.cuCtxGetCurrent)(&raw mut current) == SUCCESS
                && (api.cuCtxGetDevice)(&raw mut device) == SUCCESS
                && device == ordinal
                && (api.cuDevicePrimaryCtxGetState)(device, &raw mut flags, &raw mut primary_is_active) == SUCCESS
        };
        if !is_current || primary_is_active != 0 {
            let primary = Context::primary(ordinal)?;
            if !is_current || primary.handle == current {
                return Ok(primary);
            }
        }
        // SAFETY: the caller's promise.
        unsafe { Context::borrowed(Handle(current), None) }
    }

    /// Its GPU.
    pub fn ordinal(&self) -> u32 {
        self.device as u32
    }

    /// The value that keeps it alive, if the program gave one.
    pub fn owner(&self) -> Option<&(dyn Any + Send + Sync)> {
        if let Keeper::Program(owner) = &self.keeper { owner.as_deref() } else { None }
    }

    /// Its address, unless it is known to be the primary one.
    pub fn own_address(&self) -> Option<usize> {
        matches!(self.keeper, Keeper::Program(_)).then(|| self.handle.addr())
    }

    /// Runs `body` in this context, and leaves the thread's own as it was.
    pub(super) fn enter<R>(&self, body: impl FnOnce() -> R) -> Result<R, Code> {
        // Relaxed, or these calls would ruin a graph that some thread is capturing.
        let (api, mut mode) = (self.api, api::CAPTURE_MODE_RELAXED);
        // SAFETY: the keeper keeps the context valid; the rest are locals.
        unsafe {
            let pushed = (api.cuCtxPushCurrent_v2)(self.handle);
            if pushed != SUCCESS {
                return Err(pushed);
            }
            (api.cuThreadExchangeStreamCaptureMode)(&raw mut mode);
            let result = body();
            (api.cuThreadExchangeStreamCaptureMode)(&raw mut mode);
            (api.cuCtxPopCurrent_v2)(&mut null_mut());
            Ok(result)
        }
    }

    pub(super) fn code(&self, call: impl FnOnce() -> Code) -> Code {
        self.enter(call).unwrap_or_else(|code| code)
    }

    pub(super) fn call(&self, call: impl FnOnce() -> Code) -> Result<(), DriverError> {
        self.api.checked(self.code(call))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if matches!(self.keeper, Keeper::Retained) {
            // SAFETY: it undoes the retain in `primary`.
            unsafe { (self.api.cuDevicePrimaryCtxRelease_v2)(self.device) };
        }
    }
}

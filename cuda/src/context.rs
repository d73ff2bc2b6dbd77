//! Contexts, and guards that leave the calling thread's state as they found it.

use crate::api::{self, output};
use crate::error::{Error, Status};
use crate::handles::{Context, Device, Opaque};
use std::ffi::c_uint;
use std::marker::PhantomData;

const CAPTURE_MODE_RELAXED: c_uint = 2;

/// A guard that has changed one thread's state must end on that thread.
type NotSend = PhantomData<Opaque>;

impl<'a> Context<'a> {
    /// This thread's current context.
    ///
    /// # Safety
    /// The program must not destroy that context while the result is used.
    #[inline]
    pub unsafe fn current() -> Option<Context<'a>> {
        output::<Context>(api::cuCtxGetCurrent).ok()?.non_null()
    }

    /// The [`addr`](Self::addr) of this thread's current context, or zero.
    #[inline]
    pub fn current_addr() -> usize {
        output(api::cuCtxGetCurrent).map_or(0, Context::addr)
    }

    /// Makes this context current until the guard is dropped.
    pub fn enter(self) -> Result<Current<'a>, Error> {
        api::cuCtxPushCurrent_v2(self)?;
        Ok(Current { relaxed: None, context: PhantomData })
    }

    /// Like [`enter`](Self::enter), but pushes nothing if this context is current already.
    pub fn enter_unless_current(self) -> Result<Option<Current<'a>>, Error> {
        (Context::current_addr() != self.addr()).then(|| self.enter()).transpose()
    }

    /// Like [`enter`](Self::enter), with a [`RelaxedCapture`], for calls that could otherwise ruin a capture.
    pub fn enter_relaxed(self) -> Result<Current<'a>, Error> {
        let mut current = self.enter()?;
        current.relaxed = Some(RelaxedCapture::begin());
        Ok(current)
    }
}

impl Device {
    /// Makes a context that is never destroyed, and leaves this thread's current context as it was.
    pub fn new_context(self) -> Result<Context<'static>, Error> {
        output(|context| api::cuCtxCreate_v2(context, 0, self))?;
        output(api::cuCtxPopCurrent_v2)
    }
}

/// While this lives, a context is current on this thread. What is made through it lasts as long as that context.
#[derive(Debug)]
#[must_use = "the context is current only while this lives"]
pub struct Current<'a> {
    relaxed: Option<RelaxedCapture>,
    context: PhantomData<(Context<'a>, NotSend)>,
}

impl Current<'_> {
    /// The context's GPU.
    pub fn device(&self) -> Result<Device, Error> {
        output(api::cuCtxGetDevice)
    }

    /// Waits for all of the context's work. This ruins any capture in the context, whatever the capture mode.
    pub fn synchronize(&self) -> Status {
        api::cuCtxSynchronize()
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        self.relaxed = None;
        let _ = output(api::cuCtxPopCurrent_v2);
    }
}

/// While this lives, this thread's capture mode is relaxed. In the other modes, a call that loads or allocates ruins a
/// graph that some thread is capturing.
#[derive(Debug)]
#[must_use = "the mode is relaxed only while this lives"]
pub struct RelaxedCapture {
    earlier_mode: c_uint,
    thread: NotSend,
}

impl RelaxedCapture {
    /// Relaxes the mode.
    pub fn begin() -> RelaxedCapture {
        let mut mode = CAPTURE_MODE_RELAXED;
        let _ = api::cuThreadExchangeStreamCaptureMode(&mut mode);
        RelaxedCapture { earlier_mode: mode, thread: PhantomData }
    }
}

impl Drop for RelaxedCapture {
    fn drop(&mut self) {
        let _ = api::cuThreadExchangeStreamCaptureMode(&mut self.earlier_mode);
    }
}

/// A reference to a GPU's primary context, which is the one that the CUDA runtime uses.
#[derive(Debug)]
pub struct PrimaryContext {
    context: Context<'static>,
    device: Device,
}

impl PrimaryContext {
    /// Makes the context, unless it exists.
    pub fn retain(device: Device) -> Result<PrimaryContext, Error> {
        let context = output(|context| api::cuDevicePrimaryCtxRetain(context, device))?;
        Ok(PrimaryContext { context, device })
    }

    /// The context's handle.
    pub fn context(&self) -> Context<'_> {
        self.context
    }

    /// Keeps the context for the rest of the process.
    pub fn leak(self) -> Context<'static> {
        std::mem::ManuallyDrop::new(self).context
    }
}

impl Drop for PrimaryContext {
    fn drop(&mut self) {
        // SAFETY: this gives up the reference that `retain` took, and every handle from `context` borrows `self`.
        let _ = unsafe { api::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

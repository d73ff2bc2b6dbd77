//! Asking the driver about streams and contexts, with no wait.

use gpulog_capture::cuda::{self, Code, Object, Refused, SUCCESS, check};
use std::ffi::c_uint;
use std::ptr::null_mut;

const CAPTURE_STATUS_NONE: c_uint = 0;
const CAPTURE_MODE_RELAXED: c_uint = 2;
const STREAM_NON_BLOCKING: c_uint = 1;

/// Null if this thread has none.
#[inline]
pub fn current_context() -> Object {
    let mut context = null_mut();
    // SAFETY: writes to a local.
    unsafe { cuda::cuCtxGetCurrent(&raw mut context) };
    context
}

/// Makes `calls` in a context, and leaves this thread's own as it was.
///
/// # Safety
/// The context must be valid.
pub unsafe fn in_context<R>(context: Object, calls: impl FnOnce() -> R) -> Result<R, Code> {
    // SAFETY: the caller's promise.
    let pushed = unsafe { cuda::cuCtxPushCurrent_v2(context) };
    if pushed != SUCCESS {
        return Err(pushed);
    }
    let result = calls();
    // SAFETY: writes to a local.
    unsafe { cuda::cuCtxPopCurrent_v2(&mut null_mut()) };
    Ok(result)
}

/// In any other mode, a call that loads or allocates ruins a graph that is being captured.
pub fn leaving_captures_intact<R>(calls: impl FnOnce() -> R) -> R {
    let mut mode = CAPTURE_MODE_RELAXED;
    // SAFETY: each exchanges this thread's mode with a local.
    unsafe {
        cuda::cuThreadExchangeStreamCaptureMode(&raw mut mode);
        let result = calls();
        cuda::cuThreadExchangeStreamCaptureMode(&raw mut mode);
        result
    }
}

/// Whether what is put in a stream now will run. It won't while the stream captures a graph, or can't be used.
///
/// # Safety
/// The stream must be one that the program gives the driver.
#[inline]
pub unsafe fn is_live(stream: Object) -> bool {
    let mut status = CAPTURE_STATUS_NONE;
    // SAFETY: the caller's promise, and the call writes to a local.
    unsafe { cuda::cuStreamIsCapturing(stream, &raw mut status) == SUCCESS && status == CAPTURE_STATUS_NONE }
}

/// The driver's ID for a stream that is live. It is never used again.
///
/// # Safety
/// The stream must be valid.
pub unsafe fn id(stream: Object) -> Result<u64, Refused> {
    let mut id = 0;
    // SAFETY: the caller's promise, and the call writes to a local.
    check("name a stream", unsafe { cuda::cuStreamGetId(stream, &raw mut id) }).map(|()| id)
}

/// # Safety
/// The stream must be one that the program gives the driver.
pub unsafe fn id_unless_capturing(stream: Object) -> Option<u64> {
    // SAFETY: the caller's promise, and a stream that is live is valid.
    unsafe { is_live(stream).then(|| id(stream).ok())? }
}

/// Whether a stream and the legacy default stream wait for each other.
///
/// # Safety
/// The stream must be valid.
pub unsafe fn is_blocking(stream: Object) -> bool {
    let mut flags = STREAM_NON_BLOCKING;
    // SAFETY: the caller's promise, and the call writes to a local.
    unsafe { cuda::cuStreamGetFlags(stream, &raw mut flags) };
    flags & STREAM_NON_BLOCKING == 0
}

/// The context in which a stream's work runs. It need not be the current one.
///
/// # Safety
/// The stream must be one that the program gives the driver.
pub unsafe fn context_of(stream: Object) -> Result<Object, Refused> {
    let mut context = null_mut();
    // SAFETY: the caller's promise, and the call writes to a local.
    check("name a stream's context", unsafe { cuda::cuStreamGetCtx(stream, &raw mut context) }).map(|()| context)
}

/// The context whose ring serves a stream of `context`. A green context's is its device's primary one.
///
/// # Safety
/// Both must be valid.
pub unsafe fn ring_context_of(stream: Object, context: Object) -> Result<Object, Refused> {
    let (mut green, mut primary, mut device) = (null_mut(), null_mut(), 0);
    // SAFETY: the caller's promise. Each call writes to a local, and a green context keeps the primary one alive.
    unsafe {
        if cuda::cuStreamGetGreenCtx(stream, &raw mut green) != SUCCESS || green.is_null() {
            return Ok(context);
        }
        let found = in_context(context, || cuda::cuCtxGetDevice(&raw mut device));
        check("name a stream's GPU", found.unwrap_or_else(|code| code))?;
        check("open the GPU", cuda::cuDevicePrimaryCtxRetain(&raw mut primary, device))?;
        cuda::cuDevicePrimaryCtxRelease_v2(device);
    }
    Ok(primary)
}

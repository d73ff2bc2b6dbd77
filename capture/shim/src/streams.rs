//! Asking the driver about a stream, with no wait.

use gpulog_capture::cuda::{self, Code, Object, SUCCESS, check};
use gpulog_capture::prepare::Why;
use std::ptr::null_mut;

const CAPTURE_STATUS_NONE: u32 = 0;

/// The driver's ID for it, which is never used again. `None` while it captures a graph, when nothing runs, and for one
/// that can't be launched into.
///
/// # Safety
/// The stream must be one that the program gives the driver.
#[inline]
pub unsafe fn id_unless_capturing(stream: Object) -> Result<Option<u64>, Code> {
    let (mut status, mut id) = (CAPTURE_STATUS_NONE, 0);
    // SAFETY: the caller's promise, and each call writes to a local.
    unsafe {
        if cuda::cuStreamIsCapturing(stream, &raw mut status) != SUCCESS || status != CAPTURE_STATUS_NONE {
            return Ok(None);
        }
        match cuda::cuStreamGetId(stream, &raw mut id) {
            SUCCESS => Ok(Some(id)),
            code => Err(code),
        }
    }
}

/// # Safety
/// The stream must be valid.
pub unsafe fn is_of_current_context(stream: Object) -> bool {
    let (mut own, mut current) = (null_mut(), null_mut());
    // SAFETY: the caller's promise, and each call writes to a local.
    unsafe {
        cuda::cuStreamGetCtx(stream, &raw mut own) == SUCCESS
            && cuda::cuCtxGetCurrent(&raw mut current) == SUCCESS
            && own == current
    }
}

/// The context whose ring serves a stream. A green context's is its device's primary one.
///
/// # Safety
/// The stream must be valid.
pub unsafe fn context_of(stream: Object) -> Result<Object, Why> {
    let (mut context, mut green, mut device) = (null_mut(), null_mut(), 0);
    // SAFETY: the caller's promise. Each call writes to a local, and a green context keeps the primary one alive.
    unsafe {
        check("name a stream's context", cuda::cuStreamGetCtx(stream, &raw mut context))
            .map_err(|refused| refused.text)?;
        if cuda::cuStreamGetGreenCtx(stream, &raw mut green) == SUCCESS && !green.is_null() {
            cuda::cuCtxPushCurrent_v2(context);
            cuda::cuCtxGetDevice(&raw mut device);
            cuda::cuCtxPopCurrent_v2(&raw mut context);
            check("open the GPU", cuda::cuDevicePrimaryCtxRetain(&raw mut context, device))
                .map_err(|refused| refused.text)?;
            cuda::cuDevicePrimaryCtxRelease_v2(device);
        }
    }
    Ok(context)
}

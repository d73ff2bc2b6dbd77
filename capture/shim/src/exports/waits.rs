//! Calls that wait for kernels. After each, the lines of those kernels are out, as with the vendor's `printf`.

use crate::callbacks::{self, Callback};
use crate::contexts::Awaited;
use crate::state;
use gpulog_capture::cuda::{Code, NOT_READY, Object, SUCCESS};
use std::ffi::c_uint;
use std::ptr::null_mut;

exports! {
    [cuCtxSynchronize] () => real {
        wait_for(Awaited::Context(null_mut()), real)
    }
    [cuCtxSynchronize_v2] (context: Object) => real {
        wait_for(Awaited::Context(context), real)
    }
    [cuStreamSynchronize cuStreamSynchronize_ptsz cuStreamQuery cuStreamQuery_ptsz] (stream: Object) => (real, null) {
        wait_for(Awaited::Stream(null.or(stream)), real)
    }
    [cuEventSynchronize cuEventQuery cuMemFree_v2 cuMemFreeHost cuMemHostUnregister] (handle: usize) => real {
        wait(real)
    }
    [cuCtxSetLimit cuMemAlloc_v2] (first: usize, second: usize) => real {
        may_wait(real)
    }
    [cuMemAllocAsync cuMemAllocAsync_ptsz] (address: Object, bytes: usize, stream: Object) => real {
        may_wait(real)
    }

    [cuLaunchHostFunc cuLaunchHostFunc_ptsz] (stream: Object, function: Callback, data: Object) => (_real, _null, with) {
        with(stream, callbacks::wrap(function), data)
    }
    [cuStreamAddCallback cuStreamAddCallback_ptsz; cuLaunchHostFunc_v2 cuLaunchHostFunc_v2_ptsz] (
        stream: Object, function: Callback, data: Object, flags: c_uint
    ) => (_real, _null, with) {
        with(stream, callbacks::wrap(function), data, flags)
    }
}

/// A call may give the error of an earlier kernel, on which the program will abort.
#[inline]
pub(super) fn report_if_failed(code: Code) -> Code {
    if code != SUCCESS {
        state::with(|state| state.contexts.after_error(code));
    }
    code
}

pub(super) fn wait(real: impl FnOnce() -> Code) -> Code {
    let code = real();
    if code != NOT_READY {
        state::with(|state| state.contexts.after_wait(code));
    }
    code
}

/// A call that waits only now and then.
pub(super) fn may_wait(real: impl FnOnce() -> Code) -> Code {
    let code = real();
    state::with(|state| state.contexts.after_possible_wait(code));
    code
}

/// A wait whose success shows which launches have finished.
///
/// # Safety
/// The handle must be one that the program gives the driver.
pub(super) unsafe fn wait_for(awaited: Awaited, real: impl FnOnce() -> Code) -> Code {
    // SAFETY: the caller's promise.
    let launches = state::with(|state| unsafe { state.contexts.unfinished(awaited) }).unwrap_or_default();
    wait(|| {
        let code = real();
        if code == SUCCESS {
            launches.into_iter().for_each(|(trail, point)| trail.note_passed(point));
        }
        code
    })
}

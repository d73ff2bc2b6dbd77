//! Calls that wait for kernels. After each, the lines of those kernels are out, as with the vendor's `printf`.

use crate::callbacks::{self, Callback};
use crate::contexts::Awaited;
use crate::state;
use gpulog_cuda::{Context, Error, Opaque, Status, Stream};
use std::ffi::c_uint;

exports! {
    [cuCtxSynchronize] () => real {
        wait_for(Awaited::Context(Context::NULL), real)
    }
    [cuCtxSynchronize_v2] (context: Context) => real {
        wait_for(Awaited::Context(context), real)
    }
    [cuStreamSynchronize cuStreamSynchronize_ptsz cuStreamQuery cuStreamQuery_ptsz] (
        stream: Stream
    ) => (real, default) {
        wait_for(Awaited::Stream(default.resolve(stream)), real)
    }
    [cuEventSynchronize cuEventQuery] (handle: usize) => real {
        wait(real)
    }
    [cuCtxSetLimit] (limit: usize, value: usize) => real {
        may_wait(real)
    }

    [cuLaunchHostFunc cuLaunchHostFunc_ptsz] (
        stream: Stream, function: Callback, data: Opaque
    ) => (_real, _default, real_with) {
        real_with(stream, callbacks::wrap(function), data)
    }
    [cuStreamAddCallback cuStreamAddCallback_ptsz; cuLaunchHostFunc_v2 cuLaunchHostFunc_v2_ptsz] (
        stream: Stream, function: Callback, data: Opaque, flags: c_uint
    ) => (_real, _default, real_with) {
        real_with(stream, callbacks::wrap(function), data, flags)
    }
}

/// A call may give the error of an earlier kernel, on which the program will abort.
#[inline]
pub(super) fn report_if_failed(status: Status) -> Status {
    if let Err(error) = status {
        state::with(|state| state.contexts.after_error(error));
    }
    status
}

/// A call that waits for kernels, or asks whether they have finished.
pub(super) fn wait(real: impl FnOnce() -> Status) -> Status {
    catch_up_after(real)?;
    take_exited(None)
}

/// Under `--on-assert exit` the driver knows of no failure, so the shim gives its error.
fn take_exited(awaited: Option<Awaited<'_>>) -> Status {
    state::with(|state| state.contexts.take_exited(awaited)).unwrap_or(Ok(()))
}

/// A wait that keeps its result. An error from one that frees memory would tell the program that it has not.
pub(super) fn catch_up_after(real: impl FnOnce() -> Status) -> Status {
    let status = real();
    if status != Err(Error::NOT_READY) {
        state::with(|state| {
            state.collect_nans();
            state.contexts.after_wait(status);
        });
    }
    status
}

/// A call that waits only now and then.
pub(super) fn may_wait(real: impl FnOnce() -> Status) -> Status {
    let status = real();
    state::with(|state| {
        state.collect_nans();
        state.contexts.after_possible_wait(status);
    });
    status
}

/// A wait whose success shows which launches have finished.
fn wait_for(awaited: Awaited<'_>, real: impl FnOnce() -> Status) -> Status {
    let launches = state::with(|state| state.contexts.unfinished(awaited)).unwrap_or_default();
    catch_up_after(|| {
        real()?;
        launches.into_iter().for_each(|(trail, point)| trail.note_passed(point));
        Ok(())
    })?;
    take_exited(Some(awaited))
}

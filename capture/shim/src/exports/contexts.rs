//! Calls that may end a context or a stream.

use crate::contexts::Teardown;
use crate::{routes, state};
use gpulog_cuda::{Device, Opaque, Status};

exports! {
    [cuCtxDestroy cuCtxDestroy_v2] (context: Opaque) => real {
        tear_down(Teardown::Destroy(context.addr()), real)
    }
    [cuCtxDetach] (context: Opaque) => real {
        tear_down(Teardown::Detach(context.addr()), real)
    }
    [cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2] (device: Device) => real {
        tear_down(Teardown::Reset(device), real)
    }
    [cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2] (device: Device) => real {
        tear_down(Teardown::Release(device), real)
    }
    [cuGreenCtxDestroy] (context: Opaque) => real {
        tear_down(Teardown::DestroyGreen, real)
    }
    [cuStreamDestroy cuStreamDestroy_v2] (stream: Opaque) => real {
        // First, since another thread may get its handle before the driver has returned here.
        routes::forget_all();
        real()
    }
}

fn tear_down(teardown: Teardown, real: impl Fn() -> Status) -> Status {
    let mut status = None;
    state::with(|state| {
        if state.contexts.around(teardown, || *status.insert(real())) {
            state.loads.handles.note_context_ended();
        }
        state.forget_handles();
    });
    status.unwrap_or_else(real)
}

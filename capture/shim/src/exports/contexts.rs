//! Calls that may end a context or a stream.

use crate::contexts::Ending;
use crate::{routes, state};
use gpulog_capture::cuda::{Code, Object};
use std::ffi::c_int;

exports! {
    [cuCtxDestroy cuCtxDestroy_v2] (context: Object) => real {
        end(Ending::Destroy(context), real)
    }
    [cuCtxDetach] (context: Object) => real {
        end(Ending::Detach(context), real)
    }
    [cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2] (device: c_int) => real {
        end(Ending::Reset(device), real)
    }
    [cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2] (device: c_int) => real {
        end(Ending::Release(device), real)
    }
    [cuGreenCtxDestroy] (context: Object) => real {
        end(Ending::DestroyGreen, real)
    }
    [cuStreamDestroy cuStreamDestroy_v2] (stream: Object) => real {
        // First, since another thread may get its handle before the driver has returned here.
        routes::forget_all();
        real()
    }
}

fn end(ending: Ending, real: impl Fn() -> Code) -> Code {
    let mut code = None;
    state::with(|state| {
        if state.contexts.around(ending, || *code.insert(real())) {
            state.loads.handles.note_context_ended();
        }
        state.forget_handles();
    });
    code.unwrap_or_else(real)
}

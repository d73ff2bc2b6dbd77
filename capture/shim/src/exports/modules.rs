//! Calls that load and unload code, and that hand out its handles.

use super::waits::{may_wait, wait};
use crate::handles::Handles;
use crate::images::Given;
use crate::loads::{Call, Options, Outcome, Target};
use crate::state;
use gpulog_capture::cuda::{self, Code, Object, SUCCESS};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null;

exports! {
    [cuModuleLoad] (handle: *mut Object, path: *const c_char) => real {
        let call = Call { given: Given::File(path), options: Options::NONE, target: Target::Module, handle };
        load(call, |image| cuda::cuModuleLoadData(handle, image), real)
    }
    [cuModuleLoadData cuModuleLoadFatBinary] (handle: *mut Object, image: *const c_void) => real {
        let call = Call { given: Given::Memory(image), options: Options::NONE, target: Target::Module, handle };
        load(call, |image| cuda::cuModuleLoadData(handle, image), real)
    }
    [cuModuleLoadDataEx] (
        handle: *mut Object, image: *const c_void, count: c_uint, names: *const c_uint, values: *const usize
    ) => real {
        let options = Options { count, names, values };
        let call = Call { given: Given::Memory(image), options, target: Target::Module, handle };
        load(call, |image| cuda::cuModuleLoadDataEx(handle, image, count, names, values), real)
    }
    [cuLibraryLoadData] (
        handle: *mut Object, image: *const c_void, names: *const c_uint, values: *const usize, count: c_uint,
        more_names: *const c_uint, more_values: *const usize, more: c_uint
    ) => real {
        let options = Options { count, names, values };
        let call = Call { given: Given::Memory(image), options, target: Target::Library, handle };
        let linked = |image| cuda::cuLibraryLoadData(handle, image, names, values, count, more_names, more_values, more);
        load(call, linked, real)
    }
    [cuLibraryLoadFromFile] (
        handle: *mut Object, path: *const c_char, names: *const c_uint, values: *const usize, count: c_uint,
        more_names: *const c_uint, more_values: *const usize, more: c_uint
    ) => real {
        let options = Options { count, names, values };
        let call = Call { given: Given::File(path), options, target: Target::Library, handle };
        let linked = |image| cuda::cuLibraryLoadData(handle, image, names, values, count, more_names, more_values, more);
        load(call, linked, real)
    }
    [cuModuleUnload] (module: Object) => real {
        unload(module, real)
    }
    [cuLibraryUnload] (library: Object) => real {
        let image = state::with(|state| state.loads.take_image(library));
        let code = unload(library, real);
        if code != SUCCESS {
            std::mem::forget(image);
        }
        code
    }

    [cuLibraryGetKernel] (kernel: *mut Object, library: Object, name: *const c_char) => real {
        note(real(), |handles| handles.note_kernels(&[*kernel], library))
    }
    [cuLibraryEnumerateKernels] (kernels: *mut Object, room: c_uint, library: Object) => real {
        note(real(), |handles| {
            let mut count = 0;
            if !kernels.is_null() && cuda::cuLibraryGetKernelCount(&raw mut count, library) == SUCCESS {
                handles.note_kernels(std::slice::from_raw_parts(kernels, count.min(room) as usize), library);
            }
        })
    }
    [cuLibraryGetModule] (module: *mut Object, library: Object) => real {
        note(may_wait(real), |handles| handles.note_module(*module, library))
    }
    [cuKernelGetFunction] (function: *mut Object, kernel: Object) => real {
        note(real(), |handles| _ = handles.note_function(*function, kernel))
    }

    [cuFuncGetAttribute] (value: *mut u32, attribute: c_uint, function: Object) => real {
        describe(real(), value, attribute, |name| cuda::cuFuncGetName(name, function))
    }
    [cuKernelGetAttribute] (value: *mut u32, attribute: c_uint, kernel: Object, device: c_int) => real {
        describe(real(), value, attribute, |name| cuda::cuKernelGetName(name, kernel))
    }
}

unsafe fn load(call: Call, linked: impl FnOnce(*const c_void) -> Code, real: impl FnOnce() -> Code) -> Code {
    // SAFETY: the caller's promise that the call gives these arguments to the driver.
    may_wait(|| match state::with(|state| unsafe { state.loads.try_linked(call, linked) }) {
        Some(Outcome::Loaded) => SUCCESS,
        Some(Outcome::Unchanged { image, why }) => {
            let code = real();
            if code == SUCCESS {
                // SAFETY: the driver has just written the handle.
                state::with(|state| state.loads.note_unchanged(unsafe { *call.handle }, image, why));
            }
            code
        }
        None => real(),
    })
}

fn unload(handle: Object, real: impl FnOnce() -> Code) -> Code {
    // Before and after, since another thread may get one of its handles before the driver has returned here.
    state::with(|state| {
        state.loads.handles.note_unloading(handle);
        state.forget_handles();
    });
    let code = wait(real);
    state::with(|state| state.forget_handles());
    code
}

/// Calls `note` if the call that gave `code` has succeeded.
fn note(code: Code, note: impl FnOnce(&Handles)) -> Code {
    if code == SUCCESS {
        state::with(|state| note(&state.loads.handles));
    }
    code
}

/// Takes the writer's bytes off a kernel's stack, where it has any there.
unsafe fn describe(
    code: Code,
    value: *mut u32,
    attribute: c_uint,
    get_name: impl FnOnce(&mut *const c_char) -> Code,
) -> Code {
    const LOCAL_SIZE_BYTES: c_uint = 3;
    let mut name = null();
    let may_have_grown =
        attribute == LOCAL_SIZE_BYTES && state::with(|state| state.loads.has_grown_stacks()) == Some(true);
    if code == SUCCESS && may_have_grown && get_name(&mut name) == SUCCESS {
        // SAFETY: the driver has just written both.
        state::with(|state| unsafe { *value = state.loads.own_stack(CStr::from_ptr(name).to_bytes(), *value) });
    }
    code
}

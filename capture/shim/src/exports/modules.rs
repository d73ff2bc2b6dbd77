//! Calls that load and unload code, and that hand out its handles.

use super::memory::lose_track_of;
use super::waits::{catch_up_after, may_wait};
use crate::handles::Handles;
use crate::images::Source;
use crate::loads::{Call, Kind, Options, Outcome};
use crate::state;
use gpulog_cuda::{self as cuda, Device, Error, Function, Kernel, Library, Module, Opaque, Status};
use gpulog_trail::Owner;
use std::ffi::{CStr, c_char, c_uint, c_void};

exports! {
    [cuModuleLoad] (handle: *mut Opaque, path: *const c_char) => real {
        let call = Call { source: Source::File(path), options: Options::NONE, kind: Kind::Module, handle };
        load(call, |image| cuda::cuModuleLoadData(handle, image), real)
    }
    [cuModuleLoadData cuModuleLoadFatBinary] (handle: *mut Opaque, image: *const c_void) => real {
        let call = Call { source: Source::Memory(image), options: Options::NONE, kind: Kind::Module, handle };
        load(call, |image| cuda::cuModuleLoadData(handle, image), real)
    }
    [cuModuleLoadDataEx] (
        handle: *mut Opaque, image: *const c_void, count: c_uint, names: *const c_uint, values: *const usize
    ) => real {
        let options = Options { count, names, values };
        let call = Call { source: Source::Memory(image), options, kind: Kind::Module, handle };
        load(call, |image| cuda::cuModuleLoadDataEx(handle, image, count, names, values), real)
    }
    [cuLibraryLoadData] (
        handle: *mut Opaque, image: *const c_void, names: *const c_uint, values: *const usize, count: c_uint,
        more_names: *const c_uint, more_values: *const usize, more: c_uint
    ) => real {
        let options = Options { count, names, values };
        let call = Call { source: Source::Memory(image), options, kind: Kind::Library, handle };
        let linked =
            |image| cuda::cuLibraryLoadData(handle, image, names, values, count, more_names, more_values, more);
        load(call, linked, real)
    }
    [cuLibraryLoadFromFile] (
        handle: *mut Opaque, path: *const c_char, names: *const c_uint, values: *const usize, count: c_uint,
        more_names: *const c_uint, more_values: *const usize, more: c_uint
    ) => real {
        let options = Options { count, names, values };
        let call = Call { source: Source::File(path), options, kind: Kind::Library, handle };
        let linked =
            |image| cuda::cuLibraryLoadData(handle, image, names, values, count, more_names, more_values, more);
        load(call, linked, real)
    }
    [cuModuleUnload] (module: Opaque) => real {
        unload(module, real)
    }
    [cuLibraryUnload] (library: Opaque) => real {
        let image = state::with(|state| state.loads.take_image(library));
        // A library that stays loaded may still read its image.
        unload(library, real).inspect_err(|_| std::mem::forget(image))
    }

    [cuLibraryGetKernel] (kernel: *mut Kernel, library: Library, name: *const c_char) => real {
        note(real(), |handles| handles.note_kernels(&[*kernel], library))
    }
    [cuLibraryEnumerateKernels] (kernels: *mut Kernel, room: c_uint, library: Library) => real {
        note(real(), |handles| {
            if !kernels.is_null() && let Ok(count) = library.kernel_count() {
                handles.note_kernels(std::slice::from_raw_parts(kernels, count.min(room) as usize), library);
            }
        })
    }
    [cuLibraryGetModule] (module: *mut Module, library: Library) => real {
        note(may_wait(real), |handles| handles.note_module(*module, library))
    }
    [cuKernelGetFunction] (function: *mut Function, kernel: Kernel) => real {
        note(real(), |handles| _ = handles.note_function(*function, kernel))
    }

    [cuFuncGetAttribute] (value: *mut u32, attribute: c_uint, function: Function) => real {
        real().map(|()| *value = without_the_writer(attribute, *value, || function.name()))
    }
    [cuKernelGetAttribute] (value: *mut u32, attribute: c_uint, kernel: Kernel, device: Device) => real {
        real().map(|()| *value = without_the_writer(attribute, *value, || kernel.name()))
    }
}

/// Loads an image with the writer in it through `linked`, or else makes the program's own call.
///
/// # Safety
/// The call's arguments must be valid for the driver.
unsafe fn load(call: Call, linked: impl FnOnce(*const c_void) -> Status, real: impl FnOnce() -> Status) -> Status {
    // SAFETY: `try_linked` asks for the same promise as this function.
    may_wait(|| match state::with(|state| unsafe { state.loads.try_linked(call, linked) }) {
        Some(Outcome::Loaded) => Ok(()),
        Some(Outcome::Unchanged { image, why }) => {
            real()?;
            // SAFETY: the load has succeeded, so the driver has written the handle there.
            state::with(|state| state.loads.note_unchanged(unsafe { *call.handle }, image, why));
            Ok(())
        }
        None => real(),
    })
}

fn unload(handle: Opaque, real: impl FnOnce() -> Status) -> Status {
    // Before and after, since another thread may get one of its handles before the driver has returned here.
    state::with(|state| {
        state.loads.handles.note_unloading(handle);
        state.forget_handles();
    });
    let status = catch_up_after(real);
    lose_track_of(Owner::Modules);
    state::with(|state| state.forget_handles());
    status
}

/// Calls `note` if the call that gave `status` has succeeded.
fn note(status: Status, note: impl FnOnce(&Handles)) -> Status {
    status?;
    state::with(|state| note(&state.loads.handles));
    Ok(())
}

/// The value that a kernel's attribute would have without the writer, which may have made the kernel's stack grow.
fn without_the_writer<'a>(attribute: c_uint, value: u32, name: impl FnOnce() -> Result<&'a CStr, Error>) -> u32 {
    const LOCAL_SIZE_BYTES: c_uint = 3;
    if attribute != LOCAL_SIZE_BYTES {
        return value;
    }
    let own_stack = state::with(|state| {
        if state.loads.has_grown_stacks()
            && let Ok(name) = name()
        {
            return state.loads.own_stack(name.to_bytes(), value);
        }
        value
    });
    own_stack.unwrap_or(value)
}

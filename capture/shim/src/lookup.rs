//! How a program comes to call the shim's functions in place of the driver's.
//!
//! The shim does not depend on the driver, so the dynamic loader picks the same `libcuda.so.1` as without gpulog.
//! - Code that is linked to the driver binds to the shim's functions, because the shim is preloaded.
//! - Code that opens the driver gets the `facade` from the shim's `dlopen`. Both use `loader`.
//! - Code that asks `cuGetProcAddress` gets them from [`substitute`], with `versions`.

mod dlopen;
mod facade;
mod loader;
mod versions;

use gpulog_cuda::library::Export;
use gpulog_cuda::{Opaque, Status};
use std::ffi::{CStr, c_char, c_int};
use versions::Request;

/// A function of the driver's, and the shim's that stands in front of it.
#[derive(Clone, Copy)]
pub struct Hook {
    pub real: &'static Export,
    pub ours: fn() -> Opaque,
}

/// Puts the shim's function in place of the one that `cuGetProcAddress` has found, if the shim has one.
///
/// # Safety
/// The arguments must be what the driver was given in the call that returned `status`.
pub unsafe fn substitute(
    status: Status,
    name: *const c_char,
    found: *mut Opaque,
    version: c_int,
    flags: u64,
    hooks: &[Hook],
) -> Status {
    if status.is_err() || name.is_null() || found.is_null() {
        return status;
    }
    // SAFETY: the driver has just read the name, and written to `found`.
    let (name, found) = unsafe { (CStr::from_ptr(name), &mut *found) };
    if let Some(hook) = hook_for(Request { name, version, flags }, *found, hooks) {
        *found = (hook.ours)();
    }
    status
}

fn hook_for<'a>(request: Request<'_>, found: Opaque, hooks: &'a [Hook]) -> Option<&'a Hook> {
    if found.is_null() {
        return None;
    }
    let in_front_of = |address| hooks.iter().find(|hook| hook.real.address() == Some(address));
    // The address is the surest sign, since a name stands for several versions of a function.
    if let Some(hook) = in_front_of(found) {
        return Some(hook);
    }
    if !hooks.iter().any(|hook| hook.real.name().to_bytes().starts_with(request.name.to_bytes())) {
        return None;
    }
    in_front_of(request.export_for(found)?)
}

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

use gpulog_capture::cuda::{Code, Function, Object, SUCCESS};
use std::ffi::{CStr, c_char, c_int};
use versions::Request;

/// A function of the driver's, and the shim's that stands in front of it.
pub type Export = (&'static Function, fn() -> Object);

/// Puts the shim's function in place of the one that `cuGetProcAddress` has found, if the shim has one.
///
/// # Safety
/// The arguments must be what the driver was given in the call that returned `code`.
pub unsafe fn substitute(
    code: Code,
    name: *const c_char,
    found: *mut Object,
    version: c_int,
    flags: u64,
    exports: &[Export],
) -> Code {
    if code != SUCCESS || name.is_null() || found.is_null() {
        return code;
    }
    // SAFETY: the driver has just read the one, and written the other.
    let (name, found) = unsafe { (CStr::from_ptr(name), &mut *found) };
    if let Some(ours) = replacement(Request { name, version, flags }, *found, exports) {
        *found = ours;
    }
    code
}

fn replacement(request: Request<'_>, found: Object, exports: &[Export]) -> Option<Object> {
    if found.is_null() {
        return None;
    }
    let in_front_of =
        |address| exports.iter().find(|(real, _)| real.address() == Some(address)).map(|(_, ours)| ours());
    // The address is the surest sign, since a name stands for several versions of a function.
    if let Some(ours) = in_front_of(found) {
        return Some(ours);
    }
    if !exports.iter().any(|(real, _)| real.name().as_bytes().starts_with(request.name.to_bytes())) {
        return None;
    }
    in_front_of(request.export_for(found)?)
}

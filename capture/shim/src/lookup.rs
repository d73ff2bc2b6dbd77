//! How a program comes to call the shim's functions in place of the driver's.
//!
//! The shim does not depend on the driver, so the dynamic loader picks the same `libcuda.so.1` as without gpulog.
//! - Code that is linked to the driver binds to the shim's functions, because the shim is preloaded.
//! - Code that opens the driver gets the `facade` from the shim's `dlopen`. Both use `loader`.
//! - Code that asks `cuGetProcAddress` gets them from [`substitute`].

mod dlopen;
mod facade;
mod loader;

use gpulog_capture::cuda::{Code, Function, Object, SUCCESS};

/// A function of the driver's, and the shim's that stands in front of it.
pub type Export = (&'static Function, fn() -> Object);

/// A function is known by its address, since its name stands for several versions.
///
/// # Safety
/// `found` must be null, or what the driver was given in the call that returned `code`.
pub unsafe fn substitute(code: Code, found: *mut Object, exports: &[Export]) -> Code {
    // SAFETY: the driver has just written it.
    if let Some(found) = unsafe { found.as_mut() }.filter(|_| code == SUCCESS)
        && let Some((_, ours)) = exports.iter().find(|(real, _)| real.address() == Some(*found))
    {
        *found = ours();
    }
    code
}

//! Handing out the shim's functions to a program that asks `cuGetProcAddress` for the driver's.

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

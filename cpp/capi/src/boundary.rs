//! Crossing between C and Rust: texts, null pointers and panics.

use crate::ordering;
use gpulog_log::{Error, ErrorExt, ErrorKind};
use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs the body of a function that has no way to fail. The panic hook has reported a panic.
pub(crate) fn infallible<T: Default>(body: impl FnOnce() -> T) -> T {
    ordering::in_call(|| catch_unwind(AssertUnwindSafe(body)).unwrap_or_default())
}

/// The argument called `name`, which must not be null.
pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Result<T, Error> {
    argument.ok_or_else(|| Error::new(ErrorKind::Setting, format!("the argument `{name}` is null")))
}

/// # Safety
/// `text` must be null, or end with a zero byte and outlive the result.
pub(crate) unsafe fn from_c<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: it is not null, so the caller vouches that it ends with a zero byte and outlives the result.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// Ends the text at its first zero byte, as C would.
pub(crate) fn to_c(text: impl AsRef<[u8]>) -> CString {
    CString::new(text.as_ref().split(|&byte| byte == 0).next().unwrap_or_default()).unwrap_or_default()
}

//! Between C and the mock's Rust.

use crate::state::{Code, NOT_READY};
use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU64;

pub fn words(address: u64, bytes: usize) -> &'static [AtomicU64] {
    // SAFETY: as for the real driver, the caller passes memory that it was given. None is ever freed.
    unsafe { std::slice::from_raw_parts(address as *const AtomicU64, bytes / 8) }
}

pub fn text<'a>(text: *const c_char) -> &'a CStr {
    // SAFETY: as for the real driver, the caller passes a text.
    unsafe { CStr::from_ptr(text) }
}

pub fn run(name: &str, call: impl FnOnce() -> Result<(), Code>) -> Code {
    let code = call().err().unwrap_or(0);
    if code != 0 && code != NOT_READY && std::env::var_os("MOCK_CUDA_SHOW_ERRORS").is_some() {
        eprintln!("mock: {name} gave {code}");
    }
    code
}

/// Defines functions whose bodies may fail with `?`, and which a test can make fail.
macro_rules! functions {
    ($(fn $name:ident($($argument:tt: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> Code {
            crate::boundary::run(stringify!($name), || {
                crate::state::lock().injected(stringify!($name))?;
                $body;
                Ok(())
            })
        }
    )*};
}
pub(crate) use functions;

//! The C interface between the shim and the Python package.
//!
//! The two are installed apart, and may be of different releases. So any change here gives the table a new name, and
//! the package refuses a shim that lacks it.

use std::ffi::{CStr, c_char, c_int, c_void};

/// The name of the shim's [`Interface`].
pub const SYMBOL: &CStr = c"gpulog_shim_2";

/// Where the shim puts an answer. It calls `give` before it returns, with no lock held, once for each part.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Reply {
    context: *mut c_void,
    give: unsafe extern "C" fn(context: *mut c_void, tag: u64, bytes: *const u8, length: usize),
}

impl Reply {
    /// The parts that `ask` gets, each with its tag.
    pub fn collect<R>(ask: impl FnOnce(Reply) -> R) -> (R, Vec<(u64, Vec<u8>)>) {
        unsafe extern "C" fn push(parts: *mut c_void, tag: u64, bytes: *const u8, length: usize) {
            // SAFETY: the context is the list below, and the bytes are a slice of `give`'s.
            unsafe {
                (*parts.cast::<Vec<(u64, Vec<u8>)>>()).push((tag, std::slice::from_raw_parts(bytes, length).to_vec()))
            };
        }
        let mut parts = Vec::new();
        (ask(Reply { context: (&raw mut parts).cast(), give: push }), parts)
    }

    /// # Safety
    /// The call that was given this must not have returned.
    pub unsafe fn give(self, tag: u64, bytes: &[u8]) {
        // SAFETY: the call that was given this has not returned, so whoever made that call still keeps `context`.
        unsafe { (self.give)(self.context, tag, bytes.as_ptr(), bytes.len()) };
    }
}

/// What [`Interface::set`] returns: it holds from now on, and the reply is the variable that gives it to children.
pub const SET: u32 = 0;
/// The same: `gpulog run` was given that flag, which wins.
pub const OVERRULED: u32 = 1;
/// The same: it can't change any more, or this shim does not know it. The reply says which.
pub const REFUSED: u32 = 2;

/// For [`Interface::listen`]: the roles of `gpulog_capture::tap`.
pub const COLLECTOR: u32 = 0;
/// Likewise.
pub const PRINTER: u32 = 1;
/// Likewise.
pub const WATCHER: u32 = 2;

/// The shim's functions. Texts end with a zero, and none of these takes the GIL.
#[derive(Debug)]
#[repr(C)]
pub struct Interface {
    /// Changes a setting, by its flag's name.
    pub set: unsafe extern "C" fn(flag: *const c_char, value: *const c_char, reply: Reply) -> u32,
    /// Replies with a setting's value, if it has one.
    pub get: unsafe extern "C" fn(flag: *const c_char, reply: Reply),
    /// Adds a listener, and returns its number.
    pub listen: extern "C" fn(role: u32) -> u64,
    /// Returns once that has events or is gone, or the time has passed.
    pub wait: extern "C" fn(listener: u64, milliseconds: u32),
    /// Replies with its new events as a recording's frames, tagged with a number for each recording.
    pub take: unsafe extern "C" fn(listener: u64, reply: Reply),
    /// The same, and removes it.
    pub stop: unsafe extern "C" fn(listener: u64, reply: Reply),
    /// Delivers what kernels have printed so far, and learns of any fault.
    pub flush: extern "C" fn(),
    /// Waits without limit for every kernel, and then does that.
    pub synchronize: extern "C" fn(),
    /// Replies with the kernels' last error, if there was any: an `error` event in JSON, with `report`, `summary` and
    /// `caller`. Its tag is one if it has been found again since the last call with `take`.
    pub last_error: unsafe extern "C" fn(take: bool, reply: Reply),
    /// Has `prepare` called with the GPU's ordinal before each context's first launch, with no lock held. Only the
    /// first such function is kept. It may load modules, but must not launch anything or take the GIL.
    pub before_first_launch: extern "C" fn(prepare: extern "C" fn(device: c_int)),
}

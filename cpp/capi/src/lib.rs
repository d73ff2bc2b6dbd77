//! The C interface of gpulog's host side. cbindgen generates `gpulog.h` from this crate, and the C++ header is built on
//! `gpulog.h`.
//!
//! The modules, in the order that data flows:
//! - `units` and `exceptions` store the translation units and exception types that register themselves as they load.
//! - `runtime` wraps a translation unit's HIP calls as a driver. `device` chooses a logger's GPU and driver.
//! - `options` and `logger` create a logger, which is a lease on the device's ring in the host's registry.
//! - `cpu` runs a launch on the CPU, and has the functions that its threads call. `format` formats a message with `{}`
//!   placeholders outside a launch.
//! - `event` and `error` convert events and errors to C structs, for a sink or for the `events` iterator. `postmortem`
//!   opens a log file.
//! - `launch` explains a rejected launch. `boundary` converts C strings and null pointers.
//! - `ordering` tells ThreadSanitizer how gpulog synchronizes the program's threads.
#![allow(non_camel_case_types, reason = "the names are C's")]

mod boundary;
mod cpu;
mod device;
mod error;
mod event;
mod events;
mod exceptions;
mod format;
mod launch;
mod logger;
mod options;
mod ordering;
mod postmortem;
mod runtime;
mod units;

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

/// Returns the source text of `<gpulog/device.hpp>`, to put before source code that NVRTC compiles. The text includes
/// no other headers. Do not free it.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_device_header() -> *const c_char {
    static TEXT: LazyLock<CString> = LazyLock::new(|| boundary::to_c(gpulog_headers::DEVICE_HEADER));
    TEXT.as_ptr()
}

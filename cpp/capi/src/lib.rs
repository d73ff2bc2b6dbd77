//! The C interface of gpulog's host side. `gpulog.h` is generated from it, and the C++ header is built on that.
//!
//! In the order that data flows:
//! - `units` and `exceptions`: what translation units register as they are loaded.
//! - `runtime`: a unit's calls of HIP, as a driver. `device`: which GPU a logger is for, and over which driver.
//! - `options` and `logger`: a lease on that device's ring, in the host's registry.
//! - `cpu`: a launch on the CPU, and what its threads call. `format`: a text with braces, outside a launch.
//! - `event` and `error`: what comes back, to a sink or from `events`. `postmortem` opens a file.
//! - `launch` explains a refused launch, and `boundary` converts C's texts and null pointers.
//! - `ordering` tells ThreadSanitizer how gpulog orders the program's threads.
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

/// The text of `<gpulog/device.hpp>`, for NVRTC. It includes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_device_header() -> *const c_char {
    static TEXT: LazyLock<CString> = LazyLock::new(|| boundary::to_c(gpulog_headers::DEVICE_HEADER));
    TEXT.as_ptr()
}

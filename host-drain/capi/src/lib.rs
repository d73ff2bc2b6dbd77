//! The C interface of gpulog's host side. `gpulog.h` is generated from it, and the C++ header is built on that.
//!
//! In the order that data flows:
//! - `units` and `exceptions`: what translation units register as they are loaded; `loader` keeps their code there.
//! - `runtime`: a unit's calls of CUDA or HIP, as a driver. This library makes none of its own.
//! - `logger`: a handle on one of the `rings`, of which each device has one.
//! - `cpu`: a launch on the CPU, and what its threads call.
//! - `event` and `error`: what comes back. `launch` explains a refused launch, and `boundary` stops panics.
#![allow(non_camel_case_types, reason = "the names are C's")]

mod boundary;
mod cpu;
mod error;
mod event;
mod exceptions;
mod launch;
mod loader;
mod logger;
mod rings;
mod runtime;
mod units;

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

/// The text of `<gpulog/device.hpp>`, for NVRTC. It includes nothing.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_device_header() -> *const c_char {
    static TEXT: LazyLock<CString> = LazyLock::new(|| boundary::to_c(gpulog_device::DEVICE_HEADER));
    TEXT.as_ptr()
}

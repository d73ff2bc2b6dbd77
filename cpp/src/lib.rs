//! Provides the device part of the C++ header as one string, and the soname of the library that the host part calls.
//!
//! This crate is internal to gpulog: depend on `gpulog`.
#![no_std]

/// The library's name as programs ask for it. Its number rises whenever a program has to be rebuilt: with the wire
/// version, and with any change to a struct or a function of `gpulog.h`. `python/gpulog/_headers.py` names it too.
pub const SONAME: &str = "libgpulog.so.1";

macro_rules! parts {
    ($($part:literal)*) => { concat!($(include_str!(concat!("../include/gpulog/device/", $part, ".hpp")), "\n"),*) };
}

/// The source text of `<gpulog/device.hpp>`, which defines gpulog's macros for CUDA C++ that NVRTC compiles.
///
/// The text includes no other headers. Put it before the kernel's source, compile the result, and attach the module to
/// a `Logger`. The kernel's source keeps its line numbers.
///
/// ```
/// # use gpulog_headers as gpulog;
/// let kernel = r#"extern "C" __global__ void hello() { GPULOG_PRINTF("thread %d\n", threadIdx.x); }"#;
/// let source = [gpulog::DEVICE_HEADER, kernel].concat(); // for `cudarc::nvrtc::compile_ptx`
/// assert!(!source.contains("#include"));
/// ```
pub const DEVICE_HEADER: &str = concat!(
    "// gpulog for a module that is compiled on its own, by NVRTC or to PTX, and attached to a Logger.\n",
    "#ifndef GPULOG_DEVICE_HPP\n#define GPULOG_DEVICE_HPP\n\n",
    parts!("compiler" "protocol" "message" "plan" "arguments" "format"),
    parts!("shown" "converted" "composites" "choice" "braces" "refusals" "site"),
    parts!("kernel_name" "writer" "failure" "symbols" "nvidia" "wave" "amd" "call" "macros" "fields"),
    "#endif  // GPULOG_DEVICE_HPP\n#line 1\n",
);

//! Messages and errors out of GPU kernels.
#![no_std]

pub use gpulog_device::*;

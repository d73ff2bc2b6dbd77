//! The kernel side of gpulog.
#![no_std]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

pub mod encode;

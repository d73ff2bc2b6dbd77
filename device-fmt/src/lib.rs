//! The kernel side of gpulog.
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(allow_internal_unstable), allow(internal_features))]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

#[doc(hidden)]
#[path = "expansion.rs"]
pub mod __private;
mod check;
pub mod describe;
pub mod encode;
mod format;
mod macros;

pub use format::Format;
pub use gpulog_macros::{Format, kernel};
pub use gpulog_protocol::site::Level;
pub use half;

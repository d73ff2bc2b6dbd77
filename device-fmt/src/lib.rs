//! The kernel side of gpulog. This crate is internal: depend on `gpulog`.
//!
//! In the order that data flows:
//! - `macros`, `check`, `styles` and `expansion`: what users write, its type checks, and what it expands to.
//! - `describe`, `format` and `encode`: a site's entry, and its arguments as words. `core_types` and `complex` add
//!   types to those of `format`.
//! - `call`: the four functions that macros call, some of them through `not_const`.
//! - `nvptx` and `cpu`: the back ends, which find the `Logger` and give the writer its machine.
//! - `writer`: from words to cells in the ring, or to an error slot.
//!
//! [`thread`] tells a kernel where it is, and `grid` numbers its blocks.
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(allow_internal_unstable, asm_experimental_arch), allow(internal_features))]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

#[doc(hidden)]
#[path = "expansion.rs"]
pub mod __private;
pub mod call;
mod check;
#[cfg(feature = "num-complex")]
mod complex;
mod core_types;
#[cfg(not(target_arch = "nvptx64"))]
pub mod cpu;
pub mod describe;
pub mod encode;
mod format;
mod grid;
mod macros;
mod not_const;
#[cfg(target_arch = "nvptx64")]
mod nvptx;
mod styles;
pub mod thread;
pub mod writer;

#[cfg(not(target_arch = "nvptx64"))]
use cpu as backend;
pub use format::Format;
pub use gpulog_macros::{Format, kernel};
pub use gpulog_protocol::site::Level;
pub use half;
#[cfg(target_arch = "nvptx64")]
use nvptx as backend;

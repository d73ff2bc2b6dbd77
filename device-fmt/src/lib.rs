//! The kernel side of gpulog. This crate is internal: depend on `gpulog`.
//!
//! The modules, in the order that data flows:
//! - `macros` defines the macros that users call. `check` and `styles` type-check them, and `expansion` has the items
//!   that the expanded code uses.
//! - `describe` builds the entry that describes a macro call. `format` and `encode` encode its arguments as words.
//!   `core_types` and `complex` implement `Format` for more types.
//! - `call` has the four functions that the macros call, some of them through `not_const`.
//! - `nvptx` and `cpu` are the back ends. They find the `Logger`, and provide the writer's machine operations.
//! - `writer` writes the encoded words to cells in the ring, or to an error slot.
//!
//! [`thread`] gives a kernel thread its position in the launch, and `grid` computes linear block indices.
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

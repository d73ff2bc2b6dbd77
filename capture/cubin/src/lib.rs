//! Parses the code images that the CUDA driver loads, and links gpulog's *writer* into them. The writer is the device
//! code that replaces `printf` and `assert`.
//!
//! The inputs and outputs are byte buffers. No input makes this crate panic, hang or exceed its allocation limits.
//!
//! The parts, in the order that data flows:
//! - [`image`] identifies the type and the length of an image. [`fatbin`] finds the cubins and PTX in a fatbin, by
//!   [`Arch`].
//! - [`Uses`] reports whether code calls CUDA's `printf` or `assert`, or uses gpulog's macros.
//! - [`literals`] lists a cubin's constant strings, and marks the formats that are printed only just before a trap.
//! - [`silence()`] removes the prints that a filter excludes. `callees` finds those calls. This step and the previous
//!   one decode machine code through `instruction`.
//! - [`Writer`] holds the compiled and validated writer. Each of its `function`s is called through `trampolines`.
//!   [`link()`] adds the writer to a cubin.
//! - `elf`, `attributes` and `call_graph` handle the parts of a cubin that linking changes.
//!
//! This crate is internal to gpulog: depend on `gpulog`.
#![forbid(unsafe_code)]

mod arch;
mod attributes;
mod call_graph;
mod callees;
mod elf;
mod error;
pub mod fatbin;
mod final_prints;
mod function;
pub mod image;
mod instruction;
mod link;
mod silence;
mod trampolines;
mod uses;
mod writer;

pub use arch::{Arch, Reach};
pub use error::Error;
pub use final_prints::{Literal, literals};
pub use function::REGISTERS;
pub use link::{Caller, Growth, Linked, link};
pub use silence::{Silenced, Wanted, silence};
pub use uses::Uses;
pub use writer::{SyscallStack, Writer};

/// The most bytes of an image, and of an entry of a fatbin once it is unpacked.
pub const MAX_IMAGE: u64 = 1 << 30;
/// A symbol's name is read only this far.
pub const MAX_NAME: usize = 1_024;

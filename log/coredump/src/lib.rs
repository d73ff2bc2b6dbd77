//! Reads the GPU core dumps that NVIDIA's driver writes, in the format of `cudacoredump.h`.
//!
//! No input makes this crate panic, hang or exceed its allocation limits. From the memory in a dump, it reads only
//! saved registers.
//!
//! The modules, in the order that data flows:
//! - `sections` parses the file's tables, each of which belongs to a row of another table. `stops` finds the address at
//!   which each warp stopped.
//! - `module` reads a code image in the file. `unwind` finds the callers of those addresses, using the image's
//!   `frame_table`. `overflow` decides whether a fault is a stack overflow.
//! - `code` maps the addresses to functions, and `lines` maps them to source lines. `texts` stores the names.
//! - `groups` groups the warps that stopped at the same place. `symbols` attributes a stop inside gpulog's own
//!   functions to the caller. `exceptions` describes the exception that stopped a warp.
//! - `dump` runs all these steps on a byte buffer, or returns one of the `errors`. `file` opens a path, and [`report`]
//!   writes text and JSON.
//!
//! This crate is internal to gpulog: depend on `gpulog`.
#![forbid(unsafe_code)]

mod code;
mod dump;
mod errors;
mod exceptions;
mod file;
mod frame;
mod frame_table;
mod groups;
mod lines;
mod module;
mod overflow;
pub mod report;
mod sections;
mod stops;
mod symbols;
mod texts;
mod unwind;

pub use dump::Core;
pub use exceptions::Exception;
pub use file::{is_core, open};
pub use frame::Frame;
pub use groups::{Group, Groups};
pub use stops::Warp;

//! The one definition of what gpulog's writers and readers exchange.
//! `docs/reference/protocol.md` says the same in prose.
//!
//! The modules, in the order that data flows:
//! - [`rust_format`], [`printf_format`] and [`vendor_format`] define the grammars of format strings.
//! - [`types`], [`descriptor`] and [`site`] define how a macro call describes itself and its arguments.
//! - [`control`] defines the device memory through which writers share a ring, and [`grant`] defines one word of that
//!   memory. [`capture`] defines the additions for `gpulog run`.
//! - `filter` decides which messages the writers send.
//! - [`record`] defines the cells that a warp writes, and the launch marks that name a launch's kernel.
//! - [`slot`] defines the memory where a failure is written.
//! - [`file`](mod@file) defines the ring file that holds all of these. `trail` defines the file's list of launches
//!   under `gpulog run`.
//!
//! This crate is internal to gpulog: depend on `gpulog`.
#![no_std]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

/// Defines numeric constants, and lists them as `CONSTANTS` for the generator of the C++ header.
macro_rules! constants {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $value:expr;)*) => {
        $($(#[$doc])* pub const $name: $type = $value;)*
        /// This module's constants: name, Rust type and value.
        pub const CONSTANTS: &[(&str, &str, u64)] = &[$((stringify!($name), stringify!($type), $name as u64)),*];
    };
}

#[cfg(not(target_arch = "nvptx64"))]
pub mod brace_format;
pub mod capture;
pub mod control;
pub mod descriptor;
pub mod file;
#[cfg(not(target_arch = "nvptx64"))]
pub mod filter;
pub mod grant;
#[cfg(not(target_arch = "nvptx64"))]
pub mod printf_format;
pub mod record;
#[cfg(not(target_arch = "nvptx64"))]
pub mod rust_format;
pub mod site;
pub mod slot;
#[cfg(not(target_arch = "nvptx64"))]
pub mod trail;
pub mod types;
#[cfg(not(target_arch = "nvptx64"))]
pub mod vendor_format;

/// The version of all that a module and the library exchange. The two must have exactly the same. Files have versions
/// of their own.
pub const WIRE_VERSION: u32 = 3;

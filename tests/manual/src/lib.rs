//! Compiles the Rust blocks of the manual as doctests. The Python files beside this crate run the other examples.
//!
//! Two pages are not here. `guide/rust.md` is a whole project, which those Python files build. The code of
//! `reference/rust-warps.md` compiles only for a GPU, and `tests/kernels/src/warps.rs` runs it.
#![cfg(doctest)]

#[doc = include_str!("../../../README.md")]
mod readme {}
#[doc = include_str!("../../../docs/reference/cpp-compilers.md")]
mod cpp_compilers {}
#[doc = include_str!("../../../docs/reference/postmortem.md")]
mod postmortem {}
#[doc = include_str!("../../../docs/reference/rust-build.md")]
mod rust_build {}
#[doc = include_str!("../../../docs/reference/rust-errors.md")]
mod rust_errors {}
#[doc = include_str!("../../../docs/reference/rust-formats.md")]
mod rust_formats {}
#[doc = include_str!("../../../docs/reference/rust-logger.md")]
mod rust_logger {}

//! The benchmark's kernels, each beside its baseline. They are for the GPU only.
//!
//! - `printing`: the same message through gpulog and through the vendor's `printf`.
//! - `filtered`: real work, with and without a site that is filtered out.
//! - `checked`: an inner loop with each kind of check.
#![no_std]
#![cfg(target_arch = "nvptx64")]
#![feature(asm_experimental_arch, core_float_math)]
#![allow(missing_docs, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]

mod checked;
mod filtered;
mod printing;

#[gpulog::kernel]
pub fn empty() {}

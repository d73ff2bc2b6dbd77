//! The kernels of the scenarios, the same source for the GPU and the CPU.
//!
//! Every kernel is a [`Kernel`], so that one launcher serves all. `board` is the memory that they share with the host.
//! The other modules pair with the scenarios of their names, and `maths` with `types`.
#![no_std]
#![cfg_attr(all(target_arch = "nvptx64", feature = "all-kernels"), feature(asm_experimental_arch, core_float_math))]
#![cfg_attr(all(target_arch = "nvptx64", feature = "own-handler"), feature(abi_ptx, stdarch_nvptx))]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

mod board;
#[cfg(feature = "all-kernels")]
pub mod errors;
#[cfg(feature = "all-kernels")]
pub mod filters;
#[cfg(feature = "all-kernels")]
pub mod maths;
#[cfg(all(target_arch = "nvptx64", feature = "own-handler"))]
mod own_handler;
#[cfg(feature = "all-kernels")]
pub mod postmortem;
pub mod ring;
pub mod switches;
#[cfg(feature = "all-kernels")]
pub mod types;
#[cfg(feature = "all-kernels")]
pub mod values;
#[cfg(feature = "all-kernels")]
pub mod warps;

pub use board::Board;

/// A kernel takes the board, and a number that the compiler cannot know.
#[cfg(not(target_arch = "nvptx64"))]
pub type Kernel = fn(&Board, u32);

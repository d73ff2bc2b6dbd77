//! The kernels of the examples, a module for each. The same source builds for the GPU and for the CPU.
#![no_std]

pub mod arithmetic;
pub mod postmortem;
pub mod throw;
pub mod trap;

//! The live side of gpulog: from a ring that kernels are writing to the program's consumers.
//!
//! - [`driver`]: the CPU, CUDA, or what C code provides.
//! - `drain`: reads the ring and frees its space.
//! - [`delivery`]: a queue for each subscriber and output, and the threads that format.
//! - [`logger`]: one device, from its making to its end. [`registry`]: the process's devices and units.
//! - [`launch_tracker`]: what a `Logger` asks of whoever follows its context's launches.
//!
//! This crate is internal to gpulog: depend on `gpulog`, which re-exports what is stable.

pub mod delivery;
mod drain;
pub mod driver;
pub mod launch_tracker;
pub mod logger;
pub mod registry;

#[cfg(feature = "cuda")]
pub use cudarc;
pub use delivery::sink::Sink;
pub use delivery::subscription::Subscription;
#[cfg(feature = "tracing")]
pub use delivery::tracing::TracingSink;
pub use logger::Logger;
pub use logger::builder::Builder;
#[cfg(feature = "cuda")]
pub use logger::cuda::{check_launch, cuda_context, explain_launch};
pub use logger::run::{CpuBuffer, Dim};

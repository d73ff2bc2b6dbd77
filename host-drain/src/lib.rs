//! The host side of gpulog. It reads the ring while kernels write to it, and delivers the events to the program.
//!
//! - [`driver`] abstracts the device: the CPU, CUDA, or a runtime that C code provides.
//! - `drain` reads the ring and frees its space.
//! - [`delivery`] has a queue for each subscriber and output, and the threads that format text.
//! - [`logger`] manages the `Logger` of one device, from creation to shutdown.
//! - [`registry`] tracks the process's devices and translation units.
//! - [`launch_tracker`] is the interface through which a `Logger` asks about the launches in its context.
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

//! The host side of gpulog. This crate is internal: depend on `gpulog`, which re-exports what is stable.
//!
//! Each layer imports only those above it, and `cargo xtask lint` holds them to that:
//! - [`process`]: threads, locks, forks and signals.
//! - [`model`]: what a reader gets. [`render`]: that as text and JSON.
//! - [`ring`]: the file, one walk over its records, and one assembly of its errors.
//! - `recording`: a stream in a file. [`postmortem`]: rings and recordings from outside.
//! - `otlp`: events as OpenTelemetry's logs.
//! - [`delivery`]: a queue for each subscriber and output, and the threads that format.
//! - [`driver`]: the CPU, CUDA, or what C code provides. `drain`: from a live ring to those queues.
//! - [`logger`]: one device, from its making to its end. [`registry`]: the process's devices and units.
//! - [`internal`]: what sibling crates need of the stable types below.

// In the order of the layers, which the lint reads from here.
pub mod process;

pub mod model;

pub mod render;

pub mod ring;

mod recording;

pub mod postmortem;

#[cfg(feature = "otlp")]
pub mod otlp;

pub mod delivery;

pub mod driver;

mod drain;

pub mod logger;

pub mod registry;

pub mod internal;

#[cfg(feature = "cuda")]
pub use cudarc;
pub use delivery::sink::Sink;
pub use delivery::subscription::Subscription;
#[cfg(feature = "tracing")]
pub use delivery::tracing::TracingSink;
pub use gpulog_decode::{Arg, Args, Value};
pub use logger::Logger;
pub use logger::builder::Builder;
#[cfg(feature = "cuda")]
pub use logger::cuda::{check_launch, cuda_context, explain_launch};
pub use logger::run::{CpuBuffer, Dim};
pub use model::batch::Batch;
pub use model::error::{Error, ErrorKind, Thread};
pub use model::event::{Event, LossCause, Lost, Stats};
pub use model::message::Message;
pub use model::origin::Origin;
pub use model::settings::{LineFormat, OnThrow, WhenFull};
pub use model::state::State;
pub use postmortem::Postmortem;
pub use postmortem::whereabouts::{WarpGroup, Whereabouts};

//! The host side of gpulog. This crate is internal: depend on `gpulog`, which re-exports what is public.
//!
//! In the order that data flows:
//! - `logger`: makes and ends the rest, over a `driver`: `cuda`, the CPU, or one that C code provides.
//! - `ring`: the file, and the readers of its records, sites and error slots.
//! - `drain`: reads the ring in order into `records`, and counts losses and failures.
//! - `event`, `batch`, `error`: what users see of those.
//! - `output`: a queue for each `subscription` and sink, and events as lines.
//! - `recording`: the stream in a file. `postmortem`: reads one of those, or a ring file, from outside.

mod batch;
#[cfg(feature = "cuda")]
mod cuda;
#[doc(hidden)]
pub mod drain;
#[doc(hidden)]
pub mod driver;
#[doc(hidden)]
pub mod error;
mod event;
#[doc(hidden)]
pub mod launch_limits;
mod logger;
mod origin;
#[doc(hidden)]
pub mod output;
#[doc(hidden)]
pub mod postmortem;
mod recording;
#[doc(hidden)]
pub mod records;
#[doc(hidden)]
pub mod ring;
mod settings;
mod subscription;
#[doc(hidden)]
pub mod wording;

pub use batch::Batch;
#[cfg(feature = "cuda")]
pub use cuda::{check_launch, cuda_context, explain_launch};
#[cfg(feature = "cuda")]
pub use cudarc;
pub use drain::Stats;
pub use error::{Error, ErrorKind, Thread};
pub use event::{Event, LossCause, Lost, Message};
pub use gpulog_decode::{Arg, Args, Value};
pub use logger::Logger;
pub use logger::builder::Builder;
pub use logger::run::{CpuBuffer, Dim};
#[doc(hidden)]
pub use logger::shared::AddedSink;
pub use origin::Origin;
pub use output::lines::LineFormat;
pub use output::sink::Sink;
#[cfg(feature = "tracing")]
pub use output::tracing::TracingSink;
pub use postmortem::Postmortem;
pub use postmortem::state::State;
pub use postmortem::whereabouts::{WarpGroup, Whereabouts};
pub use settings::{OnThrow, WhenFull};
pub use subscription::Subscription;

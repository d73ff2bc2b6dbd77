//! What a log holds and how it reads. Nothing here calls a driver or starts a `Logger`.
//!
//! - [`model`]: events and errors. [`render`]: those as text and JSON.
//! - [`ring`]: the ring file, the walk over its records, and the assembly of its errors.
//! - [`kernel_log`]: the driver's entries in the operating system's log.
//! - [`recording`]: a stream of events in a file.
//! - `legacy`: the earlier versions of both, for readers.
//! - [`postmortem`]: reading either file from outside its process. [`select`]: choosing among its messages.
//! - [`stderr`]: what the tools that read them say for themselves.
//!
//! This crate is internal to gpulog: depend on `gpulog`, which re-exports the stable types. What gpulog's other crates
//! need of those types is in traits whose names end in `Ext`.

mod input;
pub mod kernel_log;
mod legacy;
pub mod model;
pub mod postmortem;
pub mod recording;
pub mod render;
pub mod ring;
pub mod select;
pub mod stderr;

pub use gpulog_decode::{Arg, Args, Value};
pub use model::batch::{Batch, BatchExt};
pub use model::error::{Error, ErrorExt, ErrorKind, Thread};
pub use model::event::{Event, LossCause, Lost, LostExt, Stats};
pub use model::message::{Message, MessageExt};
pub use model::nan::{FirstNan, FirstNanExt};
pub use model::origin::Origin;
pub use model::settings::{LineFormat, OnThrow, WhenFull};
pub use model::state::State;
pub use postmortem::Postmortem;
pub use postmortem::whereabouts::{WarpGroup, Whereabouts};

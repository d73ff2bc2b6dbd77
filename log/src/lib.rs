//! The contents of a gpulog log: its data types, file formats and text output. This crate never calls a driver or
//! starts a `Logger`.
//!
//! - [`model`] defines events and errors. [`render`] writes them as text and JSON.
//! - [`ring`] defines the ring file, walks its records, and assembles its errors.
//! - [`kernel_log`] reads the driver's entries in the operating system's log.
//! - [`recording`] stores a stream of events in a file.
//! - `legacy` lets readers open earlier versions of ring files and recordings.
//! - [`postmortem`] reads a ring file or a recording from another process. [`select`] filters its messages.
//! - [`stderr`] prints the diagnostics of the tools that read these files.
//!
//! This crate is internal to gpulog: depend on `gpulog`, which re-exports the stable types. Methods on those types that
//! only gpulog's other crates need are in traits whose names end in `Ext`.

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

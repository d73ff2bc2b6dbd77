//! Notes a context's launches in the trail of its ring file.
//!
//! - `writer`: what the shim calls around each launch. `printers`: the launches that a message may come from.
//! - `polls`: what the shim learns of the streams from the driver, and how certain that is after a fault.
//! - `tracker`: what the `Logger` asks about all that.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod polls;
mod printers;
mod tracker;
mod writer;

pub use gpulog_log::model::trail::{Operation, StoredLaunch, Text, Traits};
pub use polls::Poll;
pub use writer::{Markers, Point, Prints, Queueing, Ticket, TrailWriter, Work};

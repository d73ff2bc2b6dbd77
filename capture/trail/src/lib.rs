//! Notes a context's launches in the trail of its ring file.
//!
//! - `allocations`: the process's memory, which each ring file has a copy of. `address_space`: the rest, at a fault.
//! - `writer`: what the shim calls around each launch. `printers`: the launches that a message may come from.
//! - [`graphs`]: the nodes of a graph's launch.
//! - `operators`: the PyTorch operator of each launch.
//! - `polls`: what the shim learns of the streams from the driver, and how certain that is after a fault.
//! - `formats`: the prints that a trap always follows.
//! - `tracker`: what the `Logger` asks about all that.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod address_space;
mod allocations;
mod formats;
pub mod graphs;
mod operators;
mod polls;
mod printers;
mod tracker;
mod writer;

pub use allocations::{Allocations, Freed, NewAllocation, Owner};
pub use formats::note_text;
pub use gpulog_log::model::trail::{Operation, StoredLaunch, Text, Traits};
pub use operators::{NotedOperator, OperatorWriter, Source};
pub use polls::Poll;
pub use writer::{CallSite, Markers, Point, Prints, Queueing, Ticket, TrailWriter, Work};

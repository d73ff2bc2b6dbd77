//! Records a context's recent launches in the *trail*, a section of the context's ring file.
//!
//! - `allocations` tracks the process's memory allocations, and copies them to each ring file. `address_space` stores
//!   the rest of the address space after a fault.
//! - `writer` has the functions that the shim calls around each launch. `printers` tracks the launches that a message
//!   may come from. `clock` gives each launch its time.
//! - [`graphs`] records the nodes of a graph launch.
//! - `operators` records the PyTorch operator of each launch.
//! - `polls` records the progress of each stream as the driver reports it, and how reliable that is after a fault.
//! - `formats` lists the `printf` formats that are always followed by a trap.
//! - `tracker` answers the `Logger`'s questions about this information.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod address_space;
mod allocations;
mod clock;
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

//! Taking events from the drain to those who want them. A *consumer* is a subscriber or an *output*, which is the
//! console, a sink, the recorder or the exporter.
//!
//! - `fanout`: all of a `Logger`'s consumers. `outlet`: the way to one, around its `queue`. `waiting`: how long each
//!   is waited for. `spill`: the disk behind the queue of one that is slow.
//! - `subscription`: a subscriber's end of an outlet, with `waker` for an executor and `doorbell` for one that spins.
//! - `output`: the thread at an output's end. `sink`, `tracing`, `recorder`, `exporter` and `text` are outputs.
//! - `format_pool`: the threads that make text, in `pieces`, for all of them. `console` writes it, in order with `stdio`.

pub mod console;
pub(crate) mod doorbell;
#[cfg(feature = "otlp")]
pub(crate) mod exporter;
pub(crate) mod fanout;
mod format_pool;
pub mod outlet;
pub mod output;
mod pieces;
pub(crate) mod queue;
pub(crate) mod recorder;
pub(crate) mod sink;
pub mod spill;
mod stdio;
pub mod subscription;
pub mod text;
#[cfg(feature = "tracing")]
pub(crate) mod tracing;
pub(crate) mod waiting;
mod waker;

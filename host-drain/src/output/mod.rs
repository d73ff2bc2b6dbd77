//! Where events go: a queue for each consumer, and the threads and text of those that write.

pub mod console;
pub mod fanout;
pub mod fragments;
pub mod json;
pub mod lines;
pub mod outlet;
pub mod sink;
pub mod text;
#[cfg(feature = "tracing")]
pub(crate) mod tracing;
pub mod worker;

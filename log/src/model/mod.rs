//! What a reader gets, and the choices that shape it. Data only: `render` turns it into text.

pub mod arguments;
pub mod batch;
pub mod call;
pub mod error;
pub mod event;
pub mod graph;
pub mod kernel_log;
pub mod memory;
pub mod message;
pub mod nan;
pub mod operator;
pub mod origin;
pub mod records;
#[cfg(test)]
pub(crate) mod samples;
pub mod settings;
pub mod skipped;
pub mod stack;
pub mod state;
pub mod threads;
pub mod trail;

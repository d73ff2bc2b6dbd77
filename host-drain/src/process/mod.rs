//! Living in someone else's process, which may fork, be stopped, or get signals. Nothing here knows of logs.

pub mod fork;
pub(crate) mod signals;
pub(crate) mod stopwatch;
pub mod sync;
pub mod threads;
pub mod turn;

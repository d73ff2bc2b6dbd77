//! Living in someone else's process, which may fork, be stopped, get signals, or close descriptors. Nothing here knows
//! of logs.

pub mod files;
pub mod fork;
pub(crate) mod rank;
pub(crate) mod signals;
pub(crate) mod sigpipe;
pub(crate) mod stopwatch;
pub mod sync;
pub mod threads;
pub mod turn;

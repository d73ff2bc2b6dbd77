//! Utilities for code that runs inside another program's process, which may fork, be stopped, receive signals or close
//! file descriptors. This crate knows nothing about logs.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

pub mod clock;
pub mod files;
pub mod fork;
pub mod libraries;
pub mod memory;
pub mod per_thread;
pub mod rank;
pub mod sanitizer;
pub mod signals;
pub mod sigpipe;
pub mod stopwatch;
pub mod sync;
pub mod threads;
pub mod turn;

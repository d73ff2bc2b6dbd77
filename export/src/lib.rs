//! Exports gpulog's events in the formats of other tools.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

pub mod otlp;

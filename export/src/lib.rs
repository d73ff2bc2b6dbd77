//! Events in other tools' formats.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

pub mod otlp;

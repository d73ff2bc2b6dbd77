//! The binding of the CUDA driver.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

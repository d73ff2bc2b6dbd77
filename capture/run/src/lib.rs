//! Implements `gpulog run`. It starts a program with the *shim*, a library that intercepts calls to NVIDIA's driver. It
//! then watches the program, and reports how the program ended.
//!
//! - [`preload`] makes a program load the shim, which is embedded in this crate.
//! - [`supervisor`] manages a run from start to end. [`inside`] does the same from inside a Python process that is
//!   already running.
//! - `child` forwards signals to the program, using `signals` and [`witness`].
//! - `hangs` watches for `stalls` and produces the `hang_report`. `wishes` adds the settings from Python's `enable`.
//!   `dumps` collects core dumps.
//! - `sweeper` frees the rings of finished processes, and `ending` reports how the run ended. Both inspect rings
//!   through `rings`. `collector` sends hang reports and the final report to OpenTelemetry.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod child;
mod collector;
mod dumps;
mod ending;
mod hang_report;
mod hangs;
pub mod inside;
pub mod preload;
mod rings;
mod signals;
mod stalls;
pub mod supervisor;
mod sweeper;
mod wishes;
pub mod witness;

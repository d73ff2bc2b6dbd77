//! Implements `--nans`, which finds the first PyTorch operator whose result has a NaN that its inputs did not have.
//!
//! A scan of a tensor only counts values. A scan on the GPU reports nothing unless a result has a NaN or an infinity.
//! The host decides later what such a *finding* means. Tensors on the CPU are scanned at once, and the same rules apply
//! to them.
//!
//! Each module uses only the modules that are listed after it:
//! - `watcher` follows each thread's operators, starts their scans, and passes the findings to `judge`.
//! - `report` describes the NaN that `judge` selected. `judge` has the rules that select the first NaN.
//! - `scanner` launches the kernel in `capture/scan`.
//! - `plan` chooses what to scan for one operator call, as `check`s. `history` keeps the checks until their scans have
//!   finished.
//! - `gpu` defines the interface that `watcher` needs from a scanner.
//! - `marks` records where the NaNs and infinities in each storage came from. `site` records where an operator was
//!   called.
//! - `operators` lists what is known about PyTorch's operators by name. `elements` describes a tensor's values in
//!   memory.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod check;
mod elements;
mod gpu;
mod history;
mod judge;
mod marks;
mod operators;
mod plan;
mod report;
mod scanner;
mod site;
#[cfg(test)]
mod tests;
mod watcher;

pub use gpu::{Failure, Gpu};
pub use scanner::{KERNEL, Scanner};
pub use watcher::{Host, Watcher};

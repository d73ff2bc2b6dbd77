//! `--nans`: finding the first PyTorch operator whose result has a NaN that its inputs didn't have.
//!
//! Scans only count. A GPU's scan says nothing unless a result has a NaN or an infinity, and the host decides later
//! what such a *finding* means. Tensors on the CPU are counted at once, and judged by the same rules.
//!
//! Each part uses only those that are listed below it:
//! - `watcher` follows each thread's operators, starts their scans, and hands the findings to the judge.
//! - `report` describes the NaN that `judge` has chosen. `judge` has the rules.
//! - `scanner` launches the kernel of `capture/scan`.
//! - `plan` chooses what to scan for one call, as `check`s. `history` keeps those until their scans have ended.
//! - `gpu`: what the watcher needs of a scanner.
//! - `marks`: where the NaNs and infinities in each storage came from. `site`: where an operator was called.
//! - `operators`: what is known of PyTorch's operators by name. `elements`: a tensor's numbers in memory.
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

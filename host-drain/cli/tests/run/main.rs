//! `gpulog run` and its shim, over the mock driver. There, a kernel says `hello` through the ring, and `vendor` past it.
//!
//! - `capturing`: what a program's loads, launches and waits come to.
//! - `trusting`: the self-test, and what runs unchanged.
//! - `processes`: statuses, signals, settings and verdicts.
//! - `launching`: the driver, children and cache of a program. `outputs`: readers that are slow or gone.
//! - `following`: contexts, callbacks, copies and ends that the shim has to keep up with.
//! - `naming`: the kernel behind a fault, a hang or a message.
//! - `pointers`: a failed launch's arguments, and what they point into.
//! - `causes`: a print before a trap, a refused launch, and the kernel log.
//! - `asserts`: going on after a failed assertion.
//! - `choosing`: the filter's kernels and ranks.
//! - `graphs`: the same to a graph's node, and graphs that work as without gpulog.
//! - `stacks`: where a launch was made.
//! - `cores`: the same to the line, from what `core_file` writes.
//! - `reports`: the form of a report, with one candidate or several.

mod asserts;
mod capturing;
mod causes;
mod choosing;
mod core_file;
mod cores;
mod following;
mod graphs;
mod launching;
mod machine;
mod naming;
mod outputs;
mod pointers;
mod processes;
mod reports;
mod stacks;
mod trusting;

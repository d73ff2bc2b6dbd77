//! A ring file's trail of launches, which `gpulog-trail` writes.
//!
//! - [`layout`]: where its rows are. `texts`: its kernels' symbols.
//! - [`reader`]: the launches, and the kernels of messages, for the drain and for post-mortems.
//! - `details` adds to its candidates what the other sections say, which `explainer` resolves.
//! - [`calls`]: each launch's stack and [`packed`] arguments. `arguments` gives those their types, from `signatures`.
//! - [`operators`]: each launch's PyTorch operator.
//! - [`allocations`]: the process's memory. `pointees` places an address in it.
//! - [`xid`]: the kernel log's entry for the fault.
//! - `graphs`: the nodes at which a graph's launch stands, laid out by [`graph_layout`]. `blamed` narrows them by a core dump.
//! - [`sections`]: the trail with the sections that say more about its launches.
//! - [`stacks`]: the stacks of launches, allocations and frees.

pub mod allocations;
mod arguments;
pub(crate) mod blamed;
pub mod calls;
mod details;
mod explainer;
pub mod graph_layout;
mod graphs;
pub(crate) mod last_launch;
pub mod layout;
pub mod operators;
pub mod packed;
mod pointees;
pub mod reader;
pub mod sections;
mod signatures;
pub mod stacks;
mod texts;
pub mod xid;

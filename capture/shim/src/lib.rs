//! The library that `gpulog run` preloads under the name of NVIDIA's driver. Whatever goes wrong in it, the program's
//! own call is made, and its result returned.
//!
//! Each part uses only those that are listed below it:
//! - `exports`: the driver's functions that the shim stands in front of. `lookup` hands them out by name, and
//!   `callbacks` wraps the program's host functions. `python`: what the package calls.
//! - `state`: the one instance of each part below, in one process.
//! - `follower` notes each launch in its context's trail. `routes` caches what it has looked up, `followed` has a
//!   context's names for kernels, and `graphs` follows a launch from node to node.
//! - `torch` starts to observe PyTorch's operators.
//! - `operators` gives each launch and node its PyTorch operator. `bad_values` searches that operator's tensors.
//! - `nans` gives the search for the first NaN its scanners, and delivers its report.
//! - `refusals` says why the driver has refused a launch.
//! - `attacher` attaches a module before it first runs, and finds out what its `kernels` do.
//! - `contexts` holds a `context_state` for each context, whose `Logger` catches up after every wait. `dump_guard`
//!   holds a wait back while the driver dumps core. `notes` gives a failure's report to Python's exceptions.
//! - `holder` answers the threads that have failed an assertion. `held` reads memory while they wait, `exits` follows
//!   their launch once they have exited, and `breaker` ends one that can't finish.
//! - `culprits` settles which launches may have caused a fault. `poller` asks about the `events` that are recorded
//!   behind launches, on a thread that `exiting` stops in time. `kernel_log` finds the driver's entry for the fault.
//! - `loads` has the writer linked into the `images` that the program loads, and `handles` remembers what was loaded.
//! - `streams`: what a stream's handle stands for. `settings`: the plan, with what Python has changed.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod attacher;
mod bad_values;
mod breaker;
mod callbacks;
mod context_state;
mod contexts;
mod culprits;
mod dump_guard;
mod events;
mod exiting;
mod exits;
mod exports;
mod followed;
mod follower;
mod graphs;
mod handles;
mod held;
mod holder;
mod images;
mod kernel_log;
mod kernels;
mod loads;
mod lookup;
mod nans;
mod notes;
mod operators;
mod poller;
mod python;
mod refusals;
mod routes;
mod settings;
mod state;
mod streams;
mod torch;

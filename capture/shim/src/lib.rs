//! The library that `gpulog run` preloads under the name of NVIDIA's driver. Whatever goes wrong in it, the program's
//! own call is made, and its result returned.
//!
//! In the order that data flows:
//! - `exports`: the driver's functions that it stands in front of. `images` and `arguments` read what they are given,
//!   and `lookup` hands them out by name.
//! - `loads` has the writer linked in, `launches` attaches a module before it first runs, and `contexts` holds a
//!   `Logger` for each context, which catches up after every wait.
//! - `follower` notes each launch in its context's trail, with what `kernels`, `graphs` and `streams` know of it.
//!   `followed` is such a context, `routes` spares a launch those questions the next time, and `finishes` learns when
//!   the last launch of each stream has ended, on a thread that `exiting` stops in time.
//! - `python`: what the package calls, with `callers` for its lines and `settings` for what it changes.
//! - `state`: what all of them share in one process.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod arguments;
mod callers;
mod contexts;
mod exiting;
mod exports;
mod finishes;
mod followed;
mod follower;
mod graphs;
mod images;
mod kernels;
mod launches;
mod loads;
mod lookup;
mod python;
mod routes;
mod settings;
mod state;
mod streams;

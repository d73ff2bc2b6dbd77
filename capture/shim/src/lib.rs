//! The library that `gpulog run` preloads under the name of NVIDIA's driver. Whatever goes wrong in it, the program's
//! own call is made, and its result returned.
//!
//! In the order that data flows:
//! - `exports`: the driver's functions that it stands in front of. `images` and `arguments` read what they are given,
//!   and `lookup` hands them out by name.
//! - `loads` has the writer linked in, and `handles` remembers what was loaded. `launches` attaches a module before it
//!   first runs, and finds what its `kernels` do.
//! - `contexts` holds a `guest` for each context, whose `Logger` catches up after every wait and before `callbacks`.
//!   `dump_guard` holds a wait back while the driver dumps core.
//! - `follower` notes each launch in its context's trail, with what `graphs` and `streams` know of it. `followed` is
//!   such a context, and `routes` spares a launch those questions the next time.
//! - `events` stand behind the launches. `poller` asks about them, on a thread that `exiting` stops in time, and
//!   `culprits` settles what that shows after a fault.
//! - `python`: what the package calls, with `callers` for its lines and `settings` for what it changes.
//! - `state`: what all of them share in one process.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod arguments;
mod callbacks;
mod callers;
mod contexts;
mod culprits;
mod dump_guard;
mod events;
mod exiting;
mod exports;
mod followed;
mod follower;
mod graphs;
mod guest;
mod handles;
mod images;
mod kernels;
mod launches;
mod loads;
mod lookup;
mod poller;
mod python;
mod routes;
mod settings;
mod state;
mod streams;

//! The library that `gpulog run` preloads under the name of NVIDIA's driver. Whatever goes wrong in it, the program's
//! own call is made, and its result returned.
//!
//! In the order that data flows:
//! - `exports`: the driver's functions that it stands in front of. `images` reads what they are given.
//! - `loads` has the writer linked in, `launches` attaches a module before it first runs, and `contexts` holds a
//!   `Logger` for each context, which catches up after every wait.
//! - `state`: what all of them share in one process.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod contexts;
mod exports;
mod images;
mod launches;
mod loads;
mod state;

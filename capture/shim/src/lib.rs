//! The *shim*: the library that `gpulog run` preloads under the name of NVIDIA's driver, to intercept driver calls.
//!
//! If anything fails in the shim, it still makes the program's own call and returns the result of that call.
//!
//! Each module uses only the modules that are listed after it:
//! - `exports` defines the driver functions that the shim intercepts. `lookup` returns them when the program looks them
//!   up by name. `callbacks` wraps the program's host functions. `python` has the functions that the Python package
//!   calls.
//! - `state` holds the process's one instance of each part below.
//! - `follower` records each launch in its context's *trail*, the list of recent launches in the ring file. `routes`
//!   caches the lookups for a launch, `followed` stores a context's kernel names, and `graphs` follows a graph launch
//!   from node to node.
//! - `torch` starts observing PyTorch's operators.
//! - `operators` assigns each launch and graph node its PyTorch operator. `bad_values` searches that operator's
//!   tensors.
//! - `nans` provides the scanners for the search for the first NaN, and delivers the report.
//! - `refusals` explains why the driver rejected a launch.
//! - `attacher` attaches a module before its first launch, and finds out what the module's `kernels` do.
//! - `contexts` holds a `context_state` for each context, whose `Logger` writes its pending lines after every wait.
//!   `dump_guard` delays a wait while the driver writes a core dump. `notes` adds a failure's report to Python
//!   exceptions.
//! - `holder` answers the threads that have failed an assertion. `held` reads memory while those threads wait. `exits`
//!   follows their launch after they have exited, and `breaker` ends a launch that cannot finish.
//! - `culprits` determines which launches may have caused a fault. `poller` queries the CUDA `events` that are recorded
//!   after launches, on a thread that `exiting` stops before the driver shuts down. `kernel_log` finds the driver's log
//!   entry for the fault.
//! - `loads` links gpulog's device code into the `images` that the program loads. `handles` records what was loaded.
//! - `streams` resolves a stream handle. `settings` holds the settings from `gpulog run`, with Python's changes.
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

//! Code that `gpulog run` shares with the *shim*, the library that it preloads to intercept calls to NVIDIA's driver.
//!
//! The modules, in the order that data flows:
//! - [`plan`] passes the user's settings to the shim. [`journal`] carries the shim's reports back to `gpulog run`.
//! - [`interface`] defines the functions that the shim offers to the Python package.
//! - [`install`] writes the shim's files. [`cache`] stores results for each driver. `folders` chooses a secure folder
//!   for both.
//! - [`compiler`] compiles a program's PTX and the *writer*, gpulog's device code that replaces `printf` and `assert`.
//! - [`trial`] is the self-test, which runs in its own process. [`trust`] runs the self-test once, through
//!   `hidden_child`, and caches the result. `syscall_stack` measures the stack that the writer runs on. [`tools`]
//!   detects NVIDIA tools that are running the process.
//! - [`prepare`] converts the image that a program loads into the image that the driver receives. `wanted` decides
//!   which of the image's prints to keep. [`catalogue`] attaches the loaded module. [`mailbox`] communicates with
//!   threads that have failed an assertion.
//! - [`frontend`] creates the `Logger` of a context. [`tap`] lets listeners receive events before the console does.
//!   [`catch_up`] writes the pending lines when the program waits for the GPU.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

pub mod cache;
pub mod catalogue;
pub mod catch_up;
pub mod compiler;
mod folders;
pub mod frontend;
mod hidden_child;
pub mod install;
pub mod interface;
pub mod journal;
pub mod mailbox;
pub mod plan;
pub mod prepare;
mod syscall_stack;
pub mod tap;
pub mod tools;
pub mod trial;
pub mod trust;
mod wanted;

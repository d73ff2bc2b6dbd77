//! What `gpulog run` and the shim that it puts in front of NVIDIA's driver share.
//!
//! In the order that data flows:
//! - [`plan`]: how the user's settings reach the shim. [`journal`]: what comes back.
//! - [`interface`]: what the shim offers the Python package.
//! - [`install`]: the shim's files. [`cache`]: what is remembered of a driver. `folders`: where both are safe.
//! - [`compiler`]: how a program's PTX and the writer are compiled.
//! - [`trial`]: the self-test, in a process of its own. [`trust`]: running that once, through `hidden_child`, and
//!   remembering the answer. `syscall_stack`: where the self-test finds room for the writer. [`tools`]: who else is
//!   here.
//! - [`prepare`]: from the image that a program loads to the one that the driver gets. `wanted`: which of its prints
//!   stay. [`catalogue`]: attaching it. [`mailbox`]: talking to threads that have failed an assertion.
//! - [`frontend`]: the `Logger` of a context. [`tap`]: listeners in front of its console. [`catch_up`]: writing its
//!   lines out when the program waits.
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

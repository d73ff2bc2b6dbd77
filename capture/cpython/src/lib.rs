//! Lets the shim of `gpulog run` inspect the CPython interpreter in its process, if there is one.
//!
//! This crate does not link to Python, and needs no Python package to be installed. It supports the default builds of
//! CPython 3.10 to 3.14, and ignores all other builds.
//!
//! Each module uses only the modules that are listed after it:
//! - `notes` adds a failed kernel's report to the `__notes__` of CUDA exceptions.
//! - `modules` finds the path of the PyTorch module that a thread is running.
//! - `gil` lets `notes` and `modules` call Python's `api`.
//! - `threads` finds every thread's frames, in this process or in a child process.
//! - `stack` reads a thread's frames without the GIL. `backward` finds the `backward()` call that one of PyTorch's
//!   autograd threads is working for.
//! - `frame` names one frame, using the code object's line table, which `lines` decodes.
//! - `walk` follows a thread's chain of frames. `identity` distinguishes code objects that have had the same address.
//! - `interpreter` finds Python among the loaded libraries, and selects the `layout` for its version.
//! - `objects` reads strings and tuples from `memory`. `thread_list` reads the states of all threads.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod api;
mod backward;
mod frame;
mod gil;
mod identity;
mod interpreter;
mod layout;
mod lines;
mod memory;
mod modules;
mod notes;
mod objects;
mod stack;
mod thread_list;
mod threads;
mod walk;

pub use frame::Frame;
pub use interpreter::look_for_python;
pub use modules::{Start, learn_model, module_path};
pub use notes::{Note, note_exceptions};
pub use stack::{Stack, fingerprint, stack, stack_of};
pub use threads::Threads;

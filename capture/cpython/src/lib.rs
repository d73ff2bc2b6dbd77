//! What the shim does with the CPython that runs in its process, if one does. It links to no Python and needs no
//! package there. It knows the default builds of 3.10 to 3.14, and leaves every other one alone.
//!
//! Each part uses only those that are listed below it:
//! - `notes` puts a failed kernel's report in the `__notes__` of CUDA exceptions.
//! - `modules` gives the path of the PyTorch module that a thread is running.
//! - `gil` lets those two call Python's `api`.
//! - `threads` finds every thread's frames, in this process or in a child.
//! - `stack` gives a thread's frames, with no GIL. `backward` finds the `backward()` call that PyTorch's thread serves.
//! - `frame` names one frame, by the code's table of `lines`.
//! - `walk` follows a thread's chain of frames. `identity` tells apart the code objects that have had one address.
//! - `interpreter` finds Python among the loaded libraries, and its version's `layout`.
//! - `objects` reads strings and tuples from `memory`, and `thread_list` the states of all threads.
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

//! Takes a thread's stack at a driver call, native and Python, and keeps it in ring files. `gpulog-log` reads it there.
//!
//! Each part uses only those that are listed below it:
//! - `snapshot`: the stacks of all threads, when a ring file asks for them.
//! - `thread`: the stacks that a thread has met. `writer`: a ring file's copy of the `table` of all stacks.
//! - `last_launches`: the stack of each thread's last launch.
//! - `replay` recognizes a native stack by the words that `unwind` has read of it.
//! - `rules`: what the unwind tables say of a frame. `memory`: the stack's words. `machine`: the registers.
//! - `files`: the libraries and scripts that frames run. `startup` and `loader`: what is loaded where.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod files;
mod last_launches;
mod loader;
mod machine;
mod memory;
mod replay;
mod rules;
mod snapshot;
mod startup;
mod table;
mod thread;
mod unwind;
mod writer;

pub use snapshot::descendants_of;
pub use snapshot::{Requests, start_answering};
pub use table::StackId;
pub use writer::{StackWriter, resolve};

use gpulog_process::per_thread::PerThread;
use machine::{Registers, read_registers};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use thread::ThreadStacks;

static IS_ENABLED: AtomicBool = AtomicBool::new(true);
static THREADS: PerThread<ThreadStacks> = PerThread::new();

/// Turns [`capture`] on or off. It starts on.
pub fn set_enabled(is_enabled: bool) {
    IS_ENABLED.store(is_enabled, Relaxed);
}

/// This thread's stack, or none if stacks are off.
#[inline(always)]
pub fn capture() -> StackId {
    capture_at(false)
}

/// The same at a launch. It stands in for the thread's stack in a snapshot that can't have that.
#[inline(always)]
pub fn capture_launch() -> StackId {
    capture_at(true)
}

// Every walk starts in this one function, so that they all begin with the same word.
#[inline(never)]
fn capture_at(is_launch: bool) -> StackId {
    if !IS_ENABLED.load(Relaxed) {
        return StackId::default();
    }
    let mut registers = Registers::default();
    read_registers(&mut registers);
    let stack = THREADS.with(|thread| {
        // SAFETY: the registers are this function's own, and lie in its frame.
        let stack = unsafe { thread.capture(&registers) };
        if is_launch {
            thread.last_launch.set(stack);
        }
        stack
    });
    stack.unwrap_or_default()
}

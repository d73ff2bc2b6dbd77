//! Captures a thread's native and Python stack at a driver call, and stores the stack in ring files. `gpulog-log` reads
//! the stored stacks.
//!
//! Each module uses only the modules that are listed after it:
//! - `snapshot` captures the stacks of all threads when a request appears in a ring file.
//! - `thread` caches the stacks that a thread has already captured. `writer` copies the `table` of all stacks to a ring
//!   file.
//! - `last_launches` keeps the stack of each thread's last launch.
//! - `replay` recognizes a known native stack by rereading the words that `unwind` read from it.
//! - `rules` reads a frame's unwind rules. `memory` reads the stack's words, and `machine` reads the registers.
//! - `files` identifies the libraries and scripts that frames belong to. `startup` and `loader` find what is loaded at
//!   each address.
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

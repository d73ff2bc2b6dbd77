//! The order that gpulog gives a program's own reads and writes, as ThreadSanitizer is told it.
//!
//! Each order has a byte, of which only the address counts.

use gpulog_process::sanitizer::{self, acquire, release};
use std::cell::Cell;

/// From the program's calls to its sinks, and back. They are in one array, since equal constants may share an address.
static SINK_ORDERS: [u8; 2] = [0; 2];
static TO_SINKS: &u8 = &SINK_ORDERS[0];
static FROM_SINKS: &u8 = &SINK_ORDERS[1];

/// Runs gpulog's side of a call of the program's. Sinks that it waits for run after its start and before its return.
pub(crate) fn in_call<T>(body: impl FnOnce() -> T) -> T {
    let _ignored = sanitizer::ignore();
    release(TO_SINKS);
    let result = body();
    acquire(FROM_SINKS);
    result
}

/// Runs a callback of a sink's.
pub(crate) fn in_sink<T>(callback: impl FnOnce() -> T) -> T {
    let _watched = sanitizer::watch();
    acquire(TO_SINKS);
    let result = callback();
    release(FROM_SINKS);
    result
}

/// Blocks whose indices differ by a multiple of this share their bytes. That can hide a race, and never invents one.
const BLOCKS: usize = 1024;

/// The orders within a launch on the CPU.
pub(crate) struct LaunchOrder {
    /// A block's barriers use its two bytes in turn. With one, a thread that woke late from a barrier would seem to
    /// come after what faster threads did on their way to the next.
    barriers: [[u8; 2]; BLOCKS],
    end: u8,
}

impl LaunchOrder {
    pub(crate) fn new() -> Box<LaunchOrder> {
        Box::new(LaunchOrder { barriers: [[0; 2]; BLOCKS], end: 0 })
    }

    /// For a thread of the block that has this linear index.
    pub(crate) fn thread(&self, block: u64) -> ThreadOrder<'_> {
        ThreadOrder { barriers: &self.barriers[block as usize % BLOCKS], end: &self.end, passed: Cell::new(0) }
    }

    /// Every thread of the launch has ended.
    pub(crate) fn ended(&self) {
        acquire(&self.end);
    }
}

/// One kernel thread's part in a [`LaunchOrder`].
pub(crate) struct ThreadOrder<'a> {
    barriers: &'a [u8; 2],
    end: &'a u8,
    /// The barriers that it has passed.
    passed: Cell<usize>,
}

impl ThreadOrder<'_> {
    /// Runs the kernel, on one of the launch's own threads.
    pub(crate) fn in_kernel<T>(&self, kernel: impl FnOnce() -> T) -> T {
        sanitizer::ignore_this_thread();
        let _watched = sanitizer::watch();
        let result = kernel();
        // A thread that has ended counts as having reached its block's next barrier.
        release(self.next_barrier());
        release(self.end);
        result
    }

    /// Runs the wait at a barrier.
    pub(crate) fn at_barrier<T>(&self, wait: impl FnOnce() -> T) -> T {
        release(self.next_barrier());
        let result = wait();
        acquire(self.next_barrier());
        self.passed.set(self.passed.get() + 1);
        result
    }

    fn next_barrier(&self) -> &u8 {
        &self.barriers[self.passed.get() % 2]
    }
}

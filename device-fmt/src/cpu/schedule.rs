//! Running a grid's threads on as few OS threads as keep it moving.
//!
//! Workers take threads in order and run each to its end. A barrier brings in enough workers for a whole block, so
//! the oldest block can always finish; threads that spin or hang bring in more.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use core::time::Duration;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::{io, thread};

/// As many threads as one multiprocessor of a GPU holds.
const MAX_WORKERS: u32 = 2_048;
/// With no thread started for this long, a warp's worth of workers is added.
const PATIENCE: Duration = Duration::from_millis(10);
/// While threads print, it takes this many times as long.
const BUSY_ROUNDS: u32 = 10;

pub(super) struct Schedule {
    blocks: u64,
    block_threads: u32,
    queue: Mutex<Queue>,
    /// Wakes the thread that starts workers.
    changed: Condvar,
    trapped: AtomicBool,
    has_barriers: AtomicBool,
    /// Whether a thread has lately printed, or waited for room to. More such threads would only take the drain's core.
    printed: AtomicBool,
    workers: AtomicU32,
}

/// The next thread to start.
struct Queue {
    block: Arc<Block>,
    index: u32,
}

pub(super) struct Block {
    pub(super) index: u64,
    barrier: Mutex<Barrier>,
    released: Condvar,
}

struct Barrier {
    /// The threads that have not ended, whether or not they have started.
    live: u32,
    waiting: u32,
    round: u64,
    /// Whether a thread of this block has trapped, and whether one had when the last round ended.
    broken: bool,
    ended_broken: bool,
}

/// No user code runs under these locks, so poison carries no news.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Block {
    fn new(index: u64, live: u32) -> Arc<Block> {
        let barrier = Barrier { live, waiting: 0, round: 0, broken: false, ended_broken: false };
        Arc::new(Block { index, barrier: Mutex::new(barrier), released: Condvar::new() })
    }

    fn release_if_complete(&self, barrier: &mut Barrier) {
        if barrier.waiting != 0 && barrier.waiting == barrier.live {
            barrier.waiting = 0;
            barrier.round += 1;
            barrier.ended_broken = barrier.broken;
            self.released.notify_all();
        }
    }

    fn leave(&self, threads: u32) {
        let mut barrier = lock(&self.barrier);
        barrier.live -= threads;
        self.release_if_complete(&mut barrier);
    }
}

impl Schedule {
    pub(super) fn new(blocks: u64, block_threads: u32) -> Schedule {
        Schedule {
            blocks,
            block_threads,
            queue: Mutex::new(Queue { block: Block::new(0, block_threads), index: 0 }),
            changed: Condvar::new(),
            trapped: AtomicBool::new(false),
            has_barriers: AtomicBool::new(false),
            printed: AtomicBool::new(false),
            workers: AtomicU32::new(0),
        }
    }

    /// Calls `body`, which must not unwind, for every thread. Returns whether the launch trapped.
    pub(super) fn run(&self, body: &(dyn Fn(Arc<Block>, u32) + Sync)) -> io::Result<bool> {
        let work = || {
            while let Some((block, index)) = self.next() {
                body(Arc::clone(&block), index);
                block.leave(1);
            }
            self.changed.notify_one();
        };
        thread::scope(|scope| {
            let mut still_rounds = 0;
            let mut wanted = thread::available_parallelism().map_or(2, |cores| cores.get() as u32);
            loop {
                while self.workers.load(Relaxed) < wanted.min(MAX_WORKERS) && !self.all_started(&lock(&self.queue)) {
                    let builder = thread::Builder::new().name("gpulog-kernel".into());
                    builder.spawn_scoped(scope, work).inspect_err(|_| self.abandon())?;
                    self.workers.fetch_add(1, Relaxed);
                }
                let queue = lock(&self.queue);
                if self.all_started(&queue) {
                    return io::Result::Ok(());
                }
                let before = (queue.block.index, queue.index);
                let (queue, wait) = self.changed.wait_timeout(queue, PATIENCE).unwrap_or_else(PoisonError::into_inner);
                let stood_still = wait.timed_out() && before == (queue.block.index, queue.index);
                still_rounds = if stood_still { still_rounds + 1 } else { 0 };
                // Even printing threads get company in the end: they may go on until a later one tells them to stop.
                let rounds_to_wait = if self.printed.swap(false, Relaxed) { BUSY_ROUNDS } else { 1 };
                if still_rounds >= rounds_to_wait {
                    still_rounds = 0;
                    wanted = wanted.saturating_add(32);
                }
                if self.has_barriers.load(Relaxed) {
                    wanted = wanted.max(self.block_threads);
                }
            }
        })?;
        Ok(self.trapped())
    }

    fn all_started(&self, queue: &Queue) -> bool {
        queue.block.index == self.blocks || (queue.index == 0 && self.trapped())
    }

    fn next(&self) -> Option<(Arc<Block>, u32)> {
        let mut queue = lock(&self.queue);
        if self.all_started(&queue) {
            return None;
        }
        let next = (Arc::clone(&queue.block), queue.index);
        queue.index += 1;
        if queue.index == self.block_threads {
            *queue = Queue { block: Block::new(queue.block.index + 1, self.block_threads), index: 0 };
        }
        Some(next)
    }

    /// Returns when every live thread of `block` is here; `false` if one trapped on its way.
    pub(super) fn barrier(&self, block: &Block) -> bool {
        if !self.has_barriers.swap(true, Relaxed) {
            self.changed.notify_one();
        }
        let mut barrier = lock(&block.barrier);
        let round = barrier.round;
        barrier.waiting += 1;
        block.release_if_complete(&mut barrier);
        let barrier = block.released.wait_while(barrier, |barrier| barrier.round == round);
        !barrier.unwrap_or_else(PoisonError::into_inner).ended_broken
    }

    /// Starts no more blocks. Those that have begun still start all their threads, as they would have on a GPU.
    pub(super) fn trap(&self, block: &Block) {
        lock(&block.barrier).broken = true;
        self.trapped.store(true, Relaxed);
    }

    /// Starts no more threads.
    fn abandon(&self) {
        let mut queue = lock(&self.queue);
        self.trap(&queue.block);
        // Or the rest of this block would wait at a barrier for threads that never come.
        queue.block.leave(self.block_threads - queue.index);
        queue.index = 0;
    }

    pub(super) fn note_print(&self) {
        if !self.printed.load(Relaxed) {
            self.printed.store(true, Relaxed);
        }
    }

    /// The workers, in warps' worth: at least 1.
    pub(super) fn crowding(&self) -> u32 {
        self.workers.load(Relaxed).div_ceil(32).max(1)
    }

    pub(super) fn trapped(&self) -> bool {
        self.trapped.load(Relaxed)
    }
}

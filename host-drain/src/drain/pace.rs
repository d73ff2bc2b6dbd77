//! The drain's thread: spinning while messages flow or someone spins for them, and asleep otherwise.

use super::Drain;
use parking_lot::{Mutex, MutexGuard};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// How long it spins after the last sign of life.
const SPIN: Duration = Duration::from_micros(200);
/// Its longest sleep. The device can't wake it, so this bounds the latency and sets the cost of an idle `Logger`.
const SLEEP: Duration = Duration::from_micros(1_300);

#[derive(Debug, Default)]
pub(crate) struct Pace {
    hurried: AtomicBool,
    stopped: AtomicBool,
    thread: OnceLock<Thread>,
}

impl Pace {
    /// The thread's body. It makes no driver call: those block behind a synchronize, and break graph capture.
    pub(crate) fn run(&self, drain: &Mutex<Drain>) {
        self.thread.get_or_init(thread::current);
        let mut busy_at = Instant::now();
        while !self.stopped.load(Relaxed) {
            let mut guard = drain.lock();
            let moved = guard.step(0).moved;
            // Or a flush could wait a long time for a lock that this takes again at once.
            MutexGuard::unlock_fair(guard);
            let idle = busy_at.elapsed();
            if moved || (idle >= SPIN && self.hurried.swap(false, Relaxed)) {
                busy_at = Instant::now();
            } else if idle < SPIN {
                thread::yield_now();
            } else {
                thread::park_timeout((idle / 4).min(SLEEP));
            }
        }
    }

    pub(crate) fn hurry(&self) {
        if !self.hurried.load(Relaxed) {
            self.hurried.store(true, Relaxed);
            self.wake();
        }
    }

    pub(crate) fn stop(&self) {
        self.stopped.store(true, Relaxed);
        self.wake();
    }

    fn wake(&self) {
        self.thread.get().into_iter().for_each(Thread::unpark);
    }
}

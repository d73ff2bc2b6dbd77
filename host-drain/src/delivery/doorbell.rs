//! How a subscriber that spins keeps the drain awake.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, Thread};

#[derive(Debug, Default)]
pub(crate) struct Doorbell {
    rung: AtomicBool,
    listener: OnceLock<Thread>,
}

impl Doorbell {
    /// From now on, a ring unparks this thread.
    pub(crate) fn listen(&self) {
        self.listener.get_or_init(thread::current);
    }

    pub(crate) fn ring(&self) {
        if !self.rung.load(Relaxed) {
            self.rung.store(true, Relaxed);
            self.listener.get().into_iter().for_each(Thread::unpark);
        }
    }

    /// Whether it was rung since the last call.
    pub(crate) fn answer(&self) -> bool {
        self.rung.swap(false, Relaxed)
    }
}

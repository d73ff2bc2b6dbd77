//! Locks that a panic does not poison.
//!
//! They are the standard library's, whose whole state lies in the lock itself. Locks that park threads in a table of
//! the process can leave that table locked in a forked child, which then hangs on a lock that it made itself.

pub use std::sync::MutexGuard;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{self, PoisonError};
use std::time::Duration;

/// See the module.
#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    /// An open lock.
    pub const fn new(value: T) -> Mutex<T> {
        Mutex(sync::Mutex::new(value))
    }

    /// Waits for the lock.
    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A condition variable whose notification makes no system call while nobody waits.
#[derive(Debug, Default)]
pub struct Condvar {
    inner: sync::Condvar,
    /// Raised under the mutex, so whoever changed the condition under that mutex sees it.
    waiters: AtomicUsize,
}

impl Condvar {
    /// Wakes every waiter.
    pub fn notify_all(&self) {
        if self.waiters.load(Relaxed) != 0 {
            self.inner.notify_all();
        }
    }

    /// Waits for as long as `condition` holds.
    pub fn wait_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.counted(|| self.inner.wait_while(guard, condition).unwrap_or_else(PoisonError::into_inner))
    }

    /// The same for no longer than `limit`.
    pub fn wait_while_for<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        limit: Duration,
        condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        self.counted(|| {
            self.inner.wait_timeout_while(guard, limit, condition).unwrap_or_else(PoisonError::into_inner).0
        })
    }

    /// Until the next notification, or the `limit` if there is one.
    pub fn wait_once<'a, T>(&self, guard: MutexGuard<'a, T>, limit: Option<Duration>) -> MutexGuard<'a, T> {
        self.counted(|| match limit {
            Some(limit) => self.inner.wait_timeout(guard, limit).unwrap_or_else(PoisonError::into_inner).0,
            None => self.inner.wait(guard).unwrap_or_else(PoisonError::into_inner),
        })
    }

    fn counted<R>(&self, wait: impl FnOnce() -> R) -> R {
        self.waiters.fetch_add(1, Relaxed);
        let guard = wait();
        self.waiters.fetch_sub(1, Relaxed);
        guard
    }
}

//! Statics that a forked child can use, whatever its parent's other threads were doing at the fork.

use super::sync::{Mutex, MutexGuard};
use std::cell::Cell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

/// This process's ID, with no system call but the first. Asking for it took a third of a lone message's latency.
#[inline]
pub fn pid() -> u32 {
    static KNOWN: AtomicU32 = AtomicU32::new(0);
    extern "C" fn forget() {
        KNOWN.store(0, Relaxed);
    }
    if KNOWN.load(Relaxed) == 0 {
        // SAFETY: the handler takes nothing and does not unwind. It does no harm to run it twice.
        unsafe { libc::pthread_atfork(None, None, Some(forget)) };
        KNOWN.store(std::process::id(), Relaxed);
    }
    KNOWN.load(Relaxed)
}

/// A static of which each process has its own. A child starts from the default, and never touches its parent's.
#[derive(Debug)]
pub struct PerProcess<T: 'static>(AtomicPtr<(u32, T)>);

impl<T: Default + Send + Sync> PerProcess<T> {
    /// No process has one yet.
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> PerProcess<T> {
        PerProcess(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// This process's value.
    pub fn get(&self) -> &'static T {
        self.of_process(std::process::id())
    }

    /// The same for a hot path. A child that was forked past the C library's handlers would get its parent's.
    #[inline]
    pub fn get_quickly(&self) -> &'static T {
        self.of_process(pid())
    }

    #[inline]
    fn of_process(&self, pid: u32) -> &'static T {
        loop {
            let current = self.0.load(Acquire);
            // SAFETY: a value that was stored is never freed.
            if let Some((_, value)) = unsafe { current.as_ref() }.filter(|(owner, _)| *owner == pid) {
                return value;
            }
            self.replace(current, pid);
        }
    }

    /// Gives this process its value, unless another thread has just done so.
    #[cold]
    fn replace(&self, current: *mut (u32, T), pid: u32) {
        let fresh = Box::into_raw(Box::new((pid, T::default())));
        if self.0.compare_exchange(current, fresh, AcqRel, Acquire).is_err() {
            // SAFETY: no other thread has seen it.
            drop(unsafe { Box::from_raw(fresh) });
        }
    }
}

/// A static that a child inherits. A fork waits until none of these is in use.
#[derive(Debug)]
pub struct Inherited<T>(Mutex<T>);

static IN_USE: Mutex<()> = Mutex::new(());

thread_local! {
    /// The lock above, while this thread forks. It has no destructor, so that a fork within `exit` finds it too.
    static HELD: Cell<Option<std::mem::ManuallyDrop<MutexGuard<'static, ()>>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    // The handlers may be registered twice, and the second call must not wait for the first.
    let held = HELD.take().unwrap_or_else(|| std::mem::ManuallyDrop::new(IN_USE.lock()));
    HELD.set(Some(held));
}

extern "C" fn after_fork() {
    drop(HELD.take().map(std::mem::ManuallyDrop::into_inner));
}

impl<T> Inherited<T> {
    /// A static with this first value.
    pub const fn new(value: T) -> Inherited<T> {
        Inherited(Mutex::new(value))
    }

    /// Calls `visit`, which must not block, or use another of these.
    pub fn with<R>(&self, visit: impl FnOnce(&mut T) -> R) -> R {
        // Not a `Once`, which a fork could catch in the middle.
        static REGISTERED: AtomicBool = AtomicBool::new(false);
        if !REGISTERED.load(Relaxed) {
            // SAFETY: the handlers take nothing and do not unwind.
            unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork)) };
            REGISTERED.store(true, Relaxed);
        }
        let _in_use = IN_USE.lock();
        visit(&mut self.0.lock())
    }
}

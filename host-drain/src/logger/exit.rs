//! Delivering what is left when a process calls `exit`, which drops no `Logger`.

use super::Core;
use gpulog_protocol::file;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// The `Logger`s that have not begun to end.
static OPEN: Mutex<Vec<Weak<Core>>> = Mutex::new(Vec::new());
/// The process that last made one. In a forked child that made none, the lock above may be held for ever.
static OWNER: AtomicU32 = AtomicU32::new(0);

pub(super) fn watch(core: &Arc<Core>) {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::downgrade(core));
    if OWNER.swap(std::process::id(), Relaxed) == 0 {
        // SAFETY: the hook takes nothing and does not unwind. If there is no room for it, an exit reads as a kill.
        unsafe { libc::atexit(at_exit) };
    }
}

pub(super) fn forget(core: &Arc<Core>) {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner).retain(|other| other.as_ptr() != Arc::as_ptr(core));
}

extern "C" fn at_exit() {
    if OWNER.load(Relaxed) != std::process::id() {
        return;
    }
    let open = std::mem::take(&mut *OPEN.lock().unwrap_or_else(PoisonError::into_inner));
    for core in open.iter().filter_map(Weak::upgrade) {
        if !core.is_forked() {
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| core.end_at_exit()));
        }
        // Dropping the last of these would call the driver.
        std::mem::forget(core);
    }
}

impl Core {
    /// The driver may be gone, so it is not called. Whether a kernel still runs is then unknown, and the file stays.
    fn end_at_exit(&self) {
        self.read_what_is_there(0);
        let mut drain = self.drain.lock();
        drain.settle_losses(None);
        drain.collect_errors(&Default::default());
        let stopped = drain.has_stopped();
        drop(drain);
        // Or the drain would free the space of messages that no output is left to write.
        self.pace.stop();
        if stopped {
            self.save();
        } else {
            self.memory.region.set(file::STATE, file::STATE_EXITED);
        }
        self.close_outputs();
        self.memory.file.iter().for_each(|file| file.shrink(&self.memory.region));
    }
}

//! Keeping the shim's own threads out of the driver while that takes itself apart, at the process's exit.

use gpulog_process::fork::PerProcess;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

/// How long an exit waits for a call, which may be held up behind another thread's.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// The threads that are in [`unless_exiting`]. A forked child has none of its parent's.
static CALLING: PerProcess<AtomicUsize> = PerProcess::new();

/// Call it once the driver has started. Hooks run in reverse, so this one then runs before the driver's.
pub fn watch() {
    static IS_WATCHED: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHED.swap(true, SeqCst) {
        // SAFETY: the hook takes nothing and does not unwind.
        unsafe { libc::atexit(wait_for_calls) };
    }
}

extern "C" fn wait_for_calls() {
    IS_EXITING.store(true, SeqCst);
    let began = Instant::now();
    while CALLING.get().load(SeqCst) != 0 && began.elapsed() < LONGEST_WAIT {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Makes calls of the driver. Once the process exits it never returns, since even a thread's end runs the driver's
/// code.
pub fn unless_exiting<R>(calls: impl FnOnce() -> R) -> R {
    let calling = CALLING.get();
    calling.fetch_add(1, SeqCst);
    let result = (!IS_EXITING.load(SeqCst)).then(calls);
    calling.fetch_sub(1, SeqCst);
    result.unwrap_or_else(|| {
        loop {
            thread::park();
        }
    })
}

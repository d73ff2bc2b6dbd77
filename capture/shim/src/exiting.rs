//! Keeping the shim's own threads out of the driver while that takes itself apart, at the process's exit.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{process, thread};

/// How long an exit waits for a call, which may be held up behind another thread's.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// The threads that are in [`before_the_exit`], and their process.
static CALLING: AtomicUsize = AtomicUsize::new(0);
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// Call it once the driver has started. Hooks run in reverse, so this one then runs before the driver's.
pub fn watch() {
    if PROCESS.swap(process::id(), SeqCst) == 0 {
        // SAFETY: the hook takes nothing and does not unwind.
        unsafe { libc::atexit(wait_for_calls) };
    }
}

extern "C" fn wait_for_calls() {
    IS_EXITING.store(true, SeqCst);
    let began = Instant::now();
    // A forked child has its parent's count, and none of those threads.
    while CALLING.load(SeqCst) != 0 && PROCESS.load(SeqCst) == process::id() && began.elapsed() < LONGEST_WAIT {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Makes calls of the driver. Once the process exits it never returns, since even a thread's end runs the driver's code.
pub fn before_the_exit<R>(calls: impl FnOnce() -> R) -> R {
    CALLING.fetch_add(1, SeqCst);
    let result = (!IS_EXITING.load(SeqCst)).then(calls);
    CALLING.fetch_sub(1, SeqCst);
    result.unwrap_or_else(|| {
        loop {
            thread::park();
        }
    })
}

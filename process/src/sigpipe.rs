//! Giving the program the `SIGPIPE` that a write on one of gpulog's threads has earned.
//!
//! The vendor's `printf` writes inside the program's call that waits for the kernel. So the signal is raised at the end
//! of such a wait, on the waiting thread, where the program's mask and handler apply as they would without gpulog.

use super::fork::{self, PerProcess};
use super::sync::Mutex;
use super::{files, signals, threads};
use std::sync::Weak;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

/// If no thread of the program has waited by then, the signal goes to the whole process.
const WAIT_FOR_A_WAITER: Duration = Duration::from_secs(1);

/// The ID of the process that is owed the signal, or zero. A forked child is not owed its parent's.
static OWED_TO: AtomicU32 = AtomicU32::new(0);
static CLEANUPS: PerProcess<Mutex<Vec<Weak<dyn Cleanup>>>> = PerProcess::new();

/// Something to do just before gpulog's `SIGPIPE` ends the process.
pub trait Cleanup: Send + Sync {
    /// Called on the thread that is about to send the signal.
    fn before_sigpipe(&self);
}

/// Has `cleanup` called then, if it still lives.
pub fn register(cleanup: Weak<dyn Cleanup>) {
    let mut cleanups = CLEANUPS.get().lock();
    cleanups.retain(|other| other.strong_count() != 0);
    cleanups.push(cleanup);
}

fn clean_up() {
    let cleanups = CLEANUPS.get().lock().clone();
    cleanups.iter().filter_map(Weak::upgrade).for_each(|cleanup| cleanup.before_sigpipe());
}

fn action() -> libc::sighandler_t {
    // SAFETY: with no new action, the call only fills a local that may be all zeros.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGPIPE, std::ptr::null(), &raw mut current);
        current.sa_sigaction
    }
}

/// Whether the program neither ignores nor handles the signal.
pub fn has_default_action() -> bool {
    action() == libc::SIG_DFL
}

fn take_owed() -> bool {
    OWED_TO.load(Relaxed) != 0 && OWED_TO.swap(0, SeqCst) == fork::pid()
}

/// A write to the program's stdout has failed with `EPIPE`.
pub fn owe() {
    static HAS_TIMER: PerProcess<AtomicBool> = PerProcess::new();
    if action() == libc::SIG_IGN {
        return;
    }
    OWED_TO.store(fork::pid(), SeqCst);
    let send_later = || {
        std::thread::sleep(WAIT_FOR_A_WAITER);
        HAS_TIMER.get().store(false, SeqCst);
        if take_owed() {
            send_to_process();
        }
    };
    if !HAS_TIMER.get().swap(true, SeqCst) && threads::spawn("gpulog-sigpipe", send_later).is_err() {
        HAS_TIMER.get().store(false, SeqCst);
    }
}

/// `false` if `/proc` does not say.
fn is_blocked_on_main_thread() -> bool {
    let status = files::read("/proc/self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let Some(mask) = status.lines().find_map(|line| line.strip_prefix("SigBlk:")) else { return false };
    u64::from_str_radix(mask.trim(), 16).is_ok_and(|mask| mask >> (libc::SIGPIPE - 1) & 1 != 0)
}

fn send_to_process() {
    // A main thread that blocks the signal would have survived its own write, even if another thread does not block it.
    if is_blocked_on_main_thread() {
        return;
    }
    if has_default_action() {
        clean_up();
    }
    // SAFETY: sending a signal has no precondition.
    unsafe { libc::kill(libc::getpid(), libc::SIGPIPE) };
}

/// Raises the signal on this thread if it is owed. The caller must hold no lock, since a handler may call `exit`.
pub fn raise_if_owed() {
    if threads::is_gpulogs_own() || !take_owed() {
        return;
    }
    if has_default_action() && !signals::is_blocked(libc::SIGPIPE) {
        clean_up();
    }
    // SAFETY: sending a signal has no precondition.
    unsafe { libc::raise(libc::SIGPIPE) };
}

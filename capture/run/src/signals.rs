//! Safe wrappers for sending signals, and for waiting on blocked ones.

use libc::{c_int, pid_t, sigset_t};
use std::ptr::null_mut;

/// A signal that this process has taken.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub signal: c_int,
    pub sender: Sender,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// A terminal or a timer, for example.
    Kernel,
    Process(pid_t),
}

pub fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: the set is emptied before it is used. The C library refuses the signals that it keeps for itself.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&raw mut set, signal));
        set
    }
}

fn receive(set: &sigset_t, timeout: Option<&libc::timespec>) -> Option<Received> {
    // SAFETY: it writes to a local that may be all zeros. `si_pid` only reads a number from it.
    unsafe {
        let mut about: libc::siginfo_t = std::mem::zeroed();
        let signal = libc::sigtimedwait(set, &raw mut about, timeout.map_or(std::ptr::null(), std::ptr::from_ref));
        let sender = if about.si_code > 0 { Sender::Kernel } else { Sender::Process(about.si_pid()) };
        (signal > 0).then_some(Received { signal, sender })
    }
}

/// `None` if the wait was interrupted.
pub fn wait_for(set: &sigset_t) -> Option<Received> {
    receive(set, None)
}

pub fn take_pending(set: &sigset_t) -> Option<Received> {
    receive(set, Some(&libc::timespec { tv_sec: 0, tv_nsec: 0 }))
}

pub fn pending() -> Vec<c_int> {
    let mut set = set_of([]);
    // SAFETY: the set is a local.
    unsafe {
        libc::sigpending(&raw mut set);
        (1..=libc::SIGRTMAX()).filter(|&signal| libc::sigismember(&raw const set, signal) == 1).collect()
    }
}

pub fn send(process: pid_t, signal: c_int) {
    // SAFETY: `kill` takes only numbers.
    unsafe { libc::kill(process, signal) };
}

pub fn restore_default_action(signal: c_int) {
    // SAFETY: no handler is installed, so none can run at a bad moment.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Raises a signal that this process blocks, and lets it take effect.
pub fn raise_unblocked(signal: c_int) {
    let alone = set_of([signal]);
    // SAFETY: the set is a local.
    unsafe {
        libc::raise(signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &raw const alone, null_mut());
        libc::sigprocmask(libc::SIG_BLOCK, &raw const alone, null_mut());
    }
}

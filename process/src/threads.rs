//! gpulog's own threads.

use super::stopwatch::{Stopwatch, TICK};
use super::{files, sanitizer, signals};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use std::cell::Cell;
use std::io;
use std::thread::{self, JoinHandle};
use std::time::Duration;

thread_local! {
    static IS_OWN: Cell<bool> = const { Cell::new(false) };
}

/// Whether gpulog started this thread.
pub(super) fn is_gpulogs_own() -> bool {
    IS_OWN.get()
}

fn start(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name(name.to_owned()).spawn(|| {
        IS_OWN.set(true);
        sanitizer::ignore_this_thread();
        body();
    })
}

/// A thread that takes none of the program's signals.
///
/// # Errors
/// The system has no thread to give.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    signals::with_signals_blocked(|| start(name, body))
}

/// For a user's code, which may raise a signal or start a program, and so keeps the caller's signals.
pub fn spawn_for_users_code(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    signals::with_write_signals_blocked(|| start(name, body))
}

/// How many processors this process may use.
pub fn cores() -> usize {
    // It reads the control group's files.
    files::sparing_stdio(thread::available_parallelism).map_or(1, usize::from)
}

/// A call that may never return, on a thread of its own.
#[derive(Debug)]
pub struct Background<T>(Receiver<T>);

impl<T: Send + 'static> Background<T> {
    /// With no thread to be had, it is a call that gives no result.
    pub fn start(call: impl FnOnce() -> T + Send + 'static) -> Background<T> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let _ = spawn("gpulog-wait", move || drop(sender.send(call())));
        Background(receiver)
    }

    /// Its result, once, if that comes within `limit`.
    pub fn wait(&self, limit: Duration) -> Result<T, RecvTimeoutError> {
        let mut waited = Stopwatch::start();
        loop {
            let left = limit.saturating_sub(waited.elapsed());
            match self.0.recv_timeout(left.min(TICK)) {
                Err(RecvTimeoutError::Timeout) if !left.is_zero() => {}
                result => return result,
            }
        }
    }
}

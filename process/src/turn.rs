//! Taking turns with other processes, any of which may be stopped in the middle of its own.

use super::stopwatch::Stopwatch;
use std::fs::{File, TryLockError};
use std::time::Duration;

/// An exclusive lock on a file or a folder.
#[derive(Debug)]
pub struct Turn(File);

impl Turn {
    /// `None` if another process has it for longer than `limit`, or the file system has no locks.
    pub fn within(file: &File, limit: Duration) -> Option<Turn> {
        let (file, mut waited) = (file.try_clone().ok()?, Stopwatch::start());
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if waited.elapsed() < limit => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                result => return result.ok().map(|()| Turn(file)),
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing would not do: a child that was forked meanwhile has the descriptor too.
        let _ = self.0.unlock();
    }
}

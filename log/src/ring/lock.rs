//! Telling other processes that a file's `Logger` lives.

use gpulog_process::files;
use memmap2::{Advice, MmapOptions, MmapRaw};
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::path::Path;

/// A `flock` that ends with this value or its process.
///
/// A mapping holds it, and no descriptor: a forked child would inherit that, and make a killed parent look alive.
#[derive(Debug)]
pub struct Lock {
    _map: MmapRaw,
}

impl Lock {
    /// Takes the lock of the file at `path`, and waits for it if need be.
    pub fn hold(path: &Path) -> io::Result<Lock> {
        let file = files::open(path, OpenOptions::new().read(true).write(true))?;
        file.lock()?;
        let map = MmapOptions::new().len(1).map_raw_read_only(&file)?;
        map.advise(Advice::DontFork)?;
        Ok(Lock { _map: map })
    }

    /// Whether anyone holds it; `None` on a file system that has no locks.
    pub(crate) fn is_held(file: &File) -> Option<bool> {
        match file.try_lock_shared() {
            Ok(()) => file.unlock().ok().map(|()| false),
            Err(TryLockError::WouldBlock) => Some(true),
            Err(TryLockError::Error(_)) => None,
        }
    }
}

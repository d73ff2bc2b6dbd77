//! Making a ring file, and removing or keeping it.

use super::lock::Lock;
use super::region::Region;
use gpulog_process::files::{self, Identity};
use gpulog_process::turn::Turn;
use memmap2::{Advice, MmapOptions};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

/// A new ring file. It is locked while this lives, which tells other processes that its `Logger` does.
///
/// It keeps no descriptor, since the program could close that and reuse the number.
#[derive(Debug)]
pub struct RingFile {
    path: PathBuf,
    identity: Identity,
    lock: Option<Lock>,
}

/// The room in a folder. While this lives, no other `Logger` that asks for it takes any, so ranks that start together
/// don't all count the same free bytes.
#[derive(Debug)]
pub struct Room {
    folder: File,
    _turn: Option<Turn>,
}

impl Room {
    /// Anyone may lock a shared folder, so after this long it goes on without.
    const TURN_TIMEOUT: Duration = Duration::from_secs(2);

    /// Waits for this process's turn at `folder`.
    pub fn of(folder: &Path) -> io::Result<Room> {
        let folder = files::open_with(|| File::open(folder))?;
        Ok(Room { _turn: Turn::within(&folder, Room::TURN_TIMEOUT), folder })
    }

    /// `None` if the file system names no size.
    pub fn free_bytes(&self) -> Option<u64> {
        files::free_bytes(&self.folder)
    }
}

impl RingFile {
    /// Creates `gpulog-PID-N.ring` in `folder`, with all its space, and maps it.
    pub fn create(folder: &Path, bytes: u64) -> io::Result<(RingFile, Region)> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let folder = std::path::absolute(folder)?;
        let (path, file) = loop {
            let path = folder.join(format!("gpulog-{}-{}.ring", std::process::id(), NEXT.fetch_add(1, Relaxed)));
            match files::open(&path, OpenOptions::new().read(true).write(true).create_new(true).mode(0o600)) {
                // An earlier process with this ID left it, and it is evidence.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => break (path, file?),
            }
        };
        let mut ring = RingFile { path, identity: Identity::of(&file)?, lock: None };
        match ring.map(&file, bytes) {
            Ok(region) => Ok((ring, region)),
            Err(error) => {
                ring.remove();
                Err(error)
            }
        }
    }

    fn map(&mut self, file: &File, bytes: u64) -> io::Result<Region> {
        self.lock = Some(Lock::hold(&self.path)?);
        // Up front: a store to a page that a full folder can't supply would kill the process.
        loop {
            // SAFETY: a system call on an open descriptor.
            match files::without_sigxfsz(|| unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, bytes as libc::off_t) })
            {
                0 => break,
                libc::EINTR => {}
                code => return Err(io::Error::from_raw_os_error(code)),
            }
        }
        let map = MmapOptions::new().populate().map_raw(file)?;
        // A forked child then can't write to it, even by accident.
        map.advise(Advice::DontFork)?;
        Ok(Region::new(map))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes it. It may be gone already, which is as good.
    pub fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }

    /// Gives back the pages that were never written, since a kept file holds memory until someone cleans up.
    /// Nothing may write to it any more.
    pub fn shrink(&self, region: &Region) {
        const CHUNK: u64 = 64 << 10;
        let Ok(file) = self.identity.reopen(&self.path) else { return };
        for start in (0..region.bytes() / CHUNK).map(|chunk| chunk * CHUNK) {
            if (start..start + CHUNK).step_by(8).all(|offset| region.get(offset) == 0) {
                // If it fails, the zeros stay where they are.
                let _ = files::punch_hole(&file, start..start + CHUNK);
            }
        }
    }
}

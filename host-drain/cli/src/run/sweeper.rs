//! Giving back the memory of rings whose processes have ended, while the run goes on.

use super::ending::has_more_to_say;
use gpulog_capture::journal::{Journal, Topic};
use gpulog_log::postmortem::pulse;
use gpulog_log::{Postmortem, postmortem};
use std::collections::HashMap;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub const SWEEP_EVERY: Duration = Duration::from_millis(250);
/// A launcher can take this long to end after its worker has failed, and the run's verdict then wants the ring.
const LAUNCHER_GRACE: Duration = Duration::from_secs(60);
const PAGE_BYTES: usize = 4_096;

/// What becomes of a ring that has nothing more to say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CleanRings {
    /// That process's own rings stay, since nobody knows how it has ended.
    AreRemoved { but_those_of: u32 },
    /// Until the run has moved on: it has made another ring, or [`LAUNCHER_GRACE`] has passed.
    AwaitTheVerdict,
}

enum Swept {
    /// Its process has ended cleanly, and it has been shrunk.
    Clean { since: Instant, rings_then: usize },
    /// It is removed, or shrunk and kept.
    Done,
}

pub struct Sweeper<'a> {
    journal: &'a Journal,
    clean_rings: CleanRings,
    swept: HashMap<PathBuf, Swept>,
}

impl Sweeper<'_> {
    pub fn new(journal: &Journal, clean_rings: CleanRings) -> Sweeper<'_> {
        Sweeper { journal, clean_rings, swept: HashMap::new() }
    }

    pub fn sweep(&mut self) {
        let rings = self.journal.read(Topic::Ring);
        for ring in &rings {
            if !self.swept.contains_key(ring) {
                let Some(swept) = self.first_look(ring, rings.len()) else { continue };
                self.swept.insert(ring.clone(), swept);
            }
            let Some(swept) = self.swept.get_mut(ring) else { continue };
            let Swept::Clean { since, rings_then } = *swept else { continue };
            let has_moved_on = rings.len() > rings_then || since.elapsed() >= LAUNCHER_GRACE;
            if has_moved_on || self.clean_rings != CleanRings::AwaitTheVerdict {
                let _ = fs::remove_file(ring);
                *swept = Swept::Done;
            }
        }
    }

    /// `None` while its process may still write to it.
    fn first_look(&self, ring: &Path, rings_now: usize) -> Option<Swept> {
        let Ok(file) = File::open(ring) else { return Some(Swept::Done) };
        // This is much cheaper than reading the ring.
        if matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) || pulse::owner(ring).is_some() {
            return None;
        }
        let Ok(log) = Postmortem::open(ring) else { return Some(Swept::Done) };
        shrink(&log);
        let pid = log.origin().pid;
        // A process that has only ended its context, or called `exec`, may yet fail.
        if has_more_to_say(&log)
            || !has_ended(pid)
            || self.clean_rings == (CleanRings::AreRemoved { but_those_of: pid })
        {
            return Some(Swept::Done);
        }
        Some(Swept::Clean { since: Instant::now(), rings_then: rings_now })
    }
}

/// Also true of a zombie.
pub fn has_ended(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Gives back a ring's pages that hold only zeros, unless its `Logger` lives. The file reads the same afterwards.
pub fn shrink(log: &Postmortem) {
    if !postmortem::is_in_use(log) && pulse::owner(log.path()).is_none() {
        // If it fails, the zeros stay where they are.
        let _ = OpenOptions::new().read(true).write(true).open(log.path()).and_then(|file| punch_zero_pages(&file));
    }
}

fn punch_zero_pages(file: &File) -> io::Result<()> {
    let (mut chunk, mut offset, mut zeros_from) = (vec![0; 64 * PAGE_BYTES], 0, 0);
    loop {
        let length = file.read_at(&mut chunk, offset)?;
        if length == 0 {
            return punch_hole(file, zeros_from, offset);
        }
        for page in chunk[..length].chunks(PAGE_BYTES) {
            let end = offset + page.len() as u64;
            if *page != [0; PAGE_BYTES][..page.len()] {
                punch_hole(file, zeros_from, offset)?;
                zeros_from = end;
            }
            offset = end;
        }
    }
}

fn punch_hole(file: &File, start: u64, end: u64) -> io::Result<()> {
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    // SAFETY: a system call on an open descriptor.
    if start < end && unsafe { libc::fallocate(file.as_raw_fd(), mode, start as i64, (end - start) as i64) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

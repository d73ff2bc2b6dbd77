//! Giving back the memory of rings whose processes have ended, while the run goes on.

use crate::rings::{has_ended, has_more_to_say, shrink};
use gpulog_capture::journal::{Journal, Topic};
use gpulog_log::Postmortem;
use gpulog_log::postmortem::pulse;
use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub const SWEEP_EVERY: Duration = Duration::from_millis(250);
/// A launcher can take this long to end after its worker has failed, and the run's verdict then wants the ring.
const LAUNCHER_GRACE: Duration = Duration::from_secs(60);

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

//! What became of the process that wrote a file.

use crate::ring::lock::Lock;
use gpulog_protocol::file;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

/// What became of the process that wrote a ring file or a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Its `Logger` is alive.
    Running,
    /// It dropped its `Logger`, or called `exit`.
    Exited,
    /// A kernel trapped or faulted. The process may live on.
    Faulted,
    /// It ended without closing its log: by a signal, or with its machine.
    Killed,
    /// Its `Logger` ended while a kernel was still running.
    Abandoned,
    /// The file can't tell, as when a recording filled its disk.
    Unknown,
}

impl State {
    /// The name that JSON uses.
    pub const fn as_str(self) -> &'static str {
        match self {
            State::Running => "running",
            State::Exited => "exited",
            State::Faulted => "faulted",
            State::Killed => "killed",
            State::Abandoned => "abandoned",
            State::Unknown => "unknown",
        }
    }

    /// From a ring file's word, and whether its `Logger` lives.
    pub(crate) fn of_ring(word: u64, alive: Option<bool>) -> State {
        match (word, alive) {
            (file::STATE_FAULTED, _) => State::Faulted,
            (file::STATE_EXITED, _) => State::Exited,
            (file::STATE_ABANDONED, _) => State::Abandoned,
            (_, Some(true)) => State::Running,
            (file::STATE_RUNNING, Some(false)) => State::Killed,
            _ => State::Unknown,
        }
    }
}

/// Whether the `Logger` that started at `created` lives. A copy of its file has no lock, so the process is asked too.
pub(crate) fn is_alive(log: &File, pid: u32, created: u64) -> Option<bool> {
    let locked = Lock::is_held(log);
    if locked != Some(true) && maps_ring(pid, created) { Some(true) } else { locked }
}

fn maps_ring(pid: u32, created: u64) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let is_it = |path: &str| {
        let mut word = [0; 8];
        File::open(path).and_then(|ring| ring.read_exact_at(&mut word, file::CREATED)).is_ok()
            && u64::from_le_bytes(word) == created
    };
    let maps = String::from_utf8_lossy(&maps);
    maps.lines().filter(|line| line.ends_with(".ring")).filter_map(|line| Some(&line[line.find('/')?..])).any(is_it)
}

//! What became of the process that wrote a file.

use gpulog_protocol::file;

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
}

/// The state that a ring file's word stands for, given whether its `Logger` lives.
pub fn of_ring(word: u64, alive: Option<bool>) -> State {
    match (word, alive) {
        (file::STATE_FAULTED, _) => State::Faulted,
        (file::STATE_EXITED, _) => State::Exited,
        (file::STATE_ABANDONED, _) => State::Abandoned,
        (_, Some(true)) => State::Running,
        (file::STATE_RUNNING, Some(false)) => State::Killed,
        _ => State::Unknown,
    }
}

//! What became of the process that wrote a file.

use gpulog_protocol::file;

/// The state of the process that wrote a ring file or a recording: still running, or how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// The process's `Logger` is still running.
    Running,
    /// The process dropped its `Logger`, or called `exit`.
    Exited,
    /// A kernel trapped or faulted. The process may still be running.
    Faulted,
    /// The process ended without closing its log, because a signal killed it or its machine went down.
    Killed,
    /// The process's `Logger` ended while a kernel was still running.
    Abandoned,
    /// The file does not show the state, for example because the disk filled up during a recording.
    Unknown,
}

impl State {
    /// Returns the name of this state in JSON output, such as `running`.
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

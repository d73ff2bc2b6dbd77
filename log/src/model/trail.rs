//! A context's latest launches, and how far each has come. Only `gpulog run` knows them.

pub use gpulog_protocol::trail::{Operation, Traits};
use std::sync::{Arc, OnceLock};

/// The launches as of one moment.
#[derive(Debug, Default)]
pub struct Trail {
    /// Oldest first.
    pub launches: Vec<Launch>,
    /// Whether a launch may be running that is no candidate here.
    pub has_gaps: bool,
    /// How the candidates were found.
    pub basis: Basis,
}

/// What a trail's candidates rest on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Basis {
    /// Where each stream has stopped.
    #[default]
    Exact,
    /// Where each stream stood at this time, in nanoseconds since 1970.
    SeenAt(u64),
    /// A stream was not seen standing, so any of its unfinished launches may have been running.
    Unseen,
    /// The kernel that a core dump names. With no candidate, the dump names none of these launches.
    CoreDump,
}

/// One launch of a kernel or a graph, or a copy or a memset.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Its place among its context's launches, from one. It is not the number that messages have.
    pub number: u64,
    /// When it was asked for, in nanoseconds since 1970.
    pub time: u64,
    /// The driver's ID for its stream.
    pub stream: u32,
    /// What it runs.
    pub kernels: Arc<Kernels>,
    /// The line of a script that asked for it; empty if none was looked for.
    pub caller: Arc<str>,
    /// What else is known of it.
    pub traits: Traits,
    /// Zeros for a graph, or if unknown.
    pub grid: [u32; 3],
    /// Likewise.
    pub block: [u32; 3],
    /// How far it has come.
    pub progress: Progress,
}

/// How far a launch has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It has ended well.
    Finished,
    /// It has not, and no launch of its stream is known to hold it up.
    Candidate,
    /// It waits behind another launch.
    Queued,
    /// It has no marker.
    Unknown,
}

/// The kernel of a launch, or those of a graph.
#[derive(Debug)]
pub struct Kernels {
    /// One a line. An empty line stands for any that are unknown.
    pub symbols: Box<str>,
    /// Those as people read them, once they were asked for.
    pub(crate) names: OnceLock<Vec<String>>,
}

impl Kernels {
    pub(crate) fn new(symbols: &str) -> Arc<Kernels> {
        Arc::new(Kernels { symbols: symbols.into(), names: OnceLock::new() })
    }

    /// Whether it has any beside those that it names.
    pub fn has_unknown(&self) -> bool {
        self.symbols.split('\n').any(str::is_empty)
    }
}

impl Launch {
    /// Whether it is a graph's.
    pub fn is_graph(&self) -> bool {
        self.traits.operation == Operation::Graph
    }

    /// Whether it runs no kernel, and only moves or sets memory.
    pub fn is_transfer(&self) -> bool {
        matches!(self.traits.operation, Operation::Copy | Operation::Memset)
    }
}

impl Progress {
    /// The name that JSON uses.
    pub const fn as_str(self) -> &'static str {
        match self {
            Progress::Finished => "finished",
            Progress::Candidate => "candidate",
            Progress::Queued => "queued",
            Progress::Unknown => "unknown",
        }
    }
}

impl Trail {
    /// The launches that may be running.
    pub fn candidates(&self) -> impl Iterator<Item = &Launch> {
        self.launches.iter().filter(|launch| launch.progress == Progress::Candidate)
    }

    /// The one candidate that `could_be` the cause, if it is certain that there is no other.
    pub fn sole_candidate(&self, could_be: impl Fn(&Launch) -> bool) -> Option<&Launch> {
        let mut candidates = self.candidates().filter(|launch| could_be(launch));
        candidates.next().filter(|_| !self.has_gaps && candidates.next().is_none())
    }
}

//! A context's latest launches, and how far each has come. Only `gpulog run` knows them.
//!
//! Recordings hold these types as they are: the numbers in `#[n(..)]` are part of that format, and never change.

use super::call::Call;
use super::graph::GraphProgress;
use super::kernel_log::Xid;
use minicbor::{Decode, Encode};
use std::collections::BTreeMap;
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
    /// More about the first [`MAX_DETAILS`] candidates, by their numbers.
    pub details: BTreeMap<u64, LaunchDetails>,
    /// What the kernel log says of the fault that has ended the context.
    pub xid: Option<Xid>,
    /// Whether the driver was told to dump core after a fault.
    pub dumps_core: bool,
}

/// The most launches of which a trail has details.
pub const MAX_DETAILS: usize = 64;

/// What a report says of a candidate, beside its kernel and its size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct LaunchDetails {
    /// The call that made the launch.
    #[n(0)]
    pub call: Call,
    /// For a graph whose nodes were followed.
    #[n(1)]
    pub graph: Option<GraphProgress>,
}

/// What a trail's candidates rest on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub enum Basis {
    /// Where each stream has stopped.
    #[default]
    #[n(0)]
    Exact,
    /// Where each stream stood at this time, in nanoseconds since 1970.
    #[n(1)]
    SeenAt(#[n(0)] u64),
    /// A stream was not seen standing, so any of its unfinished launches may have been running.
    #[n(2)]
    Unseen,
    /// The kernel that a core dump names. With no candidate, the dump names none of these launches.
    #[n(3)]
    CoreDump,
}

/// One launch of a kernel or a graph, or a copy or a memset.
///
/// The parameters say how it holds its two texts. A reader has the texts themselves; a file has a [`StoredLaunch`].
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Launch<K = Arc<Kernels>, C = Arc<str>> {
    /// Its place among its context's launches, from one. It is not the number that messages have.
    #[n(0)]
    pub number: u64,
    /// When the call was made, in nanoseconds since 1970.
    #[n(1)]
    pub time: u64,
    /// The low half of the driver's ID for its stream.
    #[n(2)]
    pub stream: u32,
    /// Its kernels' symbols, one a line. An empty line stands for any that are unknown.
    #[n(3)]
    pub kernels: K,
    /// The line of a script that made the call; empty if none was looked for.
    #[n(4)]
    pub caller: C,
    /// What else is known of it.
    #[n(5)]
    pub traits: Traits,
    /// The grid's size; zeros for a graph, or if unknown. `y` and `z` are below 65,536.
    #[n(6)]
    pub grid: [u32; 3],
    /// The block's size; zeros for a graph, or if unknown. All three are below 65,536.
    #[n(7)]
    pub block: [u32; 3],
    /// How far it has come. A ring file does not store this: its reader works it out from the streams.
    #[n(8)]
    pub progress: Progress,
}

/// A launch as a file holds it, with numbers for its texts.
pub type StoredLaunch = Launch<Text, Text>;

/// The number of a text in a file. In a ring file the default is the empty text, which also stands for any that found
/// no room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Text(#[n(0)] pub u32);

/// What a call has put in a stream. All of these count as launches, since all can fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum Operation {
    /// A kernel.
    #[default]
    #[n(0)]
    Kernel,
    /// A graph.
    #[n(1)]
    Graph,
    /// A copy.
    #[n(2)]
    Copy,
    /// A memset, or a store of one word.
    #[n(3)]
    Memset,
}

/// What is known of a launch beside its kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Traits {
    /// What it is.
    #[n(0)]
    pub operation: Operation,
    /// Whether it has an assertion that gpulog would report.
    #[n(1)]
    pub can_fail: bool,
    /// Whether its kernels may launch others, which the host does not see.
    #[n(2)]
    pub launches_others: bool,
    /// Whether it belongs to another context, which has shared this one's fault.
    #[n(3)]
    pub is_foreign: bool,
}

/// How far a launch has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Progress {
    /// It has ended well.
    #[n(0)]
    Finished,
    /// It has not, and no launch of its stream is known to hold it up.
    #[n(1)]
    Candidate,
    /// It waits behind another launch.
    #[n(2)]
    Queued,
    /// It has no marker.
    #[default]
    #[n(3)]
    Unknown,
}

/// The kernel of a launch, or those of a graph.
#[derive(Debug)]
pub struct Kernels {
    /// One a line. An empty line stands for any that are unknown.
    pub symbols: Box<str>,
    /// The demangled names, once they were asked for.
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

impl<K, C> Launch<K, C> {
    /// The same launch, with its texts held in another way.
    pub fn with_texts<NewK, NewC>(&self, kernels: NewK, caller: NewC) -> Launch<NewK, NewC> {
        let &Launch { number, time, stream, kernels: _, caller: _, traits, grid, block, progress } = self;
        Launch { number, time, stream, kernels, caller, traits, grid, block, progress }
    }

    /// Whether it is a graph's.
    pub fn is_graph(&self) -> bool {
        self.traits.operation == Operation::Graph
    }

    /// Whether it runs no kernel, and only moves or sets memory.
    pub(crate) fn is_transfer(&self) -> bool {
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
        match (candidates.next(), candidates.next()) {
            (only, None) if !self.has_gaps => only,
            _ => None,
        }
    }
}

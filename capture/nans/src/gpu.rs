//! What the watcher needs of a GPU.

use crate::elements::{Counts, Elements};

/// The most tensors in one scan, and the most dimensions of each.
pub const MAX_OPERANDS: usize = 32;
pub const MAX_DIMENSIONS: usize = 4;

/// Why scans can't go on.
#[derive(Clone, Debug)]
pub enum Failure {
    /// The context has ended or faulted, which needs no word of `--nans`.
    Ended,
    /// What to tell the user.
    Other(String),
}

/// Where PyTorch puts this thread's work for one GPU.
#[derive(Clone, Copy, Debug)]
pub struct Queue {
    /// The stream's address.
    pub stream: usize,
    /// Scans that can run at the same time have different ones.
    pub scratch: u16,
    pub capture: Option<Capture>,
}

/// The part that a stream has in the capture of a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    /// It was the first to have an operator.
    Main,
    /// The program has to join its work to the main stream, and may have done so already.
    Side,
}

/// A tensor in a scan.
pub struct Target<'a> {
    pub elements: &'a Elements,
    pub wants_zeros: bool,
}

/// What a scan says of one of its tensors. A scan's findings follow each other.
#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub scan: u64,
    pub operand: usize,
    pub counts: Counts,
    pub is_last: bool,
}

/// See the module. No method waits for a kernel.
pub trait Gpu: Send + Sync {
    /// `None` if the stream takes no work, as after a capture has failed.
    fn queue(&self) -> Result<Option<Queue>, Failure>;

    /// Starts a scan of the first `results` targets. If one of them is not finite, it reads the others too, and gives
    /// a finding for each target that has anything. A scan whose ID `history::announces` accepts gives a
    /// finding for its first target in any case.
    ///
    /// # Safety
    /// The targets must be in this GPU's memory, and stay allocated until the queue's earlier work has run.
    unsafe fn scan(&self, queue: Queue, id: u64, targets: &[Target<'_>], results: usize) -> Result<(), Failure>;

    /// The oldest finding that has not been taken.
    fn take_finding(&self) -> Result<Option<Finding>, Failure>;
}

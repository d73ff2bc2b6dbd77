//! How far the spilling of one queue has come. The queue keeps this under its lock.

use gpulog_process::stopwatch::Stopwatch;

/// See the module.
#[derive(Debug, Default)]
pub(crate) struct Spill {
    pub(crate) has_thread: bool,
    /// The entries at the queue's front that the thread has dealt with.
    pub(crate) passed: usize,
    /// Whether the consumer has taken an entry that the thread is writing.
    pub(super) is_overtaken: bool,
    /// Why the disk takes no more, until a write succeeds again.
    pub(crate) refusal: Option<String>,
    /// For how long the drain has waited for room since its last batch.
    pub(crate) awaited: Option<Stopwatch>,
}

impl Spill {
    /// The consumer has taken the queue's first entry.
    pub(crate) fn note_taken(&mut self) {
        match self.passed {
            0 => self.is_overtaken = true,
            _ => self.passed -= 1,
        }
    }

    /// The consumer has put so many entries that are not to be spilled again at the queue's front.
    pub(crate) fn note_put_back(&mut self, entries: usize) {
        self.passed += entries;
    }

    /// The drain has queued a batch.
    pub(crate) fn note_queued(&mut self) {
        self.awaited = None;
    }
}

//! The thread that moves a slow consumer's messages to disk. It holds no lock while it writes, so the drain never
//! blocks on the disk.

use super::chunk::{self, Chunk};
use super::store::Store;
use crate::delivery::outlet::Outlet;
use crate::delivery::queue::{Entry, Queue};
use gpulog_process::stopwatch::Stopwatch;
use gpulog_process::threads;
use std::sync::Arc;
use std::time::Duration;

/// A queue that takes less memory than this stays off the disk.
const SPILL_ABOVE: usize = 16 << 20;
/// The memory that the entries of one chunk take, about.
const CHUNK_BYTES: usize = 1 << 20;
/// How often the thread tries a full disk again, and looks whether its consumer is gone.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// The longest that the drain waits for the disk before it queues one more batch. Kernels give up when no room is freed
/// for 2 s, and a busy disk can stand still for longer.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
/// Once those batches have brought the queue to this size, the disk counts as too slow.
const MOST_QUEUED: usize = 56 << 20;

/// How the spilling of a queue stands.
#[derive(Debug, Default)]
pub(crate) struct Spill {
    has_thread: bool,
    /// The entries at the queue's front that the thread has dealt with.
    passed: usize,
    /// Whether the consumer has taken an entry that the thread is writing.
    is_overtaken: bool,
    /// Why the disk takes no more, until a write succeeds again.
    pub(crate) refusal: Option<String>,
    /// For how long the drain has waited for room since its last batch.
    awaited: Option<Stopwatch>,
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

/// For a full queue in which the thread is making room: whether the drain is to go on waiting for that.
pub(crate) fn is_to_be_awaited(queue: &mut Queue) -> bool {
    if queue.spill.awaited.get_or_insert_with(Stopwatch::start).elapsed() < LONGEST_WAIT {
        return true;
    }
    if queue.bytes < MOST_QUEUED {
        return false;
    }
    queue.spill.refusal = Some("the disk is too slow".to_owned());
    true
}

/// Whether the thread has anything left to move.
pub(crate) fn has_unspilled(queue: &Queue) -> bool {
    queue.spill.passed < queue.entries.len()
}

fn has_work(queue: &Queue) -> bool {
    queue.lags && queue.bytes >= SPILL_ABOVE && has_unspilled(queue)
}

/// Starts the thread, if the queue needs one and has none.
pub(crate) fn start_if_needed(outlet: &Arc<Outlet>, queue: &mut Queue) {
    if queue.spill.has_thread || !has_work(queue) || queue.closed || outlet.is_abandoned() {
        return;
    }
    let outlet = Arc::clone(outlet);
    match threads::spawn("gpulog-spill", move || run(&outlet)) {
        Ok(_) => queue.spill.has_thread = true,
        Err(error) => queue.spill.refusal = Some(format!("there is no thread to write it: {error}")),
    }
}

fn run(outlet: &Outlet) {
    let mut store = outlet.store.clone();
    loop {
        let mut queue = outlet.await_change(LOOK_EVERY, has_work);
        if !queue.lags || queue.closed || outlet.is_abandoned() {
            (queue.spill.has_thread, queue.spill.refusal, queue.spill.awaited) = (false, None, None);
            return;
        }
        let entries = next_entries(&mut queue);
        drop(queue);
        if !entries.is_empty() && !spill(outlet, &entries, &mut store) {
            std::thread::sleep(LOOK_EVERY);
        }
    }
}

/// Copies of the oldest entries that are still to be spilled, for one chunk.
fn next_entries(queue: &mut Queue) -> Vec<Entry> {
    if !has_work(queue) {
        return Vec::new();
    }
    let Queue { entries, spill, .. } = queue;
    spill.passed += entries.range(spill.passed..).take_while(|entry| !chunk::can_hold(entry)).count();
    spill.is_overtaken = false;
    let (mut copies, mut bytes) = (Vec::new(), 0);
    for entry in entries.range(spill.passed..) {
        if bytes >= CHUNK_BYTES || !chunk::can_hold(entry) {
            break;
        }
        bytes += entry.weight;
        copies.push(entry.clone());
    }
    copies
}

/// Writes the entries, and replaces them in the queue. Returns whether the disk took them.
fn spill(outlet: &Outlet, entries: &[Entry], store: &mut Store) -> bool {
    let written = Chunk::write(entries, store);
    let mut queue = outlet.lock();
    queue.spill.refusal = written.as_ref().err().cloned();
    if let Ok(chunk) = &written
        && !queue.spill.is_overtaken
        && !queue.broken
    {
        let first = queue.spill.passed;
        queue.replace(first..first + entries.len(), chunk.clone());
        queue.spill.passed += 1;
    }
    written.is_ok()
}

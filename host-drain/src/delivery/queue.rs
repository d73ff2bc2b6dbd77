//! What an outlet holds under its lock: the entries, and the consumer's account.

use super::spill::chunk::Chunk;
use super::spill::progress::Spill;
use gpulog_log::model::batch::{Batch, BatchExt};
use gpulog_log::model::event::{Event, LossCause, Lost, LostExt};
use gpulog_log::model::origin::Origin;
use gpulog_log::model::records::Records;
use gpulog_process::stopwatch::Stopwatch;
use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// More than there are causes of loss.
const LOSSES_SEARCHED: usize = 8;
/// A queue that takes less memory than this stays off the disk.
const SPILL_ABOVE: usize = 16 << 20;
/// The longest that the drain waits for the disk before it queues one more batch. Kernels give up when no room is freed
/// for 2 s, and a busy disk can stand still for longer.
const LONGEST_WAIT_FOR_DISK: Duration = Duration::from_millis(250);
/// Once those batches have brought the queue to this size, the disk counts as too slow.
const MOST_QUEUED: usize = 56 << 20;

/// What a consumer is to do next.
#[derive(Clone, Debug)]
pub(crate) enum Task {
    Write(Batch),
    Flush,
}

/// What an entry holds.
#[derive(Clone, Debug)]
pub(super) enum Item {
    Task(Task),
    /// Several tasks, which are on disk.
    Spilled(Arc<Chunk>),
}

/// Something queued.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(super) item: Item,
    pub(super) messages: u64,
    /// The memory that it takes.
    pub(super) weight: usize,
    /// Where its messages stand in the ring; empty for other events.
    pub(super) span: Range<u64>,
}

impl Entry {
    /// The records that take `span` of the ring.
    pub(crate) fn of_records(records: Arc<Records>, span: Range<u64>) -> Entry {
        let (messages, weight) = (records.messages, records.weight() + size_of::<Entry>());
        Entry { item: Item::Task(Task::Write(Batch::of_records(records))), messages, weight, span }
    }

    pub(crate) fn of_event(event: Event) -> Entry {
        let weight = if matches!(event, Event::Error(_)) { 32 << 10 } else { 256 };
        Entry { item: Item::Task(Task::Write(Batch::starting_with(event))), messages: 0, weight, span: 0..0 }
    }

    pub(super) fn of_flush() -> Entry {
        Entry { item: Item::Task(Task::Flush), messages: 0, weight: size_of::<Entry>(), span: 0..0 }
    }

    pub(super) fn start(&self) -> Option<u64> {
        (self.messages != 0).then_some(self.span.start)
    }

    pub(super) fn cells(&self) -> u64 {
        self.span.end - self.span.start
    }
}

/// How far an output is to get.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Goal {
    /// It has served the flush of this number.
    Flushed(u64),
    /// The same, or it is stuck.
    FlushedOrStuck(u64),
    /// It has nothing left to do.
    Idle,
    /// It was closed, and has been dropped.
    Ended,
}

/// The stages of a write to C's `stdout` that the console leaves to one of the program's threads.
#[derive(Debug, Default)]
pub(super) enum Delegated {
    #[default]
    Nothing,
    Asked(Vec<u8>),
    Done(io::Result<()>),
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    pub(super) entries: VecDeque<Entry>,
    /// The weight and the ring's cells of those.
    pub(super) bytes: usize,
    pub(super) cells: u64,
    /// For each entry that is taken and not finished, oldest first, where its messages start.
    pub(super) in_hand: VecDeque<Option<u64>>,
    /// Not waited for until it has caught up.
    pub(super) stuck: bool,
    /// Too slow to keep kernels waiting, or stuck. Until it has caught up, the disk takes what it does not.
    pub(super) lags: bool,
    /// The cells by which the ring may be freed ahead of the oldest message that it has not written.
    pub(super) lead: u64,
    pub(super) spill: Spill,
    /// Whether a notice has said why the disk did not prevent a loss.
    pub(super) has_explained_loss: bool,
    /// A write that the console has left to a thread that waits for it.
    pub(super) delegated: Delegated,
    /// Whether anything was queued since the last request to flush.
    pub(super) unflushed: bool,
    pub(super) flushes_asked: u64,
    pub(super) flushes_served: u64,
    pub(super) closed: bool,
    pub(super) ended: bool,
    /// Its output has failed, and gets nothing more.
    pub(super) broken: bool,
    /// A notice about its output, until that has been sent.
    pub(super) report: Option<String>,
    pub(super) offered: u64,
    pub(super) missed: u64,
    /// Those of the missed that a `Lost` has told the output of.
    pub(super) told: u64,
    /// Errors and notices for which there was no room, and of which it has not been told.
    pub(super) left_out: u64,
    /// A subscriber has found nothing, and is to be woken.
    pub(super) wants_waking: bool,
}

impl Queue {
    pub(super) fn append(&mut self, entry: Entry) {
        (self.bytes, self.cells) = (self.bytes + entry.weight, self.cells + entry.cells());
        self.unflushed = matches!(entry.item, Item::Task(Task::Write(_)));
        self.entries.push_back(entry);
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        let entry = self.entries.pop_front()?;
        (self.bytes, self.cells) = (self.bytes - entry.weight, self.cells - entry.cells());
        self.spill.note_taken();
        Some(entry)
    }

    /// Replaces consecutive entries by the chunk that holds them.
    pub(super) fn replace(&mut self, indices: Range<usize>, chunk: Entry) {
        self.bytes += chunk.weight;
        for entry in self.entries.drain(indices.clone()) {
            (self.bytes, self.cells) = (self.bytes - entry.weight, self.cells - entry.cells());
        }
        self.entries.insert(indices.start, chunk);
    }

    /// Replaces the first entry, a chunk, by the entries that it held.
    pub(super) fn put_back(&mut self, entries: Vec<Entry>) {
        self.pop();
        self.spill.note_put_back(entries.len());
        for entry in entries.into_iter().rev() {
            (self.bytes, self.cells) = (self.bytes + entry.weight, self.cells + entry.cells());
            self.entries.push_front(entry);
        }
    }

    /// A consumer that has caught up is waited for again.
    pub(super) fn forgive_if_idle(&mut self) {
        if self.is_idle() {
            (self.stuck, self.lags, self.lead) = (false, false, 0);
        }
    }

    /// Queues a loss, or adds it to one of the same cause that ends the queue.
    pub(super) fn append_loss(&mut self, lost: Lost) {
        let last = self.entries.iter_mut().rev().filter(|entry| !matches!(entry.item, Item::Task(Task::Flush)));
        // Past losses of other causes, so that a queue that stays full stops growing.
        let mut losses = last.take(LOSSES_SEARCHED).map_while(|entry| match &mut entry.item {
            Item::Task(Task::Write(batch)) => batch.lost_mut(),
            _ => None,
        });
        match losses.find(|last| last.cause == lost.cause) {
            Some(last) => last.add(&lost),
            None => self.append(Entry::of_event(Event::Lost(lost))),
        }
    }

    pub(super) fn miss(&mut self, messages: u64, origin: &Arc<Origin>) {
        self.missed += messages;
        self.append_loss(Lost::exactly(messages, LossCause::Slow, origin));
    }

    pub(super) fn ask_flush(&mut self) {
        if self.unflushed && !self.closed && !self.broken {
            self.flushes_asked += 1;
            self.append(Entry::of_flush());
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.entries.is_empty() && self.in_hand.is_empty()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.closed || !self.entries.is_empty()
    }

    pub(super) fn has_reached(&self, goal: Goal) -> bool {
        match goal {
            Goal::Flushed(request) => self.flushes_served >= request || self.broken,
            Goal::FlushedOrStuck(request) => self.stuck || self.has_reached(Goal::Flushed(request)),
            Goal::Idle => self.is_idle(),
            Goal::Ended => self.ended,
        }
    }
}

/// Spilling.
impl Queue {
    fn has_unspilled(&self) -> bool {
        self.spill.passed < self.entries.len()
    }

    pub(super) fn should_spill(&self) -> bool {
        self.lags && self.bytes >= SPILL_ABOVE && self.has_unspilled()
    }

    pub(super) fn needs_spill_thread(&self) -> bool {
        self.should_spill() && !self.spill.has_thread && !self.closed
    }

    /// Whether the disk will make room in a full queue.
    pub(super) fn can_spill(&self) -> bool {
        self.lags && !self.closed && self.spill.refusal.is_none() && self.has_unspilled()
    }

    /// For a full queue that can spill: whether the drain is to go on waiting for room.
    pub(super) fn keeps_waiting_for_disk(&mut self) -> bool {
        if self.spill.awaited.get_or_insert_with(Stopwatch::start).elapsed() < LONGEST_WAIT_FOR_DISK {
            return true;
        }
        if self.bytes < MOST_QUEUED {
            return false;
        }
        self.spill.refusal = Some("the disk is too slow".to_owned());
        true
    }
}

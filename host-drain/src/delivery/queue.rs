//! What an outlet holds under its lock: the entries, and the consumer's account.

use crate::model::batch::Batch;
use crate::model::event::{Event, LossCause, Lost};
use crate::model::origin::Origin;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

/// More than there are causes of loss.
const LOSSES_SEARCHED: usize = 8;

/// What a consumer is to do next.
#[derive(Clone, Debug)]
pub(crate) enum Task {
    Write(Batch),
    Flush,
}

/// Something queued.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(super) task: Task,
    pub(super) messages: u64,
    /// The memory that it takes.
    pub(super) weight: usize,
    /// Where its messages stand in the ring; empty for other events.
    pub(super) span: Range<u64>,
}

impl Entry {
    pub(crate) fn of_messages(batch: Batch, messages: u64, bytes: usize, span: Range<u64>) -> Entry {
        Entry { task: Task::Write(batch), messages, weight: bytes + size_of::<Entry>(), span }
    }

    pub(crate) fn of_event(event: Event) -> Entry {
        let weight = if matches!(event, Event::Error(_)) { 32 << 10 } else { 256 };
        Entry { task: Task::Write(Batch { first: event }), messages: 0, weight, span: 0..0 }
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
        self.unflushed = matches!(entry.task, Task::Write(_));
        self.entries.push_back(entry);
    }

    /// Queues a loss, or adds it to one of the same cause that ends the queue.
    pub(super) fn append_loss(&mut self, lost: Lost) {
        let events = self.entries.iter_mut().rev().filter_map(|entry| match &mut entry.task {
            Task::Write(batch) => Some(&mut batch.first),
            Task::Flush => None,
        });
        // Past losses of other causes, so that a queue that stays full stops growing.
        let mut losses = events
            .map_while(|event| if let Event::Lost(lost) = event { Some(lost) } else { None })
            .take(LOSSES_SEARCHED);
        match losses.find(|last| last.cause == lost.cause) {
            Some(last) => last.add(&lost),
            None => self.append(Entry::of_event(Event::Lost(lost))),
        }
    }

    pub(super) fn miss(&mut self, messages: u64, origin: &Arc<Origin>) {
        self.missed += messages;
        self.append_loss(Lost::exactly(messages, LossCause::Slow, origin));
    }

    pub(super) fn miss_queued_messages(&mut self, origin: &Arc<Origin>) {
        let messages = self.entries.iter().map(|entry| entry.messages).sum();
        self.entries.retain(|entry| entry.messages == 0);
        (self.bytes, self.cells) = (self.entries.iter().map(|entry| entry.weight).sum(), 0);
        self.miss(messages, origin);
    }

    pub(super) fn ask_flush(&mut self) {
        if self.unflushed && !self.closed && !self.broken {
            self.flushes_asked += 1;
            self.append(Entry { task: Task::Flush, messages: 0, weight: size_of::<Entry>(), span: 0..0 });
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

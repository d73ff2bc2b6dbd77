//! The bounded queue between the drain and one subscriber or output. The drain never blocks in it.

use crate::batch::Batch;
use crate::event::{Event, LossCause, Lost};
use crate::origin::Origin;
use parking_lot::{Condvar, Mutex};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Poll, Waker};
use std::time::Instant;

/// The bytes of messages that a queue holds. Other events have as much again.
const ROOM: usize = 32 << 20;
/// With this much queued, another thread is worth starting.
const BACKLOG: usize = 256 << 10;
/// With this many entries taken and not yet written, an output's threads take no more.
const IN_HAND: usize = 16;

/// Something queued.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// `None` asks an output to flush.
    pub(crate) batch: Option<Batch>,
    pub(crate) messages: u64,
    /// The memory that it takes.
    pub(crate) weight: usize,
    /// For messages, where they start in the ring.
    pub(crate) from: Option<u64>,
}

impl Entry {
    pub(crate) fn of_event(event: Event) -> Entry {
        let weight = if matches!(event, Event::Error(_)) { 32 << 10 } else { 256 };
        Entry { batch: Some(Batch { first: event }), messages: 0, weight, from: None }
    }
}

/// An entry that an output's thread has taken.
#[derive(Debug)]
pub(crate) struct Taken {
    pub(crate) batch: Option<Batch>,
    /// Whether much more is waiting.
    pub(crate) backlog: bool,
    /// Its place in the order of writing.
    pub(crate) turn: u64,
}

/// See the module.
#[derive(Debug)]
pub struct Outlet {
    /// An output keeps its messages in the ring until it has written them. A subscriber does not.
    durable: bool,
    queue: Mutex<Queue>,
    /// For the consumer: something is queued, or nothing ever will be.
    filled: Condvar,
    /// For an output's threads and for a flush: an entry is finished.
    finished: Condvar,
    /// Whether taking would not block, for a subscriber that spins.
    ready: AtomicBool,
    /// The subscriber is gone. Atomic, since in a forked child the lock may never open.
    abandoned: AtomicBool,
    /// Grows whenever the consumer gets anything done.
    progress: AtomicU64,
    /// The position below which the output is done with the ring.
    written_to: AtomicU64,
}

#[derive(Debug, Default)]
struct Queue {
    entries: VecDeque<Entry>,
    bytes: usize,
    /// The messages and start of each entry that is taken and not finished, oldest first.
    writing: VecDeque<(u64, Option<u64>)>,
    /// The turn of the oldest of those.
    turn: u64,
    /// Not waited for until it has caught up.
    stuck: bool,
    /// Whether anything was queued since the last request to flush, and the requests made and served.
    unflushed: bool,
    flushes: (u64, u64),
    closed: bool,
    ended: bool,
    skipped: u64,
    report: Option<String>,
    waker: Option<Waker>,
}

/// What the drain needs to know of an outlet.
#[derive(Debug)]
pub(crate) struct State {
    /// The lowest position that must stay in the ring.
    pub(crate) holds: Option<u64>,
    pub(crate) full: bool,
    pub(crate) stuck: bool,
    /// The messages that it will never have, with those that a stuck output has in hand.
    pub(crate) skipped: u64,
    /// Why its output ended, the first time that this is asked after.
    pub(crate) report: Option<String>,
}

impl Queue {
    fn count_missed(&mut self, count: u64, origin: &Arc<Origin>) {
        let last = self.entries.iter_mut().rev().find_map(|entry| entry.batch.as_mut());
        match last {
            Some(Batch { first: Event::Lost(lost) }) if lost.cause == LossCause::Slow => {
                lost.count = lost.count.saturating_add(count);
            }
            _ => self.append(Entry::of_event(Event::Lost(Lost::new(LossCause::Slow, count, true, origin)))),
        }
    }

    fn append(&mut self, entry: Entry) {
        self.bytes += entry.weight;
        self.unflushed = entry.batch.is_some();
        self.entries.push_back(entry);
    }

    fn is_idle(&self) -> bool {
        self.entries.is_empty() && self.writing.is_empty()
    }
}

/// The drain's side.
impl Outlet {
    pub(crate) fn new(durable: bool) -> Outlet {
        Outlet {
            durable,
            queue: Mutex::default(),
            filled: Condvar::new(),
            finished: Condvar::new(),
            ready: AtomicBool::new(false),
            abandoned: AtomicBool::new(false),
            progress: AtomicU64::new(0),
            written_to: AtomicU64::new(0),
        }
    }

    /// Changes the queue, then wakes the consumer. A waker runs foreign code, so it is called outside the lock.
    fn change<R>(&self, change: impl FnOnce(&mut Queue) -> R) -> R {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        self.ready.store(queue.closed || !queue.entries.is_empty(), Relaxed);
        let waker = queue.waker.take();
        drop(queue);
        self.filled.notify_one();
        waker.into_iter().for_each(Waker::wake);
        result
    }

    /// Queues an entry, or with no room counts it missed.
    pub(crate) fn push(&self, entry: Entry, origin: &Arc<Origin>) {
        self.change(|queue| match &entry.batch {
            _ if queue.closed => {}
            Some(Batch { first: Event::Message(_) }) if queue.bytes >= ROOM => {
                queue.skipped += entry.messages;
                queue.count_missed(entry.messages, origin);
            }
            Some(Batch { first }) if queue.bytes >= 2 * ROOM => {
                queue.count_missed(if let Event::Lost(lost) = first { lost.count } else { 1 }, origin);
            }
            _ => queue.append(entry),
        });
    }

    pub(crate) fn state(&self) -> State {
        let mut queue = self.queue.lock();
        let holds = self.durable.then(|| {
            let writing = queue.writing.iter().find_map(|&(_, from)| from);
            let from = writing.or_else(|| queue.entries.iter().find_map(|entry| entry.from))?;
            Some(from.max(self.written_to.load(Relaxed)))
        });
        let released: u64 = queue.writing.iter().filter(|(_, from)| from.is_none()).map(|(messages, _)| messages).sum();
        let (full, stuck, skipped) = (queue.bytes >= ROOM, queue.stuck, queue.skipped + released);
        State { holds: holds.flatten(), full, stuck, skipped, report: queue.report.take() }
    }

    pub(crate) fn is_durable(&self) -> bool {
        self.durable
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed)
    }

    pub(crate) fn progress(&self) -> u64 {
        self.progress.load(Relaxed)
    }

    /// The messages that it has queued or in hand, and that are not counted as skipped.
    pub(crate) fn unfinished(&self) -> u64 {
        let queue = self.queue.lock();
        let writing = queue.writing.iter().filter(|(_, from)| from.is_some()).map(|&(messages, _)| messages);
        writing.chain(queue.entries.iter().map(|entry| entry.messages)).sum()
    }

    /// Stops waiting for it, if it has anything to do.
    pub(crate) fn give_up(&self) {
        let mut queue = self.queue.lock();
        queue.stuck = !queue.is_idle();
    }

    /// Counts a stuck output's messages missed, so that their space can be freed.
    pub(crate) fn release(&self, origin: &Arc<Origin>) {
        self.change(|queue| {
            queue.writing.iter_mut().for_each(|(_, from)| *from = None);
            let missed: u64 = queue.entries.iter().map(|entry| entry.messages).sum();
            queue.entries.retain(|entry| entry.messages == 0);
            queue.bytes = queue.entries.iter().map(|entry| entry.weight).sum();
            if missed != 0 {
                queue.skipped += missed;
                queue.count_missed(missed, origin);
            }
        });
    }

    /// Asks the output to flush what is queued, and returns the number for [`wait_flushed`](Self::wait_flushed).
    pub(crate) fn ask_flush(&self) -> u64 {
        self.change(|queue| {
            if queue.unflushed && !queue.stuck && !queue.closed {
                queue.flushes.0 += 1;
                queue.append(Entry { batch: None, messages: 0, weight: size_of::<Entry>(), from: None });
            }
            queue.flushes.0
        })
    }

    /// Returns `false` if the deadline came first. A stuck output is not waited for.
    pub(crate) fn wait_flushed(&self, request: u64, deadline: Instant) -> bool {
        let pending = |queue: &mut Queue| queue.flushes.1 < request && !queue.stuck;
        !self.finished.wait_while_until(&mut self.queue.lock(), pending, deadline).timed_out()
    }

    /// Ends the stream behind what is queued.
    pub(crate) fn close(&self) {
        self.change(|queue| {
            if self.durable && queue.unflushed {
                queue.append(Entry { batch: None, messages: 0, weight: 0, from: None });
            }
            queue.closed = true;
        });
        self.filled.notify_all();
    }

    /// Returns `false` if the deadline came before the output had written everything and was dropped.
    pub(crate) fn wait_ended(&self, deadline: Instant) -> bool {
        !self.finished.wait_while_until(&mut self.queue.lock(), |queue| !queue.ended, deadline).timed_out()
    }
}

/// The consumer's side.
impl Outlet {
    fn pop(&self, queue: &mut Queue) -> Option<Entry> {
        let entry = queue.entries.pop_front()?;
        queue.bytes -= entry.weight;
        self.ready.store(queue.closed || !queue.entries.is_empty(), Relaxed);
        self.progress.fetch_add(1, Relaxed);
        Some(entry)
    }

    fn pop_batch(&self, queue: &mut Queue) -> Option<Batch> {
        let entry = self.pop(queue);
        queue.stuck &= !queue.is_idle();
        entry?.batch
    }

    /// A subscriber's next batch; `None` at the end.
    pub(crate) fn take(&self) -> Option<Batch> {
        let mut queue = self.queue.lock();
        self.filled.wait_while(&mut queue, |queue| queue.entries.is_empty() && !queue.closed);
        self.pop_batch(&mut queue)
    }

    /// The same without blocking. `waker` is woken when that may have changed.
    pub(crate) fn poll(&self, waker: Option<&Waker>) -> Poll<Option<Batch>> {
        if waker.is_none() && !self.ready.load(Relaxed) {
            return Poll::Pending;
        }
        let mut queue = self.queue.lock();
        if queue.entries.is_empty() && !queue.closed {
            queue.waker = waker.cloned();
            return Poll::Pending;
        }
        Poll::Ready(self.pop_batch(&mut queue))
    }

    pub(crate) fn abandon(&self) {
        self.abandoned.store(true, Relaxed);
    }

    /// An output's next entry; `None` at the end.
    pub(crate) fn take_to_write(&self) -> Option<Taken> {
        let mut queue = self.queue.lock();
        self.finished.wait_while(&mut queue, |queue| queue.writing.len() >= IN_HAND);
        self.filled.wait_while(&mut queue, |queue| queue.entries.is_empty() && !queue.closed);
        let entry = self.pop(&mut queue)?;
        let turn = queue.turn + queue.writing.len() as u64;
        queue.writing.push_back((entry.messages, entry.from));
        Some(Taken { batch: entry.batch, backlog: queue.bytes >= BACKLOG, turn })
    }

    pub(crate) fn reached(&self, position: u64) {
        self.written_to.store(position, Relaxed);
        self.progress.fetch_add(1, Relaxed);
    }

    /// Ends the turn of an entry, of whose messages so many were `written`.
    pub(crate) fn finish(&self, taken: Taken, written: u64) {
        let mut queue = self.queue.lock();
        let messages = queue.writing.pop_front().map_or(0, |(messages, _)| messages);
        queue.skipped += messages.saturating_sub(written);
        queue.turn += 1;
        queue.flushes.1 += u64::from(taken.batch.is_none());
        queue.stuck &= !queue.is_idle();
        self.progress.fetch_add(1, Relaxed);
        drop(queue);
        self.finished.notify_all();
    }

    pub(crate) fn report(&self, why: String) {
        self.queue.lock().report = Some(why);
    }

    /// Calls `end` once every taken entry is finished.
    pub(crate) fn end_with(&self, end: impl FnOnce()) {
        self.finished.wait_while(&mut self.queue.lock(), |queue| !queue.writing.is_empty());
        end();
        self.queue.lock().ended = true;
        self.finished.notify_all();
    }
}

//! The bounded queue between the drain and one consumer. The drain never blocks in it, and it runs no user's code.
//!
//! It keeps the account of that consumer: every message that it is *offered* is *written*, *missed* or still pending.
//!
//! Kernels wait for a consumer that is behind. Once it proves slow, it *lags*: the ring is freed without it, and its
//! queue is spilled to disk. It misses messages only if the disk takes no more and it is *stuck*, which means that it
//! has done nothing for a second.

use super::queue::{Delegated, Entry, Goal, Item, Queue, Task};
use super::spill::store::Store;
use super::stdio;
use gpulog_log::model::batch::{Batch, BatchExt};
use gpulog_log::model::event::{Event, LossCause, Lost, LostExt};
use gpulog_log::model::origin::Origin;
use gpulog_process::stopwatch::TICK;
use gpulog_process::sync::{Condvar, Mutex, MutexGuard};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

/// The bytes of messages that a queue holds in memory. Other events have as much again.
const ROOM: usize = 32 << 20;
/// With this much queued, more threads are worth having.
const BACKLOG: usize = 256 << 10;
/// In `Outlet::kept_from`: nothing is kept back.
const NOTHING_KEPT: u64 = u64::MAX;

/// Who is at the other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Consumer {
    /// What is queued for it counts as delivered.
    Subscriber,
    /// It keeps its messages in the ring until it has written them. Notices call it by this name.
    Sink(&'static str),
    /// The same. Its queue also holds whatever would fit the ring, and is waited for at the end without limit.
    Console,
}

impl Consumer {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Consumer::Subscriber => "a subscriber",
            Consumer::Sink(name) => name,
            Consumer::Console => "the console",
        }
    }
}

/// A task that an output's thread has taken.
#[derive(Debug)]
pub(crate) struct Taken {
    pub(crate) task: Task,
    pub(crate) messages: u64,
    /// Whether much more is waiting.
    pub(crate) backlog: bool,
}

/// See the module.
#[derive(Debug)]
pub struct Outlet {
    pub(crate) consumer: Consumer,
    /// The process and device whose events these are.
    pub origin: Arc<Origin>,
    ring_cells: u64,
    queue: Mutex<Queue>,
    pub(super) store: Store,
    /// For the consumer: something is queued, or nothing ever will be.
    filled: Condvar,
    /// For whoever waits for a [`Goal`].
    finished: Condvar,
    /// Whether taking would not block, for a subscriber that spins.
    ready: AtomicBool,
    /// The consumer is gone. Atomic, since in a forked child the lock may never open.
    abandoned: AtomicBool,
    /// An end has waited for it in vain, so no later end does.
    written_off: AtomicBool,
    /// Grows whenever the consumer gets anything done.
    progress: AtomicU64,
    written: AtomicU64,
    /// The position below which the output is done with the ring.
    written_to: AtomicU64,
    /// Where the messages start that it is done with, but has kept back unwritten.
    kept_from: AtomicU64,
}

/// What the drain needs to know of an outlet.
#[derive(Debug)]
pub(crate) struct Backpressure {
    /// The lowest position that must stay in the ring.
    pub(crate) oldest_position: Option<u64>,
    /// The drain must wait, since the queue has no room for more.
    pub(crate) full: bool,
    /// It is waited for, and kernels may soon have to wait too.
    pub(crate) nearly_full: bool,
    pub(crate) needs_spill_thread: bool,
    pub(crate) is_idle: bool,
    pub(crate) missed: u64,
    /// The messages that an output has yet to write, and a position that none of them lies below.
    pub(crate) pending: u64,
    pub(crate) pending_from: Option<u64>,
    /// What the others are to be told of its output, the first time that this is asked after.
    pub(crate) report: Option<String>,
}

/// Whether the drain waits for room when the queue is full.
fn is_waited_for(queue: &Queue) -> bool {
    !queue.stuck || queue.can_spill()
}

/// The drain's side.
impl Outlet {
    pub(crate) fn new(consumer: Consumer, origin: &Arc<Origin>, ring_cells: u64) -> Arc<Outlet> {
        Arc::new(Outlet {
            consumer,
            origin: Arc::clone(origin),
            ring_cells,
            queue: Mutex::default(),
            store: Store::from_env(),
            filled: Condvar::default(),
            finished: Condvar::default(),
            ready: AtomicBool::new(false),
            abandoned: AtomicBool::new(false),
            written_off: AtomicBool::new(false),
            progress: AtomicU64::new(0),
            written: AtomicU64::new(0),
            written_to: AtomicU64::new(0),
            kept_from: AtomicU64::new(NOTHING_KEPT),
        })
    }

    /// Changes the queue, then wakes the consumer.
    fn change<R>(&self, change: impl FnOnce(&mut Queue) -> R) -> R {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        self.ready.store(queue.is_ready(), Relaxed);
        drop(queue);
        self.filled.notify_all();
        result
    }

    /// Queues an entry, or with no room counts it missed.
    pub(crate) fn push(&self, entry: Entry) {
        self.change(|queue| {
            if queue.closed {
                return;
            }
            queue.offered += entry.messages;
            if entry.messages != 0 {
                queue.spill.note_queued();
            }
            let fits_ring = self.consumer == Consumer::Console && queue.cells + entry.cells() <= self.ring_cells;
            match entry.item {
                _ if queue.broken => queue.missed += entry.messages,
                _ if queue.bytes < ROOM => queue.append(entry),
                // `backpressure` bounds such a queue, by holding the drain back.
                _ if entry.messages != 0 && (is_waited_for(queue) || fits_ring) => queue.append(entry),
                _ if entry.messages != 0 => self.miss(queue, entry.messages),
                _ if self.has_room_for_others(queue) => queue.append(entry),
                Item::Task(Task::Write(ref batch)) if let Event::Lost(lost) = batch.first() => {
                    queue.append_loss(lost.clone())
                }
                _ => queue.left_out += 1,
            }
        });
    }

    fn miss(&self, queue: &mut Queue, messages: u64) {
        if let Some(why) = queue.spill.refusal.as_ref().filter(|_| !queue.has_explained_loss) {
            let name = self.consumer.name();
            queue.report = Some(format!("{name} is behind, and its temporary file can't grow: {why} (set TMPDIR)"));
            queue.has_explained_loss = true;
        }
        queue.miss(messages, &self.origin);
    }

    fn has_room_for_others(&self, queue: &Queue) -> bool {
        /// A cell of the ring takes no more memory than this, even alone in its batch.
        const CELL_WEIGHT: usize = 256;
        let beyond_room = if self.consumer == Consumer::Console { queue.cells as usize * CELL_WEIGHT } else { 0 };
        queue.bytes < 2 * ROOM + beyond_room
    }

    /// For a drain that has read up to `position`. A consumer that lags holds no more than half of the ring.
    pub(crate) fn backpressure(&self, position: u64) -> Backpressure {
        let half_a_ring_back = position.saturating_sub(self.ring_cells / 2);
        let is_output = self.consumer != Consumer::Subscriber;
        let mut queue = self.queue.lock();
        let mut starts = queue.in_hand.iter().copied().chain(queue.entries.iter().map(Entry::start)).flatten();
        let oldest = if is_output { starts.next().map(|from| from.max(self.written_to.load(Relaxed))) } else { None };
        // Once the disk takes no more the lead stays as it is, so that the ring is freed at the consumer's pace again.
        let may_fall_behind = queue.stuck || (queue.lags && queue.spill.refusal.is_none());
        if may_fall_behind && let Some(from) = oldest {
            queue.lead = queue.lead.max(half_a_ring_back.saturating_sub(from));
        }
        let oldest_position = oldest.map(|from| (from + queue.lead).min(position));
        let is_far_behind = oldest_position.is_some_and(|from| position - from >= self.ring_cells / 2);
        let full = queue.bytes >= ROOM && if queue.can_spill() { queue.keeps_waiting_for_disk() } else { !queue.stuck };
        let kept_from = Some(self.kept_from.load(Relaxed)).filter(|&from| from != NOTHING_KEPT);
        Backpressure {
            oldest_position,
            full,
            nearly_full: full || (is_far_behind && !may_fall_behind),
            needs_spill_thread: queue.needs_spill_thread(),
            is_idle: queue.is_idle(),
            missed: queue.missed,
            pending: if is_output { queue.offered - queue.missed - self.written.load(Relaxed) } else { 0 },
            pending_from: oldest.into_iter().chain(kept_from).min(),
            report: queue.report.take(),
        }
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed)
    }

    pub(crate) fn progress(&self) -> u64 {
        self.progress.load(Relaxed)
    }

    /// The messages that an output has neither written nor been told that it lost.
    pub(crate) fn untold(&self) -> u64 {
        let queue = self.queue.lock();
        queue.offered.saturating_sub(self.written.load(Relaxed) + queue.told)
    }

    /// Stops waiting for it, if it has anything to do.
    pub(crate) fn give_up(&self) {
        let mut queue = self.queue.lock();
        (queue.stuck, queue.lags) = (true, true);
        queue.forgive_if_idle();
    }

    /// Has the disk take what it is too slow for, until it has caught up.
    pub(crate) fn let_lag(&self) {
        let mut queue = self.queue.lock();
        queue.lags = !queue.is_idle();
    }

    /// The messages that it has written or, for a subscriber, received.
    pub(crate) fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    pub(crate) fn is_stuck(&self) -> bool {
        self.queue.lock().stuck
    }

    pub(crate) fn write_off(&self) {
        self.written_off.store(true, Relaxed);
    }

    pub(crate) fn is_written_off(&self) -> bool {
        self.written_off.load(Relaxed)
    }

    /// Asks the output to flush what is queued, and returns that flush's number.
    pub(crate) fn ask_flush(&self) -> u64 {
        self.change(|queue| {
            queue.ask_flush();
            queue.flushes_asked
        })
    }

    /// Ends the stream behind what is queued.
    pub(crate) fn close(&self) {
        self.change(|queue| {
            if self.consumer != Consumer::Subscriber {
                queue.ask_flush();
            }
            queue.closed = true;
        });
    }

    /// Whether it reaches `goal` within `limit`. Meanwhile this thread makes the writes that the console delegates,
    /// and each of them starts the time anew.
    pub(crate) fn reaches(&self, goal: Goal, mut limit: Duration) -> bool {
        let is_asked = |queue: &Queue| matches!(queue.delegated, Delegated::Asked(_));
        loop {
            let is_waiting = |queue: &mut Queue| !queue.has_reached(goal) && !is_asked(queue);
            let mut queue = self.finished.wait_while_for(self.queue.lock(), limit, is_waiting);
            if queue.has_reached(goal) || !is_asked(&queue) {
                return queue.has_reached(goal);
            }
            if let Delegated::Asked(lines) = std::mem::take(&mut queue.delegated) {
                drop(queue);
                let result = stdio::write_to_current_stdout(&lines);
                self.change(|queue| queue.delegated = Delegated::Done(result));
            }
            limit = limit.max(TICK);
        }
    }
}

/// The side of the thread that spills.
impl Outlet {
    pub(super) fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock()
    }

    /// Locks the queue once `is_due`, or after `limit`.
    pub(super) fn await_change(&self, limit: Duration, is_due: fn(&Queue) -> bool) -> MutexGuard<'_, Queue> {
        self.filled.wait_while_for(self.queue.lock(), limit, |queue| !is_due(queue))
    }
}

/// The consumer's side.
impl Outlet {
    /// If the first entry is on disk, reads it back with the lock open. Messages that can't be read are missed.
    fn read_back<'a>(&'a self, queue: MutexGuard<'a, Queue>) -> MutexGuard<'a, Queue> {
        let Some(Entry { item: Item::Spilled(chunk), messages, .. }) = queue.entries.front() else { return queue };
        let (chunk, messages) = (Arc::clone(chunk), *messages);
        drop(queue);
        let read = chunk.read(&self.origin);
        let mut queue = self.queue.lock();
        let entries = read.unwrap_or_else(|why| {
            let mut entries = vec![Entry::of_flush(); chunk.flushes];
            if messages != 0 {
                queue.missed += messages;
                entries.insert(0, Entry::of_event(Event::Lost(Lost::exactly(messages, LossCause::Slow, &self.origin))));
            }
            // Only to this consumer, since the others' streams may have ended.
            if !std::mem::replace(&mut queue.has_explained_loss, true) {
                let notice = format!("the temporary file of {} can't be read: {why}", self.consumer.name());
                entries.insert(0, Entry::of_event(Event::Notice(notice)));
            }
            entries
        });
        queue.put_back(entries);
        // Dropping the chunk may close a large file, for which the drain must not wait.
        drop(queue);
        drop(chunk);
        self.queue.lock()
    }

    /// The first task, and where its messages start. It must have been read back.
    fn pop(&self, queue: &mut Queue) -> Option<(Taken, Option<u64>)> {
        let entry = queue.pop()?;
        let (start, messages) = (entry.start(), entry.messages);
        let Item::Task(task) = entry.item else { unreachable!("entries that were read back are not spilled again") };
        if queue.left_out != 0 && queue.bytes < ROOM {
            let count = std::mem::take(&mut queue.left_out);
            let notice = format!("errors or notices are missing, since this output did not keep up: {count} of them");
            queue.append(Entry::of_event(Event::Notice(notice)));
        }
        self.ready.store(queue.is_ready(), Relaxed);
        self.progress.fetch_add(1, Relaxed);
        Some((Taken { task, messages, backlog: queue.bytes >= BACKLOG }, start))
    }

    /// A subscriber's next batch, if one comes within `limit`; `None` at the end.
    pub(crate) fn receive(&self, limit: Option<Duration>) -> Poll<Option<Batch>> {
        let is_waiting = |queue: &mut Queue| !queue.is_ready();
        let mut queue = match limit {
            None => self.filled.wait_while(self.queue.lock(), is_waiting),
            Some(Duration::ZERO) => self.queue.lock(),
            Some(limit) => self.filled.wait_while_for(self.queue.lock(), limit, is_waiting),
        };
        queue = self.read_back(queue);
        let taken = self.pop(&mut queue);
        queue.forgive_if_idle();
        match taken {
            Some((Taken { task: Task::Write(batch), messages, .. }, _)) => {
                self.wrote(messages);
                Poll::Ready(Some(batch))
            }
            _ if queue.closed => Poll::Ready(None),
            _ => Poll::Pending,
        }
    }

    /// Whether [`receive`](Self::receive) may have an answer at once. It takes no lock.
    pub(crate) fn seems_ready(&self) -> bool {
        self.ready.load(Relaxed)
    }

    /// Makes [`await_waking`](Self::await_waking) return once something is queued.
    pub(crate) fn ask_waking(&self) {
        self.change(|queue| queue.wants_waking = true);
    }

    /// Returns `false` once the subscriber is gone.
    pub(crate) fn await_waking(&self) -> bool {
        let is_due = |queue: &Queue| queue.wants_waking && (queue.is_ready() || self.is_abandoned());
        self.filled.wait_while(self.queue.lock(), |queue| !is_due(queue)).wants_waking = false;
        !self.is_abandoned()
    }

    pub(crate) fn abandon(&self) {
        self.abandoned.store(true, Relaxed);
    }

    /// Blocks an output's thread until there is a task, or never will be.
    pub(crate) fn await_task(&self) {
        drop(self.filled.wait_while(self.queue.lock(), |queue| !queue.is_ready()));
    }

    /// An output's next task, if one is queued. Each is to be finished, in this order.
    pub(crate) fn take(&self) -> Option<Taken> {
        let mut queue = self.read_back(self.queue.lock());
        let (taken, start) = self.pop(&mut queue)?;
        queue.in_hand.push_back(start);
        Some(taken)
    }

    pub(crate) fn finish(&self, task: &Task) {
        let mut queue = self.queue.lock();
        queue.in_hand.pop_front();
        queue.flushes_served += u64::from(matches!(task, Task::Flush));
        queue.forgive_if_idle();
        self.progress.fetch_add(1, Relaxed);
        drop(queue);
        self.finished.notify_all();
    }

    /// For the console: blocks until a thread that waits for this outlet has written `lines` to C's `stdout`.
    pub(super) fn delegate_write(&self, lines: &[u8]) -> io::Result<()> {
        let mut queue = self.queue.lock();
        queue.delegated = Delegated::Asked(lines.to_vec());
        self.finished.notify_all();
        loop {
            queue = self.filled.wait_while(queue, |queue| !matches!(queue.delegated, Delegated::Done(_)));
            if let Delegated::Done(result) = std::mem::take(&mut queue.delegated) {
                return result;
            }
        }
    }

    /// The output has written so many more messages, or with zero a part of one.
    #[inline]
    pub fn wrote(&self, messages: u64) {
        // Only the output's thread changes these, and a sink comes here for every message: no atomic addition.
        self.written.store(self.written.load(Relaxed) + messages, Relaxed);
        self.progress.store(self.progress.load(Relaxed) + 1, Relaxed);
    }

    /// So many that it had counted as written have not arrived after all.
    pub(crate) fn unwrote(&self, messages: u64) {
        self.written.fetch_sub(messages, Relaxed);
    }

    /// It could not write these, and goes on with the next.
    pub(crate) fn failed_to_write(&self, messages: u64) {
        self.queue.lock().missed += messages;
    }

    /// It has written this loss out.
    pub fn told_of(&self, lost: &Lost) {
        self.queue.lock().told += if lost.cause == LossCause::Slow { lost.count } else { 0 };
    }

    /// It is done with the ring below `position`.
    pub(crate) fn reached(&self, position: u64) {
        self.written_to.fetch_max(position, Relaxed);
    }

    /// It has kept messages back, from this position on.
    pub(crate) fn keeps(&self, from: Option<u64>) {
        self.kept_from.store(from.unwrap_or(NOTHING_KEPT), Relaxed);
    }

    /// Has every consumer told this, soon.
    #[cfg(feature = "otlp")]
    pub(crate) fn report(&self, notice: String) {
        self.queue.lock().report = Some(notice);
    }

    /// The output ends, and itself tells of all that it has not written. Returns how many messages those are.
    #[cfg(feature = "otlp")]
    pub(crate) fn miss_the_rest(&self) -> u64 {
        let mut queue = self.queue.lock();
        let unwritten = queue.offered - self.written.load(Relaxed);
        (queue.missed, queue.told) = (unwritten, unwritten);
        self.keeps(None);
        unwritten
    }

    /// The output has failed. All that it has not written is missed.
    pub(crate) fn break_off(&self, report: String) {
        let mut queue = self.queue.lock();
        let (offered, written) = (queue.offered, self.written.load(Relaxed));
        let Queue { closed, told, .. } = *queue;
        let broken = Queue {
            closed,
            told,
            offered,
            missed: offered - written,
            broken: true,
            report: Some(report),
            ..Queue::default()
        };
        // Its files are closed only once the lock is open.
        let old = std::mem::replace(&mut *queue, broken);
        drop(queue);
        drop(old);
        self.keeps(None);
        self.finished.notify_all();
    }

    /// The output has been dropped.
    pub(crate) fn end(&self) {
        self.queue.lock().ended = true;
        self.finished.notify_all();
    }
}

//! Learning that a launch has finished when no marker follows it yet: an event is recorded behind each, and a thread
//! asks the driver about those of streams that stand still.
//!
//! An event without a time holds up no other stream, as a marker would. But the driver answers no question after a
//! fault or a kill, so it can't replace the markers. No thread of the program's asks, since a question can wait behind
//! another thread's `cuMemFree`.

use crate::exiting::before_the_exit;
use crate::launches::leaving_captures_intact;
use foldhash::HashMap;
use gpulog_capture::cuda::{self, Code, NOT_READY, Object, SUCCESS};
use gpulog_capture::prepare::Why;
use gpulog_host::process::sync::{Mutex, MutexGuard};
use gpulog_host::process::threads;
use gpulog_host::ring::trail::writer::{Point, TrailWriter};
use gpulog_protocol::trail::{MAX_STREAMS, has_passed};
use std::collections::VecDeque;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::Duration;

const EVENT_DISABLE_TIMING: u32 = 2;
/// Events are made, and looked at for reuse, once in so many launches.
const BATCH: usize = 32;
const ASK_EVERY: Duration = Duration::from_millis(1);

/// An event's handle. None is ever destroyed: they go with their context.
type Event = usize;

#[derive(Default)]
struct Row {
    /// Markers that may not have been passed, oldest first.
    pending: VecDeque<(u32, Event)>,
    /// What it had passed when the thread last looked.
    passed_then: u32,
}

#[derive(Default)]
struct Events {
    /// Only those with anything pending.
    rows: HashMap<u8, Row>,
    spare: Vec<Event>,
}

/// See the module. It serves one context.
pub struct Finishes {
    context: usize,
    trail: Arc<TrailWriter>,
    events: Mutex<Events>,
    /// For each row, the event for its next launch, or 0. It saves that launch a lock.
    set_aside: Vec<AtomicUsize>,
    /// Whether the context has ended. It is held while the thread calls the driver.
    has_ended: Mutex<bool>,
    thread: OnceLock<Thread>,
}

/// While this lives, the thread leaves the context alone.
pub struct Pause<'a> {
    has_ended: MutexGuard<'a, bool>,
    thread: Option<&'a Thread>,
}

impl Pause<'_> {
    /// The context has ended.
    pub fn for_good(mut self) {
        *self.has_ended = true;
        self.thread.inspect(|thread| thread.unpark());
    }
}

fn handle(address: usize) -> Object {
    with_exposed_provenance_mut(address)
}

impl Events {
    fn reuse_finished(&mut self, trail: &TrailWriter) {
        self.rows.retain(|&row, Row { pending, .. }| {
            let passed = trail.passed(row);
            let finished = pending.partition_point(|&(marker, _)| has_passed(passed, marker));
            self.spare.extend(pending.drain(..finished).map(|(_, event)| event));
            !pending.is_empty()
        });
    }

    /// The rows that have passed no marker since the last call. A question takes a lock that launches need too, so
    /// the others are spared it.
    fn standing_rows(&mut self, trail: &TrailWriter) -> Vec<u8> {
        let stands = |(&row, known): (&u8, &mut Row)| {
            let passed = trail.passed(row);
            (std::mem::replace(&mut known.passed_then, passed) == passed).then_some(row)
        };
        self.rows.iter_mut().filter_map(stands).collect()
    }
}

impl Finishes {
    pub fn start(context: usize, trail: Arc<TrailWriter>) -> Result<Arc<Finishes>, Why> {
        let (events, has_ended, thread) = Default::default();
        let set_aside = (0..MAX_STREAMS).map(|_| AtomicUsize::new(0)).collect();
        let finishes = Arc::new(Finishes { context, trail, events, set_aside, has_ended, thread });
        let for_thread = Arc::clone(&finishes);
        let spawned = threads::spawn("gpulog-finishes", move || for_thread.keep_asking());
        let spawned = spawned.map_err(|error| format!("could not start a thread: {error}"))?;
        finishes.thread.get_or_init(|| spawned.thread().clone());
        Ok(finishes)
    }

    pub fn trail(&self) -> &Arc<TrailWriter> {
        &self.trail
    }

    /// For a call that may end the context.
    pub fn pause(&self) -> Pause<'_> {
        Pause { has_ended: self.has_ended.lock(), thread: self.thread.get() }
    }

    /// Records an event behind the launch that has just got this marker.
    ///
    /// # Safety
    /// The stream must be valid, and of this context. No other thread may be in this call for the same row.
    pub unsafe fn watch(&self, stream: Object, point: Point) -> Code {
        let set_aside = &self.set_aside[usize::from(point.row)];
        let ready = Some(set_aside.load(Relaxed)).filter(|&event| event != 0);
        // SAFETY: the stream keeps its context.
        let event = match ready.map_or_else(|| unsafe { self.spare_event() }, Ok) {
            Ok(event) => event,
            Err(code) => return code,
        };
        // SAFETY: the caller's promise.
        let code = unsafe { cuda::cuEventRecord(handle(event), stream) };
        if code != SUCCESS {
            set_aside.store(event, Relaxed);
            return code;
        }
        let mut events = self.events.lock();
        set_aside.store(events.spare.pop().unwrap_or(0), Relaxed);
        if events.rows.is_empty() {
            self.thread.get().inspect(|thread| thread.unpark());
        }
        events.rows.entry(point.row).or_default().pending.push_back((point.marker, event));
        SUCCESS
    }

    /// The context must be valid.
    unsafe fn spare_event(&self) -> Result<Event, Code> {
        loop {
            let mut events = self.events.lock();
            if let Some(event) = events.spare.pop() {
                return Ok(event);
            }
            events.reuse_finished(&self.trail);
            let missing = BATCH.saturating_sub(events.spare.len());
            drop(events);
            let make = |_| {
                let mut event = null_mut();
                // SAFETY: writes to a local.
                let code = unsafe { cuda::cuEventCreate(&raw mut event, EVENT_DISABLE_TIMING) };
                if code == SUCCESS { Ok(event.expose_provenance()) } else { Err(code) }
            };
            if missing != 0 {
                // SAFETY: the caller's promise.
                let made: Vec<Event> = unsafe { self.in_context(|| (0..missing).map(make).collect()) }?;
                self.events.lock().spare.extend(made);
            }
        }
    }

    /// The context must be valid.
    unsafe fn in_context<T>(&self, calls: impl FnOnce() -> Result<T, Code>) -> Result<T, Code> {
        // SAFETY: the caller's promise.
        let code = unsafe { cuda::cuCtxPushCurrent_v2(handle(self.context)) };
        if code != SUCCESS {
            return Err(code);
        }
        let result = calls();
        // SAFETY: writes to a local.
        unsafe { cuda::cuCtxPopCurrent_v2(&mut null_mut()) };
        result
    }

    fn keep_asking(&self) {
        loop {
            thread::sleep(ASK_EVERY);
            let mut events = self.events.lock();
            events.reuse_finished(&self.trail);
            let (is_idle, standing) = (events.rows.is_empty(), events.standing_rows(&self.trail));
            drop(events);
            let Some(is_refused) = before_the_exit(|| self.ask_about_all(&standing)) else { return };
            if is_idle {
                thread::park();
            } else if is_refused {
                // After a fault every question is refused.
                thread::sleep(100 * ASK_EVERY);
            }
        }
    }

    /// Returns whether the driver refused, or `None` if there is nothing more to ask, ever.
    fn ask_about_all(&self, rows: &[u8]) -> Option<bool> {
        let has_ended = self.has_ended.lock();
        // SAFETY: the context can't end while that lock is held.
        let ask = |&row: &u8| unsafe { leaving_captures_intact(|| self.in_context(|| self.ask_about(row))) };
        (!*has_ended && !self.trail.is_closed()).then(|| rows.iter().try_for_each(ask).is_err())
    }

    /// Notes a row's launches as finished, up to the first that is not.
    ///
    /// An event is used again only once its marker is passed, so an answer about its next use can do no harm.
    unsafe fn ask_about(&self, row: u8) -> Result<(), Code> {
        loop {
            let mut events = self.events.lock();
            events.reuse_finished(&self.trail);
            let Some(&(marker, event)) = events.rows.get(&row).and_then(|row| row.pending.front()) else {
                return Ok(());
            };
            drop(events);
            // SAFETY: the caller's promise that the context is valid.
            match unsafe { cuda::cuEventQuery(handle(event)) } {
                SUCCESS => self.trail.note_passed(Point { row, marker }),
                NOT_READY => return Ok(()),
                code => return Err(code),
            }
        }
    }
}

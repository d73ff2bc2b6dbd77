//! Learning how far a context's streams have come: an event is recorded behind each launch, and asked about later.
//!
//! An event without a time costs the GPU nothing, takes no place in the driver's queue, and holds up no other stream.

use crate::streams::{in_context, leaving_captures_intact};
use gpulog_capture::cuda::{self, Code, NOT_READY, Object, SUCCESS};
use gpulog_process::sync::Mutex;
use gpulog_protocol::trail::{MAX_STREAMS, has_passed};
use gpulog_trail::{Point, TrailWriter};
use std::collections::VecDeque;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::Arc;

const EVENT_DISABLE_TIMING: u32 = 2;
/// When the GPU keeps up with the host, all but so many of a stream's launches have finished.
const USUALLY_UNFINISHED: u32 = 2;

/// An event's handle. None is ever destroyed: they go with their context.
type Event = usize;

#[derive(Default)]
struct Row {
    /// Markers that may not have been passed. They are consecutive, oldest first.
    pending: VecDeque<(u32, Event)>,
    /// The last is used first, since it is the likeliest to be in the processor's cache.
    spare: Vec<Event>,
}

/// Asks the driver about an event.
pub type Query<'a> = &'a mut dyn FnMut(Object) -> Code;

/// See the module. It serves one context.
pub struct Events {
    context: usize,
    pub trail: Arc<TrailWriter>,
    rows: Vec<Mutex<Row>>,
}

fn handle(address: usize) -> Object {
    with_exposed_provenance_mut(address)
}

impl Events {
    pub fn new(context: usize, trail: Arc<TrailWriter>) -> Events {
        Events { context, trail, rows: (0..MAX_STREAMS).map(|_| Mutex::default()).collect() }
    }

    /// Records an event behind the launch that has just got this marker.
    ///
    /// # Safety
    /// The stream must be valid, and of this context. No other thread may be in this call for the same row.
    #[inline]
    pub unsafe fn record(&self, stream: Object, point: Point) -> Code {
        let row = &self.rows[usize::from(point.row)];
        let event = match self.take_spare(row, point.row) {
            Some(event) => event,
            // SAFETY: the stream keeps its context alive.
            None => match unsafe { self.new_event() } {
                Ok(event) => event,
                Err(code) => return code,
            },
        };
        // SAFETY: the caller's promise, and the event is of the same context.
        let code = unsafe { cuda::cuEventRecord(handle(event), stream) };
        match code {
            SUCCESS => row.lock().pending.push_back((point.marker, event)),
            _ => row.lock().spare.push(event),
        }
        code
    }

    #[inline]
    fn take_spare(&self, row: &Mutex<Row>, index: u8) -> Option<Event> {
        let (Row { pending, spare }, passed) = (&mut *row.lock(), self.trail.passed(index));
        while let Some((_, event)) = pending.pop_front_if(|&mut (marker, _)| has_passed(passed, marker)) {
            spare.push(event);
        }
        spare.pop()
    }

    /// The context must be valid.
    unsafe fn new_event(&self) -> Result<Event, Code> {
        let mut event = null_mut();
        // SAFETY: the caller's promise, and the call writes to a local.
        match unsafe { in_context(handle(self.context), || cuda::cuEventCreate(&raw mut event, EVENT_DISABLE_TIMING)) }?
        {
            SUCCESS => Ok(event.expose_provenance()),
            code => Err(code),
        }
    }

    /// Notes in the trail how far each busy stream has come. It stops at the first code that is no answer.
    ///
    /// # Safety
    /// The context must be valid.
    pub unsafe fn look(&self, query: Query<'_>) -> Result<(), Code> {
        let ask = || self.trail.busy_rows().try_for_each(|row| self.look_at(row, query));
        // SAFETY: the caller's promise.
        unsafe { in_context(handle(self.context), || leaving_captures_intact(ask)) }?
    }

    /// Finds a stream's first unfinished launch by bisection. Each question takes a lock that launches need too.
    fn look_at(&self, row: u8, query: Query<'_>) -> Result<(), Code> {
        let last = self.trail.issued(row);
        // The nearest marker that is known not to be passed, as a stream stands now.
        let mut unpassed = last.wrapping_add(1);
        for question in 0.. {
            let passed = self.trail.passed(row);
            if has_passed(passed, last) {
                break;
            }
            // Another thread's wait has overtaken this search.
            if has_passed(passed, unpassed) {
                unpassed = last.wrapping_add(1);
            }
            let open = unpassed.wrapping_sub(passed) - 1;
            if open == 0 {
                self.trail.note_standing(Point { row, marker: unpassed });
                break;
            }
            let step = match question {
                0 => 1,
                1 => open.saturating_sub(USUALLY_UNFINISHED).max(1),
                _ => open.div_ceil(2),
            };
            let point = Point { row, marker: passed.wrapping_add(step) };
            // An event is used again only once its marker is passed, so an answer about its next use does no harm.
            let Some(event) = self.event_at(point) else { continue };
            match query(handle(event)) {
                SUCCESS => self.trail.note_passed(point),
                NOT_READY => unpassed = point.marker,
                code => return Err(code),
            }
        }
        Ok(())
    }

    /// For a marker that was issued. `None` if it is passed already.
    fn event_at(&self, Point { row, marker }: Point) -> Option<Event> {
        let pending = &self.rows[usize::from(row)].lock().pending;
        let index = marker.wrapping_sub(pending.front()?.0);
        pending.get(index as usize).map(|&(_, event)| event)
    }
}

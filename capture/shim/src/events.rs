//! Learning how far a context's streams have come: an event is recorded behind each launch, and asked about later.
//!
//! An event without a time costs the GPU nothing, takes no place in the driver's queue, and holds up no other stream.

use gpulog_cuda::{Context, Error, Event, EventWait, Status, Stream};
use gpulog_process::sync::Mutex;
use gpulog_protocol::trail::{MAX_STREAMS, has_passed};
use gpulog_trail::{Point, TrailWriter};
use std::collections::VecDeque;
use std::sync::Arc;

/// The events of one stream. None is ever destroyed: they go with their context.
#[derive(Default)]
struct Row {
    /// Markers that may not have been passed. They are consecutive, oldest first.
    pending: VecDeque<(u32, Event<'static>)>,
    /// The last is used first, since it is the likeliest to be in the processor's cache.
    spare: Vec<Event<'static>>,
    /// The fault for which the driver has refused to record an event. That launch has a marker, but no event to ask.
    fault: Option<Error>,
}

impl Row {
    /// Gives a marker an event whose own marker is `passed`, if there is one.
    #[inline(always)]
    fn list_spare(&mut self, marker: u32, passed: u32) -> Option<Event<'static>> {
        while let Some((_, event)) = self.pending.pop_front_if(|&mut (marker, _)| has_passed(passed, marker)) {
            self.spare.push(event);
        }
        self.spare.pop().inspect(|&event| self.pending.push_back((marker, event)))
    }

    #[cold]
    fn note_refusal(&mut self, marker: u32, error: Error) {
        self.spare.extend(self.pending.pop_back_if(|&mut (listed, _)| listed == marker).map(|(_, event)| event));
        if error.is_fault() {
            self.fault = Some(error);
        }
    }
}

/// Asks the driver about an event.
pub type Query<'a> = &'a mut dyn FnMut(Event<'_>) -> Status;

/// See the module. It serves one context, and may outlive that.
pub struct Events {
    /// This and the events are used only by the `unsafe` methods.
    context: Context<'static>,
    pub trail: Arc<TrailWriter>,
    rows: Vec<Mutex<Row>>,
}

impl Events {
    pub fn new(context: Context<'static>, trail: Arc<TrailWriter>) -> Events {
        Events { context, trail, rows: (0..MAX_STREAMS).map(|_| Mutex::default()).collect() }
    }

    /// Records an event behind the launch that has just got this marker. A row's markers must come one at a time.
    ///
    /// # Safety
    /// The context must not have ended.
    #[inline(always)]
    pub unsafe fn record(&self, stream: Stream<'_>, point: Point) -> Status {
        let row = &self.rows[usize::from(point.row)];
        // The event is listed first, which spares a lock. Nobody asks about it until its marker is issued.
        let spare = row.lock().list_spare(point.marker, self.trail.passed(point.row));
        let event = spare.map_or_else(|| self.list_new(row, point.marker), Ok);
        event.and_then(|event| event.record(stream)).inspect_err(|&error| row.lock().note_refusal(point.marker, error))
    }

    #[cold]
    fn list_new(&self, row: &Mutex<Row>, marker: u32) -> Result<Event<'static>, Error> {
        let event = self.context.enter()?.new_event(EventWait::Spin)?;
        row.lock().pending.push_back((marker, event));
        Ok(event)
    }

    /// Notes in the trail how far each busy stream has come. It stops at the first error other than `NOT_READY`.
    ///
    /// # Safety
    /// The context must not have ended.
    pub unsafe fn poll(&self, query: Query<'_>) -> Status {
        let _current = self.context.enter_relaxed()?;
        self.trail.busy_rows().try_for_each(|row| self.poll_row(row, query))
    }

    /// The error that every call gives in a context that has faulted.
    ///
    /// # Safety
    /// The context must not have been destroyed.
    pub unsafe fn fault(&self) -> Option<Error> {
        self.context.enter_relaxed().and_then(|_current| Stream::LEGACY.query()).err().filter(|error| error.is_fault())
    }

    /// Finds a stream's first unfinished launch. Each query slows the thread that launches, so the likely answers are
    /// tried before a bisection: the stream stands where it stood, it has kept up, or it runs its last launch.
    fn poll_row(&self, row: u8, query: Query<'_>) -> Status {
        let last = self.trail.issued(row);
        // The nearest marker that is known not to be passed, as a stream stands now.
        let mut unpassed = last.wrapping_add(1);
        let mut guesses_at_the_end = 0..2;
        loop {
            let passed = self.trail.passed(row);
            if has_passed(passed, last) {
                break;
            }
            // Another thread's wait has overtaken this search.
            if has_passed(passed, unpassed) {
                unpassed = last.wrapping_add(1);
            }
            let unknown = unpassed.wrapping_sub(passed) - 1;
            if unknown == 0 {
                self.trail.note_standing(Point { row, marker: unpassed });
                break;
            }
            let step = if self.trail.was_standing(Point { row, marker: passed.wrapping_add(1) }) {
                1
            } else if guesses_at_the_end.next().is_some() {
                unknown
            } else {
                unknown.div_ceil(2)
            };
            let point = Point { row, marker: passed.wrapping_add(step) };
            // An event is used again only once its marker is passed, so an answer about its next use does no harm.
            let Some(event) = self.event_at(point)? else { continue };
            match query(event) {
                Ok(()) => self.trail.note_passed(point),
                Err(Error::NOT_READY) => unpassed = point.marker,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// For a marker that was issued. `None` if it is passed already. The error is the one that any query would give.
    fn event_at(&self, Point { row, marker }: Point) -> Result<Option<Event<'static>>, Error> {
        let Row { pending, fault, .. } = &*self.rows[usize::from(row)].lock();
        if let Some(fault) = *fault {
            return Err(fault);
        }
        let listed = pending.front().and_then(|&(first, _)| pending.get(marker.wrapping_sub(first) as usize));
        Ok(listed.map(|&(_, event)| event))
    }
}

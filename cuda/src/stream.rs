//! Streams and events.

use crate::api::{self, output};
use crate::context::Current;
use crate::error::{Error, Status};
use crate::handles::{Context, Event, Stream};
use std::ffi::{c_int, c_uint};

const STREAM_NON_BLOCKING: c_uint = 1;
const CAPTURE_STATUS_NONE: c_uint = 0;
const EVENT_BLOCKING_SYNC: c_uint = 1;
const EVENT_DISABLE_TIMING: c_uint = 2;
/// The driver clamps a priority to the highest that the GPU has.
const HIGHEST_PRIORITY: c_int = -100;

/// What a thread does while it waits for an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventWait {
    /// It keeps its core busy.
    Spin,
    /// It leaves its core to others.
    Sleep,
}

impl<'a> Current<'a> {
    /// A stream that does not wait for the legacy default stream.
    pub fn new_stream(&self) -> Result<Stream<'a>, Error> {
        output(|stream| api::cuStreamCreate(stream, STREAM_NON_BLOCKING))
    }

    /// The same with the highest priority.
    pub fn new_urgent_stream(&self) -> Result<Stream<'a>, Error> {
        output(|stream| api::cuStreamCreateWithPriority(stream, STREAM_NON_BLOCKING, HIGHEST_PRIORITY))
    }

    /// An event that records no time.
    pub fn new_event(&self, wait: EventWait) -> Result<Event<'a>, Error> {
        let blocking = if wait == EventWait::Sleep { EVENT_BLOCKING_SYNC } else { 0 };
        output(|event| api::cuEventCreate(event, blocking | EVENT_DISABLE_TIMING))
    }
}

impl<'a> Stream<'a> {
    /// Whether the handle is that of a default stream, and so stands for another stream in each context.
    #[inline]
    pub fn is_default(self) -> bool {
        self.addr() <= Stream::PER_THREAD.addr()
    }

    /// Whether what is put in the stream goes into a graph.
    #[inline]
    pub fn is_capturing(self) -> Result<bool, Error> {
        Ok(output(|status| api::cuStreamIsCapturing(self, status))? != CAPTURE_STATUS_NONE)
    }

    /// A number that the driver never gives another stream.
    pub fn id(self) -> Result<u64, Error> {
        output(|id| api::cuStreamGetId(self, id))
    }

    /// Whether this stream and the legacy default stream wait for each other.
    pub fn is_blocking(self) -> Result<bool, Error> {
        Ok(output(|flags| api::cuStreamGetFlags(self, flags))? & STREAM_NON_BLOCKING == 0)
    }

    /// The context in which the stream's work runs. It need not be the current one.
    pub fn context(self) -> Result<Context<'a>, Error> {
        output(|context| api::cuStreamGetCtx(self, context))
    }

    /// Whether that is a green context.
    pub fn has_green_context(self) -> bool {
        output(|context| api::cuStreamGetGreenCtx(self, context)).is_ok_and(|context| !context.is_null())
    }

    /// Gives `NOT_READY` while the stream has work. This ruins a capture on the stream.
    pub fn query(self) -> Status {
        api::cuStreamQuery(self)
    }

    /// Waits for the stream's work. This ruins a capture on the stream.
    pub fn synchronize(self) -> Status {
        api::cuStreamSynchronize(self)
    }

    /// # Safety
    /// No copy of the handle may be used afterwards.
    pub unsafe fn destroy(self) -> Status {
        // SAFETY: the caller promises that this is the handle's last use.
        unsafe { api::cuStreamDestroy_v2(self) }
    }
}

impl Event<'_> {
    /// Puts the event behind the work that is in a stream of its context.
    #[inline]
    pub fn record(self, stream: Stream<'_>) -> Status {
        api::cuEventRecord(self, stream)
    }

    /// Gives `NOT_READY` until that work has finished.
    pub fn query(self) -> Status {
        api::cuEventQuery(self)
    }

    /// Waits for that work.
    pub fn synchronize(self) -> Status {
        api::cuEventSynchronize(self)
    }

    /// # Safety
    /// No copy of the handle may be used afterwards.
    pub unsafe fn destroy(self) -> Status {
        // SAFETY: the caller promises that this is the handle's last use.
        unsafe { api::cuEventDestroy_v2(self) }
    }
}

//! Events for a program that asks for them, where a callback is awkward.

use crate::boundary::{infallible, required};
use crate::error::{fallible, gpulog_error};
use crate::event::{Storage, gpulog_event};
use gpulog_host::Subscription;
use gpulog_host::delivery::subscription::recv_within;
use gpulog_log::{Error, Event};
use std::ptr::null;
use std::task::Poll;
use std::time::Duration;

pub(crate) enum Source {
    Live(Subscription),
    File(Box<dyn Iterator<Item = Result<Event, Error>> + Send>),
}

/// An iterator over the events of a logger or a file, in order. Only one thread at a time may use it.
pub struct gpulog_events {
    source: Source,
    device: Option<u32>,
    ended: bool,
    /// The event that was last handed out, and what that points into.
    current: Option<(gpulog_event, Box<Event>)>,
    storage: Storage,
}

impl gpulog_events {
    pub(crate) fn new(source: Source, device: Option<u32>) -> *mut gpulog_events {
        Box::into_raw(Box::new(gpulog_events {
            source,
            device,
            ended: false,
            current: None,
            storage: Storage::default(),
        }))
    }

    fn next(&mut self, limit: Duration) -> Result<Option<&gpulog_event>, Error> {
        let next = match &mut self.source {
            Source::Live(events) => recv_within(events, limit),
            Source::File(events) => Poll::Ready(events.next().transpose()?),
        };
        self.ended = matches!(next, Poll::Ready(None));
        let event = if let Poll::Ready(event) = next { event.map(Box::new) } else { None };
        self.current = event.and_then(|event| Some((self.storage.event(&event, self.device)?, event)));
        Ok(self.current.as_ref().map(|(laid_out, _)| laid_out))
    }
}

/// Waits up to `milliseconds` for the next event, and sets `*event` to it. With zero milliseconds, does not wait.
///
/// Sets `*event` to null if the time expires or the events have ended. The event is valid until the next call.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_events_next(
    events: Option<&mut gpulog_events>,
    milliseconds: u64,
    event: Option<&mut *const gpulog_event>,
) -> *mut gpulog_error {
    fallible(|| {
        let event = required(event, "event")?;
        *event = null();
        *event =
            required(events, "events")?.next(Duration::from_millis(milliseconds))?.map_or(null(), std::ptr::from_ref);
        Ok(())
    })
}

/// Returns true if the last call of `gpulog_events_next` reached the end of the events. The events end at the end of
/// the file, or after the device's last logger has ended.
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_events_ended(events: Option<&gpulog_events>) -> bool {
    events.is_none_or(|events| events.ended)
}

/// Frees `events`. Does nothing if `events` is null.
///
/// # Safety
/// `events` must not be in use, and must not be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_events_free(events: *mut gpulog_events) {
    if !events.is_null() {
        // SAFETY: `gpulog_events::new` made it as a box, and the caller gives it up.
        infallible(|| drop(unsafe { Box::from_raw(events) }));
    }
}

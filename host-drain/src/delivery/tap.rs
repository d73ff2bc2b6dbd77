//! Listeners that take or share what the process's consoles would write. They belong to another copy of gpulog, which
//! may be of another release, so they get a recording's frames.
//!
//! A console never waits for one. It may need the GIL, which a thread that waits for that console may hold.

use super::outlet::Outlet;
use super::output::Output;
use super::text::Text;
use crate::model::batch::Batch;
use crate::model::event::{Event, LossCause, Lost};
use crate::model::origin::Origin;
use crate::model::settings::LineFormat;
use crate::process::fork::PerProcess;
use crate::process::sync::{Condvar, Mutex};
use crate::recording::decoder::Meaning;
use crate::recording::encoder::Encoder;
use crate::recording::frame;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// What a listener is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It gets every event, and while there is one no message is printed.
    Collector,
    /// It gets what the console would, in the console's place.
    Printer,
    /// It gets every event too.
    Watcher,
}

impl Role {
    /// The bytes that wait for it. Past that, messages are counted.
    const fn room(self) -> usize {
        match self {
            Role::Collector => 4 << 30,
            Role::Printer | Role::Watcher => 256 << 20,
        }
    }
}

/// The frames of one `Logger`'s events.
struct Stream {
    origin: Arc<Origin>,
    encoder: Encoder,
    /// The messages for which there was no room, and of which it has not been told.
    missed: u64,
}

struct Listener {
    role: Role,
    /// By each `Logger`'s number.
    streams: BTreeMap<u64, Stream>,
    bytes: usize,
}

#[derive(Default)]
struct Tap {
    listeners: Mutex<HashMap<u64, Listener>>,
    changed: Condvar,
}

static TAP: PerProcess<Tap> = PerProcess::new();

/// For listeners and `Logger`s. A forked child counts on, so its parent's listeners are unknown there.
fn new_number() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

impl Stream {
    fn tell_of_missed(&mut self) {
        if self.missed != 0 {
            let lost = Lost::exactly(std::mem::take(&mut self.missed), LossCause::Slow, &self.origin);
            self.encoder.write(&Batch { first: Event::Lost(lost) });
        }
    }
}

impl Listener {
    fn add(&mut self, logger: u64, origin: &Arc<Origin>, batch: &Batch) {
        let start =
            || Stream { origin: Arc::clone(origin), encoder: Encoder::new(origin, 0, frame::VERSION), missed: 0 };
        let stream = self.streams.entry(logger).or_insert_with(start);
        let messages = match &batch.first {
            Event::Lost(lost) => lost.count,
            _ => batch.messages() as u64,
        };
        // Errors and notices are few, and always find room.
        if self.bytes >= self.role.room() && messages != 0 {
            stream.missed += messages;
            return;
        }
        let before = stream.encoder.pending_bytes();
        stream.tell_of_missed();
        stream.encoder.write(batch);
        self.bytes += stream.encoder.pending_bytes() - before;
    }

    fn take(&mut self) -> Vec<(u64, Vec<u8>)> {
        self.bytes = 0;
        let frames = |(&logger, stream): (&u64, &mut Stream)| {
            stream.tell_of_missed();
            (logger, stream.encoder.take_frames(<[u8]>::to_vec))
        };
        self.streams.iter_mut().map(frames).filter(|(_, frames)| !frames.is_empty()).collect()
    }
}

/// Adds a listener, and returns its number.
pub fn listen(role: Role) -> u64 {
    let number = new_number();
    TAP.get().listeners.lock().insert(number, Listener { role, streams: BTreeMap::new(), bytes: 0 });
    number
}

/// Returns once a listener has frames or is gone, or after `limit`.
pub fn wait(listener: u64, limit: Duration) {
    let (tap, is_empty) = (TAP.get(), |known: &Listener| known.bytes == 0);
    drop(tap.changed.wait_while_for(tap.listeners.lock(), limit, |all| all.get(&listener).is_some_and(is_empty)));
}

/// A listener's new frames, each run behind the number of its `Logger`.
pub fn take(listener: u64) -> Vec<(u64, Vec<u8>)> {
    TAP.get().listeners.lock().get_mut(&listener).map(Listener::take).unwrap_or_default()
}

/// Removes a listener, and returns its last frames.
pub fn stop(listener: u64) -> Vec<(u64, Vec<u8>)> {
    let removed = TAP.get().listeners.lock().remove(&listener);
    TAP.get().changed.notify_all();
    removed.map(|mut listener| listener.take()).unwrap_or_default()
}

/// A listener's own end, which makes events of its frames.
#[derive(Debug, Default)]
pub struct Receiver(HashMap<u64, Meaning>);

impl Receiver {
    /// `None` if they are of a later release's format.
    pub fn decode(&mut self, logger: u64, frames: &[u8]) -> Option<Vec<Batch>> {
        let mut events = Vec::new();
        self.0.entry(logger).or_insert_with(|| Meaning::new(Arc::default())).decode_all(frames, &mut events)?;
        Some(events.into_iter().map(|first| Batch { first }).collect())
    }
}

/// A console with the tap in front of it.
pub(crate) struct Tapped<O> {
    console: O,
    logger: u64,
}

impl<O: Output> Tapped<O> {
    pub(crate) fn new(console: O) -> Tapped<O> {
        Tapped { console, logger: new_number() }
    }

    /// Returns whether a listener has taken it in the console's place.
    fn offer(&self, batch: &Batch, origin: &Arc<Origin>) -> bool {
        let tap = TAP.get_quickly();
        let mut listeners = tap.listeners.lock();
        let has = |role| listeners.values().any(|listener| listener.role == role);
        let (is_collected, has_printer) =
            (matches!(batch.first, Event::Message(_)) && has(Role::Collector), has(Role::Printer));
        let wanted = listeners.values_mut().filter(|listener| !(is_collected && listener.role == Role::Printer));
        wanted.for_each(|listener| listener.add(self.logger, origin, batch));
        tap.changed.notify_all();
        is_collected || has_printer
    }
}

impl<O: Output> Output for Tapped<O> {
    fn format(&self) -> Option<LineFormat> {
        self.console.format()
    }

    fn write(&mut self, batch: &Batch, prepared: Option<&mut Text>, outlet: &Outlet) -> io::Result<()> {
        if !self.offer(batch, &outlet.origin) {
            return self.console.write(batch, prepared, outlet);
        }
        outlet.wrote(batch.messages() as u64);
        if let Event::Lost(lost) = &batch.first {
            outlet.told_of(lost);
        }
        Ok(())
    }

    fn flush(&mut self, outlet: &Outlet) -> io::Result<()> {
        self.console.flush(outlet)
    }
}

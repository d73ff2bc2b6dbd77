//! Listeners that take or share what the process's consoles would write. They belong to another copy of gpulog, which
//! may be of another release, so they get a recording's frames.
//!
//! A console never waits for a listener. That may need the GIL, which a thread that waits for the console may hold. So
//! the frames of a listener that is behind go to disk.

use gpulog_host::delivery::outlet::Outlet;
use gpulog_host::delivery::output::Output;
use gpulog_host::delivery::spill::store::{Extent, Store};
use gpulog_host::delivery::text::Text;
use gpulog_log::model::batch::{Batch, BatchExt};
use gpulog_log::model::event::{Event, LossCause, Lost, LostExt};
use gpulog_log::model::origin::Origin;
use gpulog_log::model::settings::LineFormat;
use gpulog_log::recording::decoder::Decoder;
use gpulog_log::recording::encoder::Encoder;
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::{Condvar, Mutex};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// A listener's frames go to disk each time that this many more bytes wait in memory.
const SPILL_EVERY: usize = 32 << 20;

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
    /// The bytes that wait for it in memory, and about the most that it takes at once. If the disk takes none of them,
    /// later messages are counted.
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
    /// The messages that the encoder's frames hold, or tell of as lost.
    messages: u64,
}

/// Frames of one `Logger` that are on disk. Those that follow them don't depend on them.
struct Spilled {
    logger: u64,
    origin: Arc<Origin>,
    frames: Extent,
    messages: u64,
}

struct Listener {
    role: Role,
    /// By each `Logger`'s number.
    streams: BTreeMap<u64, Stream>,
    /// The bytes in the streams' encoders.
    bytes: usize,
    store: Store,
    /// Older than the frames in the streams, and oldest first.
    spilled: VecDeque<Spilled>,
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
    fn new(origin: &Arc<Origin>) -> Stream {
        Stream { origin: Arc::clone(origin), encoder: Encoder::within_process(origin), missed: 0, messages: 0 }
    }

    fn tell_of_missed(&mut self) {
        if self.missed != 0 {
            self.messages += self.missed;
            let lost = Lost::exactly(std::mem::take(&mut self.missed), LossCause::Slow, &self.origin);
            self.encoder.write(&Batch::starting_with(Event::Lost(lost)));
        }
    }

    fn take(&mut self) -> Vec<u8> {
        self.tell_of_missed();
        self.messages = 0;
        self.encoder.take_frames(<[u8]>::to_vec)
    }
}

impl Spilled {
    /// The frames, or else others that report their loss.
    fn read(&self) -> Vec<u8> {
        self.frames.read().unwrap_or_else(|why| {
            let mut report = Stream { missed: self.messages, ..Stream::new(&self.origin) };
            let notice = format!("events are missing, since a temporary file can't be read: {why}");
            report.encoder.write(&Batch::starting_with(Event::Notice(notice)));
            report.take()
        })
    }
}

impl Listener {
    fn new(role: Role) -> Listener {
        Listener { role, streams: BTreeMap::new(), bytes: 0, store: Store::from_env(), spilled: VecDeque::new() }
    }

    fn add(&mut self, logger: u64, origin: &Arc<Origin>, batch: &Batch) {
        let stream = self.streams.entry(logger).or_insert_with(|| Stream::new(origin));
        let messages = match batch.first() {
            Event::Lost(lost) => lost.count,
            _ => batch.messages() as u64,
        };
        // Errors and notices are few, and always find room.
        if self.bytes >= self.role.room() && messages != 0 {
            stream.missed += messages;
            return;
        }
        let (in_stream, in_all) = (stream.encoder.pending_bytes(), self.bytes);
        stream.tell_of_missed();
        stream.encoder.write(batch);
        stream.messages += messages;
        self.bytes += stream.encoder.pending_bytes() - in_stream;
        // All that a collector gets ends up in memory anyway.
        if self.role != Role::Collector && self.bytes / SPILL_EVERY != in_all / SPILL_EVERY {
            self.spill();
        }
    }

    /// What the disk does not take stays in memory.
    fn spill(&mut self) {
        for (&logger, stream) in self.streams.iter_mut().filter(|(_, stream)| stream.messages != 0) {
            let Ok(frames) = self.store.write(stream.encoder.pending_frames()) else { return };
            let (origin, messages) = (Arc::clone(&stream.origin), stream.messages);
            self.bytes = self.bytes.saturating_sub(stream.encoder.pending_bytes());
            *stream = Stream { missed: stream.missed, ..Stream::new(&origin) };
            self.spilled.push_back(Spilled { logger, origin, frames, messages });
        }
    }

    /// The oldest frames. It stops once it has `enough` bytes from the disk.
    fn take(&mut self, enough: usize) -> Vec<(u64, Vec<u8>)> {
        let (mut taken, mut bytes) = (Vec::new(), 0);
        while let Some(spilled) = self.spilled.pop_front() {
            let frames = spilled.read();
            bytes += frames.len();
            taken.push((spilled.logger, frames));
            if bytes >= enough {
                return taken;
            }
        }
        self.bytes = 0;
        let in_memory = self.streams.iter_mut().map(|(&logger, stream)| (logger, stream.take()));
        taken.extend(in_memory.filter(|(_, frames)| !frames.is_empty()));
        taken
    }
}

/// Adds a listener, and returns its number.
pub fn listen(role: Role) -> u64 {
    let number = new_number();
    TAP.get().listeners.lock().insert(number, Listener::new(role));
    number
}

/// Returns once a listener has frames or is gone, or after `limit`.
pub fn wait(listener: u64, limit: Duration) {
    let (tap, is_empty) = (TAP.get(), |known: &Listener| known.bytes == 0 && known.spilled.is_empty());
    drop(tap.changed.wait_while_for(tap.listeners.lock(), limit, |all| all.get(&listener).is_some_and(is_empty)));
}

/// A listener's new frames, each run behind the number of its `Logger`. Of a long backlog, these are the oldest.
pub fn take(listener: u64) -> Vec<(u64, Vec<u8>)> {
    TAP.get().listeners.lock().get_mut(&listener).map(|known| known.take(known.role.room())).unwrap_or_default()
}

/// Removes a listener, and returns its last frames.
pub fn stop(listener: u64) -> Vec<(u64, Vec<u8>)> {
    let removed = TAP.get().listeners.lock().remove(&listener);
    TAP.get().changed.notify_all();
    removed.map(|mut listener| listener.take(usize::MAX)).unwrap_or_default()
}

/// A listener's own end, which makes events of its frames.
#[derive(Debug, Default)]
pub struct Receiver {
    /// By each `Logger`'s number.
    decoders: HashMap<u64, Decoder>,
    has_told_of_skipping: bool,
}

impl Receiver {
    /// `None` if they are of a later version of the format. What a later release has only added is skipped, with one
    /// notice.
    pub fn decode(&mut self, logger: u64, frames: &[u8]) -> Option<Vec<Batch>> {
        let (decoder, mut events) = (self.decoders.entry(logger).or_default(), Vec::new());
        decoder.decode_all(frames, &mut events).ok()?;
        if !self.has_told_of_skipping
            && let Some(notice) = decoder.skipped.notice()
        {
            self.has_told_of_skipping = true;
            events.push(Event::Notice(notice));
        }
        Some(events.into_iter().map(Batch::starting_with).collect())
    }
}

/// Returns whether a listener has taken it in the console's place.
fn offer(logger: u64, batch: &Batch, origin: &Arc<Origin>) -> bool {
    let tap = TAP.get_quickly();
    let mut listeners = tap.listeners.lock();
    let has = |role| listeners.values().any(|listener| listener.role == role);
    let (is_collected, has_printer) =
        (matches!(batch.first(), Event::Message(_)) && has(Role::Collector), has(Role::Printer));
    let wanted = listeners.values_mut().filter(|listener| !(is_collected && listener.role == Role::Printer));
    wanted.for_each(|listener| listener.add(logger, origin, batch));
    tap.changed.notify_all();
    is_collected || has_printer
}

/// The same for an event that no `Logger` has.
pub(crate) fn offer_alone(batch: &Batch, origin: &Arc<Origin>) -> bool {
    offer(new_number(), batch, origin)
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
}

impl<O: Output> Output for Tapped<O> {
    fn format(&self) -> Option<LineFormat> {
        self.console.format()
    }

    fn write(&mut self, batch: &Batch, prepared: Option<&mut Text>, outlet: &Outlet) -> io::Result<()> {
        if !offer(self.logger, batch, &outlet.origin) {
            return self.console.write(batch, prepared, outlet);
        }
        outlet.wrote(batch.messages() as u64);
        if let Event::Lost(lost) = batch.first() {
            outlet.told_of(lost);
        }
        Ok(())
    }

    fn flush(&mut self, outlet: &Outlet) -> io::Result<()> {
        self.console.flush(outlet)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gpulog_log::model::records::{Context, Records};
    use gpulog_protocol::record::{Header, Warp};

    /// A message of 48 KiB, which its launch's number tells from the others.
    fn large_message(launch: u64, origin: &Arc<Origin>) -> Batch {
        let header =
            Header { lanes: 1, launch, warp: Warp { block_dim: [1, 1], ..Warp::default() }, ..Header::default() };
        let message = Records::new(Arc::clone(origin)).into_single(Context::default(), header, &[7; 12 << 10]);
        Batch::starting_with(Event::Message(message))
    }

    #[test]
    fn a_frame_from_a_newer_shim_is_skipped_with_one_notice() {
        const FRAME_OF_KIND_40: &[u8] = b"\x03\x00\x00\x00\x03\x00\x00\x00\x06\x98\x18\xa8\x6b\x16\xb9\x0e\x81\x18\x28";
        let (mut listener, mut receiver, origin) = (Listener::new(Role::Printer), Receiver::default(), Arc::default());
        let mut received = Vec::new();
        for launch in 0..2 {
            listener.add(1, &origin, &large_message(launch, &origin));
            let frames = [FRAME_OF_KIND_40, &listener.take(1)[0].1].concat();
            received.extend(receiver.decode(1, &frames).unwrap());
        }
        let events: Vec<&Event> = received.iter().map(Batch::first).collect();
        let [Event::Message(_), Event::Notice(notice), Event::Message(_)] = events[..] else { panic!("{events:?}") };
        assert!(notice.ends_with("frames of kind 40"), "{notice}");
    }

    #[test]
    fn frames_from_a_shim_of_an_earlier_release_are_read() {
        // A shim sends what a recording has behind its header.
        let frames = &include_bytes!("../../../host-drain/cli/tests/fixtures/fault.rec")[16..];
        let batches = Receiver::default().decode(1, frames).unwrap();
        assert_eq!(batches.iter().map(Batch::messages).sum::<usize>(), 6);
        assert!(matches!(batches.last().unwrap().first(), Event::Error(_)));
    }

    #[test]
    fn a_listener_that_is_behind_gets_everything_from_the_disk_in_portions() {
        const SENT: u64 = 1_500;
        let (mut listener, origin) = (Listener::new(Role::Printer), Arc::default());
        for launch in 0..SENT {
            listener.add(1, &origin, &large_message(launch, &origin));
            assert!(listener.bytes < SPILL_EVERY);
        }
        let (mut receiver, mut launches) = (Receiver::default(), Vec::new());
        // Two portions are on disk, and the rest is in memory.
        for _ in 0..3 {
            let [(logger, frames)] = &listener.take(1)[..] else { panic!("not one portion") };
            for batch in receiver.decode(*logger, frames).unwrap() {
                let Event::Message(message) = batch.first() else { panic!("{batch:?}") };
                launches.push(message.launch());
            }
        }
        assert!(launches.into_iter().eq(0..SENT) && listener.take(1).is_empty());
    }
}

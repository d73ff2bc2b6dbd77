//! Checking that every message arrived.

use anyhow::{Result, ensure};
use gpulog::{Batch, Event, Logger, Message, Value};
use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

const READERS: usize = 4;

/// The `x` that a kernel prints beside `i`.
pub fn x_of(i: u32) -> f32 {
    (i & 0xf_ffff) as f32 * 0.37
}

/// The number of a message whose two arguments are right.
#[inline]
pub fn number(message: &Message) -> Option<u32> {
    let mut args = message.args();
    match (args.next()?.value(), args.next()?.value()) {
        (Value::U32(i), Value::F32(x)) if x == x_of(i) => Some(i),
        _ => None,
    }
}

/// A count of messages, and the wrapping sum of their numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub messages: u64,
    sum: u64,
}

impl Tally {
    /// Adds a launch whose messages are numbered from zero.
    pub fn add_launch(&mut self, messages: u64) {
        self.merge(Tally { messages, sum: messages * (messages - 1) / 2 });
    }

    fn merge(&mut self, other: Tally) {
        *self = Tally { messages: self.messages + other.messages, sum: self.sum.wrapping_add(other.sum) };
    }

    fn of(batch: &Batch) -> Tally {
        let mut tally = Tally::default();
        batch.for_each(|event| {
            if let Event::Message(message) = event
                && let Some(i) = number(message)
            {
                tally.merge(Tally { messages: 1, sum: i.into() });
            }
        });
        tally
    }
}

/// Runs `launch`, which tallies what it sends, while one subscription's batches are read on several threads. Returns
/// once they have read every argument, and fails unless all arrived.
pub fn checked<R>(log: Logger, launch: impl FnOnce(&Logger, &mut Tally) -> Result<R>) -> Result<R> {
    let (events, arrived) = (Mutex::new(log.subscribe()), Mutex::new(Tally::default()));
    let mut sent = Tally::default();
    let result = thread::scope(|scope| {
        for _ in 0..READERS {
            scope.spawn(|| {
                let mut own = Tally::default();
                while let Some(batch) = events.lock().ok().and_then(|mut events| events.recv_batch()) {
                    own.merge(Tally::of(&batch));
                }
                arrived.lock().map(|mut arrived| arrived.merge(own)).ok()
            });
        }
        let result = launch(&log, &mut sent);
        drop(log);
        result
    })?;
    let arrived = arrived.into_inner()?;
    ensure!(arrived == sent, "sent {sent:?}, but {arrived:?} arrived");
    Ok(result)
}

/// Counts lines on their way to `/dev/null`.
#[derive(Clone)]
pub struct LineCounter {
    null: Arc<File>,
    lines: Arc<AtomicU64>,
}

impl LineCounter {
    pub fn new() -> Result<LineCounter> {
        Ok(LineCounter { null: Arc::new(File::create("/dev/null")?), lines: Arc::default() })
    }

    /// Fails unless exactly this many lines have come since the last call.
    pub fn expect(&self, lines: u64) -> Result<()> {
        let counted = self.lines.swap(0, Relaxed);
        ensure!(counted == lines, "{counted} of {lines} lines arrived");
        Ok(())
    }
}

impl Write for LineCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.null.write(bytes)?;
        self.lines.fetch_add(memchr::memchr_iter(b'\n', &bytes[..written]).count() as u64, Relaxed);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

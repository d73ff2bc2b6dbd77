//! The threads that take an outlet's events to its output.

use super::lines::LineFormat;
use super::outlet::{Outlet, Taken};
use super::text::Text;
use crate::batch::Batch;
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, thread};

/// The most threads that format for one output. With the drain, that is eight cores.
const MAX_WORKERS: usize = 7;

/// Something that events are written to. An error or a panic ends it.
pub trait Output: Send {
    /// The format in which batches may be prepared for it, if any.
    fn format(&self) -> Option<LineFormat> {
        None
    }

    /// Writes a batch so that it would survive a kill. Messages that `progress` is not told of count as skipped.
    fn write(&mut self, batch: &Batch, prepared: Option<&mut Text>, progress: &mut Progress<'_>) -> io::Result<()>;

    /// The program asked for a flush.
    fn flush(&mut self, _progress: &mut Progress<'_>) -> io::Result<()> {
        Ok(())
    }
}

/// How far an output has got in a batch.
#[derive(Debug)]
pub struct Progress<'a> {
    outlet: &'a Outlet,
    messages: u64,
}

impl Progress<'_> {
    /// It is done with the ring below `position`, and has written this many more messages.
    pub fn reached(&mut self, position: u64, messages: u64) {
        self.messages += messages;
        self.outlet.reached(position);
    }

    /// It has taken one more message.
    #[inline]
    pub fn took_one(&mut self) {
        self.messages += 1;
    }
}

struct Crew {
    name: &'static str,
    outlet: Arc<Outlet>,
    format: Option<LineFormat>,
    /// `None` once it has failed, or the last worker has ended.
    output: Mutex<Option<Box<dyn Output>>>,
    desk: Mutex<Desk>,
    workers: AtomicUsize,
    max_workers: usize,
}

/// Where workers leave what they have prepared. Whoever brings the next entry in order writes it and all that follow,
/// so none sleeps for its turn: waking a thread takes longer than a write.
#[derive(Default)]
struct Desk {
    /// By turn, each with its text and whether that is prepared.
    waiting: BTreeMap<u64, (Taken, Text, bool)>,
    /// The turn that is being written, or is next.
    turn: u64,
    spare: Vec<Text>,
}

/// Starts the thread for an output, and returns the outlet that feeds it. `name` is how notices call it.
pub(crate) fn start(name: &'static str, output: Box<dyn Output>) -> io::Result<Arc<Outlet>> {
    let (outlet, format) = (Arc::new(Outlet::new(true)), output.format());
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let max_workers = if format.is_some() { cores.saturating_sub(1).clamp(1, MAX_WORKERS) } else { 1 };
    let output = Mutex::new(Some(output));
    Arc::new(Crew {
        name,
        outlet: Arc::clone(&outlet),
        format,
        output,
        desk: Mutex::default(),
        workers: AtomicUsize::new(1),
        max_workers,
    })
    .hire()?;
    Ok(outlet)
}

impl Crew {
    fn hire(self: Arc<Self>) -> io::Result<()> {
        thread::Builder::new().name("gpulog-output".to_owned()).spawn(move || self.work()).map(drop)
    }

    fn work(self: Arc<Self>) {
        block_write_signals();
        while let Some(taken) = self.outlet.take_to_write() {
            let more = |workers: usize| (workers < self.max_workers).then_some(workers + 1);
            if taken.backlog && self.workers.fetch_update(Relaxed, Relaxed, more).is_ok() {
                // Without the extra thread the work still gets done.
                let _ = Arc::clone(&self).hire();
            }
            let mut text = self.desk.lock().spare.pop().unwrap_or_default();
            let prepared =
                self.format.zip(taken.batch.as_ref()).is_some_and(|(format, batch)| text.prepare(format, batch));
            self.hand_in(taken, text, prepared);
        }
        // The queue is closed and empty.
        self.outlet.end_with(|| drop(self.output.lock().take()));
    }

    fn hand_in(&self, taken: Taken, text: Text, prepared: bool) {
        let mut desk = self.desk.lock();
        desk.waiting.insert(taken.turn, (taken, text, prepared));
        while let turn = desk.turn
            && let Some((taken, mut text, prepared)) = desk.waiting.remove(&turn)
        {
            MutexGuard::unlocked(&mut desk, || {
                let written = self.write(&taken, prepared.then_some(&mut text));
                self.outlet.finish(taken, written);
                text.clear();
            });
            desk.turn += 1;
            desk.spare.push(text);
        }
    }

    /// Returns the messages that were written.
    fn write(&self, taken: &Taken, prepared: Option<&mut Text>) -> u64 {
        let mut slot = self.output.lock();
        let Some(output) = slot.as_mut() else { return 0 };
        let mut progress = Progress { outlet: &self.outlet, messages: 0 };
        let result = catch_unwind(AssertUnwindSafe(|| match &taken.batch {
            Some(batch) => output.write(batch, prepared, &mut progress),
            None => output.flush(&mut progress),
        }));
        let why = match result {
            Ok(Ok(())) => return progress.messages,
            Ok(Err(error)) => format!("failed: {error}"),
            Err(_) => "panicked".to_owned(),
        };
        self.outlet.report(format!("{} gets no more events, since it {why}", self.name));
        let _ = catch_unwind(AssertUnwindSafe(|| drop(slot.take())));
        progress.messages
    }
}

/// Makes a closed pipe or a file at its size limit an error for this thread, and not the end of the program.
pub(crate) fn block_write_signals() {
    // SAFETY: the set is initialised before use, and only this thread's mask changes.
    unsafe {
        let mut signals: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&raw mut signals);
        libc::sigaddset(&raw mut signals, libc::SIGPIPE);
        libc::sigaddset(&raw mut signals, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const signals, std::ptr::null_mut());
    }
}

//! Copying the ring on more cores, when the drain is behind. One core alone is bound by its memory's latency.
//!
//! Threads copy stretches that lie ahead, each from the first record that starts in it. The drain takes a stretch only
//! if it starts exactly where the drain stands, so order, holes and damage are still the drain's alone to judge.

use crossbeam_channel::{Receiver, Sender};
use gpulog_log::model::origin::Origin;
use gpulog_log::model::records::BATCH_CELLS;
use gpulog_log::ring::gather::Gather;
use gpulog_log::ring::reader::Reader;
use gpulog_log::ring::region::Region;
use gpulog_log::ring::walk::{Holes, Laps, Walk};
use gpulog_process::threads;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

const MAX_THREADS: usize = 3;
/// The stretches that are asked for at a time.
const DEPTH: usize = 8;

/// Consecutive whole records.
#[derive(Debug)]
struct Stretch {
    span: Range<u64>,
    batch: Gather,
}

/// What lies ahead of the drain.
#[derive(Debug)]
pub(super) enum Ahead {
    /// The next records, which end at this position.
    Copied { batch: Gather, end: u64 },
    /// Nobody copies the records below this position.
    ReadAloneTo(u64),
}

type Request = (Range<u64>, Sender<Stretch>);

#[derive(Debug)]
pub(super) struct ReadAhead {
    reader: Reader<Region>,
    origin: Arc<Origin>,
    /// To the threads, which start when they are first needed and end with this.
    requests: Option<Sender<Request>>,
    /// Adjoining, and in order.
    asked: VecDeque<(Range<u64>, Receiver<Stretch>)>,
}

impl ReadAhead {
    pub(super) fn new(reader: Reader<Region>, origin: &Arc<Origin>) -> ReadAhead {
        ReadAhead { reader, origin: Arc::clone(origin), requests: None, asked: VecDeque::new() }
    }

    /// For a drain that stands at `position`.
    pub(super) fn take(&mut self, position: u64) -> Ahead {
        let alone = position.saturating_add(BATCH_CELLS.min(self.reader.cells() / 4));
        while self.asked.pop_front_if(|(range, _)| range.end <= position).is_some() {}
        self.ask(alone);
        match self.asked.pop_front_if(|(range, _)| range.start <= position) {
            // The wait is short: a thread copies what is there, and waits for nothing.
            Some((range, reply)) => match reply.recv() {
                Ok(Stretch { span, batch }) if span.start == position && !batch.is_empty() => {
                    Ahead::Copied { batch, end: span.end }
                }
                _ => Ahead::ReadAloneTo(range.end),
            },
            None => Ahead::ReadAloneTo(self.asked.front().map_or(alone, |(range, _)| range.start.min(alone))),
        }
    }

    /// Asks for the stretches that writers have gone past, from `first` if none is asked for yet.
    fn ask(&mut self, first: u64) {
        while self.asked.len() < DEPTH && self.reader.cells() >= 4 * BATCH_CELLS {
            let start = self.asked.back().map_or(first, |(range, _)| range.end);
            let range = start..start.saturating_add(BATCH_CELLS);
            let beyond = range.end.saturating_add(BATCH_CELLS);
            if !self.reader.any_written(beyond, beyond.saturating_add(1)) {
                return;
            }
            let (sender, reply) = crossbeam_channel::bounded(1);
            let requests = self.requests.get_or_insert_with(|| start_threads(&self.reader, &self.origin));
            if requests.send((range.clone(), sender)).is_err() {
                return;
            }
            self.asked.push_back((range, reply));
        }
    }
}

/// With one core, or no thread to be had, nothing receives, and the drain reads alone.
fn start_threads(reader: &Reader<Region>, origin: &Arc<Origin>) -> Sender<Request> {
    let (sender, requests) = crossbeam_channel::unbounded::<Request>();
    for _ in 0..(threads::cores() / 2).min(MAX_THREADS) {
        let (reader, origin, requests) = (reader.clone(), Arc::clone(origin), requests.clone());
        let work = move || requests.iter().for_each(|(range, reply)| drop(reply.send(copy(&reader, &origin, range))));
        let _ = threads::spawn("gpulog-reader", work);
    }
    sender
}

fn copy(reader: &Reader<Region>, origin: &Arc<Origin>, range: Range<u64>) -> Stretch {
    let start = reader.next_first(range.start, range.end).unwrap_or(range.end);
    let (mut walk, mut batch) = (Walk::new(start, Laps::Stray), Gather::with_buffers(origin));
    walk.read(reader, &mut batch, range.end, Holes::Wait, |_, _| true);
    Stretch { span: start..walk.position, batch }
}

//! Copying the ring on more cores, when the drain is behind. One core alone is bound by its memory's latency.
//!
//! Threads copy stretches that lie ahead, each from the first record that starts in it. The drain takes a stretch only
//! if it starts exactly where the drain stands, so order, holes and damage are still the drain's alone to judge.

use crate::records::{BATCH_CELLS, spare_cells};
use crate::ring::reader::{Found, Reader};
use crate::ring::region::Region;
use crossbeam_channel::{Receiver, Sender};
use gpulog_protocol::record::Header;
use std::collections::VecDeque;
use std::ops::Range;
use std::thread;

const MAX_THREADS: usize = 3;
/// The stretches that are asked for at a time.
const DEPTH: usize = 8;

/// Consecutive whole records.
#[derive(Debug)]
pub(super) struct Stretch {
    start: u64,
    pub(super) headers: Vec<Header>,
    pub(super) cells: Vec<[u32; 3]>,
}

type Request = (Range<u64>, Sender<Stretch>);

#[derive(Debug)]
pub(super) struct ReadAhead {
    reader: Reader<Region>,
    /// To the threads, which start when they are first needed and end with this.
    requests: Option<Sender<Request>>,
    /// Adjoining, and in order.
    asked: VecDeque<(Range<u64>, Receiver<Stretch>)>,
}

impl ReadAhead {
    pub(super) fn new(reader: Reader<Region>) -> ReadAhead {
        ReadAhead { reader, requests: None, asked: VecDeque::new() }
    }

    /// The records from `position` on, if they were copied ahead; otherwise the position up to which the caller
    /// should read them itself.
    pub(super) fn take(&mut self, position: u64) -> Result<Stretch, u64> {
        let alone = position.saturating_add(BATCH_CELLS.min(self.reader.cells() / 4));
        while self.asked.pop_front_if(|(range, _)| range.end <= position).is_some() {}
        self.ask(alone);
        match self.asked.pop_front_if(|(range, _)| range.start <= position) {
            // The wait is short: a thread copies what is there, and waits for nothing.
            Some((range, reply)) => reply
                .recv()
                .ok()
                .filter(|stretch| stretch.start == position && !stretch.headers.is_empty())
                .ok_or(range.end),
            None => Err(self.asked.front().map_or(alone, |(range, _)| range.start.min(alone))),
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
            if self.requests.get_or_insert_with(|| start_threads(&self.reader)).send((range.clone(), sender)).is_err() {
                return;
            }
            self.asked.push_back((range, reply));
        }
    }
}

/// With one core, or no thread to be had, nothing receives, and the drain reads alone.
fn start_threads(reader: &Reader<Region>) -> Sender<Request> {
    let (sender, requests) = crossbeam_channel::unbounded::<Request>();
    for _ in 0..(thread::available_parallelism().map_or(1, usize::from) / 2).min(MAX_THREADS) {
        let (reader, requests) = (reader.clone(), requests.clone());
        let work = move || requests.iter().for_each(|(range, reply)| drop(reply.send(copy(&reader, range))));
        let _ = thread::Builder::new().name("gpulog-reader".to_owned()).spawn(work);
    }
    sender
}

fn copy(reader: &Reader<Region>, range: Range<u64>) -> Stretch {
    let start = reader.next_first(range.start, range.end).unwrap_or(range.end);
    let (mut stretch, mut position) = (Stretch { start, headers: Vec::new(), cells: spare_cells() }, start);
    while position < range.end
        && let Found::Record(header) = reader.read(position, &mut stretch.cells)
    {
        position += u64::from(header.cells());
        stretch.headers.push(header);
    }
    stretch
}

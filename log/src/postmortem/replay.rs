//! A ring's records, holes and failures as events, oldest first.

use super::ring::Ring;
use super::source::Window;
use crate::model::error::ErrorExt;
use crate::model::event::{Event, LossCause, Lost, LostExt};
use crate::model::message::{Message, MessageExt};
use crate::ring::errors;
use crate::ring::gather::Gather;
use crate::ring::reader::Reader;
use crate::ring::recent::Recent;
use crate::ring::site_table::SiteTable;
use crate::ring::walk::{Holes, Laps, Stop, Walk};
use gpulog_protocol::record::Header;
use std::io;
use std::sync::Arc;

/// The cells of a batch, about. A merge holds a batch of every file.
const BATCH_CELLS: u64 = 2 << 10;

/// The messages so far, by what the program had done with them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    /// Its drain had read them.
    pub(super) read: u64,
    /// It may not have written them out.
    pub(super) unwritten: u64,
    pub(super) read_and_unwritten: u64,
}

/// What has to be said before the next record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Interruption {
    Hole,
    Failure,
    UnwrittenStart,
}

/// What has been said so far.
#[derive(Debug)]
struct Reported {
    /// Where the next record starts, if nothing is missing.
    up_to: u64,
    failures: usize,
    unwritten_start: bool,
}

impl Reported {
    /// What comes before the record `next` at `position`, or with none behind the last.
    fn interruption(&self, ring: &Ring, position: u64, next: Option<&Header>) -> Option<Interruption> {
        let is_later = |failed: &Message| next.is_none_or(|header| failed.head().header.time < header.time);
        let failure = ring.failures.get(self.failures).map(|error| error.details().message.as_ref());
        if position > self.up_to && self.up_to >= ring.runs.floor {
            Some(Interruption::Hole)
        } else if failure.is_some_and(|message| message.is_none_or(is_later)) {
            Some(Interruption::Failure)
        } else if next.is_some() && !self.unwritten_start && ring.unwritten_from.is_some_and(|from| position >= from) {
            Some(Interruption::UnwrittenStart)
        } else {
            None
        }
    }
}

#[derive(Debug)]
pub(super) struct Replay {
    ring: Arc<Ring>,
    window: Window,
    pub(super) sites: SiteTable,
    walk: Walk,
    /// The index of the run that the walk is in.
    run: usize,
    reported: Reported,
    /// The messages that the walk has stepped over since the last record.
    missing: u64,
    /// The drain's position, if `counts` are wanted.
    read_to: Option<u64>,
    pub(super) counts: Counts,
    /// Whether it has left out records that were being written.
    pub(super) moved: bool,
    /// Kept only if there may be an error to show them with.
    pub(super) recent: Recent,
}

impl Replay {
    pub(super) fn new(ring: Arc<Ring>) -> io::Result<Replay> {
        Ok(Replay {
            window: Window::new(ring.cells.clone(), ring.activity)?,
            sites: SiteTable::new(ring.tables.clone(), ring.file.geometry).with_trail(ring.trail.clone()),
            // The runs say where each lap's records are.
            walk: Walk::new(0, Laps::Stray),
            run: 0,
            reported: Reported { up_to: ring.file.start, failures: 0, unwritten_start: false },
            missing: 0,
            read_to: None,
            counts: Counts::default(),
            moved: false,
            recent: Recent::default(),
            ring,
        })
    }

    pub(super) fn counting_below(self, read_to: u64) -> Replay {
        Replay { read_to: Some(read_to), ..self }
    }

    /// For messages, the first of a batch.
    pub(super) fn next(&mut self) -> io::Result<Option<Event>> {
        loop {
            let mut batch = Gather::new(&self.ring.file.origin);
            let next = self.gather(&mut batch)?;
            if !batch.is_empty() {
                return Ok(Some(self.finish(batch)));
            }
            let event = match self.reported.interruption(&self.ring, self.walk.position, next.as_ref()) {
                None => return Ok(None),
                Some(Interruption::Hole) => self.report_hole(next.is_some()),
                Some(Interruption::Failure) => Some(self.next_failure()),
                Some(Interruption::UnwrittenStart) => {
                    self.reported.unwritten_start = true;
                    Some(Event::Notice("the program may not have written out the messages from here on".to_owned()))
                }
            };
            if event.is_some() {
                return Ok(event);
            }
        }
    }

    /// Walks until `batch` has records, something has to be said before the record that this returns, or the last run
    /// has ended.
    fn gather(&mut self, batch: &mut Gather) -> io::Result<Option<Header>> {
        let (ring, reported) = (&*self.ring, &mut self.reported);
        let reader = Reader::new(&self.window, ring.file.geometry);
        while let Some(run) = ring.runs.runs.get(self.run).filter(|_| batch.is_empty()) {
            self.walk.position = self.walk.position.max(run.start);
            if self.walk.position >= run.end {
                self.run += 1;
                continue;
            }
            let end = run.end.min(self.walk.position + BATCH_CELLS);
            let stop = self.walk.read(&reader, batch, end, Holes::DeadBelow(run.end), |position, header| {
                let is_due = reported.interruption(ring, position, Some(header)).is_none();
                if is_due {
                    reported.up_to = position + u64::from(header.cells());
                }
                is_due
            });
            self.window.check()?;
            match stop {
                Stop::Before(header) => return Ok(Some(header)),
                Stop::Incomplete(messages) => self.missing += messages,
                Stop::End | Stop::Hole | Stop::Overtaken => {}
            }
        }
        Ok(None)
    }

    fn finish(&mut self, batch: Gather) -> Event {
        let records = batch.finish(self.ring.file.clock(), |source| self.sites.context(source));
        self.missing = 0;
        if let Some(read_to) = self.read_to {
            let read = records.heads.iter().take_while(|head| head.start() < read_to);
            let read: u64 = read.map(|head| u64::from(head.header.lanes.count_ones())).sum();
            self.counts.read += read;
            if self.reported.unwritten_start {
                self.counts.unwritten += records.messages;
                self.counts.read_and_unwritten += read;
            }
        }
        if self.read_to.is_some() || self.reported.failures < self.ring.failures.len() {
            self.recent.push(Arc::clone(&records));
        }
        Event::Message(Message::first_of(records, 0))
    }

    /// In a live ring a hole is a record on its way, and no loss. The drain finds those that stay, and the header
    /// has its count.
    fn report_hole(&mut self, records_follow: bool) -> Option<Event> {
        self.reported.up_to = self.walk.position;
        let count = std::mem::take(&mut self.missing).max(1);
        if !self.ring.live {
            return Some(Event::Lost(Lost::at_least(count, LossCause::Incomplete, &self.ring.file.origin)));
        }
        if !records_follow || self.moved {
            return None;
        }
        self.moved = true;
        Some(Event::Notice(
            "from here on, messages are left out that were being written as the ring was read".to_owned(),
        ))
    }

    fn next_failure(&mut self) -> Event {
        let mut error = self.ring.failures[self.reported.failures].clone();
        self.reported.failures += 1;
        errors::add_last_messages(&mut error, &self.recent);
        Event::Error(error)
    }
}

//! A ring's records, holes and failures as events, oldest first.

use super::ring::Ring;
use super::source::Window;
use crate::drain::recent::Recent;
use crate::event::{Event, LossCause, Lost, Message};
use crate::records::{Context, Records};
use crate::ring::header::FileHeader;
use crate::ring::reader::{Found, Reader};
use crate::ring::site_table::SiteTable;
use gpulog_protocol::record::Header;
use std::io;
use std::sync::Arc;

/// The cells of a batch, about. A merge holds a batch of every file.
const BATCH_CELLS: u64 = 2 << 10;

/// Records on their way into a batch.
#[derive(Debug)]
pub(super) struct Gathered {
    pub(super) records: Records,
    /// The site number and launch of each context.
    keys: Vec<(u32, u64)>,
    clock_offset: u64,
}

impl Gathered {
    pub(super) fn new(file: &FileHeader) -> Gathered {
        Gathered { records: Records::new(Arc::clone(&file.origin)), keys: Vec::new(), clock_offset: file.clock_offset }
    }

    /// Adds the record whose cells were just read.
    pub(super) fn push(&mut self, header: Header, end: u64) {
        let key = (header.site, header.launch);
        let known = self.keys.iter().rev().take(8).position(|&other| other == key);
        self.keys.extend(known.is_none().then_some(key));
        let header = Header { time: header.time.wrapping_add(self.clock_offset), ..header };
        self.records.push(header, self.keys.len() - 1 - known.unwrap_or(0), end);
    }

    pub(super) fn finish(mut self, sites: &mut SiteTable) -> Arc<Records> {
        let context = |&(site, launch): &(u32, u64)| Context { site: sites.site(site), kernel: sites.kernel(launch) };
        self.records.contexts = self.keys.iter().map(context).collect();
        Arc::new(self.records)
    }
}

#[derive(Debug)]
pub(super) struct Replay {
    ring: Arc<Ring>,
    window: Window,
    sites: SiteTable,
    run: usize,
    position: u64,
    /// Where the next record starts, if nothing is missing.
    expected: u64,
    /// The messages of the partial records since then.
    partial: u64,
    failures_sent: usize,
    unwritten_announced: bool,
    count_below: Option<u64>,
    /// The messages so far that lie below `count_below`, and those that the program had not written out.
    pub(super) counted: u64,
    pub(super) unwritten: u64,
    /// Kept only if there is an error to show them with.
    pub(super) recent: Recent,
}

impl Replay {
    /// Starts at the first record from `position` on.
    pub(super) fn new(ring: Arc<Ring>, position: u64) -> io::Result<Replay> {
        Ok(Replay {
            window: Window::new(ring.cells.clone(), ring.changing)?,
            sites: SiteTable::new(ring.tables.clone(), ring.file.geometry),
            run: 0,
            position,
            expected: position.max(ring.file.start),
            partial: 0,
            failures_sent: 0,
            unwritten_announced: false,
            count_below: None,
            counted: 0,
            unwritten: 0,
            recent: Recent::default(),
            ring,
        })
    }

    pub(super) fn counting_below(self, position: u64) -> Replay {
        Replay { count_below: Some(position), ..self }
    }

    pub(super) fn is_past_the_last_record(&self) -> bool {
        self.position >= self.ring.runs.newest
    }

    /// For messages, the first of a batch.
    pub(super) fn next(&mut self) -> io::Result<Option<Event>> {
        let mut batch = Gathered::new(&self.ring.file);
        let mut cells = 0;
        while cells < BATCH_CELLS {
            let before = batch.records.cells.len();
            let header = self.read_record(&mut batch.records.cells);
            self.window.check()?;
            let Some(header) = header.filter(|header| !self.interrupts(header)) else {
                batch.records.cells.truncate(before);
                if cells == 0 {
                    return Ok(self.interruption(header));
                }
                break;
            };
            let messages = u64::from(header.lanes.count_ones());
            self.counted += if Some(self.position) < self.count_below { messages } else { 0 };
            self.unwritten += if self.unwritten_announced { messages } else { 0 };
            cells += u64::from(header.cells());
            self.position += u64::from(header.cells());
            (self.expected, self.partial) = (self.position, 0);
            batch.push(header, self.position);
        }
        let records = batch.finish(&mut self.sites);
        if self.count_below.is_some() || self.failures_sent < self.ring.failures.len() {
            self.recent.push(Arc::clone(&records));
        }
        Ok(Some(Event::Message(Message::first_of(records, 0))))
    }

    /// Moves to the next whole record and reads it, or with none to the end of the last run.
    fn read_record(&mut self, cells: &mut Vec<[u32; 3]>) -> Option<Header> {
        let reader = Reader::new(&self.window, self.ring.file.geometry);
        loop {
            let run = self.ring.runs.runs.get(self.run)?;
            self.position = self.position.max(run.start);
            if self.position >= run.end {
                self.run += 1;
                continue;
            }
            match reader.read(self.position, cells) {
                Found::Record(header) => return Some(header),
                Found::Partial(Some(header)) => self.partial += u64::from(header.lanes.count_ones()),
                _ => {}
            }
            self.position = reader.next_first(self.position + 1, run.end).unwrap_or(run.end);
        }
    }

    fn follows_hole(&self) -> bool {
        self.position > self.expected && self.expected >= self.ring.runs.floor
    }

    fn starts_unwritten(&self) -> bool {
        !self.unwritten_announced && self.ring.unwritten_from.is_some_and(|from| self.position >= from)
    }

    fn follows_failure(&self, header: &Header) -> bool {
        let time = header.time.wrapping_add(self.ring.file.clock_offset);
        let failure = self.ring.failures.get(self.failures_sent).map(|(_, error)| &error.details().message);
        failure.is_some_and(|message| message.as_ref().is_none_or(|message| message.head().header.time < time))
    }

    fn interrupts(&self, header: &Header) -> bool {
        self.follows_hole() || self.follows_failure(header) || self.starts_unwritten()
    }

    /// What comes before the record `next`, or with none behind the last.
    fn interruption(&mut self, next: Option<Header>) -> Option<Event> {
        if self.follows_hole() {
            self.expected = self.position;
            let count = std::mem::take(&mut self.partial).max(1);
            return Some(Event::Lost(Lost::new(LossCause::Incomplete, count, false, &self.ring.file.origin)));
        }
        if next.is_some_and(|header| !self.follows_failure(&header)) {
            self.unwritten_announced = true;
            return Some(Event::Notice("the program may not have written out the messages from here on".to_owned()));
        }
        let mut error = self.ring.failures.get(self.failures_sent)?.1.clone();
        self.failures_sent += 1;
        let details = error.details_mut();
        details.origin = Some(Arc::clone(&self.ring.file.origin));
        details.last_messages = self.recent.before(details.message.as_ref());
        Some(Event::Error(error))
    }
}

//! Following a live ring. Nothing is written to it, so writers never wait for this, and can leave it behind.

use super::replay::{Gathered, Replay};
use super::ring::{self, Ring};
use super::source::{Source, Window};
use super::state::State;
use super::summary::Summary;
use super::{Body, Postmortem, open_log, unusable};
use crate::batch::Batch;
use crate::drain::losses::COUNTED;
use crate::error::{Error, ErrorKind};
use crate::event::{Event, LossCause, Lost, Message};
use crate::records::BATCH_CELLS;
use crate::ring::header::FileHeader;
use crate::ring::lock::Lock;
use crate::ring::reader::{Found, Reader};
use crate::ring::region::Region;
use crate::ring::site_table::SiteTable;
use gpulog_protocol::file;
use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The events of a ring file from one moment on.
#[derive(Debug)]
pub struct Follower {
    path: PathBuf,
    log: Arc<File>,
    file: FileHeader,
    tables: Region,
    sites: SiteTable,
    position: u64,
    /// The messages below `position`, seen or missed.
    passed: u64,
    /// The slots that were reported, and the counts of loss.
    failures: BTreeSet<u64>,
    lost: [u64; COUNTED.len()],
    /// After a lap or a hole, the rest of a fresh survey.
    replay: Option<Replay>,
    queued: VecDeque<Event>,
    ended: Option<State>,
}

impl Follower {
    /// Returns what the ring holds now, and the follower of what comes after.
    pub fn open(path: &Path) -> Result<(Postmortem, Follower), Error> {
        let open = || {
            let (log, true) = open_log(path)? else {
                return Err(io::Error::other("this is a recording, and only a ring file can be followed: dump it"));
            };
            let (ring, summary) = Ring::survey(Source::File(Arc::clone(&log)), &mut |_| {})?;
            let tables = Region::anonymous(ring.file.geometry.ring_at())?;
            let known = |cause| summary.losses.iter().find(|lost| lost.cause == cause).map_or(0, |lost| lost.count);
            let follower = Follower {
                path: path.to_owned(),
                log,
                file: ring.file.clone(),
                sites: SiteTable::new(tables.clone(), ring.file.geometry),
                tables,
                position: ring.runs.newest,
                passed: summary.overwritten.saturating_add(summary.messages),
                failures: ring.failures.iter().map(|&(sequence, _)| sequence).collect(),
                lost: COUNTED.map(known),
                replay: None,
                queued: VecDeque::new(),
                ended: (!summary.in_use).then_some(summary.state),
            };
            Ok((Postmortem { path: path.to_owned(), body: Body::Ring(ring), summary }, follower))
        };
        open().map_err(|why| unusable(path, why))
    }

    /// What became of the process, once its `Logger` is gone. [`poll`](Self::poll) may still have events.
    pub fn ended(&self) -> Option<State> {
        self.ended
    }

    /// The next events, or `None` if there are none for now.
    pub fn poll(&mut self) -> Result<Option<Batch>, Error> {
        self.next().map(|event| event.map(|first| Batch { first })).map_err(|why| unusable(&self.path, why))
    }

    fn next(&mut self) -> io::Result<Option<Event>> {
        if self.queued.is_empty() && self.replay.is_none() && self.ended.is_none() {
            self.look()?;
        }
        if let Some(replay) = &mut self.replay
            && self.queued.front().is_none_or(|event| matches!(event, Event::Error(_)))
        {
            loop {
                match replay.next()? {
                    // Failures are reported from the slots, and cells behind the last record may yet become one.
                    Some(Event::Error(_) | Event::Notice(_)) => {}
                    Some(Event::Lost(_)) if replay.is_past_the_last_record() && self.ended.is_none() => {}
                    Some(event) => {
                        let count = if let Event::Message(first) = &event { first.left() } else { 0 };
                        self.passed = self.passed.saturating_add(count as u64);
                        return Ok(Some(event));
                    }
                    None => break,
                }
            }
            self.replay = None;
        }
        Ok(self.queued.pop_front())
    }

    fn look(&mut self) -> io::Result<()> {
        let (source, geometry) = (Source::File(Arc::clone(&self.log)), self.file.geometry);
        let alive = Lock::is_held(&self.log) == Some(true);
        let (words, window) = (ring::read_words(&source)?, Window::new(source.clone(), true)?);
        let (reader, mut batch) = (Reader::new(&window, geometry), Gathered::new(&self.file));
        let (end, mut lapped) = (self.position + BATCH_CELLS, false);
        while self.position < end {
            match reader.read(self.position, &mut batch.records.cells) {
                Found::Record(header) => {
                    self.position += u64::from(header.cells());
                    batch.push(header, self.position);
                }
                found => {
                    lapped = matches!(found, Found::Lapped(_));
                    break;
                }
            }
        }
        window.check()?;
        ring::copy_tables(&source, geometry, &self.tables)?;
        if batch.records.messages != 0 {
            self.passed = self.passed.saturating_add(batch.records.messages);
            self.queued.push_back(Event::Message(Message::first_of(batch.finish(&mut self.sites), 0)));
            return Ok(());
        }
        for (index, cause) in COUNTED.into_iter().enumerate() {
            let count = words.get(file::LOST + index as u64 * 8).saturating_sub(self.lost[index]);
            self.lost[index] += count;
            self.report(cause, count);
        }
        // If the drain is past a record that is not whole, it never will be.
        let summary = (!alive || lapped || words.get(file::POSITION) > self.position).then(|| self.skip(source));
        let failures = ring::read_failures(&self.tables, &self.file, &mut self.sites);
        let known = std::mem::replace(&mut self.failures, failures.iter().map(|&(sequence, _)| sequence).collect());
        let mut errors: Vec<Error> = failures.into_iter().filter(|(n, _)| !known.contains(n)).map(|(_, e)| e).collect();
        if let Some(summary) = summary.transpose()?.filter(|_| !alive) {
            errors.extend(summary.errors.into_iter().filter(|error| error.kind() == ErrorKind::Fault));
            self.ended = Some(summary.state);
        }
        self.queued.extend(errors.into_iter().map(Event::Error));
        Ok(())
    }

    /// Goes on at the next whole record, and says what was missed.
    fn skip(&mut self, source: Source) -> io::Result<Summary> {
        let (ring, summary) = Ring::survey(source, &mut |_| {})?;
        if self.position < ring.runs.floor {
            let missed = summary.overwritten.saturating_sub(self.passed).max(1);
            self.passed = self.passed.saturating_add(missed);
            self.report(LossCause::Slow, missed);
        }
        let from = self.position;
        self.position = from.max(ring.runs.newest);
        self.replay = Some(Replay::new(ring, from)?);
        Ok(summary)
    }

    fn report(&mut self, cause: LossCause, count: u64) {
        self.queued.extend((count != 0).then(|| Event::Lost(Lost::new(cause, count, false, &self.file.origin))));
    }
}

//! Following a live ring. Nothing is written to it, so writers never wait for this, and can leave it behind.

use super::ring;
use super::source::{Activity, Source, Window};
use super::survey::survey;
use super::{Body, Postmortem, open_log, unusable};
use crate::model::batch::{Batch, BatchExt};
use crate::model::error::{Error, ErrorExt, ErrorKind};
use crate::model::event::{Event, LossCause, Lost, LostExt};
use crate::model::records::BATCH_CELLS;
use crate::model::settings::WhenFull;
use crate::model::skipped::Skipped;
use crate::model::state::State;
use crate::ring::directory::Section;
use crate::ring::gather::Gather;
use crate::ring::header::{COUNTED, FileHeader, mirrored_losses};
use crate::ring::lock::Lock;
use crate::ring::nans;
use crate::ring::reader::Reader;
use crate::ring::region::Region;
use crate::ring::site_table::SiteTable;
use crate::ring::slots::Slot;
use crate::ring::trail::sections::TrailSections;
use crate::ring::walk::{Holes, Laps, Stop, Walk};
use gpulog_protocol::file;
use gpulog_protocol::record::CELL_BYTES;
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
    trail: Option<TrailSections>,
    sites: SiteTable,
    walk: Walk,
    /// The messages below the walk's position, seen or missed.
    passed: u64,
    /// The slots that were reported, and the counts of loss.
    failures: BTreeSet<u64>,
    lost: [u64; COUNTED.len()],
    has_reported_nan: bool,
    /// After writers have passed it, a copy of the ring to catch up from.
    copy: Option<Window>,
    /// What the file has so far had that a newer gpulog wrote.
    skipped: Skipped,
    queued: VecDeque<Event>,
    ended: Option<State>,
}

impl Follower {
    /// Returns what the ring holds now, and the follower of what comes after.
    pub fn open(path: &Path) -> Result<(Postmortem, Follower), Error> {
        let open = || {
            let (log, true) = open_log(path)? else {
                return Err(io::Error::other(
                    "this is a recording, and only a ring file can be followed: use `gpulog dump`",
                ));
            };
            let (ring, summary) = survey(Source::File(Arc::clone(&log)), &mut |_| {})?;
            let tables = Region::anonymous(ring.file.geometry.ring_at())?;
            let trail = ring::copy_trail(&Source::File(Arc::clone(&log)), &ring.file)?;
            let known = |cause| summary.losses.iter().find(|lost| lost.cause == cause).map_or(0, |lost| lost.count);
            let follower = Follower {
                path: path.to_owned(),
                log,
                file: ring.file.clone(),
                sites: SiteTable::new(tables.clone(), ring.file.geometry).with_trail(trail.clone()),
                tables,
                trail,
                walk: Walk::new(ring.runs.newest, Laps::Overtake),
                passed: summary.overwritten.saturating_add(summary.messages),
                failures: ring.sequences.iter().copied().collect(),
                lost: COUNTED.map(known),
                has_reported_nan: summary.nan.is_some(),
                copy: None,
                skipped: summary.skipped.clone(),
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
        if self.queued.is_empty() && self.ended.is_none() {
            self.read_more().map_err(|why| unusable(&self.path, why))?;
        }
        Ok(self.queued.pop_front().map(|first| Batch { first }))
    }

    fn source(&self) -> Source {
        Source::File(Arc::clone(&self.log))
    }

    fn read_more(&mut self) -> io::Result<()> {
        let alive = Lock::is_held(&self.log) == Some(true);
        let words = ring::read_words(&self.source())?;
        self.file.clock_offset = words.get(file::CLOCK_OFFSET);
        // If the drain is past a record that is not whole, it never will be.
        let holes = if alive { Holes::DeadBelow(words.get(file::POSITION)) } else { Holes::AllDead };
        let mut batch = Gather::new(&self.file.origin);
        self.read_copy(&mut batch)?;
        if batch.is_empty() {
            self.read_file(&mut batch, holes)?;
        }
        // After the cells, so that they explain every record.
        ring::copy_tables(&self.source(), self.file.geometry, &self.tables)?;
        if let (Some(copy), Some(at)) = (&self.trail, self.file.section_at(Section::TRAIL)) {
            self.source().copy_part(&copy.trail, at)?;
        }
        if !batch.is_empty() {
            let records = batch.finish(self.file.clock(), |source| self.sites.context(source));
            self.passed = self.passed.saturating_add(records.messages);
            self.queued.push_back(Batch::of_records(records).first);
        } else if self.queued.is_empty() {
            self.report_losses(&words);
            self.report_nan()?;
            self.report_failures()?;
            if !alive {
                let (_, summary) = survey(self.source(), &mut |_| {})?;
                let has_no_slot = |error: &Error| error.kind() == ErrorKind::Fault || error.is_printed_trap();
                let faults = summary.errors.into_iter().filter(has_no_slot);
                self.queued.extend(faults.map(Event::Error));
                self.ended = Some(summary.state);
            }
        }
        if self.sites.has_met_unknown && self.skipped.is_empty() {
            self.skipped.add_site();
            self.queued.extend(self.skipped.notice().map(Event::Notice));
        }
        Ok(())
    }

    fn walk_in(&mut self, window: &Window, batch: &mut Gather, holes: Holes) -> io::Result<Stop> {
        let end = self.walk.position.saturating_add(BATCH_CELLS);
        let stop = self.walk.read(&Reader::new(window, self.file.geometry), batch, end, holes, |_, _| true);
        window.check().map(|()| stop)
    }

    /// The copy serves up to its first hole, since only the file can tell what became of that.
    fn read_copy(&mut self, batch: &mut Gather) -> io::Result<()> {
        let Some(copy) = self.copy.take() else { return Ok(()) };
        let from = self.walk.position;
        match self.walk_in(&copy, batch, Holes::Wait)? {
            Stop::End => self.copy = Some(copy),
            _ if batch.is_empty() => self.walk.resume_at(from),
            _ => {}
        }
        Ok(())
    }

    /// Reads until it has records, has missed some, or finds nothing more.
    fn read_file(&mut self, batch: &mut Gather, holes: Holes) -> io::Result<()> {
        let window = Window::new(self.source(), Activity::Changing)?;
        loop {
            let from = self.walk.position;
            match self.walk_in(&window, batch, holes)? {
                Stop::Overtaken => return self.catch_up(from),
                // A cell that the next lap replaces while it is read looks like a hole.
                Stop::Incomplete(_) if window.saw_change() => return self.catch_up(from),
                Stop::Incomplete(0) => {}
                Stop::Incomplete(count) => {
                    // Under `overwrite`, a writer that was itself overtaken leaves a hole in a healthy ring.
                    let overwrites = self.file.when_full == WhenFull::Overwrite && holes != Holes::AllDead;
                    self.report(if overwrites { LossCause::Overwritten } else { LossCause::Incomplete }, count);
                    return Ok(());
                }
                Stop::End | Stop::Hole | Stop::Before(_) => return Ok(()),
            }
        }
    }

    /// Goes on at the oldest record that is left, and says what was missed since the position `from`.
    fn catch_up(&mut self, from: u64) -> io::Result<()> {
        let (ring, summary) = survey(self.source(), &mut |_| {})?;
        let missed = summary.overwritten.saturating_sub(self.passed).max(1);
        self.passed = self.passed.saturating_add(missed);
        self.report(LossCause::Slow, missed);
        let copy = Window::new(ring.cells.clone(), ring.activity)?;
        let (oldest, newest) = (ring.runs.floor.max(from + 1), ring.runs.newest.max(self.walk.position));
        self.walk.resume_at(Reader::new(&copy, self.file.geometry).next_first(oldest, newest).unwrap_or(newest));
        self.copy = Some(copy);
        Ok(())
    }

    fn report_losses(&mut self, words: &Region) {
        for (index, total) in mirrored_losses(words).into_iter().enumerate() {
            let count = total.saturating_sub(self.lost[index]);
            self.lost[index] += count;
            self.report(COUNTED[index], count);
        }
    }

    fn report_nan(&mut self) -> io::Result<()> {
        let (Some(copy), Some(at)) = (&self.trail, self.file.section_at(Section::NANS)) else { return Ok(()) };
        // A source gives only whole cells.
        let mut cell = [0; CELL_BYTES as usize];
        self.source().read(at + nans::IS_WRITTEN, &mut cell)?;
        if cell[..8] != [0; 8] && !std::mem::replace(&mut self.has_reported_nan, true) {
            ring::update_trail(&self.source(), &self.file, copy)?;
            self.queued.extend(nans::read(Some(copy)).map(Event::Nan));
        }
        Ok(())
    }

    fn report_failures(&mut self) -> io::Result<()> {
        let sequences = ring::failure_sequences(&self.tables, &self.file).into_iter().collect();
        let known = std::mem::replace(&mut self.failures, sequences);
        let new: Vec<u64> = self.failures.difference(&known).copied().collect();
        // The sections beside the trail are large, and only a failure needs them.
        if let (false, Some(copy)) = (new.is_empty(), &self.trail) {
            ring::update_trail(&self.source(), &self.file, copy)?;
        }
        for sequence in new {
            let error = Slot::new(&self.tables, &self.file, sequence).read(&mut self.sites);
            self.queued.push_back(Event::Error(error));
        }
        Ok(())
    }

    fn report(&mut self, cause: LossCause, count: u64) {
        self.queued.extend((count != 0).then(|| Event::Lost(Lost::at_least(count, cause, &self.file.origin))));
    }
}

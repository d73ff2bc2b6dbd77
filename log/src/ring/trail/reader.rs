//! Reading a trail, whose bytes are not trusted.

use super::details;
use super::layout::{Place, named_at, passed, read_entry, stood_at, stream_at};
use super::sections::TrailSections;
use super::texts::Texts;
use crate::model::trail::{Basis, Kernels, Launch, Progress, StoredLaunch, Trail};
use crate::render::symbols::readable;
use crate::ring::region::{Memory, Region};
use gpulog_decode::Site;
use gpulog_protocol::descriptor::Descriptor;
use gpulog_protocol::site::Kind;
use gpulog_protocol::trail::{self, Marker, View, has_passed};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

/// How one stream stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream {
    /// The last marker that it has passed.
    pub passed: u32,
    issued: u32,
    is_in_call: bool,
    /// Whether a poll has found it standing in front of its next marker.
    was_seen_standing: bool,
}

/// The moment that a reader asks about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// When the streams were last polled.
    LatestPoll,
    /// That of an error which has ended the context. A poll from before it does not tell where a stream has stopped.
    Failure,
    /// That of a failed assertion whose threads wait, and have waited since before the latest poll.
    Held,
}

/// All that the launches' progress depends on.
#[derive(Debug, PartialEq, Eq)]
struct Positions {
    launched: u64,
    view: View,
    blamed: u64,
    /// Zero unless the view is polled.
    polled_at: u64,
    streams: Vec<Stream>,
}

impl Stream {
    /// Whether it has a launch that has not finished.
    pub fn is_busy(&self) -> bool {
        self.is_in_call || !has_passed(self.passed, self.issued)
    }

    /// The marker of its first unfinished launch, if it is busy.
    fn next_marker(&self) -> Marker {
        if has_passed(self.passed, self.issued) { Marker::ToCome } else { Marker::Issued(self.passed.wrapping_add(1)) }
    }
}

/// Every row of the table of streams. `region` need hold no more of the trail than that.
pub(crate) fn streams(region: &Region) -> Vec<Stream> {
    let stream = |row: u8| {
        let passed = passed(region, row);
        Stream {
            passed,
            issued: region.get(stream_at(row) + trail::STREAM_ISSUED) as u32,
            is_in_call: region.get(stream_at(row) + trail::STREAM_IN_CALL) != 0,
            was_seen_standing: region.get(stream_at(row) + trail::STREAM_STOOD_AT) == stood_at(passed.wrapping_add(1)),
        }
    };
    (0..=u8::MAX).map(stream).collect()
}

/// Reads one trail, and keeps what it has read for the next call.
#[derive(Debug)]
pub struct TrailReader {
    region: Region,
    sections: TrailSections,
    sites: Texts<Option<Arc<Site>>>,
    /// The last that was read, with the positions and the details' stamp that it was made from. After a fault, each of
    /// a program's calls asks for it again.
    last: Option<(Positions, Vec<u64>, Arc<Trail>)>,
}

impl Positions {
    fn read(region: &Region, moment: Moment) -> Positions {
        // Before the streams, whose words are then at least as new.
        let view = match View::from_word(region.load(trail::VIEW, Acquire)) {
            View::Polled if moment == Moment::Failure => View::Late,
            View::Polled if moment == Moment::Held => View::Exact,
            view => view,
        };
        let polled_at = if view == View::Polled { region.load(trail::POLLED_AT, Acquire) } else { 0 };
        let (launched, blamed) = (region.get(trail::LAUNCHED), region.get(trail::BLAMED));
        Positions { launched, view, blamed, polled_at, streams: streams(region) }
    }

    /// Whether a stream's later launches are known to wait behind its first unfinished one.
    fn is_settled(&self, stream: Stream) -> bool {
        self.view == View::Exact || (self.view == View::Polled && stream.was_seen_standing)
    }

    fn progress(&self, launch: &StoredLaunch, place: Place) -> Progress {
        let stream = self.streams[usize::from(place.row)];
        let is_dumped = self.view == View::Dumped;
        match place.marker {
            _ if is_dumped && launch.number == self.blamed => Progress::Candidate,
            _ if is_dumped && launch.number > self.blamed => Progress::Unknown,
            _ if launch.traits.is_foreign => Progress::Candidate,
            Marker::Missing => Progress::Unknown,
            Marker::Issued(marker) if has_passed(stream.passed, marker) => Progress::Finished,
            _ if is_dumped => Progress::Unknown,
            _ if has_passed(stream.passed, place.behind) || !self.is_settled(stream) => Progress::Candidate,
            _ => Progress::Queued,
        }
    }

    fn basis(&self) -> Basis {
        let is_unseen = |stream: &Stream| stream.is_busy() && !self.is_settled(*stream);
        match self.view {
            View::Exact => Basis::Exact,
            View::Dumped => Basis::CoreDump,
            View::Polled if self.polled_at != 0 && !self.streams.iter().any(is_unseen) => Basis::SeenAt(self.polled_at),
            View::Polled | View::Late => Basis::Unseen,
        }
    }
}

impl TrailReader {
    /// Reads nothing yet.
    pub fn new(sections: TrailSections) -> TrailReader {
        TrailReader { region: sections.trail.clone(), sections, sites: Texts::new(), last: None }
    }

    /// The site that stands for the kernel with this text.
    pub(crate) fn kernel_site(&mut self, text: u32) -> Option<Arc<Site>> {
        self.sites.get(&self.region, text, |symbol| {
            let name = Some(readable(symbol)).filter(|name| !name.is_empty())?;
            Site::parse(&Descriptor { kind: Kind::Kernel, ..Descriptor::new(&name, &[]) }.to_bytes()).ok().map(Arc::new)
        })
    }

    /// The kernel of the launch that records give this number, if the drain has found it.
    pub(crate) fn kernel_of(&mut self, launch: u64) -> Option<Arc<Site>> {
        let [key, text, again] = [0, 8, 0].map(|word| self.region.load(named_at(launch) + word, Acquire));
        if key == launch + 1 && again == key { self.kernel_site(text as u32) } else { None }
    }

    /// The launches as they stood at a moment, with the details of the candidates.
    pub fn read(&mut self, moment: Moment) -> Arc<Trail> {
        // Before the entries, so that each stream's first unfinished launch is among those.
        let positions = Positions::read(&self.region, moment);
        let stamp = details::stamp(&self.sections);
        if let Some((_, _, trail)) = self.last.as_ref().filter(|last| last.0 == positions && last.1 == stamp) {
            return Arc::clone(trail);
        }
        let (mut trail, entries) = self.read_entries(&positions);
        details::fill(&self.sections, &mut trail, &entries, positions.view);
        let trail = Arc::new(trail);
        self.last = Some((positions, stamp, Arc::clone(&trail)));
        trail
    }

    /// The same with no details, but with each candidate's entry in the table of launches, by its number.
    pub fn read_launches(&self, moment: Moment) -> (Trail, HashMap<u64, u64>) {
        self.read_entries(&Positions::read(&self.region, moment))
    }

    fn read_entries(&self, positions: &Positions) -> (Trail, HashMap<u64, u64>) {
        let (mut kernels, mut callers) = (Texts::new(), Texts::new());
        // A busy stream is explained once its first unfinished launch is found.
        let mut is_explained: Vec<bool> = positions.streams.iter().map(|stream| !stream.is_busy()).collect();
        let (mut launches, mut entries) = (Vec::new(), HashMap::new());
        for index in 0..trail::MAX_LAUNCHES {
            let Some((stored, place)) = read_entry(&self.region, index) else { continue };
            let row = usize::from(place.row);
            is_explained[row] |= place.marker == positions.streams[row].next_marker() && !stored.traits.is_foreign;
            let launch = stored.with_texts(
                kernels.get(&self.region, stored.kernels.0, Kernels::new),
                callers.get(&self.region, stored.caller.0, |text| Arc::from(text)),
            );
            let progress = positions.progress(&stored, place);
            if progress == Progress::Candidate {
                entries.insert(stored.number, index);
            }
            launches.push(Launch { progress, ..launch });
        }
        launches.sort_by_key(|launch| launch.number);
        let has_gaps = self.region.get(trail::ANY_UNMARKED) != 0 || is_explained.contains(&false);
        let dumps_core = self.region.get(trail::DUMPS_CORE) != 0;
        (Trail { launches, has_gaps, basis: positions.basis(), dumps_core, ..Trail::default() }, entries)
    }
}

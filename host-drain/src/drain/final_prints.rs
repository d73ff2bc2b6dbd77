//! Folding what threads print on their way to a trap or a failed assertion into that error.
//!
//! The first thread's messages go out at once. The other threads' copies are held, until the report of the error stands
//! for them. If no report does, they go out too.

use super::live_ring::LiveRing;
use crate::delivery::fanout::Fanout;
use gpulog_decode::Site;
use gpulog_log::model::error::{Error, ErrorExt, MAX_PRINTED};
use gpulog_log::model::event::{Event, LossCause, Lost, LostExt};
use gpulog_log::model::message::{Message, MessageExt};
use gpulog_log::model::records::{Head, Records};
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::final_prints::{write_count, write_messages};
use gpulog_log::ring::region::Region;
use gpulog_protocol::record::Warp;
use gpulog_protocol::site::Syntax;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Copies past this many bytes are only counted.
const MAX_HELD: usize = 16 << 20;
/// A failing warp never makes room for another, and no GPU holds this many at once.
const MAX_WARPS: usize = 64 << 10;
/// The driver reports a trap within milliseconds, but a core dump comes first. After this long, none is coming.
const LONGEST_HOLD: Duration = Duration::from_secs(10);
/// The most prints that are folded, and the most messages of the first thread.
const MAX_PRINTS: usize = MAX_PRINTED / 4;
/// The launches that are remembered to have ended with no trap.
const MAX_ENDED: usize = 32;

/// One format in one launch: the launch's number and the site's.
type Print = (u64, u32);

fn print_of(head: &Head) -> Print {
    (head.header.launch, head.header.site)
}

fn messages_of(records: &Arc<Records>, index: usize) -> impl Iterator<Item = Message> + use<> {
    let next = |message: &Message| Some(message.clone()).and_then(|mut next| next.advance_in_record().then_some(next));
    std::iter::successors(Some(Message::first_of(Arc::clone(records), index)), next)
}

#[derive(Debug, Default)]
pub(super) struct FinalPrints {
    /// What the file has: the first thread's messages, the first of each other print, and those of threads that have
    /// failed an assertion.
    noted: Vec<Message>,
    /// A message of each thread whose final prints go out: the first thread, and the first on each other way to fail.
    speakers: Vec<Message>,
    /// The lanes of the first thread's launch that have made a final print.
    lanes: HashMap<Warp, u32>,
    held: Vec<Arc<Records>>,
    held_bytes: usize,
    /// For each print that no report has explained, its copies that are held and those that found no room.
    copies: HashMap<Print, Copies>,
    explained: HashSet<Print>,
    /// The latest launches whose failed threads have exited, each with a time that its messages are not later than.
    ended: VecDeque<(u64, u64)>,
    /// When the first message was read, and its position in the ring.
    since: Option<(Instant, u64)>,
    /// Copies have had to go out. From then on every message is an ordinary one.
    is_off: bool,
    /// Whether the user has chosen how many copies to see, with the filter's `limit`.
    pub(super) passes_copies: bool,
}

#[derive(Debug, Default)]
struct Copies {
    held: u64,
    dropped: u64,
}

fn section(ring: &LiveRing) -> Option<Region> {
    ring.file.section_in(Section::FINAL_PRINTS, &ring.region)
}

fn report_dropped(copies: u64, ring: &LiveRing, fanout: &mut Fanout) {
    if copies != 0 {
        fanout.send(Event::Lost(Lost::exactly(copies, LossCause::Limit, &ring.file.origin)));
    }
}

impl FinalPrints {
    /// Takes the copies out of a batch, and returns the rest.
    pub(super) fn sift(&mut self, records: Arc<Records>, ring: &LiveRing) -> Arc<Records> {
        let Some(tracker) = ring.tracker.as_deref().filter(|_| !self.is_off) else { return records };
        let is_final = |site: &Site| site.syntax() == Syntax::Vendor && tracker.is_final_format(site.format());
        let finals: Vec<bool> =
            records.contexts.iter().map(|context| context.site.as_deref().is_some_and(is_final)).collect();
        let Some(section) = finals.contains(&true).then(|| section(ring)).flatten() else { return records };
        let noted_before = self.noted.len();
        // For each record, the lanes that go out now.
        let mut passing = Vec::new();
        for (index, head) in records.heads.iter().enumerate() {
            passing.push(if finals[head.context as usize] && !self.has_ended(head) {
                self.note_record(&records, index)
            } else {
                head.header.lanes
            });
        }
        if self.noted.len() != noted_before {
            self.write(&section, ring);
        }
        write_count(&section, self.lanes.values().map(|lanes| u64::from(lanes.count_ones())).sum());
        if self.passes_copies {
            return records;
        }
        self.hold(records.with_lanes(|index, head| {
            if self.explained.contains(&print_of(head)) { 0 } else { head.header.lanes & !passing[index] }
        }));
        Arc::new(records.with_lanes(|index, _| passing[index]))
    }

    /// For a record of a final format. Returns the lanes whose messages are no copies.
    fn note_record(&mut self, records: &Arc<Records>, index: usize) -> u32 {
        let (head, lowest) = (&records.heads[index], Message::first_of(Arc::clone(records), index));
        let is_new = !self.copies.contains_key(&print_of(head)) && !self.explained.contains(&print_of(head));
        if is_new && (self.copies.len() + self.explained.len() >= MAX_PRINTS) {
            return head.header.lanes;
        }
        self.since.get_or_insert_with(|| (Instant::now(), head.start()));
        let first = self.noted.first().unwrap_or(&lowest).clone();
        let mut has_printed_before = false;
        if head.header.launch == first.launch() && self.lanes.len() < MAX_WARPS {
            let lanes = self.lanes.entry(head.header.warp).or_default();
            has_printed_before = *lanes & 1 << lowest.lane() != 0;
            *lanes |= head.header.lanes;
        }
        if is_new {
            self.copies.insert(print_of(head), Copies::default());
        }
        // The rest of a text whose start was held is a copy too, even if it overtakes the speaker's.
        if is_new && !has_printed_before {
            self.speakers.push(lowest.detached());
        }
        let passing = self.message_of_a_speaker(records, index);
        if is_new || (passing.is_some() && self.noted.len() < MAX_PRINTS) {
            self.noted.push(passing.as_ref().unwrap_or(&lowest).detached());
        }
        passing.map_or(0, |message| 1 << message.lane())
    }

    fn message_of_a_speaker(&self, records: &Arc<Records>, index: usize) -> Option<Message> {
        let warp = records.heads[index].header.warp;
        let mut speakers = self.speakers.iter().filter(|speaker| speaker.head().header.warp == warp);
        speakers.find_map(|speaker| messages_of(records, index).find(|message| message.is_of_thread(speaker)))
    }

    fn hold(&mut self, copies: Records) {
        let has_room = self.held_bytes < MAX_HELD;
        for head in &copies.heads {
            let count = self.copies.entry(print_of(head)).or_default();
            *if has_room { &mut count.held } else { &mut count.dropped } += u64::from(head.header.lanes.count_ones());
        }
        if has_room && copies.messages != 0 {
            self.held_bytes += copies.weight();
            self.held.push(Arc::new(copies));
        }
    }

    fn write(&mut self, section: &Region, ring: &LiveRing) {
        let written = write_messages(section, &ring.file.origin, &self.noted);
        // The first message stays, since it tells the first thread.
        self.noted.truncate(written.max(1));
    }

    /// Adds to the file what a thread has printed before its assertion. Returns whether it has added any.
    pub(super) fn note_thread(&mut self, assertion: &Message, ring: &LiveRing) -> bool {
        let mut own = Vec::new();
        for records in &self.held {
            let of_warp = (0..records.heads.len())
                .filter(|&index| records.heads[index].header.warp == assertion.head().header.warp);
            let messages = of_warp.flat_map(|index| messages_of(records, index));
            own.extend(messages.filter(|message| message.is_of_thread(assertion)).map(|message| message.detached()));
        }
        let Some(section) = section(ring).filter(|_| !own.is_empty()) else { return false };
        // One of its messages may be there already, as the first of its print.
        let (earlier, others): (Vec<_>, Vec<_>) = self.noted.drain(..).partition(|noted| noted.is_of_thread(assertion));
        own.extend(earlier);
        own.sort_by_key(|message| message.head().header.time);
        own.dedup_by_key(|message| (message.head().header.time, print_of(message.head())));
        self.noted = others.into_iter().chain(own).collect();
        self.write(&section, ring);
        true
    }

    /// What a thread has printed before its assertion, and not in a later replay of its graph.
    pub(super) fn printed_before(&mut self, assertion: &Message, ring: &LiveRing) -> Vec<Message> {
        self.note_thread(assertion, ring);
        // These have the device's own times. The file's are calibrated, and may be off by more than a replay takes.
        let is_earlier = |noted: &&Message| noted.head().header.time <= assertion.head().header.time;
        self.noted.iter().filter(|noted| noted.is_of_thread(assertion)).filter(is_earlier).cloned().collect()
    }

    /// The report of this error is about to go out. It stands for the copies of each print whose text it has.
    pub(super) fn note_report(&mut self, error: &Error) {
        let Some(failed) = error.details().printed.first() else { return };
        let is_shown = |noted: &&Message| {
            noted.is_of_thread(failed) || (error.is_printed_trap() && noted.launch() == failed.launch())
        };
        for print in self.noted.iter().filter(is_shown).map(|noted| print_of(noted.head())) {
            self.copies.remove(&print);
            self.explained.insert(print);
        }
    }

    fn has_ended(&self, head: &Head) -> bool {
        self.ended.iter().any(|&(launch, until)| head.header.launch == launch && head.header.time <= until)
    }

    /// A launch's failed threads have exited, and its reports are out. Sends the copies that those don't explain, and
    /// forgets the launch. Messages later than `until` stay, since they are of a graph's next replay.
    pub(super) fn end_launch(&mut self, launch: u64, until: u64, position: u64, ring: &LiveRing, fanout: &mut Fanout) {
        if self.ended.len() == MAX_ENDED {
            self.ended.pop_front();
        }
        self.ended.push_back((launch, until));
        let is_of_launch = |head: &Head| head.header.launch == launch && head.header.time <= until;
        let dropped = self.copies.extract_if(|print, _| print.0 == launch).map(|(_, copies)| copies.dropped).sum();
        self.copies.values_mut().for_each(|copies| copies.held = 0);
        self.held_bytes = 0;
        for records in std::mem::take(&mut self.held) {
            self.send_unexplained(&records, is_of_launch, position, fanout);
            self.hold(records.with_lanes(|_, head| if is_of_launch(head) { 0 } else { head.header.lanes }));
        }
        report_dropped(dropped, ring, fanout);
        self.explained.retain(|print| print.0 != launch);
        if self.noted.first().is_some_and(|first| is_of_launch(first.head())) {
            self.lanes.clear();
        }
        self.noted.retain(|message| !is_of_launch(message.head()));
        self.speakers.retain(|message| !is_of_launch(message.head()));
        let is_any_left = !self.noted.is_empty() || !self.copies.is_empty();
        self.since = self.since.filter(|_| is_any_left).map(|(_, position)| (Instant::now(), position));
        section(ring).iter().for_each(|section| self.write(section, ring));
    }

    fn send_unexplained(&self, held: &Records, is_due: impl Fn(&Head) -> bool, position: u64, fanout: &mut Fanout) {
        let is_sent = |head: &Head| is_due(head) && !self.explained.contains(&print_of(head));
        let rest = held.with_lanes(|_, head| if is_sent(head) { head.header.lanes } else { 0 });
        if rest.messages != 0 {
            // Their place in the ring is free already.
            fanout.send_records(Arc::new(rest), position..position);
        }
    }

    /// How many copies are neither out nor explained, and a position in the ring that none of them lies below.
    pub(super) fn pending(&self) -> Option<(u64, u64)> {
        let count: u64 = self.copies.values().map(|copies| copies.held + copies.dropped).sum();
        self.since.filter(|_| count != 0).map(|(_, position)| (count, position))
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.since.is_some_and(|(since, _)| since.elapsed() >= LONGEST_HOLD)
    }

    /// No further report is coming. Sends the copies that none has explained, for a drain that stands at `position`.
    pub(super) fn release(&mut self, position: u64, ring: &LiveRing, fanout: &mut Fanout) {
        if self.since.take().is_none() {
            return;
        }
        self.is_off = true;
        for records in std::mem::take(&mut self.held) {
            self.send_unexplained(&records, |_| true, position, fanout);
        }
        report_dropped(self.copies.drain().map(|(_, copies)| copies.dropped).sum(), ring, fanout);
        if self.explained.is_empty() {
            // Or a post-mortem would take them for a failure.
            self.noted.clear();
            section(ring).iter().for_each(|section| self.write(section, ring));
        }
    }
}

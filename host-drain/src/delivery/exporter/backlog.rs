//! What the collector has yet to take, and the account of what it never will.

use crate::delivery::outlet::Outlet;
use gpulog_export::otlp::records::Record;
use gpulog_log::MessageExt;
use gpulog_log::model::batch::{Batch, BatchExt};
use gpulog_log::model::event::{Event, LossCause, Lost, LostExt};
use gpulog_log::model::origin::Origin;
use gpulog_log::render::wording::Count;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The bytes of messages that it holds, and how many errors and how many other events.
const ROOM: usize = 128 << 20;
const MOST_EVENTS: usize = 1024;
/// A collector that has taken nothing for this long is reported, without waiting for the end.
const OUTAGE: Duration = Duration::from_secs(30);

/// A sender's share of the events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    Urgent,
    Messages,
}

/// What a request holds. It is never mixed, so that a count of rejected records says what was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Load {
    Errors,
    /// Losses and notices.
    Notes,
    Messages,
    /// The record that tells the collector of the messages that found no room here.
    Overflow,
}

/// What a sender still holds when a request is done with.
#[derive(Clone, Copy, Debug)]
pub(super) enum InHand<'a> {
    /// The messages of a batch that did not fit the request, if any.
    Rest(Option<&'a Batch>),
    /// Further parts of a request that was too large.
    SplitRequest,
}

/// Why the last request was not taken.
#[derive(Debug)]
pub(super) struct Trouble {
    pub(super) why: String,
    pub(super) is_unreachable: bool,
}

#[derive(Debug, Default)]
struct Events {
    queued: VecDeque<Record>,
    /// Queued or in a sender's hands.
    pending: u64,
    missed: u64,
}

#[derive(Debug)]
struct Queued {
    batch: Batch,
    came: Instant,
}

#[derive(Debug)]
pub(super) struct Backlog {
    outlet: Arc<Outlet>,
    collector: String,
    errors: Events,
    notes: Events,
    messages: VecDeque<Queued>,
    /// The weight of those.
    bytes: usize,
    /// The messages that are queued or in a sender's hands.
    pending: u64,
    /// Where in the ring those in its hands start.
    in_hand_from: Option<u64>,
    /// Messages for which there was no room, and of which the collector has yet to be told.
    overflow: u64,
    is_telling_overflow: bool,
    /// The requests that are done with.
    answers: u64,
    /// Since when none has been taken whole, and why.
    trouble: Option<(Instant, Trouble)>,
    has_reported_outage: bool,
    /// Why the first thing was lost.
    first_cause: Option<String>,
    /// The collector has asked for nothing to be sent before this.
    pub(super) throttled_until: Option<Instant>,
    /// Grows whenever the senders are to cut their own pauses short.
    pub(super) nudges: u64,
    /// The process may end right after an error, so no message waits for company until all are sent.
    follows_error: bool,
    is_ending: bool,
    pub(super) is_closed: bool,
}

fn start_of(batch: &Batch) -> Option<u64> {
    if let Event::Message(first) = batch.first() { Some(first.head().start()) } else { None }
}

/// The side of the output and of the end.
impl Backlog {
    pub(super) fn new(outlet: Arc<Outlet>, collector: String) -> Backlog {
        Backlog {
            outlet,
            collector,
            errors: Events::default(),
            notes: Events::default(),
            messages: VecDeque::new(),
            bytes: 0,
            pending: 0,
            in_hand_from: None,
            overflow: 0,
            is_telling_overflow: false,
            answers: 0,
            trouble: None,
            has_reported_outage: false,
            first_cause: None,
            throttled_until: None,
            nudges: 0,
            follows_error: false,
            is_ending: false,
            is_closed: false,
        }
    }

    pub(super) fn origin(&self) -> Arc<Origin> {
        Arc::clone(&self.outlet.origin)
    }

    pub(super) fn push(&mut self, batch: &Batch) {
        let events = match batch.first() {
            _ if self.is_closed => return,
            Event::Message(_) => return self.push_messages(batch),
            Event::Error(_) => {
                (self.follows_error, self.nudges) = (true, self.nudges + 1);
                &mut self.errors
            }
            _ => &mut self.notes,
        };
        if events.queued.len() < MOST_EVENTS {
            events.queued.push_back(Record::of_event(batch.first(), &self.outlet.origin).dated_now());
            events.pending += 1;
        } else {
            events.missed += 1;
            self.note_no_room();
        }
    }

    fn push_messages(&mut self, batch: &Batch) {
        let messages = batch.messages() as u64;
        self.follows_error &= !self.is_empty();
        if self.bytes >= ROOM {
            self.overflow += messages;
            self.outlet.failed_to_write(messages);
            return self.note_no_room();
        }
        (self.bytes, self.pending) = (self.bytes + batch.weight(), self.pending + messages);
        self.messages.push_back(Queued { batch: batch.clone(), came: Instant::now() });
        self.say_what_is_kept();
    }

    /// So that after a kill the ring file tells which messages may not have arrived.
    fn say_what_is_kept(&self) {
        self.outlet.keeps(self.in_hand_from.or_else(|| start_of(&self.messages.front()?.batch)));
    }

    fn why_it_lags(&self) -> String {
        self.trouble.as_ref().map_or("it did not keep up", |(_, trouble)| &trouble.why).to_owned()
    }

    fn note_no_room(&mut self) {
        if self.first_cause.is_none() {
            self.first_cause = Some(self.why_it_lags());
        }
    }

    fn has_urgent(&self) -> bool {
        self.errors.pending + self.notes.pending != 0
    }

    /// Whether anything is on its way, and may arrive soon.
    pub(super) fn is_sending(&self) -> bool {
        !self.is_empty() && !self.is_closed && !self.is_unreachable()
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_urgent() && self.pending == 0 && self.overflow == 0 && !self.is_telling_overflow
    }

    pub(super) fn is_unreachable(&self) -> bool {
        self.trouble.as_ref().is_some_and(|(_, trouble)| trouble.is_unreachable)
    }

    pub(super) fn answers(&self) -> u64 {
        self.answers
    }

    /// Nothing waits for company any more. Returns the answers so far.
    pub(super) fn hurry(&mut self) -> u64 {
        (self.is_ending, self.nudges) = (true, self.nudges + 1);
        self.answers
    }

    /// Gives up the rest. The first call returns the sentence on all that was lost, if anything was.
    pub(super) fn close(&mut self) -> Option<String> {
        if std::mem::replace(&mut self.is_closed, true) {
            return None;
        }
        self.messages.clear();
        let lost = [
            Count(self.errors.missed + self.errors.pending, "error"),
            Count(self.outlet.miss_the_rest(), "message"),
            Count(self.notes.missed + self.notes.pending, "other event"),
        ];
        let lost: Vec<String> = lost.iter().filter(|count| count.0 != 0).map(ToString::to_string).collect();
        let why = self.first_cause.take().unwrap_or_else(|| self.why_it_lags());
        (!lost.is_empty()).then(|| format!("lost {}, which {} did not take: {why}", lost.join(" and "), self.collector))
    }
}

/// The senders' side.
impl Backlog {
    /// When `lane` is to make its next request; `None` while it has nothing to send.
    pub(super) fn due(&self, lane: Lane, delay: Duration, batch: usize) -> Option<Instant> {
        match lane {
            Lane::Urgent => self.has_urgent().then(Instant::now),
            Lane::Messages if self.pending == 0 => (self.overflow != 0).then(Instant::now),
            Lane::Messages if self.is_ending || self.follows_error => Some(Instant::now()),
            Lane::Messages if self.in_hand_from.is_some() || self.pending >= batch as u64 => Some(Instant::now()),
            Lane::Messages => self.messages.front().map(|oldest| oldest.came + delay),
        }
    }

    /// Whether `lane` has to let the other go first.
    pub(super) fn must_yield(&self, lane: Lane) -> bool {
        lane == Lane::Messages && self.errors.pending != 0
    }

    /// What the next request of `lane` is to hold.
    pub(super) fn next_load(&self, lane: Lane) -> Load {
        match lane {
            Lane::Urgent if self.errors.queued.is_empty() => Load::Notes,
            Lane::Urgent => Load::Errors,
            // While the backlog stays full, every other request would otherwise be one of these.
            Lane::Messages if self.overflow != 0 && self.bytes < ROOM / 2 => Load::Overflow,
            Lane::Messages => Load::Messages,
        }
    }

    pub(super) fn take_record(&mut self, load: Load) -> Option<Record> {
        match load {
            Load::Errors => self.errors.queued.pop_front(),
            Load::Notes => self.notes.queued.pop_front(),
            Load::Overflow if self.overflow != 0 && !self.is_telling_overflow => {
                self.is_telling_overflow = true;
                let lost = Lost::exactly(std::mem::take(&mut self.overflow), LossCause::Slow, &self.outlet.origin);
                Some(Record::of_event(&Event::Lost(lost), &self.outlet.origin).dated_now())
            }
            Load::Overflow | Load::Messages => None,
        }
    }

    pub(super) fn take_messages(&mut self) -> Option<Batch> {
        let Queued { batch, .. } = self.messages.pop_front()?;
        self.bytes -= batch.weight();
        self.in_hand_from = self.in_hand_from.or(start_of(&batch));
        Some(batch)
    }

    /// A request will be tried again.
    pub(super) fn note_trouble(&mut self, trouble: Trouble) {
        let since = self.trouble.take().map_or_else(Instant::now, |(since, _)| since);
        if since.elapsed() >= OUTAGE && !self.is_ending && !std::mem::replace(&mut self.has_reported_outage, true) {
            let (collector, why) = (&self.collector, &trouble.why);
            self.outlet
                .report(format!("{collector} is not accepting records, and any loss is counted at the end: {why}"));
        }
        self.trouble = Some((since, trouble));
    }

    /// A request of so many records is done with.
    pub(super) fn settle(&mut self, load: Load, records: u64, rejected: Option<(u64, String)>, in_hand: InHand<'_>) {
        if self.is_closed {
            return;
        }
        self.answers += 1;
        let missed = rejected.as_ref().map_or(0, |&(missed, _)| missed);
        match rejected {
            Some((_, why)) => {
                self.first_cause.get_or_insert_with(|| why.clone());
                self.note_trouble(Trouble { why, is_unreachable: false });
            }
            None => self.trouble = None,
        }
        let events = match load {
            Load::Errors => &mut self.errors,
            Load::Notes => &mut self.notes,
            Load::Overflow => return self.is_telling_overflow = false,
            Load::Messages => {
                self.pending -= records;
                if let InHand::Rest(rest) = in_hand {
                    self.in_hand_from = rest.and_then(start_of);
                }
                self.outlet.wrote(records - missed);
                self.outlet.failed_to_write(missed);
                return self.say_what_is_kept();
            }
        };
        (events.pending, events.missed) = (events.pending - records, events.missed + missed);
    }
}

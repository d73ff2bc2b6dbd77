//! Counting what is missing, and saying so.

use super::live_ring::LiveRing;
use crate::delivery::fanout::Fanout;
use crate::driver::control::Counters;
use gpulog_log::model::event::{Event, LossCause, Lost, LostExt, Stats};
use gpulog_log::ring::header::{COUNTED, mirrored_losses};
use gpulog_protocol::file;
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Between flushes, losses are reported no more often than this.
const REPORT_EVERY: Duration = Duration::from_millis(100);

const PASSED_ON: &str = "a printf with an unsupported format, or a string of over 4,096 bytes, was left to the \
                         vendor's: such lines come late, unfiltered and as plain text, and may be lost";

const COUNT_OUT_OF_REACH: &str = "more messages may be lost than were reported: the device's own count can't be read";

/// The messages that were lost to one cause.
#[derive(Clone, Copy, Debug, Default)]
struct Count {
    known: u64,
    reported: u64,
}

#[derive(Debug)]
pub(super) struct Losses {
    /// The messages that were read from the ring, and those of them that had the filter's text.
    pub(super) read: u64,
    pub(super) delivered: u64,
    counts: HashMap<LossCause, Count>,
    /// The messages over the limit that were reported, by site.
    limited: HashMap<u32, u64>,
    /// Whether the device's exact counts are out of reach for good.
    bounds_only: bool,
    /// The total as of the last exact count.
    settled: u64,
    reported_at: Instant,
    told_of_passing_on: bool,
}

impl Losses {
    pub(super) fn new() -> Losses {
        Losses {
            read: 0,
            delivered: 0,
            counts: HashMap::new(),
            limited: HashMap::new(),
            bounds_only: false,
            settled: 0,
            reported_at: Instant::now(),
            told_of_passing_on: false,
        }
    }

    pub(super) fn note(&mut self, cause: LossCause, messages: u64) {
        self.raise(cause, self.known(cause).saturating_add(messages));
    }

    fn raise(&mut self, cause: LossCause, total: u64) {
        let count = self.counts.entry(cause).or_default();
        count.known = count.known.max(total);
    }

    fn known(&self, cause: LossCause) -> u64 {
        self.counts.get(&cause).map_or(0, |count| count.known)
    }

    fn reported(&self) -> u64 {
        self.counts.values().fold(0, |total, count| total.saturating_add(count.reported))
    }

    pub(super) fn total(&self) -> u64 {
        self.counts.values().fold(0, |total, count| total.saturating_add(count.known))
    }

    pub(super) fn watch(&mut self, ring: &LiveRing, fanout: &mut Fanout) {
        if self.reported_at.elapsed() >= REPORT_EVERY {
            self.report_mirrored(ring, fanout);
        }
    }

    /// Reports the losses that the file knows of. The device's counts may add to them later.
    pub(super) fn report_mirrored(&mut self, ring: &LiveRing, fanout: &mut Fanout) {
        self.report(mirrored_losses(&ring.region), ring, fanout);
    }

    /// `counted` are the writers' totals.
    fn report(&mut self, counted: [u64; COUNTED.len()], ring: &LiveRing, fanout: &mut Fanout) {
        COUNTED.into_iter().zip(counted).for_each(|(cause, total)| self.raise(cause, total));
        self.reported_at = Instant::now();
        if ring.region.get(file::PASSED_ON) != 0 && !self.told_of_passing_on {
            self.told_of_passing_on = true;
            fanout.send(Event::Notice(PASSED_ON.to_owned()));
        }
        for cause in COUNTED.into_iter().chain([LossCause::Overwritten, LossCause::Incomplete]) {
            let Some(Count { known, reported }) = self.counts.get_mut(&cause) else { continue };
            let count = *known - *reported;
            *reported = *known;
            if count != 0 {
                let exact = !self.bounds_only && cause != LossCause::Incomplete;
                let mut lost = Lost::exactly(count, cause, &ring.file.origin);
                lost.exact = exact;
                fanout.send(Event::Lost(lost));
                ring.region.set(file::REPORTED_LOST, self.total());
            }
        }
    }

    /// Reports every loss, once the ring is read up to the head in `counters`.
    pub(super) fn settle(&mut self, counters: &Counters, ring: &LiveRing, fanout: &mut Fanout) {
        self.count_overwritten(counters.sent, ring);
        self.report(counters.lost, ring, fanout);
        self.settled = self.total();
    }

    /// The same by the file's lower bounds, for a device whose counts will never be read again.
    pub(super) fn settle_for_good(&mut self, ring: &LiveRing, fanout: &mut Fanout) {
        let (had_only_bounds, reported_before) = (self.bounds_only, self.reported());
        self.bounds_only = true;
        self.count_overwritten(ring.region.get(file::SENT), ring);
        self.report_mirrored(ring, fanout);
        // Earlier reports counted on a later one to add what the mirrors lack. With none, that has to be said.
        if !had_only_bounds && self.reported() == reported_before && reported_before != self.settled {
            fanout.send(Event::Notice(COUNT_OUT_OF_REACH.to_owned()));
        }
    }

    pub(super) fn has_only_bounds(&self) -> bool {
        self.bounds_only
    }

    fn count_overwritten(&mut self, sent: u64, ring: &LiveRing) {
        if ring.overwrites() {
            let accounted = self.read.saturating_add(self.known(LossCause::Incomplete));
            self.raise(LossCause::Overwritten, sent.saturating_sub(accounted));
        }
    }

    /// Reports the messages of one site that were over the limit, given all that ever were.
    pub(super) fn settle_limited(&mut self, site: u32, total: u64, ring: &mut LiveRing, fanout: &mut Fanout) {
        let reported = self.limited.entry(site).or_default();
        if total > *reported {
            let mut lost = Lost::exactly(total - *reported, LossCause::Limit, &ring.file.origin);
            *reported = total;
            let site = ring.sites.site(site).filter(|site| site.has_place());
            lost.place = site.map(|site| (site.file().to_owned(), site.line()));
            fanout.send(Event::Lost(lost));
        }
    }

    /// All but what consumers have skipped.
    pub(super) fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        stats.delivered = self.delivered;
        stats.lost = self.total();
        stats.exact = !self.bounds_only && self.known(LossCause::Incomplete) == 0;
        stats.limited = self.limited.values().fold(0, |total, &count| total.saturating_add(count));
        stats
    }
}

//! Counting what is missing, and saying so.

use super::Drain;
use crate::driver::control::Counters;
use gpulog_log::model::event::{Event, LossCause, Lost, LostExt, Stats};
use gpulog_log::ring::header::{COUNTED, mirrored_losses};
use gpulog_protocol::file;
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Between flushes, losses are reported no more often than this.
const REPORT_EVERY: Duration = Duration::from_millis(100);

const PASSED_ON: &str = "a printf with an odd format, or a string of over 4,096 bytes, was left to the vendor's: \
                         such lines come late, unfiltered and as plain text, and may be lost";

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
        let (counts, limited) = Default::default();
        Losses {
            read: 0,
            delivered: 0,
            counts,
            limited,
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
}

impl Drain {
    pub(super) fn watch_losses(&mut self) {
        if self.losses.reported_at.elapsed() >= REPORT_EVERY {
            self.report_mirrored_losses();
        }
    }

    /// Reports the losses that the file knows of. The device's counts may add to them later.
    pub(crate) fn report_mirrored_losses(&mut self) {
        self.report_losses(mirrored_losses(&self.region));
    }

    /// `counted` are the writers' totals.
    fn report_losses(&mut self, counted: [u64; COUNTED.len()]) {
        COUNTED.into_iter().zip(counted).for_each(|(cause, total)| self.losses.raise(cause, total));
        self.losses.reported_at = Instant::now();
        if self.region.get(file::PASSED_ON) != 0 && !std::mem::replace(&mut self.losses.told_of_passing_on, true) {
            self.notice(PASSED_ON.to_owned());
        }
        for cause in COUNTED.into_iter().chain([LossCause::Overwritten, LossCause::Incomplete]) {
            let Some(Count { known, reported }) = self.losses.counts.get_mut(&cause) else { continue };
            let count = *known - std::mem::replace(reported, *known);
            if count != 0 {
                let exact = !self.losses.bounds_only && cause != LossCause::Incomplete;
                let mut lost = Lost::exactly(count, cause, &self.file.origin);
                lost.exact = exact;
                self.fanout.send(Event::Lost(lost));
                self.region.set(file::REPORTED_LOST, self.losses.total());
            }
        }
    }

    /// Reports every loss, once the ring is read up to the head in `counters`.
    pub(crate) fn settle_losses(&mut self, counters: &Counters) {
        self.count_overwritten(counters.sent);
        self.report_losses(counters.lost);
        self.losses.settled = self.losses.total();
    }

    /// The same by the file's lower bounds, for a device whose counts will never be read again.
    pub(crate) fn settle_losses_for_good(&mut self) {
        let (was_bounded, reported) = (std::mem::replace(&mut self.losses.bounds_only, true), self.losses.reported());
        self.count_overwritten(self.region.get(file::SENT));
        self.report_mirrored_losses();
        // Earlier reports counted on a later one to add what the mirrors lack. With none, that has to be said.
        if !was_bounded && self.losses.reported() == reported && reported != self.losses.settled {
            self.notice(
                "more messages may be lost than were reported: the device's own count is out of reach".to_owned(),
            );
        }
    }

    pub(crate) fn has_only_bounds(&self) -> bool {
        self.losses.bounds_only
    }

    fn count_overwritten(&mut self, sent: u64) {
        if self.overwrites() {
            let accounted = self.losses.read.saturating_add(self.losses.known(LossCause::Incomplete));
            self.losses.raise(LossCause::Overwritten, sent.saturating_sub(accounted));
        }
    }

    /// Reports the messages of one site that were over the limit, given all that ever were.
    pub(crate) fn settle_limited(&mut self, site: u32, total: u64) {
        let reported = self.losses.limited.entry(site).or_default();
        if total > *reported {
            let mut lost = Lost::exactly(total - *reported, LossCause::Limit, &self.file.origin);
            *reported = total;
            let site = self.sites.site(site).filter(|site| site.has_place());
            lost.place = site.map(|site| (site.file().to_owned(), site.line()));
            self.fanout.send(Event::Lost(lost));
        }
    }

    pub(crate) fn stats(&mut self) -> Stats {
        let mut stats = Stats::default();
        stats.delivered = self.losses.delivered;
        stats.lost = self.losses.total();
        stats.exact = !self.losses.bounds_only && self.losses.known(LossCause::Incomplete) == 0;
        stats.limited = self.losses.limited.values().fold(0, |total, &count| total.saturating_add(count));
        stats.skipped = self.free().skipped;
        stats
    }
}

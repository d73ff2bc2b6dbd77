//! Counting what is missing, and saying so.

use super::Drain;
use crate::driver::control::Counters;
use crate::event::{Event, LossCause, Lost};
use gpulog_protocol::{control as ctl, file};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Between flushes, losses are reported no more often than this.
const REPORT_EVERY: Duration = Duration::from_millis(100);

/// The causes that writers count, in the order of their counters.
pub const COUNTED: [LossCause; ctl::LOST_CAUSES as usize] =
    [LossCause::RingFull, LossCause::TooLarge, LossCause::SiteTableFull];

/// What has become of the messages so far. After a flush, `delivered + lost + limited` is what kernels sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Read from the ring, and handed to subscribers and sinks.
    pub delivered: u64,
    /// Never read from the ring.
    pub lost: u64,
    /// `false` if `lost` is a lower bound, as after a fault.
    pub exact: bool,
    /// Held back by the filter's `limit`.
    pub limited: u64,
    /// Delivered, but missed by a subscriber or sink that was stuck or broken; once for each that missed it.
    pub skipped: u64,
}

#[derive(Debug)]
pub(super) struct Losses {
    pub(super) delivered: u64,
    /// For each cause, the messages known to be lost, and those of them that were reported.
    tallies: HashMap<LossCause, (u64, u64)>,
    /// The messages over the limit that were reported, by site.
    limited: HashMap<u32, u64>,
    /// Whether the context is dead, and its exact counts with it.
    bounds_only: bool,
    reported_at: Instant,
}

impl Losses {
    pub(super) fn new() -> Losses {
        let (tallies, limited) = Default::default();
        Losses { delivered: 0, tallies, limited, bounds_only: false, reported_at: Instant::now() }
    }

    pub(super) fn note(&mut self, cause: LossCause, messages: u64) {
        self.raise(cause, self.known(cause).saturating_add(messages));
    }

    fn raise(&mut self, cause: LossCause, total: u64) {
        let (known, _) = self.tallies.entry(cause).or_default();
        *known = total.max(*known);
    }

    fn known(&self, cause: LossCause) -> u64 {
        self.tallies.get(&cause).map_or(0, |&(known, _)| known)
    }

    pub(super) fn total(&self) -> u64 {
        self.tallies.values().fold(0, |total, &(known, _)| total.saturating_add(known))
    }
}

impl Drain {
    pub(super) fn watch_losses(&mut self) {
        if self.losses.reported_at.elapsed() >= REPORT_EVERY {
            self.read_mirrors();
            self.report_losses();
        }
    }

    fn read_mirrors(&mut self) {
        for (offset, cause) in (file::LOST..).step_by(8).zip(COUNTED) {
            self.losses.raise(cause, self.region.get(offset));
        }
    }

    fn report_losses(&mut self) {
        self.losses.reported_at = Instant::now();
        for cause in COUNTED.into_iter().chain([LossCause::Overwritten, LossCause::Incomplete]) {
            let Some((known, reported)) = self.losses.tallies.get_mut(&cause) else { continue };
            let count = *known - std::mem::replace(reported, *known);
            if count != 0 {
                let exact = !self.losses.bounds_only && cause != LossCause::Incomplete;
                self.fanout.send(Event::Lost(Lost::new(cause, count, exact, &self.file.origin)));
                self.region.set(file::REPORTED_LOST, self.losses.total());
            }
        }
    }

    /// Reports every loss, once the ring is read up to the head in `counters`; with none, the context is dead.
    pub(crate) fn settle_losses(&mut self, counters: Option<&Counters>) {
        match counters {
            Some(counters) => COUNTED.into_iter().zip(counters.lost).for_each(|(cause, n)| self.losses.raise(cause, n)),
            None => {
                self.losses.bounds_only = true;
                self.read_mirrors();
            }
        }
        if self.overwrites() {
            let sent = counters.map_or_else(|| self.region.get(file::SENT), |counters| counters.sent);
            let accounted = self.losses.delivered.saturating_add(self.losses.known(LossCause::Incomplete));
            self.losses.raise(LossCause::Overwritten, sent.saturating_sub(accounted));
        }
        self.report_losses();
    }

    /// Reports the messages of one site that were over the limit, given all that ever were.
    pub(crate) fn settle_limited(&mut self, site: u32, total: u64) {
        let reported = self.losses.limited.entry(site).or_default();
        if total > *reported {
            let mut lost = Lost::new(LossCause::Limit, total - *reported, true, &self.file.origin);
            *reported = total;
            lost.place = self.sites.site(site).map(|site| (site.file().to_owned(), site.line()));
            self.fanout.send(Event::Lost(lost));
        }
    }

    pub(crate) fn stats(&mut self) -> Stats {
        Stats {
            delivered: self.losses.delivered,
            lost: self.losses.total(),
            exact: !self.losses.bounds_only && self.losses.known(LossCause::Incomplete) == 0,
            limited: self.losses.limited.values().fold(0, |total, &count| total.saturating_add(count)),
            skipped: self.free().skipped,
        }
    }
}

//! All of a `Logger`'s outlets: who gets an event, who holds the ring, and who is no longer waited for.

use super::outlet::{Consumer, Outlet};
use super::queue::Entry;
use super::spill;
use super::waiting::{Idleness, Pace, SLOW_CONSUMER_TIMEOUT};
use gpulog_log::model::event::Event;
use gpulog_log::model::records::Records;
use std::ops::Range;
use std::sync::Arc;

/// The notices that are kept for later subscribers.
const KEPT_NOTICES: usize = 16;

/// What is measured of a consumer while kernels may have to wait.
#[derive(Debug, Default)]
struct Watch {
    /// While any outlet is nearly full.
    idleness: Option<Idleness>,
    /// From when this one is nearly full until it has caught up.
    pace: Option<Pace>,
}

#[derive(Debug, Default)]
pub(crate) struct Fanout {
    outlets: Vec<(Arc<Outlet>, Watch)>,
    /// A program can subscribe only after its `Logger` has started, and said what it had to.
    notices: Vec<String>,
    /// What consumers that are gone had missed.
    skipped_before: u64,
    closed: bool,
}

/// What the outlets allow, and their accounts together.
#[derive(Debug, Default)]
pub(crate) struct Allowance {
    /// A consumer that is waited for has no room.
    pub(crate) blocked: bool,
    /// The position below which space may be freed.
    pub(crate) free_below: u64,
    /// The messages that consumers missed, once for each.
    pub(crate) skipped: u64,
    /// Those that outputs missed.
    pub(crate) unwritten: u64,
    /// The most that an output has yet to write, and a position that none of those lies below.
    pub(crate) pending: u64,
    pub(crate) pending_from: u64,
}

impl Fanout {
    pub(crate) fn add(&mut self, outlet: Arc<Outlet>) {
        self.notices.iter().for_each(|notice| outlet.push(Entry::of_event(Event::Notice(notice.clone()))));
        if self.closed {
            outlet.close();
        }
        self.outlets.push((outlet, Watch::default()));
    }

    fn push(&self, entry: &Entry) {
        self.outlets.iter().for_each(|(outlet, _)| outlet.push(entry.clone()));
    }

    pub(crate) fn send(&mut self, event: Event) {
        if let Event::Notice(notice) = &event
            && self.notices.len() < KEPT_NOTICES
        {
            self.notices.push(notice.clone());
        }
        self.push(&Entry::of_event(event));
    }

    /// Sends the records that take `span` of the ring.
    pub(crate) fn send_records(&self, records: Arc<Records>, span: Range<u64>) {
        self.push(&Entry::of_records(records, span));
    }

    /// Looks at every outlet, for a drain that has read up to `position`.
    pub(crate) fn allowance(&mut self, position: u64) -> Allowance {
        for (gone, _) in self.outlets.extract_if(.., |(outlet, _)| outlet.is_abandoned()) {
            let state = gone.backpressure(position);
            self.skipped_before += state.missed + state.pending;
        }
        let (free_below, pending_from, skipped) = (position, position, self.skipped_before);
        let mut all = Allowance { free_below, pending_from, skipped, ..Allowance::default() };
        let (mut any_nearly_full, mut reports) = (false, Vec::new());
        for (outlet, watch) in &mut self.outlets {
            let state = outlet.backpressure(position);
            if state.needs_spill_thread {
                spill::thread::start_if_needed(outlet);
            }
            if state.is_idle {
                watch.pace = None;
            } else if state.nearly_full && watch.pace.get_or_insert_with(|| Pace::start(outlet)).is_slow(outlet) {
                outlet.let_lag();
            }
            reports.extend(state.report);
            any_nearly_full |= state.nearly_full;
            all.blocked |= state.full;
            all.free_below = all.free_below.min(state.oldest_position.unwrap_or(position));
            all.skipped += state.missed;
            all.unwritten += if outlet.consumer == Consumer::Subscriber { 0 } else { state.missed };
            all.pending = all.pending.max(state.pending);
            all.pending_from = all.pending_from.min(state.pending_from.unwrap_or(position));
        }
        reports.into_iter().for_each(|report| self.send(Event::Notice(report)));
        if any_nearly_full {
            self.give_up_on_the_idle();
        } else {
            self.outlets.iter_mut().for_each(|(_, watch)| watch.idleness = None);
        }
        all
    }

    /// The time runs from a consumer's last progress: counted in fixed rounds it could be twice as long, and writers
    /// would give up first.
    fn give_up_on_the_idle(&mut self) {
        for (outlet, Watch { idleness, .. }) in &mut self.outlets {
            if idleness.get_or_insert_with(|| Idleness::start(outlet)).of(outlet) >= SLOW_CONSUMER_TIMEOUT {
                outlet.give_up();
                *idleness = None;
            }
        }
    }

    /// The outlets that feed outputs.
    pub(crate) fn outputs(&self) -> Vec<Arc<Outlet>> {
        let outlets = self.outlets.iter().map(|(outlet, _)| outlet);
        outlets.filter(|outlet| outlet.consumer != Consumer::Subscriber).cloned().collect()
    }

    /// Ends every stream, those of later subscribers too.
    pub(crate) fn close(&mut self) {
        self.closed = true;
        self.outlets.iter().for_each(|(outlet, _)| outlet.close());
    }
}

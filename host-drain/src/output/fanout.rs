//! All of a `Logger`'s outlets: who gets an event, who holds the ring, and who is no longer waited for.

use super::outlet::{Entry, Outlet};
use crate::batch::Batch;
use crate::event::Event;
use crate::origin::Origin;
use crate::records::Records;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long consumers that do nothing are waited for, together. Writers wait twice as long, so they outlast it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);
/// The notices that are kept for later subscribers.
const KEPT_NOTICES: usize = 16;

/// During a wait: an outlet's progress, and since when it has stood there.
type Idle = Option<(u64, Instant)>;

#[derive(Debug)]
pub(crate) struct Fanout {
    origin: Arc<Origin>,
    outlets: Vec<(Arc<Outlet>, Idle)>,
    /// A program can subscribe only after its `Logger` has started, and said what it had to.
    notices: Vec<String>,
    /// What subscribers that are gone had missed.
    skipped_before: u64,
}

/// What the outlets allow.
#[derive(Debug, Default)]
pub(crate) struct Allowance {
    /// Whether to read more.
    pub(crate) may_read: bool,
    /// The position below which space may be freed.
    pub(crate) free_below: u64,
    /// The messages that outputs did not write, and that any consumer missed.
    pub(crate) unwritten: u64,
    pub(crate) skipped: u64,
}

impl Fanout {
    pub(crate) fn new(origin: Arc<Origin>) -> Fanout {
        Fanout { origin, outlets: Vec::new(), notices: Vec::new(), skipped_before: 0 }
    }

    pub(crate) fn add(&mut self, outlet: Arc<Outlet>) {
        for notice in &self.notices {
            outlet.push(Entry::of_event(Event::Notice(notice.clone())), &self.origin);
        }
        self.outlets.push((outlet, None));
    }

    fn push(&self, entry: &Entry) {
        self.outlets.iter().for_each(|(outlet, _)| outlet.push(entry.clone(), &self.origin));
    }

    pub(crate) fn send(&mut self, event: Event) {
        if let Event::Notice(notice) = &event
            && self.notices.len() < KEPT_NOTICES
        {
            self.notices.push(notice.clone());
        }
        self.push(&Entry::of_event(event));
    }

    /// Sends records that start at `from` in the ring.
    pub(crate) fn send_records(&self, records: Arc<Records>, from: u64) {
        let (messages, weight) = (records.messages, records.weight() + size_of::<Entry>());
        self.push(&Entry { batch: Some(Batch::of_records(records)), messages, weight, from: Some(from) });
    }

    /// Looks at every outlet, for a drain that has read up to `position` of a ring of `cells`.
    pub(crate) fn allowance(&mut self, position: u64, cells: u64) -> Allowance {
        for (gone, _) in self.outlets.extract_if(.., |(outlet, _)| outlet.is_abandoned()) {
            self.skipped_before += gone.state().skipped;
        }
        let mut allowance =
            Allowance { may_read: true, free_below: position, unwritten: 0, skipped: self.skipped_before };
        let (mut pressed, mut reports) = (false, Vec::new());
        for (outlet, _) in &self.outlets {
            let mut state = outlet.state();
            reports.extend(state.report.take());
            let hogs = state.holds.is_some_and(|from| position.saturating_sub(from) >= cells / 2);
            if state.stuck && hogs {
                outlet.release(&self.origin);
                state = outlet.state();
                reports.extend(state.report.take());
            }
            pressed |= !state.stuck && (state.full || hogs);
            allowance.may_read &= state.stuck || !state.full;
            allowance.free_below = allowance.free_below.min(state.holds.unwrap_or(position));
            allowance.unwritten += if outlet.is_durable() { state.skipped } else { 0 };
            allowance.skipped += state.skipped;
        }
        reports.into_iter().for_each(|report| self.send(Event::Notice(report)));
        self.wait(pressed);
        allowance
    }

    /// While some outlet presses, gives up on each that has done nothing for a second. That second runs from its last
    /// progress: counted in fixed rounds it could last two, and writers would give up first.
    fn wait(&mut self, pressed: bool) {
        let now = pressed.then(Instant::now);
        for (outlet, idle) in &mut self.outlets {
            let progress = outlet.progress();
            *idle = now.map(|now| match *idle {
                Some((before, since)) if before == progress && now - since < PATIENCE => (before, since),
                Some((before, _)) if before == progress => {
                    outlet.give_up();
                    (progress, now)
                }
                _ => (progress, now),
            });
        }
    }

    /// The outlets that feed outputs.
    pub(crate) fn outputs(&self) -> Vec<Arc<Outlet>> {
        self.outlets.iter().map(|(outlet, _)| outlet).filter(|outlet| outlet.is_durable()).cloned().collect()
    }

    pub(crate) fn close(&self) {
        self.outlets.iter().for_each(|(outlet, _)| outlet.close());
    }
}

/// Waits until `done` for each of `outputs`, but not for those that do nothing for all of `patience`, which they
/// share. Returns those.
pub(crate) fn wait_for_each<T>(
    outputs: Vec<(Arc<Outlet>, T)>,
    patience: Duration,
    done: impl Fn(&Outlet, &T, Instant) -> bool,
) -> Vec<Arc<Outlet>> {
    let (mut waiting, mut idle) = (outputs, Vec::new());
    while !waiting.is_empty() {
        let before: Vec<u64> = waiting.iter().map(|(outlet, _)| outlet.progress()).collect();
        let deadline = Instant::now() + patience;
        for ((outlet, token), progress) in std::mem::take(&mut waiting).into_iter().zip(before) {
            if done(&outlet, &token, deadline) {
                continue;
            }
            if outlet.progress() == progress { idle.push(outlet) } else { waiting.push((outlet, token)) }
        }
    }
    idle
}

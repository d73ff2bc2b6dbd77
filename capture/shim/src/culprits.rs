//! Settling which launches may have caused a fault.

use crate::poller::{Polled, Poller};
use gpulog_process::sync::Mutex;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// The driver answers questions for at least this long after a fault. It is measured and not promised: the least was
/// 0.9 ms, for an illegal address on an H200 with driver 580.
const DRIVER_DELAY: Duration = Duration::from_micros(800);

/// The contexts whose faults are settled.
#[derive(Default)]
pub struct Culprits(Mutex<Vec<Weak<Polled>>>);

/// Whether the poller's latest poll of a context came after its fault, and so found where each stream has stopped.
fn was_seen_in_time(context: &Polled, sharers: &[Arc<Polled>], met_at: Instant) -> bool {
    // The question that a fault refuses takes long. Meanwhile the poller asks about no other context of that GPU.
    let on_same_gpu = sharers.iter().filter(|other| other.device == context.device);
    let refused_at = on_same_gpu.filter_map(|one| one.times().unanswered).fold(met_at, Instant::min);
    context.times().polled.is_some_and(|polled| refused_at.saturating_duration_since(polled) <= DRIVER_DELAY)
}

/// The driver gives one context's fault to others too, and does not say whose it is.
fn shares_a_fault(context: &Polled) -> bool {
    context.events.trail.is_busy() && (context.is_dead() || context.poll_now().is_err_and(gpulog_cuda::Error::is_fault))
}

impl Culprits {
    /// Writes in a context's trail how certain its candidates are, and adds those of other contexts. Only the first
    /// call for a context does anything.
    pub fn settle(&self, context: &Arc<Polled>, is_trap: bool, poller: &Poller) {
        let met_at = Instant::now();
        let mut settled = self.0.lock();
        settled.retain(|other| other.strong_count() != 0);
        let is_settled = |one: &Arc<Polled>| settled.iter().any(|other| other.as_ptr() == Arc::as_ptr(one));
        if is_settled(context) {
            return;
        }
        context.note_dead();
        let mut sharers = poller.contexts();
        sharers.retain(|one| Arc::ptr_eq(one, context) || shares_a_fault(one));
        for one in sharers.iter().filter(|one| !is_settled(one)) {
            one.events.trail.note_fault(is_trap, was_seen_in_time(one, &sharers, met_at));
        }
        for other in sharers.iter().filter(|one| !Arc::ptr_eq(one, context)) {
            context.events.trail.add_candidates_of(&other.events.trail);
        }
        settled.push(Arc::downgrade(context));
    }
}

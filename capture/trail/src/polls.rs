//! What the host learns of the streams by asking the driver, and how certain that is once the context has failed.
//!
//! After a fault the driver answers no question. So a stream's position is exact only if a poll has come between the
//! failure and that moment.

use super::writer::{Point, TrailWriter};
use gpulog_log::model::trail::Text;
use gpulog_log::ring::region::Memory;
use gpulog_log::ring::trail::layout::{stood_at, stream_at};
use gpulog_log::ring::trail::reader::{Moment, TrailReader};
use gpulog_process::clock::unix_nanos;
use gpulog_protocol::trail::{self, View, has_passed};
use std::sync::atomic::Ordering::{Acquire, Release};

/// A poll of every busy stream, which has begun.
#[derive(Debug)]
pub struct Poll {
    /// In nanoseconds since 1970.
    began: u64,
    is_after_failure: bool,
}

impl TrailWriter {
    /// The driver has said that a stream has come so far.
    pub fn note_passed(&self, Point { row, marker }: Point) {
        // In one step, since another thread may note a later marker meanwhile.
        let raise = |word: u64| (!has_passed(word as u32, marker)).then_some(marker.into());
        self.region.update(stream_at(row) + trail::STREAM_PASSED, raise);
    }

    /// The driver has said that a stream has not come so far.
    pub fn note_standing(&self, Point { row, marker }: Point) {
        self.region.set(stream_at(row) + trail::STREAM_STOOD_AT, stood_at(marker));
    }

    /// Whether the driver has said so of this marker, and of none since.
    pub fn was_standing(&self, Point { row, marker }: Point) -> bool {
        self.region.get(stream_at(row) + trail::STREAM_STOOD_AT) == stood_at(marker)
    }

    /// Before the first question of a poll.
    pub fn begin_poll(&self) -> Poll {
        Poll { began: unix_nanos(), is_after_failure: self.has_failure.load(Acquire) }
    }

    /// The driver has answered for every busy stream.
    pub fn end_poll(&self, poll: Poll) {
        self.region.store(trail::POLLED_AT, poll.began, Release);
        if poll.is_after_failure {
            self.region.update(trail::VIEW, |view| (view == View::Polled as u64).then_some(View::Exact as u64));
        }
    }

    pub(super) fn view(&self) -> View {
        View::from_word(self.region.load(trail::VIEW, Acquire))
    }

    /// Has `handler` called whenever the `Logger` meets a fault, before it reads the trail for its report. It is
    /// told whether the fault is a trap.
    pub fn on_fault(&self, handler: impl Fn(bool) + Send + Sync + 'static) {
        let _ = self.fault_handler.set(Box::new(handler));
    }

    /// The context has faulted, and the latest poll is known to have come after that or not. A trap's stream may have
    /// been seen earlier, once its failure was reported.
    pub fn note_fault(&self, is_trap: bool, was_seen_in_time: bool) {
        let is_exact = was_seen_in_time || (is_trap && self.view() == View::Exact);
        self.region.store(trail::VIEW, if is_exact { View::Exact } else { View::Late } as u64, Release);
    }

    /// Adds the candidates of another context that the same fault has ended, since the driver does not say whose it is.
    pub fn add_candidates_of(&self, other: &TrailWriter) {
        let (theirs, entries) = TrailReader::new(other.sections.clone()).read_launches(Moment::Failure);
        if theirs.has_gaps {
            self.note_gap();
        }
        for launch in theirs.candidates().filter(|launch| !launch.traits.is_foreign) {
            let mut ours = launch.with_texts(self.text(&launch.kernels.symbols), Text::default());
            ours.traits.is_foreign = true;
            // An assertion is reported in the ring of its own context.
            ours.traits.can_fail = false;
            let call = entries.get(&launch.number).and_then(|&entry| other.call_of(entry, launch.number));
            let (site, arguments) = call.unwrap_or_default();
            self.add_foreign(ours, site, arguments.as_deref());
        }
    }
}

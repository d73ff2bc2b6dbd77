//! What the host learns of the streams by asking the driver, and how certain that is once the context has failed.
//!
//! After a fault the driver answers no question. So a stream's position is exact only if a look has come between the
//! failure and that moment.

use super::reader::{Moment, TrailReader};
use super::writer::{Markers, Point, TrailWriter};
use super::{stood_at, stream_at};
use crate::ring::region::Memory;
use gpulog_protocol::trail::{self, Entry, Marker, Traits, View, has_passed};
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::UNIX_EPOCH;

type FaultHandler = Box<dyn Fn(bool) + Send + Sync>;

#[derive(Default)]
pub(super) struct Failure {
    /// Whether a kernel has reported a failure that leads to a trap. Its launch will never finish.
    is_reported: AtomicBool,
    handler: OnceLock<FaultHandler>,
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Failure").field("is_reported", &self.is_reported).finish_non_exhaustive()
    }
}

/// A look at every busy stream, which has begun.
#[derive(Debug)]
pub struct Look {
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

    /// Before the first question of a look.
    pub fn begin_look(&self) -> Look {
        let began = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Look { began, is_after_failure: self.failure.is_reported.load(Acquire) }
    }

    /// The driver has answered for every busy stream.
    pub fn end_look(&self, look: Look) {
        self.region.store(trail::LOOKED_AT, look.began, Release);
        if look.is_after_failure {
            self.region.update(trail::VIEW, |view| (view == View::Polled as u64).then_some(View::Exact as u64));
        }
    }

    fn view(&self) -> View {
        View::from_word(self.region.load(trail::VIEW, Acquire))
    }

    /// A kernel has reported a failure that leads to a trap, so the next look finds where its stream stops.
    pub(crate) fn note_failure(&self) {
        self.failure.is_reported.store(true, Release);
    }

    /// Whether that look has yet to come.
    pub(crate) fn awaits_look(&self) -> bool {
        self.markers() == Markers::On && self.failure.is_reported.load(Acquire) && self.view() == View::Polled
    }

    /// Has `handler` called whenever the `Logger` meets a fault, before it reads the trail for its report. It is
    /// told whether the fault is a trap.
    pub fn on_fault(&self, handler: impl Fn(bool) + Send + Sync + 'static) {
        let _ = self.failure.handler.set(Box::new(handler));
    }

    pub(crate) fn call_fault_handler(&self, is_trap: bool) {
        self.failure.handler.get().inspect(|handler| handler(is_trap));
    }

    /// The context has faulted, and the latest look is known to have come after that or not. A trap's stream may have
    /// been seen earlier, once its failure was reported.
    pub fn note_fault(&self, is_trap: bool, was_seen_in_time: bool) {
        let is_exact = was_seen_in_time || (is_trap && self.view() == View::Exact);
        self.region.store(trail::VIEW, if is_exact { View::Exact } else { View::Late } as u64, Release);
    }

    /// Adds the candidates of another context that the same fault has ended, since the driver does not say whose it is.
    pub fn add_candidates_of(&self, other: &TrailWriter) {
        let theirs = TrailReader::new(other.region.clone()).read(Moment::Failure);
        if theirs.has_gaps {
            self.note_gap();
        }
        for launch in theirs.candidates().filter(|launch| !launch.traits.is_foreign) {
            self.add_foreign(Entry {
                number: 0,
                time: launch.time,
                stream: launch.stream,
                row: 0,
                behind: 0,
                marker: Marker::ToCome,
                kernels: self.text(&launch.kernels.symbols).0,
                caller: self.text(&launch.caller).0,
                // An assertion is reported in the ring of its own context.
                traits: Traits { is_foreign: true, can_fail: false, ..launch.traits },
                grid: launch.grid,
                block: launch.block,
            });
        }
    }
}

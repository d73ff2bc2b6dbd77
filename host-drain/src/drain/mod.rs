//! The drain: it reads the ring in order, hands events on, and frees space. It makes no driver call and never blocks,
//! so its own `thread` steps it, and so does a flush.
//!
//! `read_ahead` copies for it on more cores, `clock` dates its messages, and `losses` and `failures` count the rest.
//! `final_prints` folds what threads print before a trap into its error. `last_words` keeps what a hung warp said, and
//! `live_ring` is the file as these parts share it. `host_filter` drops what the filter could not stop on the device.

mod clock;
pub(crate) mod failures;
mod final_prints;
mod host_filter;
mod last_words;
mod live_ring;
mod losses;
mod read_ahead;
pub(crate) mod thread;

use crate::delivery::fanout::{Allowance, Fanout};
use crate::driver::control::Counters;
use crate::driver::{Clock, DriverError, DriverErrorKind};
use crate::launch_tracker::{LaunchTracker, PrintingKernel};
use failures::{Exit, Failures, Findings, Then};
use gpulog_decode::Site;
use gpulog_log::model::error::Error;
use gpulog_log::model::event::{Event, LossCause, Stats};
use gpulog_log::model::settings::WhenFull;
use gpulog_log::ring::gather::Gather;
use gpulog_log::ring::header::FileHeader;
use gpulog_log::ring::reader::Reader;
use gpulog_log::ring::region::Region;
use gpulog_log::ring::site_table::SiteTable;
use gpulog_log::ring::walk::{Holes, Laps, Stop, Walk};
use gpulog_process::clock::unix_nanos;
use gpulog_protocol::file;
use gpulog_protocol::filter::Filter;
use host_filter::HostFilter;
use last_words::LastWords;
use live_ring::LiveRing;
use losses::Losses;
use read_ahead::{Ahead, ReadAhead};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a launch's first record waits for its mark, which another warp may still be writing.
const MARK_WAIT: Duration = Duration::from_micros(100);

#[derive(Debug)]
pub(crate) struct Drain {
    ring: LiveRing,
    reader: Reader<Region>,
    /// The file's copies of this position and the next are for post-mortems, and never read back.
    walk: Walk,
    freed_below: u64,
    ahead: ReadAhead,
    /// For the records that it reads alone.
    batch: Gather,
    pub(crate) fanout: Fanout,
    /// The newest launch whose mark was looked for.
    newest_launch: Option<u64>,
    /// Whether the last step found nothing to read.
    caught_up: bool,
    /// Nobody is left to take a message, so none is read.
    closed: bool,
    /// The wall clock before the last step that found nothing to read.
    empty_at: u64,
    last_words: LastWords,
    filter: HostFilter,
    losses: Losses,
    failures: Failures,
}

/// What a step did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// It read, stepped over or freed something.
    Moved,
    /// It did not read, since a consumer is full.
    Blocked,
    /// There was nothing to read.
    Idle,
}

/// Returns the site of the kernel that the trail has found for a launch, and keeps that for its later records.
fn name_launch(
    launch: u64,
    kernel: PrintingKernel,
    tracker: &dyn LaunchTracker,
    sites: &mut SiteTable,
) -> Option<Arc<Site>> {
    if !kernel.is_in_graph {
        tracker.name_launch(launch, kernel.symbol);
    }
    sites.site_for_symbol(kernel.symbol)
}

impl Drain {
    pub(crate) fn new(
        file: FileHeader,
        region: Region,
        path: Option<PathBuf>,
        clock: Clock,
        tracker: Option<Arc<dyn LaunchTracker>>,
    ) -> Drain {
        let reader = Reader::new(region.clone(), file.geometry);
        let laps = if file.when_full == WhenFull::Overwrite { Laps::Overtake } else { Laps::Stray };
        Drain {
            walk: Walk::new(file.start, laps),
            freed_below: file.start,
            ahead: ReadAhead::new(reader.clone(), &file.origin),
            batch: Gather::with_buffers(&file.origin),
            fanout: Fanout::default(),
            newest_launch: None,
            caught_up: true,
            closed: false,
            empty_at: file.created,
            last_words: LastWords::new(&file),
            filter: HostFilter::default(),
            losses: Losses::new(),
            failures: Failures::new(path),
            reader,
            ring: LiveRing::new(file, region, clock, tracker),
        }
    }

    pub(crate) fn position(&self) -> u64 {
        self.walk.position
    }

    /// Whether anything is written just ahead, where it could read no record. Another stream is printing, then, and
    /// whole records may lie further on.
    pub(crate) fn stands_at_a_hole(&self) -> bool {
        /// Some thirty records. All of them would have to be claimed and not begun to hide a later one.
        const CELLS_AHEAD: u64 = 1_024;
        self.reader.any_written(self.position(), self.position() + CELLS_AHEAD)
    }

    pub(crate) fn set_filter(&mut self, filter: &Filter) {
        self.filter = HostFilter::new(filter, self.ring.file.origin.rank);
        self.failures.final_prints.passes_copies = filter.cap.is_some();
    }

    /// Sends the copies of final prints that no report stands for.
    fn release_final_prints(&mut self) {
        self.failures.final_prints.release(self.walk.position, &self.ring, &mut self.fanout);
    }

    pub(crate) fn notice(&mut self, notice: String) {
        self.fanout.send(Event::Notice(notice));
    }

    /// From now on it leaves what kernels write in the ring, where a post-mortem shows it as not written out.
    pub(crate) fn stop_reading(&mut self) {
        self.stop_holding(None);
        self.closed = true;
        // A fault's report is still to come.
        if !self.failures.has_fault() {
            self.release_final_prints();
        }
    }

    pub(crate) fn has_stopped_reading(&self) -> bool {
        self.closed
    }

    /// Reads one batch.
    pub(crate) fn step(&mut self, holes: Holes) -> Step {
        let (position_before, freed_before, began_at) = (self.position(), self.freed_below, unix_nanos());
        let blocked = self.free().blocked;
        if self.closed {
            return Step::Idle;
        }
        // Before the ring is read, so that it holds all that these have printed.
        let finished = self.ring.tracker.as_ref().map(|tracker| tracker.finished_printers()).unwrap_or_default();
        if !blocked {
            self.read_batch(holes);
        }
        self.caught_up = !blocked && self.position() == position_before;
        if self.caught_up {
            self.empty_at = began_at;
        }
        if self.caught_up && !finished.is_empty() && !self.stands_at_a_hole() {
            self.ring.tracker.iter().for_each(|tracker| tracker.forget_printers(&finished));
        }
        self.losses.watch(&self.ring, &mut self.fanout);
        self.failures.watch(began_at, self.caught_up, &mut self.ring, &mut self.fanout);
        if self.failures.final_prints.is_overdue() {
            self.release_final_prints();
        }
        if self.position() != position_before || self.freed_below != freed_before {
            Step::Moved
        } else if blocked {
            Step::Blocked
        } else {
            Step::Idle
        }
    }

    /// Frees what every output is done with.
    pub(crate) fn free(&mut self) -> Allowance {
        let allowance = self.fanout.allowance(self.position());
        // Before the space goes, or a kill in between would lose those messages uncounted.
        self.ring.region.set(file::UNWRITTEN, allowance.unwritten);
        let (held, held_from) = self.failures.final_prints.pending().unwrap_or((0, u64::MAX));
        self.ring.region.set(file::PENDING_FROM, allowance.pending_from.min(held_from));
        self.ring.region.set(file::PENDING, allowance.pending + held);
        if allowance.free_below != self.freed_below {
            self.freed_below = allowance.free_below;
            self.reader.free(self.freed_below);
        }
        allowance
    }

    fn read_batch(&mut self, holes: Holes) {
        let from = self.position();
        let batch = match self.ahead.take(from) {
            Ahead::Copied { batch, end } => {
                self.walk.resume_at(end);
                Some(batch)
            }
            Ahead::ReadAloneTo(end) => {
                self.walk_to(end, holes);
                (!self.batch.is_empty())
                    .then(|| std::mem::replace(&mut self.batch, Gather::with_buffers(&self.ring.file.origin)))
            }
        };
        if self.position() != from {
            self.ring.region.set(file::POSITION, self.position());
        }
        if let Some(batch) = batch {
            self.send(batch);
        }
    }

    fn walk_to(&mut self, end: u64, holes: Holes) {
        loop {
            match self.walk.read(&self.reader, &mut self.batch, end, holes, |_, _| true) {
                Stop::Overtaken => self.losses.note(LossCause::Overwritten, 1),
                // The count of what was sent gives these, and the rest of those above, at the next flush.
                Stop::Incomplete(_) if self.ring.overwrites() && holes != Holes::AllDead => {}
                Stop::Incomplete(messages) => self.losses.note(LossCause::Incomplete, messages),
                Stop::End | Stop::Hole | Stop::Before(_) => return,
            }
        }
    }

    fn send(&mut self, batch: Gather) {
        self.ring.calibrate(batch.newest(), self.empty_at);
        let Drain { ring: LiveRing { sites, tracker, clock, .. }, newest_launch, caught_up, .. } = self;
        let printing = tracker.as_deref().and_then(|tracker| Some((tracker, tracker.printing_kernel()?)));
        let records = batch.finish(clock.calibration(), |source| {
            let is_new = *newest_launch < Some(source.launch);
            *newest_launch = (*newest_launch).max(Some(source.launch));
            // A drain that is behind reads records whose marks have long arrived.
            let deadline = (is_new && std::mem::take(caught_up)).then(|| Instant::now() + MARK_WAIT);
            loop {
                let mut context = sites.context(source);
                if let Some((tracker, printing)) = printing.filter(|_| context.kernel.is_none()) {
                    context.kernel = name_launch(source.launch, printing, tracker, sites);
                }
                if context.kernel.is_some() || deadline.is_none_or(|deadline| Instant::now() >= deadline) {
                    return context;
                }
            }
        });
        self.losses.read += records.messages;
        let span = records.heads[0].start()..self.position();
        let (records, notice) = self.filter.apply(records, self.ring.tracker.as_deref());
        if let Some(notice) = notice {
            self.notice(notice.to_owned());
        }
        self.losses.delivered += records.messages;
        let records = self.failures.final_prints.sift(records, &self.ring);
        if records.messages != 0 {
            self.ring.recent.push(Arc::clone(&records));
            self.fanout.send_records(Arc::clone(&records), span);
            self.last_words.note(records, &self.ring.file, &self.ring.region);
        }
        self.ring.region.set(file::DELIVERED, self.losses.read);
    }

    /// Goes back to the writers' head. Only stray bytes that looked like cells can have led past it.
    pub(crate) fn rewind(&mut self, head: u64) {
        self.walk.resume_at(head);
        self.losses.note(LossCause::Incomplete, 1);
    }
}

/// What the `Logger` asks about losses. [`Losses`] describes each.
impl Drain {
    pub(crate) fn report_mirrored_losses(&mut self) {
        self.losses.report_mirrored(&self.ring, &mut self.fanout);
    }

    pub(crate) fn settle_losses(&mut self, counters: &Counters) {
        self.losses.settle(counters, &self.ring, &mut self.fanout);
    }

    pub(crate) fn settle_losses_for_good(&mut self) {
        self.losses.settle_for_good(&self.ring, &mut self.fanout);
    }

    pub(crate) fn settle_limited(&mut self, site: u32, total: u64) {
        self.losses.settle_limited(site, total, &mut self.ring, &mut self.fanout);
    }

    pub(crate) fn has_only_bounds(&self) -> bool {
        self.losses.has_only_bounds()
    }

    pub(crate) fn stats(&mut self) -> Stats {
        let mut stats = self.losses.stats();
        stats.skipped = self.free().skipped;
        stats
    }
}

/// What the `Logger` asks about failures. [`Failures`] describes each.
impl Drain {
    pub(crate) fn slots_freed(&self) -> u64 {
        self.failures.slots_freed()
    }

    pub(crate) fn unlisted_returned(&self) -> u64 {
        self.failures.unlisted_returned()
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.failures.has_stopped()
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.failures.has_errors(&self.ring)
    }

    pub(crate) fn note_end(&mut self, cause: &DriverError) {
        self.stop_holding(None);
        self.failures.note_end(cause, &self.ring);
        if cause.kind != DriverErrorKind::Trap {
            self.release_final_prints();
        }
    }

    pub(crate) fn collect_errors(&mut self, findings: &Findings, then: Then) -> Option<Error> {
        let error = self.failures.collect(findings, then, self.losses.total(), &mut self.ring, &mut self.fanout);
        if self.failures.has_fault() {
            self.release_final_prints();
            // The file is to say at once that no copy is pending, since the program may abort on this error.
            self.free();
        }
        error
    }

    /// A wait has succeeded in a process that uses graphs.
    pub(crate) fn note_wait_among_graphs(&mut self) {
        // In this order: a failure that is pending may be of any launch so far, and must keep its kernel.
        let newest = self.ring.sites.newest_mark();
        if !self.has_errors() {
            self.ring.region.set(file::MARKED_BEFORE_WAIT, newest);
        }
    }
}

/// What a front end asks about the assertions that it holds. [`Failures`] describes each.
impl Drain {
    pub(crate) fn start_holding(&mut self, may_exit: bool) {
        self.failures.start_holding(may_exit, &self.ring);
    }

    pub(crate) fn next_held(&mut self) -> Option<(u64, Error)> {
        self.failures.next_held(&mut self.ring)
    }

    pub(crate) fn note_exit(&mut self, sequence: u64, exit: &Exit) -> bool {
        self.failures.note_exit(sequence, exit, &self.ring)
    }

    pub(crate) fn has_unlisted_failures(&self) -> bool {
        self.failures.unlisted_since_report(&self.ring) != 0
    }

    pub(crate) fn report_exits(&mut self, sequences: &[u64]) -> Vec<Error> {
        self.failures.report_exits(sequences, self.walk.position, &mut self.ring, &mut self.fanout)
    }

    pub(crate) fn stop_holding(&mut self, stuck: Option<u64>) {
        self.failures.stop_holding(stuck, self.walk.position, &mut self.ring, &mut self.fanout);
    }
}

//! The thread that answers a context's failed threads, under `--operators` and `--on-assert exit`.
//!
//! It makes no driver call, since that could wait behind a call of the program's, and so for those very threads. It
//! learns how the streams stand from the poller, and reaches device memory through the warp that waits.
//!
//! Each group of failed lanes asks twice: before it counts itself in an error slot, and after. So when the thread
//! finds a new slot, that slot's launch still runs, and a poll shows which launch it is.

use crate::exits::Exits;
use crate::held::{self, Reader};
use crate::poller::Polled;
use gpulog_capture::journal::Journal;
use gpulog_capture::mailbox::{Answer, Mailbox, Question};
use gpulog_host::launch_tracker::LaunchTracker;
use gpulog_host::logger::core::Core;
use gpulog_host::logger::held::Exit;
use gpulog_log::model::trail::Trail;
use gpulog_log::render::blame::Blame;
use gpulog_log::ring::errors::add_trail;
use gpulog_log::ring::trail::reader::{Moment, TrailReader};
use gpulog_log::{Error, ErrorExt};
use gpulog_process::stopwatch::Stopwatch;
use gpulog_process::sync::{Mutex, MutexGuard};
use gpulog_protocol::control::{TALLY_COUNT, TALLY_LAUNCH};
use gpulog_trail::{Markers, TrailWriter};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// The pause between two looks at the mailbox, and the same just after a question, when more are likely.
const PAUSE: Duration = Duration::from_millis(1);
const SHORT_PAUSE: Duration = Duration::from_micros(50);
const BUSY_FOR: Duration = Duration::from_millis(5);
/// How long a poll is waited for. Without one, more launches are candidates.
const POLL_WITHIN: Duration = Duration::from_secs(1);
/// How long other streams get to finish their launches, if one of those may be the one that has failed.
const OTHERS_FINISH_WITHIN: Duration = Duration::from_millis(100);

/// Whether a range is within live allocations that the context with this address can read.
pub type IsAllocated = fn(Range<u64>, usize) -> bool;

/// What the thread needs of its context, which it does not keep alive.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub addr: usize,
    pub core: &'a Core,
    pub polled: &'a Polled,
    pub is_destroyed: &'a AtomicBool,
}

/// See the module. It serves one context.
pub struct Holder {
    mailbox: Mailbox,
    /// How long a launch may stand still after its failed threads have exited. `None` if they are to trap.
    patience: Option<Duration>,
    is_allocated: IsAllocated,
    journal: &'static Journal,
    books: Mutex<Books>,
    /// When the last poll had begun, as of the last time that a newer one did not come.
    missed_poll: Mutex<Option<Option<Instant>>>,
}

#[derive(Default)]
struct Books {
    exits: Exits,
    /// Slots that were reported, and that writers may not yet know to pass by.
    unretired: Vec<u64>,
}

/// What the thread has to do next.
#[derive(Clone, Copy)]
pub enum Task {
    Answer(Question),
    /// Look whether failed launches have ended.
    Watch,
}

/// A launch does not finish without the threads that have exited, so its context has to be ended.
pub struct Stuck;

/// The launches of which one has failed an assertion. Empty if it may be one that is not followed.
fn suspects(error: &Error) -> Vec<u64> {
    let Some(trail) = error.details().trail.as_deref().filter(|trail| !trail.has_gaps) else { return Vec::new() };
    match Blame::of_error(error).and_then(|blame| blame.culprit()) {
        Some(culprit) => vec![culprit.launch.number],
        None => trail.candidates().filter(|launch| launch.traits.can_fail).map(|launch| launch.number).collect(),
    }
}

fn with_trail(error: &Error, trail: Arc<Trail>) -> Error {
    let mut error = error.clone();
    add_trail(&mut error, trail);
    error
}

impl Parts<'_> {
    /// Whether the context has ended, or the process is ending.
    pub fn is_over(&self) -> bool {
        self.polled.is_dead() || self.is_destroyed.load(Relaxed) || self.trail().is_closed()
    }

    fn trail(&self) -> &Arc<TrailWriter> {
        &self.polled.events.trail
    }

    /// A new one, since it has to see what a hook has stored.
    fn reader(&self) -> TrailReader {
        TrailReader::new(self.trail().sections().clone())
    }
}

impl Holder {
    pub fn new(
        mailbox: Mailbox,
        patience: Option<Duration>,
        is_allocated: IsAllocated,
        journal: &'static Journal,
    ) -> Holder {
        Holder { mailbox, patience, is_allocated, journal, books: Mutex::default(), missed_poll: Mutex::default() }
    }

    pub fn mailbox(&self) -> &Mailbox {
        &self.mailbox
    }

    /// The thread's body. It ends once `is_wanted` is false.
    pub fn run(&self, is_wanted: impl Fn() -> bool, work: impl Fn(Task)) {
        let (mut asked_at, mut watched_at) = (None, Instant::now());
        while is_wanted() {
            if let Some(question) = self.mailbox.question() {
                work(Task::Answer(question));
                asked_at = Some(Instant::now());
            }
            if watched_at.elapsed() >= PAUSE && self.is_any_running() {
                work(Task::Watch);
                watched_at = Instant::now();
            }
            thread::sleep(if asked_at.is_some_and(|then| then.elapsed() < BUSY_FOR) { SHORT_PAUSE } else { PAUSE });
        }
    }

    pub fn perform(&self, task: Task, context: Parts<'_>) -> Result<(), Stuck> {
        let Task::Answer(question) = task else { return self.watch(context) };
        let answer = self.decide(question, context).unwrap_or(Answer::Trap);
        if answer == Answer::Trap {
            self.prepare_for_trap(None, context);
        }
        self.mailbox.answer(question, answer);
        Ok(())
    }

    /// Whether a launch whose threads have exited may still run.
    pub fn is_any_running(&self) -> bool {
        self.books.lock().exits.is_any_running()
    }

    /// Reports the failures whose launches have finished, by the latest poll, and then calls `visit`.
    pub fn with_exits<R>(&self, context: Parts<'_>, visit: impl FnOnce(&mut Exits) -> R) -> R {
        visit(&mut self.report_ended(context).exits)
    }

    pub fn note_raised(&self, error: &Error) {
        self.books.lock().exits.note_raised(error);
    }

    fn report_ended(&self, context: Parts<'_>) -> MutexGuard<'_, Books> {
        let mut books = self.books.lock();
        let ended = books.exits.report_ended(context.core, context.trail());
        books.unretired.extend(ended);
        books.unretired.retain(|&sequence| !context.core.is_slot_freed(sequence));
        books
    }

    fn watch(&self, context: Parts<'_>) -> Result<(), Stuck> {
        let mut books = self.report_ended(context);
        if context.is_over() {
            books.exits.give_up();
        }
        let Some(patience) = self.patience else { return Ok(()) };
        let Some(sequence) = books.exits.stuck(patience, context.trail()) else { return Ok(()) };
        drop(books);
        self.journal.say(&format!(
            "a launch has not finished {patience:?} after its failed threads exited, and may be waiting for them, so \
             gpulog ends it as a trap would; --hang-after sets that time"
        ));
        self.prepare_for_trap(Some(sequence), context);
        self.mailbox.close();
        Err(Stuck)
    }

    /// From here on the drain reports failures as it does without this thread.
    fn prepare_for_trap(&self, stuck: Option<u64>, context: Parts<'_>) {
        self.report_ended(context).exits.give_up();
        context.trail().note_failure();
        self.await_poll(context);
        context.core.stop_holding(stuck);
    }

    /// Returns whether the streams have been polled since this call began.
    fn await_poll(&self, context: Parts<'_>) -> bool {
        let (began, mut waited, polled) = (Instant::now(), Stopwatch::start(), || context.polled.times().polled);
        // A poller that is stuck in the driver costs that time only once.
        if context.trail().markers() == Markers::Off || *self.missed_poll.lock() == Some(polled()) {
            return false;
        }
        while polled() < Some(began) {
            if context.is_over() || !context.trail().is_busy() {
                return false;
            }
            if waited.elapsed() >= POLL_WITHIN {
                *self.missed_poll.lock() = Some(polled());
                return false;
            }
            thread::sleep(SHORT_PAUSE);
        }
        true
    }

    /// `None` if the warp no longer answers.
    fn decide(&self, question: Question, context: Parts<'_>) -> Option<Answer> {
        let has_open_graph = self.books.lock().exits.has_open_graph();
        if has_open_graph && !self.await_poll(context) {
            self.books.lock().exits.doubt_counts();
        }
        drop(self.report_ended(context));
        while let Some((sequence, error)) = context.core.next_held() {
            if self.examine(sequence, &error, question, context) == Answer::Trap {
                return Some(Answer::Trap);
            }
        }

        let mut books = self.books.lock();
        let open_slots = books.exits.open_slots();
        // No report would tell of these threads.
        if open_slots.is_empty() && context.core.has_unlisted_failures() {
            return Some(Answer::Trap);
        }
        // The slot's own count may lag. A launch's last group of lanes waits here once the tally is final.
        for sequence in open_slots {
            let count = self.mailbox.read_word(context.core.tally_address(sequence) + TALLY_COUNT).ok()?;
            books.exits.note_count(sequence, count, question.asked_at, context.core);
        }
        // Slots are freed in their order. Until then a graph's next replay would count itself in its last one's.
        for sequence in std::mem::take(&mut books.unretired) {
            self.mailbox.write_word(context.core.tally_address(sequence) + TALLY_LAUNCH, u64::MAX).ok()?;
        }
        Some(Answer::GoOn)
    }

    /// Waits until the trail shows the launch that has failed, or for a while. Returns how to read the trail then.
    fn await_culprit(&self, error: &Error, context: Parts<'_>) -> Moment {
        let mut waited = Stopwatch::start();
        while self.await_poll(context) {
            let (trail, _) = context.reader().read_launches(Moment::Held);
            if suspects(&with_trail(error, Arc::new(trail))).len() == 1 || waited.elapsed() >= OTHERS_FINISH_WITHIN {
                return Moment::Held;
            }
        }
        Moment::Failure
    }

    /// For a new slot: calls the hook, and says whether its threads may exit.
    fn examine(&self, sequence: u64, error: &Error, question: Question, context: Parts<'_>) -> Answer {
        let moment = self.await_culprit(error, context);
        let mut trail = context.reader().read(moment);
        let is_allocated = |range| (self.is_allocated)(range, context.addr);
        let reader = Reader { mailbox: &self.mailbox, is_allocated: &is_allocated };
        let has_hook =
            held::call_hook(context.trail(), &with_trail(error, trail.clone()), context.polled.device, reader);
        if self.patience.is_none() {
            return Answer::Trap;
        }
        if has_hook {
            // Other streams have gone on meanwhile.
            trail = context.reader().read(self.await_culprit(error, context));
        }

        let error = with_trail(error, trail.clone());
        let suspects = suspects(&error);
        if suspects.is_empty() {
            self.journal.say("an assertion traps in spite of --on-assert exit, since not all launches were followed");
            return Answer::Trap;
        }
        let kernel = error.kernel().map(|name| context.trail().symbol(name)).unwrap_or_default();
        let last_seen = question.asked_at;
        let exit = Exit { trail, kernel, count: 0, is_count_whole: true, has_ended: false, last_seen };
        let mut books = self.books.lock();
        if !context.core.note_exit(sequence, &exit) {
            return Answer::Trap;
        }
        books.exits.add(sequence, exit, suspects);
        Answer::GoOn
    }
}

//! Who is waited for, and how long. Only time in which this process runs counts against a consumer.

use super::outlet::{Consumer, Outlet};
use super::queue::Goal;
use gpulog_process::signals::sleep_is_interrupted;
use gpulog_process::sigpipe;
use gpulog_process::stopwatch::{Stopwatch, TICK};
use std::sync::Arc;
use std::time::Duration;

/// How long consumers that do nothing are waited for, together. Writers wait twice as long, so they outlast it.
pub(super) const SLOW_CONSUMER_TIMEOUT: Duration = Duration::from_secs(1);
/// The same for sinks at their end.
pub(super) const LAST_SINK_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a consumer's pace is measured.
const PACE_PERIOD: Duration = Duration::from_millis(500);
/// A consumer that takes fewer messages in that time is slow. A large GPU runs 300,000 threads, and each may wait with
/// a message. At this pace the last of them waits 3 s, well within the 10 s after which it would give up.
const SLOW_BELOW: u64 = 50_000;

/// How fast a consumer takes messages.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pace {
    written: u64,
    since: Stopwatch,
}

impl Pace {
    pub(super) fn start(outlet: &Outlet) -> Pace {
        Pace { written: outlet.written(), since: Stopwatch::start() }
    }

    /// Whether a period has just ended in which it was slow.
    pub(super) fn is_slow(&mut self, outlet: &Outlet) -> bool {
        if self.since.elapsed() < PACE_PERIOD {
            return false;
        }
        let before = std::mem::replace(self, Pace::start(outlet));
        self.written.saturating_sub(before.written) < SLOW_BELOW
    }
}

/// For how long a consumer has done nothing.
#[derive(Clone, Copy, Debug)]
pub(super) struct Idleness {
    progress: u64,
    since: Stopwatch,
}

impl Idleness {
    pub(super) fn start(outlet: &Outlet) -> Idleness {
        Idleness { progress: outlet.progress(), since: Stopwatch::start() }
    }

    pub(super) fn of(&mut self, outlet: &Outlet) -> Duration {
        if outlet.progress() != self.progress {
            *self = Idleness::start(outlet);
        }
        self.since.elapsed()
    }
}

/// Waits until each output has reached its goal, and calls `on_timeout` for those that do nothing for `timeout`.
fn wait_for_each<'a>(goals: impl Iterator<Item = (&'a Outlet, Goal)>, timeout: Duration, on_timeout: fn(&Outlet)) {
    let mut waiting: Vec<_> = goals.map(|(outlet, goal)| (outlet, goal, Idleness::start(outlet))).collect();
    while let Some(&(first, goal, _)) = waiting.first() {
        first.reaches(goal, TICK);
        waiting.retain_mut(|(outlet, goal, idleness)| {
            if outlet.reaches(*goal, Duration::ZERO) {
                return false;
            }
            let timed_out = idleness.of(outlet) >= timeout;
            if timed_out {
                on_timeout(outlet);
            }
            !timed_out
        });
    }
}

/// Returns once each output has written what is queued, or is stuck.
pub(crate) fn flush(outputs: &[Arc<Outlet>]) {
    let goals = outputs.iter().map(|outlet| (&**outlet, Goal::FlushedOrStuck(outlet.ask_flush())));
    wait_for_each(goals, SLOW_CONSUMER_TIMEOUT, Outlet::give_up);
    sigpipe::raise_if_owed();
}

/// After a flush: goes on waiting for a console that was stuck, as a write to it would, unless a signal comes.
pub(crate) fn outwait_console(outputs: &[Arc<Outlet>]) {
    for console in outputs.iter().filter(|outlet| outlet.consumer == Consumer::Console && outlet.is_stuck()) {
        let goal = Goal::Flushed(console.ask_flush());
        while !(console.reaches(goal, Duration::ZERO) || console.is_written_off() || sleep_is_interrupted(TICK)) {}
    }
    sigpipe::raise_if_owed();
}

/// The wait at an end. The console is waited for without limit, as any program waits for its pipe, unless a signal
/// comes. An output that does not get there is written off.
pub(crate) fn finish(outputs: &[Arc<Outlet>], goal: Goal) {
    outputs.iter().for_each(|outlet| _ = outlet.ask_flush());
    let wanted = outputs.iter().map(|outlet| &**outlet).filter(|outlet| !outlet.is_written_off());
    let (consoles, sinks): (Vec<_>, Vec<_>) = wanted.partition(|outlet| outlet.consumer == Consumer::Console);
    wait_for_each(sinks.into_iter().map(|sink| (sink, goal)), LAST_SINK_TIMEOUT, Outlet::write_off);
    for console in consoles.into_iter().filter(|console| !console.reaches(goal, TICK)) {
        while !console.reaches(goal, Duration::ZERO) && !console.is_written_off() {
            if sleep_is_interrupted(TICK) {
                console.write_off();
            }
        }
    }
    sigpipe::raise_if_owed();
}

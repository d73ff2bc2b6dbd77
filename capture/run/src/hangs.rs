//! `--hang-after` and `--idle-after`: watching the program's rings from outside, with no call of the driver's.

use crate::dumps::Dumps;
use crate::ending::Outcome;
use crate::stalls::{LOOK_EVERY, Limits, Stalls};
use crate::{hang_report, signals, wishes};
use gpulog_capture::journal::{Journal, Topic};
use gpulog_log::postmortem::pulse;
use gpulog_log::stderr::say;
use gpulog_settings::Settings;
use gpulog_stacks::descendants_of;
use std::collections::HashSet;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

/// How long processes have to end by `SIGTERM`, and to write their core dumps.
const TERM_TIMEOUT: Duration = Duration::from_secs(5);
const DUMP_TIMEOUT: Duration = Duration::from_secs(60);

/// The first process of a run: the child of `gpulog run`, or the process that has called Python's `enable`.
pub trait Watched {
    fn id(&self) -> u32;

    /// Unless it has ended.
    fn signal(&self, signal: libc::c_int);

    /// Waits for its end for at most this long.
    fn ends_within(&self, time: Duration) -> bool;
}

/// Returns once the program has ended, or has been ended.
pub fn watch(program: &impl Watched, given: &Settings, journal: &Journal) -> Outcome {
    let mut stalls = Stalls::default();
    while !program.ends_within(LOOK_EVERY) {
        let settings = wishes::applied_to(given.clone(), journal);
        let limits = Limits { hang_after: settings.hang_after, idle_after: settings.idle_after };
        if limits.hang_after.or(limits.idle_after).is_none() {
            continue;
        }
        let rings = journal.read(Topic::Ring).into_iter();
        let pulses: Vec<_> = rings.filter_map(|ring| pulse::take(&ring).map(|pulse| (ring, pulse))).collect();
        stalls.look(&pulses, limits);
        let Some(alarm) = stalls.take_alarm(limits) else { continue };

        let (dumps, kills) = (Dumps::of(journal).filter(|_| !alarm.hung.is_empty()), settings.kill == Some(true));
        let live: Vec<PathBuf> = pulses.into_iter().map(|(ring, _)| ring).collect();
        hang_report::give(&alarm, &live, journal, &settings, !kills && dumps.is_none());
        dumps.inspect(|dumps| take_dumps(dumps, &alarm.hung));
        if kills {
            end_everything(program, &journal.read(Topic::Ring));
            return Outcome::Killed;
        }
    }
    Outcome::LeftAlone
}

fn owners(rings: &[PathBuf]) -> HashSet<u32> {
    rings.iter().filter_map(|ring| pulse::owner(ring)).collect()
}

/// A launcher passes `SIGTERM` on, but nothing passes `SIGKILL`, so every process with a ring gets both itself.
fn end_everything(program: &impl Watched, rings: &[PathBuf]) {
    // Found first, since they get another parent when theirs ends.
    let workers: HashSet<u32> = owners(rings).into_iter().flat_map(descendants_of).collect();
    let send = |signal| {
        for pid in owners(rings).into_iter().filter(|&pid| pid != program.id()) {
            signals::send(pid as libc::pid_t, signal);
        }
        program.signal(signal);
    };
    // A process that is stopped takes `SIGTERM` only once it runs again.
    for signals in [&[libc::SIGTERM, libc::SIGCONT][..], &[libc::SIGKILL]] {
        signals.iter().copied().for_each(send);
        wait_until(TERM_TIMEOUT, || program.ends_within(Duration::ZERO) && owners(rings).is_empty());
    }
    // A worker that is stuck does not notice its rank's end, and would keep the job's pipes open.
    for pid in workers.into_iter().filter(|&pid| pid != std::process::id()) {
        signals::send(pid as libc::pid_t, libc::SIGKILL);
    }
}

fn wait_until(limit: Duration, is_done: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_done() && began.elapsed() < limit {
        thread::sleep(LOOK_EVERY / 5);
    }
}

/// Waits for them, since a dump is whole only once it has ended its process.
fn take_dumps(dumps: &Dumps, rings: &[PathBuf]) {
    let (asked, not_listening): (HashSet<u32>, HashSet<u32>) =
        owners(rings).into_iter().partition(|&pid| dumps.ask(pid));
    not_listening
        .iter()
        .for_each(|pid| say(format!("the driver of process {pid} does not accept a request for a core dump")));
    wait_until(DUMP_TIMEOUT, || owners(rings).is_disjoint(&asked));
}

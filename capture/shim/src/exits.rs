//! `--on-assert exit`: the assertions whose threads were let go, from then until a wait has returned their error.

use gpulog_host::logger::core::Core;
use gpulog_host::logger::held::Exit;
use gpulog_log::model::trail::{Progress, Trail};
use gpulog_log::ring::trail::reader::{Moment, TrailReader};
use gpulog_log::{Error, ErrorExt};
use gpulog_process::stopwatch::Stopwatch;
use gpulog_trail::TrailWriter;
use std::time::Duration;

/// The most later errors that one wait returns with the first. The console has had them all.
const MAX_OTHERS: usize = 16;

/// One error slot, whose launch may still run.
struct Running {
    sequence: u64,
    exit: Exit,
    /// The launches of which one has failed, less those that have finished. Usually there is just one.
    suspects: Vec<u64>,
    /// It is reported once any suspect has finished, since a wait for that one may be next.
    is_reported: bool,
    /// Since a thread last failed, or a suspect finished.
    quiet: Stopwatch,
}

/// See the module. It serves one context.
#[derive(Default)]
pub struct Exits {
    running: Vec<Running>,
    /// What the next wait is to return.
    owed: Option<Error>,
}

/// What tells one failure from another.
fn identity(error: &Error) -> Option<(Option<u32>, std::time::SystemTime)> {
    Some((error.device(), error.message()?.time()))
}

fn is_unfinished(trail: &Trail, number: u64) -> bool {
    // Only a launch that has finished leaves the trail.
    trail.launches.iter().any(|launch| launch.number == number && launch.progress != Progress::Finished)
}

impl Running {
    /// Whether the markers show that the failed node has finished, so that only the rest of its graph still runs.
    fn has_node_finished(&self, trail: &TrailWriter) -> bool {
        let now = TrailReader::new(trail.sections().clone()).read(Moment::LatestPoll);
        self.suspects.iter().all(|number| {
            let [then, now] = [&self.exit.trail, &now].map(|trail| trail.details.get(number)?.graph.as_ref());
            then.zip(now).is_some_and(|(then, now)| {
                let has_failed = |number| then.candidates.iter().any(|node| node.can_fail && node.number == number);
                then.unlisted + now.unlisted == 0 && !now.candidates.iter().any(|node| has_failed(node.number))
            })
        })
    }
}

impl Exits {
    pub fn add(&mut self, sequence: u64, exit: Exit, suspects: Vec<u64>) {
        self.running.push(Running { sequence, exit, suspects, is_reported: false, quiet: Stopwatch::start() });
    }

    /// Whether a failed launch may still run.
    pub fn is_any_running(&self) -> bool {
        !self.running.is_empty()
    }

    fn unreported(&self) -> impl Iterator<Item = &Running> {
        self.running.iter().filter(|running| !running.is_reported)
    }

    /// The slots that failing threads may still add to.
    pub fn open_slots(&self) -> Vec<u64> {
        self.unreported().map(|running| running.sequence).collect()
    }

    /// Whether one of those is a graph's, whose next replay must not add to it.
    pub fn has_open_graph(&self) -> bool {
        self.unreported().any(|running| running.exit.trail.candidates().any(|launch| launch.is_graph()))
    }

    /// An open slot's tally was read, while threads waited that had asked at this time.
    pub fn note_count(&mut self, sequence: u64, count: u64, asked_at: u64, core: &Core) {
        let Some(running) = self.running.iter_mut().find(|running| running.sequence == sequence) else { return };
        if count != running.exit.count {
            running.quiet = Stopwatch::start();
        }
        (running.exit.count, running.exit.last_seen) = (count, asked_at);
        core.note_exit(sequence, &running.exit);
    }

    /// Some counts will be lower bounds, or of several replays of a graph.
    pub fn doubt_counts(&mut self) {
        self.running.iter_mut().for_each(|running| running.exit.is_count_whole = false);
    }

    /// Reports the failures whose launches have finished, by the latest poll. Returns their slots.
    pub fn report_ended(&mut self, core: &Core, trail: &TrailWriter) -> Vec<u64> {
        if self.running.is_empty() {
            return Vec::new();
        }
        let (now, _) = TrailReader::new(trail.sections().clone()).read_launches(Moment::LatestPoll);
        let mut ended = Vec::new();
        for running in &mut self.running {
            if running.suspects.extract_if(.., |&mut number| !is_unfinished(&now, number)).count() == 0 {
                continue;
            }
            running.quiet = Stopwatch::start();
            if !std::mem::replace(&mut running.is_reported, true) {
                running.exit.has_ended = running.suspects.is_empty();
                core.note_exit(running.sequence, &running.exit);
                ended.push(running.sequence);
            }
        }
        self.running.retain(|running| !running.suspects.is_empty());
        if !ended.is_empty() {
            core.report_exits(&ended).into_iter().for_each(|error| self.owe(error));
        }
        ended
    }

    fn owe(&mut self, mut error: Error) {
        match &mut self.owed {
            None => self.owed = Some(error),
            Some(first) if first.others().len() < MAX_OTHERS => {
                // A report shows only the first error's launches.
                error.details_mut().trail = None;
                first.details_mut().others.push(error);
            }
            Some(_) => {}
        }
    }

    /// The slot of the first launch that has shown no sign of life for so long.
    pub fn stuck(&mut self, patience: Duration, trail: &TrailWriter) -> Option<u64> {
        for running in &mut self.running {
            if running.quiet.elapsed() < patience {
                continue;
            }
            if !running.has_node_finished(trail) {
                return Some(running.sequence);
            }
            running.quiet = Stopwatch::start();
        }
        None
    }

    /// The context ends, so no launch is waited for any more.
    pub fn give_up(&mut self) {
        self.running.clear();
    }

    pub fn owed(&self) -> Option<&Error> {
        self.owed.as_ref()
    }

    pub fn take_owed(&mut self) -> Option<Error> {
        self.owed.take()
    }

    /// The program has got this error in another way than from a wait.
    pub fn note_raised(&mut self, error: &Error) {
        self.owed.take_if(|owed| identity(owed) == identity(error));
    }
}

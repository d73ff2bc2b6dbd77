//! The report of a hang or of an idle process: on stderr, in `--save`'s folder, and to the collector.

use crate::collector::{self, Reports};
use crate::ending::{self, LEAST_ROOM};
use crate::stalls::{Alarm, Cause};
use gpulog_capture::journal::{Journal, Topic};
use gpulog_log::postmortem::ranks::{Comparison, Position};
use gpulog_log::postmortem::threads;
use gpulog_log::render::report::{SCREEN_LINES, VERDICT_LINES};
use gpulog_log::stderr::say;
use gpulog_log::{Postmortem, postmortem};
use gpulog_settings::Settings;
use std::path::{Path, PathBuf};

const MAY_BE_WAITING: &str = "such a launch may itself be waiting for an event, a callback or another rank";

fn headline(alarm: &Alarm) -> String {
    let limit = humantime::format_duration(alarm.limit);
    match alarm.cause {
        Cause::Hang => format!("a stream has launches pending, and has finished none for {limit}"),
        Cause::Idle => format!("a process has used the GPU, and has then launched nothing for {limit}"),
    }
}

fn show_launches(log: &Postmortem, room: usize) {
    say(format!("{}:", ending::name_of(log)));
    postmortem::trail(log).into_iter().for_each(|trail| ending::show_launches(trail, room));
}

/// `at_the_alarm` is the log from before its stacks were asked for, since the launch may have finished meanwhile.
fn show_lone_hang(alarm: &Alarm, at_the_alarm: &Postmortem, comparison: &Comparison) {
    let threads = comparison.other_threads_of_the_first();
    say(headline(alarm));
    // Beside the headline, the process's name, the line on waiting, and the run's end.
    show_launches(at_the_alarm, (SCREEN_LINES - VERDICT_LINES - 3).saturating_sub(threads.len()).max(LEAST_ROOM));
    threads.iter().for_each(|line| say(format!("  {line}")));
    say(MAY_BE_WAITING);
}

fn show_groups(alarm: &Alarm, logs: &[Postmortem], comparison: &Comparison) {
    let is_hung = |log: &Postmortem| alarm.hung.iter().any(|ring| ring == log.path());
    let is_stalled = |index: usize| is_hung(&logs[index]) || alarm.idle.contains(&logs[index].origin().pid);
    comparison.hang_report(is_stalled).iter().for_each(say);
    if alarm.cause == Cause::Hang {
        say(headline(alarm));
        // Where the odd one stands on the host, the details of the others' launches would only lead away from it.
        let odd = comparison.groups().first().map(|group| &logs[group[0]]);
        odd.filter(|log| is_hung(log)).into_iter().for_each(|log| show_launches(log, LEAST_ROOM));
        say(MAY_BE_WAITING);
    }
}

fn save(logs: &[Postmortem], folder: &Path) {
    let failures: Vec<_> = logs.iter().filter_map(|log| postmortem::save_in(log, folder).err()).collect();
    failures.iter().for_each(|error| say(format!("a log was not saved: {error}")));
    if failures.len() < logs.len() {
        say(format!("the logs are saved: gpulog dump --where {}", ending::quoted([folder].into_iter())));
    }
}

/// `live` has the rings whose contexts still run kernels. `runs_on` says that nothing will end the program.
pub fn give(alarm: &Alarm, live: &[PathBuf], journal: &Journal, settings: &Settings, runs_on: bool) {
    let mut rings = journal.read(Topic::Ring);
    rings.retain(|ring| ring.exists());
    let lone_hang = match (&rings[..], alarm.cause) {
        ([only], Cause::Hang) => Postmortem::open(only).ok(),
        _ => None,
    };
    let unanswered = threads::refresh(live);
    let logs: Vec<Postmortem> = rings.iter().filter_map(|ring| Postmortem::open(ring).ok()).collect();
    let position = |log: &Postmortem| Position::of(log, None).unless_unanswered(log, unanswered.get(log.path()));
    let positions: Vec<Position> = logs.iter().map(position).collect();
    match &lone_hang {
        Some(log) => show_lone_hang(alarm, log, &Comparison::of(&positions)),
        None => show_groups(alarm, &logs, &Comparison::of(&positions)),
    }
    if let Some(folder) = &settings.save {
        save(&logs, folder);
    }
    if runs_on {
        say(format!(
            "the program is still running: gpulog dump --where {}",
            ending::quoted(logs.iter().map(Postmortem::path))
        ));
    }
    let reports = Reports { collector: collector::of(settings).ok().flatten() };
    let live: Vec<&Postmortem> = logs.iter().filter(|log| live.iter().any(|ring| ring == log.path())).collect();
    reports.send_hang(&headline(alarm), &live);
}

//! The end of a run: after a clean one the rings go, and after any other there is a verdict.

use crate::collector::Reports;
use crate::dumps::{self, Dumps};
use crate::rings::{has_more_to_say, open_once_released, shrink, state_of};
use gpulog_capture::journal::{Journal, Topic};
use gpulog_log::model::trail::Trail;
use gpulog_log::postmortem::blame;
use gpulog_log::render::blame::is_hardware_fault;
use gpulog_log::render::report::{self, SCREEN_LINES, VERDICT_LINES};
use gpulog_log::render::wording::{Count, Grouped, escaped};
use gpulog_log::stderr::say;
use gpulog_log::{Error, ErrorExt, Postmortem, State, postmortem};
use gpulog_protocol::site::Level;
use gpulog_protocol::slot::MAX_SLOTS;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// How long the rings of processes that have ended are waited for, together.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// The lines that each of several processes gets for its launches, though the whole then passes a screen.
pub const LEAST_ROOM: usize = 8;

/// A process's own report can't say this, since the driver may yet write the dump.
const NO_DUMP: &str = "core dumps were on, but the driver wrote none";

/// What `gpulog run` has done to the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    LeftAlone,
    /// Since it hung.
    Killed,
}

/// Returns the rings that are `wanted`, shrunk to what they hold.
fn remove_rings_but(journal: &Journal, wanted: impl Fn(&Postmortem) -> bool) -> Vec<Postmortem> {
    let (mut kept, deadline) = (Vec::new(), Instant::now() + RELEASE_TIMEOUT);
    for ring in journal.read(Topic::Ring).iter().filter(|ring| ring.exists()) {
        match open_once_released(ring, deadline) {
            Ok(log) if wanted(&log) => {
                shrink(&log);
                kept.push(log);
            }
            // A process that outlives the run keeps its ring.
            Ok(log) if state_of(&log) == State::Running => {}
            Ok(_) => drop(fs::remove_file(ring)),
            // The sweeper has just removed it.
            Err(_) if !ring.exists() => {}
            Err(error) => say(error),
        }
    }
    kept
}

/// For the other processes of a run that `parent` has made from inside.
pub fn judge_children(journal: &Journal, parent: u32, reports: &Reports) {
    let dumps = Dumps::of(journal);
    let is_parents = |log: &Postmortem| log.origin().pid == parent;
    let mut kept = remove_rings_but(journal, |log| is_parents(log) || has_more_to_say(log));
    // The parent has reported its own errors, and gets no verdict.
    if let Some(dumps) = &dumps
        && let Some(log) = kept.iter().find(|log| is_parents(log) && dumps.is_missing(log))
    {
        say(format!("{}: {NO_DUMP}", name_of(log)));
    }
    kept.retain(|log| !is_parents(log));
    for log in &kept {
        report_unseen_failure(log, SCREEN_LINES - VERDICT_LINES);
        say(verdict(log, dumps.as_ref()));
        say(format!("the log is kept: gpulog dump {}", quoted([log.path()].into_iter())));
    }
    reports.send_endings(&kept, |log| (verdict(log, dumps.as_ref()), level_of(log)));
}

/// How the program has failed, if it has.
pub fn failure(program: &OsStr, status: ExitStatus, outcome: Outcome) -> Option<String> {
    let program = program.display();
    match status.code() {
        _ if outcome == Outcome::Killed => Some(format!("{program} was ended, since it hung")),
        Some(0) => None,
        // Its reader has left, as `head` does. Shells don't report that either.
        None if status.signal() == Some(libc::SIGPIPE) => None,
        Some(code) => Some(format!("{program} exited with status {code}")),
        None => Some(format!("{program} was ended by signal {}", signal_name(status))),
    }
}

/// `failure` says how the program has failed, if it has.
pub fn judge(failure: Option<String>, outcome: Outcome, journal: &Journal, reports: &Reports) {
    let dumps = Dumps::of(journal);
    let kept = remove_rings_but(journal, |log| failure.is_some() || has_more_to_say(log));
    let kept: Vec<_> = kept.into_iter().map(|log| with_blame(log, dumps.as_ref())).collect();
    let dump_files = dumps.as_ref().map(Dumps::collect).unwrap_or_default();
    tell_what_happened(failure.as_deref(), outcome, &kept, &dumps::report(&dump_files), dumps.as_ref());
    if !kept.is_empty() || !dump_files.is_empty() {
        let paths = kept.iter().map(Postmortem::path).chain(dump_files.iter().map(PathBuf::as_path));
        say(format!("the log is kept: gpulog dump {}", quoted(paths)));
    } else if failure.is_some() {
        say(why_no_log(journal));
    }
    reports.send_endings(&kept, |log| {
        let launches = unfinished(log).map(|trail| trail.report(SCREEN_LINES - VERDICT_LINES));
        let lines = failure.iter().cloned().chain([verdict(log, dumps.as_ref())]).chain(launches);
        (lines.collect::<Vec<_>>().join("\n"), if failure.is_some() { Level::Error } else { level_of(log) })
    });
}

/// Its trail, if that has a candidate.
fn unfinished(log: &Postmortem) -> Option<&Trail> {
    postmortem::trail(log).filter(|trail| trail.candidates().next().is_some())
}

/// Says the causes that no process has reported, then how the program ended, and then each ring's verdict.
fn tell_what_happened(
    failure: Option<&str>,
    outcome: Outcome,
    kept: &[Postmortem],
    dump_lines: &[String],
    dumps: Option<&Dumps>,
) {
    let room = (SCREEN_LINES - VERDICT_LINES).saturating_sub(dump_lines.len());
    let room = (room / kept.len().max(1)).max(LEAST_ROOM);
    kept.iter().for_each(|log| report_unseen_failure(log, room));
    dump_lines.iter().for_each(say);
    failure.into_iter().for_each(say);
    for log in kept {
        say(verdict(log, dumps));
        // The report of an error or a hang has shown them.
        if postmortem::stopping_error(log).is_none() && outcome == Outcome::LeftAlone {
            unfinished(log).into_iter().for_each(|trail| show_launches(trail, room));
        }
    }
}

/// A ring whose process has dumped core after a fault learns the kernel from that dump.
fn with_blame(log: Postmortem, dumps: Option<&Dumps>) -> Postmortem {
    let fault = dumps
        .filter(|_| log.errors().iter().all(|error| error.is_printed_trap() || error.has_exited()))
        .and_then(|dumps| dumps.fault_of(log.origin().pid));
    let Some(fault) = fault else { return log };
    let kernel = fault.kernel.as_deref().filter(|_| Some(fault.device) == log.origin().device);
    match blame::note_core_dump(&log, kernel) {
        Ok(()) => Postmortem::open(log.path()).unwrap_or(log),
        Err(_) => log,
    }
}

/// For a shell.
pub fn quoted<'a>(paths: impl Iterator<Item = &'a Path>) -> String {
    let paths: Vec<_> = paths.map(Path::to_string_lossy).collect();
    shlex::try_join(paths.iter().map(|path| &**path)).unwrap_or_default()
}

/// As in `9 (SIGKILL)`.
fn signal_name(status: ExitStatus) -> String {
    let words = ExitStatus::from_raw(status.signal().unwrap_or(0)).to_string();
    words.trim_start_matches("signal: ").to_owned()
}

fn why_no_log(journal: &Journal) -> &'static str {
    if journal.read(Topic::UsedCuda).is_empty() {
        "there is no log: it did not use CUDA, or it bypassed gpulog by clearing its environment or running as \
         another user"
    } else if journal.read(Topic::Notice).is_empty() && journal.read(Topic::Ring).is_empty() {
        "there is no log: it launched no kernel"
    } else {
        "there is no log"
    }
}

pub fn name_of(log: &Postmortem) -> String {
    let origin = log.origin();
    let rank = origin.rank.map_or(String::new(), |rank| format!(", rank {rank}"));
    let gpu = origin.device.map_or(String::new(), |ordinal| format!(", GPU {ordinal}"));
    format!("process {} ({}){rank}{gpu}", origin.pid, origin.program)
}

pub fn show_launches(trail: &Trail, room: usize) {
    trail.report(room).lines().for_each(|line| say(format!("  {line}")));
}

fn level_of(log: &Postmortem) -> Level {
    if log.errors().is_empty() && log.state() != State::Abandoned { Level::Warn } else { Level::Error }
}

fn verdict(log: &Postmortem, dumps: Option<&Dumps>) -> String {
    // The file can't tell a kill from `_exit` or `exec`.
    let state = if state_of(log) == State::Killed { "ended without closing its log" } else { log.state().as_str() };
    let mut facts = vec![postmortem::stopping_error(log).map_or_else(|| state.to_owned(), headline)];
    facts.extend(dumps.is_some_and(|dumps| dumps.is_missing(log)).then(|| NO_DUMP.to_owned()));
    facts.extend(survived(log));
    facts.extend(postmortem::has_nan(log).then(|| "had a NaN".to_owned()));
    facts.push(format!("{} in its ring", Count(log.messages(), "message")));
    facts.extend(
        Some(postmortem::unwritten(log))
            .filter(|&count| count != 0)
            .map(|count| format!("{} perhaps not written out", Grouped(count))),
    );
    facts.extend(log.losses().iter().map(ToString::to_string));
    format!("{}: {}", name_of(log), facts.join("; "))
}

/// The process has given the report of any other.
fn report_unseen_failure(log: &Postmortem, room: usize) {
    let mut errors = postmortem::unseen_errors(log).cloned();
    // The errors of one end share their launches, which the first shows.
    let Some(mut all) = errors.next() else { return };
    all.details_mut().others = errors.collect();
    report::within(&all, room).lines().for_each(say);
}

/// What a verdict says of the assertions whose threads have exited.
fn survived(log: &Postmortem) -> Option<String> {
    let exited: Vec<&Error> = log.errors().iter().filter(|error| error.has_exited()).collect();
    let last = exited.last()?;
    let place = last.file().zip(last.line()).map(|(file, line)| format!("{}:{line}", escaped(file)));
    let which = if exited.len() == 1 { "" } else { ", the last" };
    // A ring keeps only its latest errors.
    let or_more = if log.errors().len() >= MAX_SLOTS as usize { " or more" } else { "" };
    let count = Count(exited.len() as u64, "failed assertion");
    Some(format!(
        "went on after {count}{or_more}{}",
        place.map_or(String::new(), |place| format!("{which} at {place}"))
    ))
}

fn headline(error: &Error) -> String {
    match error.file().zip(error.line()) {
        _ if is_hardware_fault(error) => "stopped by a hardware error".to_owned(),
        Some((file, line)) => format!("faulted at {file}:{line}"),
        None => {
            let kernel = error.kernel().map_or(String::new(), |kernel| format!(" in `{kernel}`"));
            // The report has the text of a print.
            if error.is_printed_trap() {
                format!("trapped{kernel}")
            } else {
                format!("faulted{kernel}: {}", error.text())
            }
        }
    }
}

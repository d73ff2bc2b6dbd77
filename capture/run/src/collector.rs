//! `--otlp`: what only the outside of a process can tell a collector. The process sends its own events.

use gpulog_export::otlp::records::Record;
use gpulog_export::otlp::settings::Settings;
use gpulog_export::otlp::upload::Upload;
use gpulog_log::postmortem::hosts;
use gpulog_log::render::report::SCREEN_LINES;
use gpulog_log::render::threads;
use gpulog_log::render::wording::Count;
use gpulog_log::stderr::say;
use gpulog_log::{Event, Origin, Postmortem, postmortem};
use gpulog_protocol::site::Level;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// How long a request is tried again, and how long a report may hold up the run in all.
const PATIENCE: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);

/// Some records of one process, which are made as they are sent.
struct Part {
    origin: Origin,
    count: u64,
    records: Box<dyn Iterator<Item = Record> + Send>,
}

impl Part {
    fn of(log: &Postmortem, records: Vec<Record>) -> Part {
        Part { origin: log.origin().clone(), count: records.len() as u64, records: Box::new(records.into_iter()) }
    }
}

/// The errors that its process did not live to report, and the verdict.
fn ending_of(log: &Postmortem, verdict: String, level: Level) -> Part {
    let errors = postmortem::unseen_errors(log).map(|error| Record::of_error(error, log.origin()));
    let verdict = Record::of_verdict(verdict, level, log.state(), log.origin());
    Part::of(log, errors.chain([verdict]).map(Record::dated_now).collect())
}

/// The last messages, which its process may not have sent.
fn unsent_of(log: &Postmortem) -> Part {
    let count = postmortem::unwritten(log).min(log.messages());
    let messages = log.events().filter_map(|event| if let Ok(Event::Message(one)) = event { Some(one) } else { None });
    let unsent = messages.skip((log.messages() - count) as usize).take(count as usize);
    Part { origin: log.origin().clone(), count, records: Box::new(unsent.map(|message| Record::of_message(&message))) }
}

fn upload(parts: Vec<Part>, settings: Settings, taken: &AtomicU64) -> Result<(), String> {
    let mut upload = Upload::new(settings, PATIENCE);
    let send = || {
        for Part { origin, records, .. } in parts {
            for record in records {
                upload.add(record, &origin)?;
                taken.store(upload.taken(), Ordering::Relaxed);
            }
        }
        upload.flush()
    };
    let result = send();
    taken.store(upload.taken(), Ordering::Relaxed);
    result
}

/// The collector that a run with these settings has, if any.
pub fn of(run: &gpulog_settings::Settings) -> Result<Option<Settings>, String> {
    if run.otlp == Some(true) { Settings::from_env().map(Some) } else { Ok(None) }
}

/// Without a collector it does nothing.
pub struct Reports {
    pub collector: Option<Settings>,
}

impl Reports {
    /// A record for each of `logs`, since the process at fault may be one whose own streams are idle.
    pub fn send_hang(&self, headline: &str, logs: &[&Postmortem]) {
        let part = |log: &&Postmortem| {
            let (trail, snapshot) = (postmortem::trail(log), hosts::current_snapshot(log));
            let launches = trail.map(|trail| trail.report(SCREEN_LINES - 1));
            let parts = [Some(headline.to_owned()), launches, snapshot.as_ref().map(threads::report)];
            let report = Vec::from_iter(parts.into_iter().flatten()).join("\n");
            Part::of(log, vec![Record::of_hang(report, trail, log.origin()).with_threads(snapshot.as_ref())])
        };
        self.send("the hang", || logs.iter().map(part).collect());
    }

    /// `verdict` gives a log's text and level.
    pub fn send_endings(&self, logs: &[Postmortem], verdict: impl Fn(&Postmortem) -> (String, Level)) {
        let ending = |log| {
            let (text, level) = verdict(log);
            ending_of(log, text, level)
        };
        self.send("the run's end", || logs.iter().map(ending).chain(logs.iter().map(unsent_of)).collect());
    }

    fn send(&self, subject: &str, parts: impl FnOnce() -> Vec<Part>) {
        let Some(settings) = self.collector.clone() else { return };
        let (parts, collector) = (parts(), settings.collector());
        let total: u64 = parts.iter().map(|part| part.count).sum();
        if total == 0 {
            return;
        }
        let (taken, (done, outcome)) = (Arc::new(AtomicU64::new(0)), mpsc::channel());
        let progress = Arc::clone(&taken);
        // On a thread, since a request can't be cut short.
        let started = thread::Builder::new().spawn(move || done.send(upload(parts, settings, &progress)));
        let late = |_| Err(format!("it needed more than {}", humantime::format_duration(TIMEOUT)));
        let result = started.map_err(|error| error.to_string());
        if let Err(why) = result.and_then(|_| outcome.recv_timeout(TIMEOUT).unwrap_or_else(late)) {
            let lost = Count(total - taken.load(Ordering::Relaxed), "record");
            say(format!("lost {lost} of {subject}, which {collector} did not take: {why}"));
        }
    }
}

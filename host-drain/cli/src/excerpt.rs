//! One file's events, under the filters and `--last`, each with a time.

use crate::selection::Selection;
use crate::{files, merge};
use anyhow::Result;
use gpulog_log::{ErrorExt, Event, Message, MessageExt, Postmortem};
use indicatif::ProgressBar;
use std::time::UNIX_EPOCH;

/// Fewer messages than this are converted before a bar could be seen.
const MANY: u64 = 200_000;

pub struct Excerpt<'a> {
    pub log: &'a Postmortem,
    pub selection: &'a Selection,
    /// Its selected messages that come before the last ones.
    to_skip: u64,
}

pub enum Entry<'a> {
    Selected(&'a Message),
    Unselected(&'a Message),
    /// Any other event, with its time or else that of the nearest message. No filter applies to it.
    Other(&'a Event, u64),
}

/// `last` counts the messages of all files together, as they stand when merged.
pub fn of_each<'a>(logs: &'a [Postmortem], selection: &'a Selection, last: Option<u64>) -> Result<Vec<Excerpt<'a>>> {
    let mut excerpts: Vec<_> = logs.iter().map(|log| Excerpt { log, selection, to_skip: 0 }).collect();
    if let Some(last) = last {
        let mut to_skip = count(logs, selection)?.saturating_sub(last);
        merge::for_each(logs, |file, event| {
            if to_skip != 0 && matches!(event, Event::Message(message) if selection.has(message)) {
                to_skip -= 1;
                excerpts[file].to_skip += 1;
            }
            Ok(())
        })?;
    }
    Ok(excerpts)
}

/// The selected messages. They are counted in a pass of their own, so that any `--last` takes the same memory.
pub fn count(logs: &[Postmortem], selection: &Selection) -> Result<u64> {
    let mut selected = 0;
    for batch in logs.iter().flat_map(Postmortem::batches) {
        batch?.for_each(|event| {
            selected += u64::from(matches!(event, Event::Message(message) if selection.has(message)));
        });
    }
    Ok(selected)
}

/// A bar for one pass over them all.
pub fn progress(what: &'static str, excerpts: &[Excerpt]) -> ProgressBar {
    let total = excerpts.iter().map(|excerpt| excerpt.log.messages()).sum();
    files::progress(what, total, total >= MANY)
}

fn time_of(event: &Event) -> Option<u64> {
    match event {
        Event::Message(message) => Some(message.nanoseconds()),
        Event::Error(error) => error.message().map(MessageExt::nanoseconds),
        _ => None,
    }
}

impl Excerpt<'_> {
    /// Says of each of the file's messages in turn whether it is selected.
    pub fn filter(&self) -> impl FnMut(&Message) -> bool {
        let mut seen = 0;
        move |message| {
            let matches = self.selection.has(message);
            seen += u64::from(matches);
            matches && seen > self.to_skip
        }
    }

    fn first_time(&self) -> u64 {
        let started = || self.log.started().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        self.log.events().find_map(|event| time_of(&event.ok()?)).unwrap_or_else(started)
    }

    /// Returns the latest time. All are in nanoseconds since 1970.
    pub fn for_each(&self, bar: &ProgressBar, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<u64> {
        let (mut is_selected, mut latest) = (self.filter(), self.first_time());
        for batch in self.log.batches() {
            let batch = batch?;
            batch.try_for_each(|event| {
                let time = time_of(event).unwrap_or(latest);
                latest = latest.max(time);
                visit(match event {
                    Event::Message(message) if is_selected(message) => Entry::Selected(message),
                    Event::Message(message) => Entry::Unselected(message),
                    _ => Entry::Other(event, time),
                })
            })?;
            bar.inc(batch.messages() as u64);
        }
        Ok(latest)
    }
}

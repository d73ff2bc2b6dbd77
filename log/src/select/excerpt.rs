//! One file's events, under the filters and `--last`, each with a time.

use super::merge;
use super::selection::Selection;
use crate::model::error::Error;
use crate::model::event::Event;
use crate::model::message::Message;
use crate::postmortem::Postmortem;
use gpulog_process::clock::to_unix_nanos;

/// Is told how many more messages have been read.
pub type Progress<'a> = &'a dyn Fn(u64);

/// See the module.
#[derive(Debug)]
pub struct Excerpt<'a> {
    /// The file.
    pub log: &'a Postmortem,
    /// The filters.
    pub selection: &'a Selection,
    /// Its selected messages that come before the last ones.
    to_skip: u64,
}

/// An event of an excerpt.
#[derive(Clone, Copy, Debug)]
pub enum Entry<'a> {
    /// A message that is to be shown.
    Selected(&'a Message),
    /// A message that is not.
    Unselected(&'a Message),
    /// Any other event, with its time or else that of the nearest message. No filter applies to it.
    Other(&'a Event, u64),
}

/// An excerpt of each file. `last` counts the messages of all files together, as they stand when merged.
///
/// # Errors
/// Those of [`Selection::check_all`].
pub fn of_each<'a>(
    logs: &'a [Postmortem],
    selection: &'a Selection,
    last: Option<u64>,
) -> Result<Vec<Excerpt<'a>>, Error> {
    selection.check_all(logs)?;
    let mut excerpts: Vec<_> = logs.iter().map(|log| Excerpt { log, selection, to_skip: 0 }).collect();
    if let Some(last) = last {
        let mut to_skip = count(logs, selection)?.saturating_sub(last);
        merge::for_each(logs, |file, event| {
            if to_skip != 0 && matches!(event, Event::Message(message) if selection.has(message)) {
                to_skip -= 1;
                excerpts[file].to_skip += 1;
            }
            Ok::<(), Error>(())
        })?;
    }
    Ok(excerpts)
}

/// The selected messages. They are counted in a pass of their own, so that any `--last` takes the same memory.
///
/// # Errors
/// A file can't be read.
pub fn count(logs: &[Postmortem], selection: &Selection) -> Result<u64, Error> {
    let mut selected = 0;
    for batch in logs.iter().flat_map(Postmortem::batches) {
        batch?.for_each(|event| {
            selected += u64::from(matches!(event, Event::Message(message) if selection.has(message)));
        });
    }
    Ok(selected)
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
        let first = self.log.events().find_map(|event| merge::time_of(&event.ok()?));
        first.unwrap_or_else(|| to_unix_nanos(self.log.started()))
    }

    /// Visits every event, and returns the latest time. Times are in nanoseconds since 1970.
    ///
    /// # Errors
    /// Those of `visit`, or the file can't be read.
    pub fn for_each<E: From<Error>>(
        &self,
        progress: Progress,
        mut visit: impl FnMut(Entry) -> Result<(), E>,
    ) -> Result<u64, E> {
        let (mut is_selected, mut latest) = (self.filter(), self.first_time());
        for batch in self.log.batches() {
            let batch = batch?;
            batch.try_for_each(|event| {
                let time = merge::time_of(event).unwrap_or(latest);
                latest = latest.max(time);
                visit(match event {
                    Event::Message(message) if is_selected(message) => Entry::Selected(message),
                    Event::Message(message) => Entry::Unselected(message),
                    _ => Entry::Other(event, time),
                })
            })?;
            progress(batch.messages() as u64);
        }
        Ok(latest)
    }
}

//! One file's part of the timeline: a track for its errors and losses, and under that its launches and warps.

use crate::choice::Choice;
use crate::labels;
use crate::launches::{self, Launches};
use crate::perfetto::{Trace, Track};
use crate::warps::Warps;
use anyhow::Result;
use gpulog_log::render::wording::Count;
use gpulog_log::select::excerpt::{Entry, Excerpt, Progress};
use gpulog_log::{ErrorExt, Event, Message, MessageExt};
use std::io;

/// What became of the selected messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Those that are in the trace.
    pub shown: u64,
    /// Those of warps that have no track.
    pub left_out: u64,
}

struct Device<'a> {
    trace: &'a mut Trace,
    track: Track,
    launches: Launches,
    warps: Warps,
    /// The message before this one, and the selected messages that were printed together with that.
    previous: Option<Message>,
    together: Vec<Message>,
    tally: Tally,
}

fn were_printed_together(earlier: &Message, later: &Message) -> bool {
    earlier.head().header == later.head().header && earlier.lane() < later.lane()
}

impl Device<'_> {
    fn draw_together(&mut self) -> io::Result<()> {
        if let [first, others @ ..] = &self.together[..] {
            let messages = self.together.len() as u64;
            let span = self.launches.note(first, messages, self.trace)?;
            let is_shown = self.warps.show(first, span, || labels::of_messages(first, others), self.trace)?;
            *(if is_shown { &mut self.tally.shown } else { &mut self.tally.left_out }) += messages;
        }
        self.together.clear();
        Ok(())
    }

    fn pass(&mut self, message: &Message) -> io::Result<()> {
        if !self.previous.replace(message.clone()).is_some_and(|previous| were_printed_together(&previous, message)) {
            self.draw_together()?;
            self.warps.pass(message, self.trace)?;
        }
        Ok(())
    }

    fn add(&mut self, entry: Entry) -> io::Result<()> {
        match entry {
            Entry::Selected(message) => self.pass(message).map(|()| self.together.push(message.clone())),
            Entry::Unselected(message) => self.pass(message),
            Entry::Other(event, time) => {
                if let Event::Error(error) = event
                    && let Some(track) = error.message().and_then(|message| self.warps.track(message))
                {
                    self.trace.instant(track, time, labels::of_error(error))?;
                }
                labels::of_event(event).map_or(Ok(()), |label| self.trace.instant(self.track, time, label))
            }
        }
    }
}

pub fn draw(excerpt: &Excerpt, choice: Choice, process: Track, trace: &mut Trace, progress: Progress) -> Result<Tally> {
    let origin = excerpt.log.origin();
    let name = origin.device.map_or(String::new(), |ordinal| format!("GPU {ordinal}, ")) + &origin.device_name;
    let track = trace.track(process, name, origin.device.unwrap_or(0) as i32)?;
    let (launches, warps) = (Launches::new(track), Warps::new(choice, track, trace)?);
    let mut device =
        Device { trace, track, launches, warps, previous: None, together: Vec::new(), tally: Tally::default() };
    let last_message = excerpt.for_each(progress, |entry| anyhow::Ok(device.add(entry)?))?;
    device.draw_together()?;

    let Device { launches, warps, tally, .. } = device;
    warps.finish(excerpt.log, trace)?;
    launches.finish(trace)?;
    let end = last_message.max(launches::draw_streams(excerpt, track, trace)?);
    if tally.left_out != 0 {
        let notice = format!("left out {}, of warps that have no track", Count(tally.left_out, "message"));
        trace.instant(track, end, labels::of_notice(&notice))?;
    }
    trace.instant(track, end, labels::of_verdict(excerpt.log))?;
    Ok(tally)
}

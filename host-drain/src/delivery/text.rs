//! An output of lines.

use super::outlet::Outlet;
use super::output::Output;
pub use super::pieces::{Channel, Text};
use super::pieces::{PIECE_BYTES, channel};
use gpulog_log::model::batch::Batch;
use gpulog_log::model::event::Event;
use gpulog_log::model::message::Message;
use gpulog_log::model::settings::{LineFormat, joins_fragments};
use gpulog_log::render::fragments::Fragments;
use gpulog_log::render::lines::LineWriter;
use gpulog_log::{BatchExt, ErrorExt, MessageExt};
use gpulog_protocol::site::Level;
use std::io;

/// What became of some lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// All of them were written.
    Written,
    /// They were not written, but others may be.
    Refused,
}

/// Takes whole lines.
pub trait Destination: Send {
    /// Writes and flushes them. If that takes several steps, `on_part` gets each part but the last, once it is out.
    fn write(&mut self, channel: Channel, lines: &[u8], on_part: &mut dyn FnMut(&[u8])) -> io::Result<Outcome>;

    /// Whether lines for `channel` have to be written by a thread of the program's, in place of [`write`](Self::write).
    fn delegates(&self, _channel: Channel) -> bool {
        false
    }

    /// Takes the result of such a write.
    fn conclude(&mut self, _channel: Channel, result: io::Result<()>) -> io::Result<Outcome> {
        result.map(|()| Outcome::Written)
    }

    /// Says something that JSON has no form for.
    fn notice(&mut self, _line: &[u8]) {}
}

impl<W: io::Write + Send> Destination for W {
    fn write(&mut self, _: Channel, lines: &[u8], _: &mut dyn FnMut(&[u8])) -> io::Result<Outcome> {
        self.write_all(lines).and_then(|()| self.flush()).map(|()| Outcome::Written)
    }
}

/// Writes events to a [`Destination`].
pub struct TextOutput<D> {
    destination: D,
    format: LineFormat,
    lines: LineWriter,
    fragments: Fragments,
    text: Text,
}

impl<D: Destination> TextOutput<D> {
    /// An output of lines in this format.
    pub fn new(destination: D, format: LineFormat) -> Self {
        let (lines, fragments, text) = (LineWriter::new(format), Fragments::default(), Text::default());
        TextOutput { destination, format, lines, fragments, text }
    }

    fn add(&mut self, event: &Event, outlet: &Outlet) {
        match event {
            Event::Message(message) => self.add_message(message),
            Event::Notice(_) if self.format == LineFormat::Json => {
                let mut line = Vec::new();
                LineWriter::new(LineFormat::Plain).event(event, None, &mut line);
                self.destination.notice(&line);
            }
            // Such an error is returned to nobody, so this is its whole report.
            Event::Error(error)
                if self.format != LineFormat::Json && (self.format == LineFormat::Raw || error.is_captured()) =>
            {
                self.end_lines();
                self.lines.remark(&error.to_string(), error.origin(), self.text.on(Channel::Err));
            }
            _ => {
                if matches!(event, Event::Error(_)) {
                    self.end_lines();
                }
                self.lines.event(event, Some(&outlet.origin), self.text.on(channel(self.format, Level::Error)));
            }
        }
    }

    fn add_message(&mut self, message: &Message) {
        let TextOutput { format, lines, fragments, text, .. } = self;
        let held_before = fragments.held();
        if message.is_fragment() && joins_fragments(*format) {
            fragments.add(message, |first, line| lines.lines(first, line, text.on(channel(*format, first.level()))));
        } else {
            lines.message(message, text.on(channel(*format, message.level())));
        }
        text.open.messages += 1 + held_before - fragments.held();
        text.open.position = message.passed();
    }

    /// Whether a message of `batch` may go on with a line that is open.
    fn may_join(&self, batch: &Batch) -> bool {
        let Event::Message(first) = batch.first() else { return false };
        self.fragments.held() != 0 && first.batch_sites().any(|site| site.syntax().has_fragments())
    }

    /// Ends the lines that `printf` left open.
    fn end_lines(&mut self) {
        let TextOutput { format, lines, fragments, text, .. } = self;
        let held = fragments.held();
        fragments.finish(|first, line| lines.lines(first, line, text.on(channel(*format, first.level()))));
        text.open.messages += held;
    }

    fn send_own_text(&mut self, outlet: &Outlet) -> io::Result<Outcome> {
        // Before their space is freed, so that after a kill the file still tells of the unfinished lines.
        self.fragments.held_from().inspect(|&from| outlet.keeps(Some(from)));
        let outcome = send(&mut self.destination, &mut self.text, outlet)?;
        outlet.keeps(self.fragments.held_from());
        Ok(outcome)
    }
}

/// The outcome is that of the last piece.
fn send(destination: &mut impl Destination, text: &mut Text, outlet: &Outlet) -> io::Result<Outcome> {
    text.close_piece();
    let (mut start, mut outcome) = (0, Outcome::Written);
    for piece in &text.pieces {
        let mut left = piece.messages;
        let mut on_part = |part: &[u8]| {
            // A line counts as a message, so that a slow reader's progress shows.
            let lines = (part.iter().filter(|&&byte| byte == b'\n').count() as u64).min(left.saturating_sub(1));
            left -= lines;
            outlet.wrote(lines);
        };
        let lines = &text.bytes[start..piece.end];
        outcome = if destination.delegates(piece.channel) {
            destination.conclude(piece.channel, outlet.delegate_write(lines))?
        } else {
            destination.write(piece.channel, lines, &mut on_part)?
        };
        match outcome {
            Outcome::Written => outlet.wrote(left),
            Outcome::Refused => outlet.failed_to_write(left),
        }
        outlet.reached(piece.position);
        start = piece.end;
    }
    text.clear();
    Ok(outcome)
}

impl<D: Destination> Output for TextOutput<D> {
    fn format(&self) -> Option<LineFormat> {
        Some(self.format)
    }

    fn write(&mut self, batch: &Batch, prepared: Option<&mut Text>, outlet: &Outlet) -> io::Result<()> {
        let may_join = self.may_join(batch);
        if let Some(text) = prepared.filter(|_| !may_join) {
            return send(&mut self.destination, text, outlet).map(drop);
        }
        if may_join || !(Text::can_prepare(self.format, batch) && self.text.prepare(self.format, batch)) {
            batch.try_for_each(|event| {
                self.add(event, outlet);
                if self.text.bytes.len() < PIECE_BYTES { Ok(()) } else { self.send_own_text(outlet).map(drop) }
            })?;
        }
        if let (Outcome::Written, Event::Lost(lost)) = (self.send_own_text(outlet)?, batch.first()) {
            outlet.told_of(lost);
        }
        Ok(())
    }

    fn flush(&mut self, outlet: &Outlet) -> io::Result<()> {
        self.end_lines();
        self.send_own_text(outlet).map(drop)
    }
}

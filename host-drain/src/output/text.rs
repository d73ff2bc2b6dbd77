//! An output of lines. Several threads format batches side by side, and write them in order.

use super::fragments::Fragments;
use super::lines::{LineFormat, LineWriter};
use super::worker::{Output, Progress};
use crate::batch::Batch;
use crate::event::{Event, Message};
use gpulog_protocol::site::{Level, Syntax};
use std::io;

/// Lines are written, and their space in the ring freed, in pieces of about this many bytes.
const PIECE_BYTES: usize = 32 << 10;

/// Which of the console's two streams a line belongs on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Channel {
    /// Standard output.
    #[default]
    Out,
    /// Standard error.
    Err,
}

/// Takes whole lines.
pub trait Destination: Send {
    /// Writes and flushes them. `Ok(false)` means that they were not written, but that others may be.
    fn write(&mut self, channel: Channel, lines: &[u8]) -> io::Result<bool>;

    /// Says something that JSON has no form for.
    fn notice(&mut self, _line: &[u8]) {}
}

impl<W: io::Write + Send> Destination for W {
    fn write(&mut self, _: Channel, lines: &[u8]) -> io::Result<bool> {
        self.write_all(lines).and_then(|()| self.flush()).map(|()| true)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Piece {
    channel: Channel,
    /// Its end in the bytes.
    end: usize,
    messages: u64,
    /// The position in the ring below which every message is in this piece or an earlier one.
    position: u64,
}

/// Lines that are ready to write.
#[derive(Debug, Default)]
pub struct Text {
    bytes: Vec<u8>,
    pieces: Vec<Piece>,
    open: Piece,
    open_start: usize,
}

impl Text {
    /// Gets ready for lines on `channel`.
    #[inline]
    fn on(&mut self, channel: Channel) -> &mut Vec<u8> {
        if channel != self.open.channel || self.bytes.len() - self.open_start >= PIECE_BYTES {
            self.close_piece();
            self.open.channel = channel;
        }
        &mut self.bytes
    }

    fn close_piece(&mut self) {
        if self.bytes.len() != self.open_start || self.open.messages != 0 {
            self.pieces.push(Piece { end: self.bytes.len(), ..self.open });
            (self.open.messages, self.open_start) = (0, self.bytes.len());
        }
    }

    #[inline]
    fn count(&mut self, message: &Message) {
        self.open.messages += 1;
        self.open.position = message.passed();
    }

    /// Formats `batch`, if that needs nothing of the batches before it and a bounded buffer. Returns whether it did.
    pub(super) fn prepare(&mut self, format: LineFormat, batch: &Batch) -> bool {
        const MAX_BYTES: usize = 4 << 20;
        let Event::Message(first) = &batch.first else { return false };
        if first.batch_sites().any(|site| site.syntax() == Syntax::Printf) && format != LineFormat::Json {
            return false;
        }
        let (mut message, mut lines) = (first.clone(), LineWriter::new(format));
        while self.bytes.len() < MAX_BYTES {
            let out = self.on(channel(format, message.level()));
            lines.message(&message, out);
            while message.advance_in_record() {
                lines.message(&message, out);
            }
            self.open.messages += u64::from(message.rank()) + 1;
            self.open.position = message.head().end;
            if !message.advance() {
                return true;
            }
        }
        self.clear();
        false
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.pieces.clear();
        (self.open, self.open_start) = (Piece::default(), 0);
    }
}

#[inline]
fn channel(format: LineFormat, level: Level) -> Channel {
    if level <= Level::Warn && format != LineFormat::Json { Channel::Err } else { Channel::Out }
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

    fn add(&mut self, event: &Event) {
        let TextOutput { format, lines, fragments, text, .. } = self;
        let emit = |first: &Message, line: &[u8]| lines.lines(first, line, text.on(channel(*format, first.level())));
        match event {
            Event::Message(message) => {
                match message.site() {
                    Some(site) if site.syntax() == Syntax::Printf && *format != LineFormat::Json => {
                        fragments.add(message, emit);
                    }
                    _ => lines.message(message, text.on(channel(*format, message.level()))),
                }
                text.count(message);
            }
            Event::Notice(_) if *format == LineFormat::Json => {
                let mut line = Vec::new();
                LineWriter::new(LineFormat::Plain).event(event, &mut line);
                self.destination.notice(&line);
            }
            _ => {
                if matches!(event, Event::Error(_)) {
                    fragments.finish(emit);
                }
                lines.event(event, text.on(channel(*format, Level::Error)));
            }
        }
    }
}

fn send(destination: &mut impl Destination, text: &mut Text, progress: &mut Progress<'_>) -> io::Result<()> {
    text.close_piece();
    let mut start = 0;
    for piece in &text.pieces {
        let written = destination.write(piece.channel, &text.bytes[start..piece.end])?;
        progress.reached(piece.position, if written { piece.messages } else { 0 });
        start = piece.end;
    }
    text.clear();
    Ok(())
}

impl<D: Destination> Output for TextOutput<D> {
    fn format(&self) -> Option<LineFormat> {
        Some(self.format)
    }

    fn write(&mut self, batch: &Batch, prepared: Option<&mut Text>, progress: &mut Progress<'_>) -> io::Result<()> {
        if let Some(text) = prepared {
            return send(&mut self.destination, text, progress);
        }
        batch.try_for_each(|event| {
            self.add(event);
            if self.text.bytes.len() < PIECE_BYTES {
                Ok(())
            } else {
                send(&mut self.destination, &mut self.text, progress)
            }
        })?;
        send(&mut self.destination, &mut self.text, progress)
    }

    fn flush(&mut self, progress: &mut Progress<'_>) -> io::Result<()> {
        let TextOutput { format, lines, fragments, text, destination } = self;
        fragments.finish(|first, line| lines.lines(first, line, text.on(channel(*format, first.level()))));
        send(destination, text, progress)
    }
}

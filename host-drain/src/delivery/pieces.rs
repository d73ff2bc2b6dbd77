//! A batch's lines, cut into the pieces in which they are written.

use gpulog_log::model::batch::Batch;
use gpulog_log::model::event::Event;
use gpulog_log::model::settings::{LineFormat, joins_fragments};
use gpulog_log::render::lines::LineWriter;
use gpulog_log::{BatchExt, MessageExt};
use gpulog_protocol::site::Level;

/// Lines are written, and their space in the ring freed, in pieces of about this many bytes.
pub(super) const PIECE_BYTES: usize = 32 << 10;

/// Which of the console's two streams a line belongs on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Channel {
    /// Standard output.
    #[default]
    Out,
    /// Standard error.
    Err,
}

/// Lines for one channel, which are written at once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Piece {
    pub(super) channel: Channel,
    /// Its end in the bytes.
    pub(super) end: usize,
    /// The messages whose text ends in it.
    pub(super) messages: u64,
    /// The position in the ring below which every message is in this piece, an earlier one, or an unfinished line.
    pub(super) position: u64,
}

/// Lines that are ready to write.
#[derive(Debug, Default)]
pub struct Text {
    pub(super) bytes: Vec<u8>,
    pub(super) pieces: Vec<Piece>,
    /// The piece that lines are being added to, and its start in the bytes.
    pub(super) open: Piece,
    open_start: usize,
}

impl Text {
    /// Gets ready for lines on `channel`.
    #[inline]
    pub(super) fn on(&mut self, channel: Channel) -> &mut Vec<u8> {
        if channel != self.open.channel || self.bytes.len() - self.open_start >= PIECE_BYTES {
            self.close_piece();
            self.open.channel = channel;
        }
        &mut self.bytes
    }

    pub(super) fn close_piece(&mut self) {
        if self.bytes.len() != self.open_start || self.open.messages != 0 {
            self.pieces.push(Piece { end: self.bytes.len(), ..self.open });
            (self.open.messages, self.open_start) = (0, self.bytes.len());
        }
    }

    /// Whether formatting `batch` needs nothing of the batches before it, but that they have left no line open.
    pub(super) fn can_prepare(format: LineFormat, batch: &Batch) -> bool {
        let Event::Message(first) = batch.first() else { return false };
        !joins_fragments(format) || first.batch_sites().all(|site| site.ends_its_line())
    }

    /// Formats such a batch, if it fits a bounded buffer. Returns whether it did.
    pub(super) fn prepare(&mut self, format: LineFormat, batch: &Batch) -> bool {
        const MAX_BYTES: usize = 4 << 20;
        let Event::Message(first) = batch.first() else { return false };
        let (mut message, mut lines) = (first.clone(), LineWriter::new(format));
        while self.bytes.len() < MAX_BYTES {
            self.make_room();
            let out = self.on(channel(format, message.level()));
            lines.record(&mut message, out);
            self.open.messages += u64::from(message.rank()) + 1;
            self.open.position = message.head().end;
            if !message.advance() {
                return true;
            }
        }
        self.clear();
        false
    }

    /// Grows a large buffer by a quarter before it is full. An output holds many, and each would otherwise double.
    fn make_room(&mut self) {
        let length = self.bytes.len();
        if length >= 8 * PIECE_BYTES && self.bytes.capacity() - length < PIECE_BYTES {
            self.bytes.reserve_exact(length / 4);
        }
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.pieces.clear();
        (self.open, self.open_start) = (Piece::default(), 0);
    }
}

#[inline]
pub(super) fn channel(format: LineFormat, level: Level) -> Channel {
    if level <= Level::Warn && format != LineFormat::Json { Channel::Err } else { Channel::Out }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_buffer_has_at_most_a_quarter_to_spare() {
        let mut text = Text::default();
        while text.bytes.len() < 4 << 20 {
            text.make_room();
            text.on(Channel::Out).extend_from_slice(&[b'x'; 1_700]);
            let (length, capacity) = (text.bytes.len(), text.bytes.capacity());
            assert!(length < 512 << 10 || capacity <= length + length / 4, "{length} of {capacity}");
        }
    }
}

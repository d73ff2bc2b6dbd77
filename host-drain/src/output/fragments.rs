//! Joining the pieces of a line that one thread printed with several calls of `printf`.

use crate::event::Message;
use gpulog_protocol::record::Warp;
use std::collections::HashMap;

/// An unfinished line is ended when it passes this many bytes.
const MAX_LINE: usize = 64 << 10;
/// All unfinished lines are ended when together they take about this many.
const MAX_HELD: usize = 64 << 20;
/// What holding a line takes beside its text, about.
const OVERHEAD: usize = 512;

/// The unfinished lines.
#[derive(Debug, Default)]
pub struct Fragments {
    open: HashMap<(u64, Warp, u32), Line>,
    bytes: usize,
    opened: u64,
}

#[derive(Debug)]
struct Line {
    order: u64,
    first: Message,
    text: Vec<u8>,
}

impl Fragments {
    /// Takes a fragment. `emit` gets what is finished, escaped and less its last newline, with the message that
    /// began it.
    pub fn add(&mut self, message: &Message, mut emit: impl FnMut(&Message, &[u8])) {
        let key = (message.launch(), message.head().header.warp, message.lane());
        let held = self.open.remove(&key);
        let (mut first, mut text) = held.map_or((None, Vec::new()), |line| {
            self.bytes -= OVERHEAD + line.text.len();
            (Some((line.order, line.first)), line.text)
        });
        let start = text.len();
        message.write_text(true, &mut text);
        if let Some(end) = text[start..].iter().rposition(|&byte| byte == b'\n').map(|at| start + at) {
            emit(first.take().as_ref().map_or(message, |(_, first)| first), &text[..end]);
            text.drain(..=end);
        }
        if text.is_empty() {
            return;
        }
        self.opened += 1;
        let (order, first) = first.unwrap_or_else(|| (self.opened, message.detached()));
        if text.len() > MAX_LINE {
            return emit(&first, &text);
        }
        self.bytes += OVERHEAD + text.len();
        self.open.insert(key, Line { order, first, text });
        if self.bytes > MAX_HELD {
            self.finish(emit);
        }
    }

    /// Ends every unfinished line, oldest first.
    pub fn finish(&mut self, mut emit: impl FnMut(&Message, &[u8])) {
        let mut lines: Vec<Line> = self.open.drain().map(|(_, line)| line).collect();
        lines.sort_by_key(|line| line.order);
        lines.iter().for_each(|line| emit(&line.first, &line.text));
        self.bytes = 0;
    }
}

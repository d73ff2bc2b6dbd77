//! Joining the pieces of a line that one thread printed with several calls of `printf`.

use crate::model::message::{Message, MessageExt};
use gpulog_decode::{Escaping, finish_escaping};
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
    /// The lines that were ever begun.
    begun: u64,
    /// The messages that have text in `open`.
    messages: u64,
    /// A position in the ring that none of those lies below.
    from: u64,
}

#[derive(Debug)]
struct Line {
    order: u64,
    first: Message,
    text: Vec<u8>,
    messages: u64,
}

impl Fragments {
    /// Takes a fragment. `emit` gets what is finished, escaped and less its last newline, with the message that
    /// began it.
    pub fn add(&mut self, message: &Message, mut emit: impl FnMut(&Message, &[u8])) {
        if self.open.is_empty() {
            self.from = message.head().start();
        }
        let key = (message.launch(), message.head().header.warp, message.lane());
        let mut begun = self.open.remove(&key).inspect(|line| self.forget(line));
        let mut text = begun.as_mut().map(|line| std::mem::take(&mut line.text)).unwrap_or_default();
        let start = text.len();
        message.write_text(Escaping::Fragment, &mut text);
        if let Some(newline) = text[start..].iter().rposition(|&byte| byte == b'\n').map(|at| start + at) {
            emit(begun.take().as_ref().map_or(message, |line| &line.first), &finish_escaping(&text[..newline]));
            text.drain(..=newline);
        }
        if text.is_empty() {
            return;
        }
        let line = match begun {
            Some(line) => Line { text, messages: line.messages + 1, ..line },
            None => {
                self.begun += 1;
                Line { order: self.begun, first: message.detached(), text, messages: 1 }
            }
        };
        if line.text.len() > MAX_LINE {
            return emit(&line.first, &finish_escaping(&line.text));
        }
        self.bytes += OVERHEAD + line.text.len();
        self.messages += line.messages;
        self.open.insert(key, line);
        if self.bytes > MAX_HELD {
            self.finish(emit);
        }
    }

    fn forget(&mut self, line: &Line) {
        self.bytes -= OVERHEAD + line.text.len();
        self.messages -= line.messages;
    }

    /// Ends every unfinished line, oldest first.
    pub fn finish(&mut self, mut emit: impl FnMut(&Message, &[u8])) {
        let mut lines: Vec<Line> = self.open.drain().map(|(_, line)| line).collect();
        lines.sort_by_key(|line| line.order);
        lines.iter().for_each(|line| emit(&line.first, &finish_escaping(&line.text)));
        (self.bytes, self.messages) = (0, 0);
    }

    /// The messages whose text is not all out yet.
    pub fn held(&self) -> u64 {
        self.messages
    }

    /// If there are any, a position in the ring that none of them lies below.
    pub fn held_from(&self) -> Option<u64> {
        (self.messages != 0).then_some(self.from)
    }
}

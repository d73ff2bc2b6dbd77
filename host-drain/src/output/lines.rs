//! Events as lines.

use super::json;
use crate::error::Error;
use crate::event::{Event, Message};
use crate::wording::escaped;
use gpulog_protocol::site::{Level, Syntax};
use std::io::Write;
use std::sync::LazyLock;

/// How events are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LineFormat {
    /// Lines that start with the block and the thread, and with the level unless it is `info`.
    #[default]
    Text,
    /// The text alone.
    Plain,
    /// One JSON object a line.
    Json,
}

/// A short text in an array, which is quicker to copy whole and cut than to copy by its length.
#[derive(Clone, Copy, Debug)]
struct Short<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Short<N> {
    fn coordinates(before: &str, coordinates: [u32; 3], after: &str) -> Self {
        let mut short = Short { bytes: [0; N], length: 0 };
        let mut put = |text: &str| {
            short.bytes[short.length..][..text.len()].copy_from_slice(text.as_bytes());
            short.length += text.len();
        };
        for (lead, coordinate) in [before, ",", ","].into_iter().zip(coordinates) {
            put(lead);
            put(itoa::Buffer::new().format(coordinate));
        }
        put(after);
        short
    }

    #[inline]
    fn append_to(&self, out: &mut Vec<u8>) {
        let end = out.len() + self.length;
        out.extend_from_slice(&self.bytes);
        out.truncate(end);
    }
}

/// The end of the prefix, for each thread of a flat block.
static FLAT: LazyLock<Vec<Short<16>>> =
    LazyLock::new(|| (0..1024).map(|x| Short::coordinates("", [x, 0, 0], "] ")).collect());

/// Appends events to a buffer, each as whole lines.
#[derive(Clone, Debug)]
pub struct LineWriter {
    format: LineFormat,
    /// The last block, and the start of its prefix.
    block: Option<([u32; 3], Short<48>)>,
    flat: &'static [Short<16>],
}

impl LineWriter {
    /// A writer of lines in this format.
    pub fn new(format: LineFormat) -> LineWriter {
        LineWriter { format, block: None, flat: &FLAT }
    }

    /// Any event.
    #[inline]
    pub fn event(&mut self, event: &Event, out: &mut Vec<u8>) {
        match event {
            Event::Message(message) => self.message(message, out),
            other => self.other(other, out),
        }
    }

    /// An event that is not a message. JSON has no form for a notice.
    fn other(&mut self, event: &Event, out: &mut Vec<u8>) {
        let _ = match (event, self.format) {
            (Event::Lost(lost), LineFormat::Json) => return json::lost(lost, out),
            (Event::Error(error), LineFormat::Json) => return json::error(error, out),
            (Event::Error(error), _) => return self.error(error, out),
            (Event::Lost(lost), _) => writeln!(out, "gpulog: {lost}"),
            (Event::Notice(notice), LineFormat::Text | LineFormat::Plain) => {
                writeln!(out, "gpulog: {}", escaped(notice))
            }
            (Event::Notice(_) | Event::Message(_), _) => Ok(()),
        };
    }

    fn error(&mut self, error: &Error, out: &mut Vec<u8>) {
        match &error.details().message {
            Some(message) => self.lines(message, error.summary().as_bytes(), out),
            None => error.summary().lines().for_each(|line| drop(writeln!(out, "gpulog: {line}"))),
        }
    }

    /// A message. A fragment of `printf`'s is a line too: joining them is for [`Fragments`](super::fragments::Fragments).
    #[inline]
    pub fn message(&mut self, message: &Message, out: &mut Vec<u8>) {
        if self.format == LineFormat::Json {
            return json::message(message, out);
        }
        match message.site() {
            Some(site) if site.is_single_line() => {
                self.prefix(message, site.level(), out);
                site.write_text(message.words(), true, out);
                out.push(b'\n');
            }
            site => {
                let start = out.len();
                message.write_text(true, out);
                let mut text = out.split_off(start);
                if site.is_some_and(|site| site.syntax() == Syntax::Printf) {
                    text.pop_if(|last| *last == b'\n');
                }
                self.lines(message, &text, out);
            }
        }
    }

    /// Each line of `text`, which is escaped already, as said by `message`'s thread.
    pub fn lines(&mut self, message: &Message, text: &[u8], out: &mut Vec<u8>) {
        for line in text.split(|&byte| byte == b'\n') {
            self.prefix(message, message.level(), out);
            out.extend_from_slice(line);
            out.push(b'\n');
        }
    }

    #[inline]
    fn prefix(&mut self, message: &Message, level: Level, out: &mut Vec<u8>) {
        if self.format != LineFormat::Text {
            return;
        }
        let block = message.block();
        match &self.block {
            Some((last, start)) if *last == block => start.append_to(out),
            _ => self.block.insert((block, Short::coordinates("[block ", block, " thread "))).1.append_to(out),
        }
        match message.thread() {
            [x, 0, 0] => self.flat[x as usize].append_to(out),
            thread => Short::<24>::coordinates("", thread, "] ").append_to(out),
        }
        if level != Level::Info {
            out.extend_from_slice(level.as_str().as_bytes());
            out.extend_from_slice(b": ");
        }
    }
}

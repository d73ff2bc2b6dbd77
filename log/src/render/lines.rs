//! Events as lines.

use super::json;
use super::wording::escaped;
use crate::model::batch::Batch;
use crate::model::error::{Error, ErrorExt};
use crate::model::event::Event;
use crate::model::message::{Message, MessageExt};
use crate::model::origin::Origin;
use crate::model::settings::LineFormat;
use gpulog_decode::{Append, Buffer, Buffered, Escaping, QuickText};
use gpulog_protocol::site::Level;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::SystemTime;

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

    #[inline(always)]
    fn append_to(&self, out: &mut impl Append) {
        out.put_first(self.bytes, self.length);
    }
}

/// The end of the prefix, for each thread of a flat block.
static FLAT: LazyLock<Vec<Short<16>>> =
    LazyLock::new(|| (0..1024).map(|x| Short::coordinates("", [x, 0, 0], "] ")).collect());

/// What starts a line of the format `full`. gpulog's own lines have no time.
#[inline(never)]
fn write_whose(origin: &Origin, time: Option<SystemTime>, out: &mut Vec<u8>) -> io::Result<()> {
    match origin.rank {
        Some(rank) => write!(out, "[rank {rank}")?,
        None => write!(out, "[pid {}", origin.pid)?,
    }
    match origin.device {
        Some(ordinal) => write!(out, " GPU {ordinal}")?,
        None => write!(out, " CPU")?,
    }
    time.into_iter().try_for_each(|time| write!(out, " {}", humantime::format_rfc3339_nanos(time)))?;
    write!(out, "] ")
}

impl Batch {
    /// Appends the events to `out` as the console would show them. Except in the raw format, the output is whole lines
    /// of UTF-8.
    pub fn write_lines(&self, format: LineFormat, out: &mut Vec<u8>) {
        let mut writer = LineWriter::new(format);
        self.for_each(|event| writer.event(event, None, out));
    }
}

/// Appends events to a buffer, each as whole lines.
#[derive(Clone, Debug)]
pub struct LineWriter {
    format: LineFormat,
    /// The last block, and the start of its prefix.
    block: Option<([u32; 3], Short<48>)>,
    flat: &'static [Short<16>],
    /// Made for the first record that needs it.
    buffer: Option<Box<Buffer>>,
}

impl LineWriter {
    /// A writer of lines in this format.
    pub fn new(format: LineFormat) -> LineWriter {
        LineWriter { format, block: None, flat: &FLAT, buffer: None }
    }

    /// Any event. `stream` is whose events these are, which a notice does not say itself.
    #[inline]
    pub fn event(&mut self, event: &Event, stream: Option<&Origin>, out: &mut Vec<u8>) {
        match event {
            Event::Message(message) => self.message(message, out),
            rare => self.rare_event(rare, stream, out),
        }
    }

    /// Apart, so that the loop over messages stays small.
    #[cold]
    fn rare_event(&mut self, event: &Event, stream: Option<&Origin>, out: &mut Vec<u8>) {
        let is_json = self.format == LineFormat::Json;
        match event {
            Event::Message(message) => self.message(message, out),
            Event::Lost(lost) if is_json => json::lost(lost, out),
            Event::Lost(lost) => self.remark(&lost.to_string(), Some(lost.origin()), out),
            Event::Error(error) if is_json => json::error(error, out),
            Event::Error(error) => self.error(error, out),
            Event::Nan(nan) if is_json => super::nan::write_json(nan, out),
            Event::Nan(nan) => self.remark(&nan.to_string(), Some(nan.origin()), out),
            // JSON has no form for a notice.
            Event::Notice(_) if is_json => {}
            Event::Notice(notice) => self.remark(&escaped(notice), stream, out),
        }
    }

    /// Each line of `text`, which is escaped already, as said by gpulog itself.
    pub fn remark(&self, text: &str, origin: Option<&Origin>, out: &mut Vec<u8>) {
        for line in text.lines() {
            if let Some(origin) = origin.filter(|_| self.format == LineFormat::Full) {
                let _ = write_whose(origin, None, out);
            }
            let _ = writeln!(out, "gpulog: {line}");
        }
    }

    fn error(&mut self, error: &Error, out: &mut Vec<u8>) {
        match &error.details().message {
            Some(message) => self.lines(message, error.summary().as_bytes(), out),
            None => self.remark(&error.summary(), error.origin(), out),
        }
    }

    /// A message. A fragment of `printf`'s is a line too: joining them is for [`Fragments`](super::fragments::Fragments).
    #[inline]
    pub fn message(&mut self, message: &Message, out: &mut Vec<u8>) {
        if self.format == LineFormat::Json {
            return json::message(message, out);
        }
        if self.format == LineFormat::Raw && message.is_fragment() {
            return message.write_text(Escaping::Raw, out);
        }
        if let Some(site) = message.site().filter(|site| site.is_single_line()) {
            self.prefix(message, site.level(), out);
            site.write_text(message.words(), Escaping::Whole, out);
            return out.push(b'\n');
        }
        self.prefix(message, message.level(), out);
        let start = out.len();
        message.write_text(Escaping::Whole, out);
        if message.is_fragment() && out.len() > start {
            out.pop_if(|last| *last == b'\n');
        }
        match memchr::memchr(b'\n', &out[start..]) {
            None => out.push(b'\n'),
            Some(newline) => self.lines(message, &out.split_off(start + newline + 1), out),
        }
    }

    /// This message and the rest of its record, whose last it becomes.
    pub fn record(&mut self, message: &mut Message, out: &mut Vec<u8>) {
        let start = out.len();
        if self.try_record_quickly(message, out).is_some() {
            while message.advance_in_record() {}
            return;
        }
        out.truncate(start);
        self.message(message, out);
        while message.advance_in_record() {
            self.message(message, out);
        }
    }

    /// For the commonest, with all that their lines share looked up once. After `None` its text is to be dropped.
    #[inline(always)]
    fn try_record_quickly(&mut self, first: &Message, out: &mut Vec<u8>) -> Option<()> {
        let site = first.site()?;
        match self.format {
            LineFormat::Raw if first.is_fragment() => self.try_raw_record(site.quick_raw()?, first, out),
            LineFormat::Text => self.try_text_record(site.quick_line()?, first, out),
            _ => None,
        }
    }

    #[inline(never)]
    fn try_raw_record(&mut self, text: QuickText<'_>, first: &Message, out: &mut Vec<u8>) -> Option<()> {
        let mut out = Buffered::new(self.buffer.get_or_insert_default(), out);
        for (_, words) in first.rest_of_record() {
            text.write(words, &mut out)?;
        }
        out.as_vec();
        Some(())
    }

    #[inline(never)]
    fn try_text_record(&mut self, line: QuickText<'_>, first: &Message, out: &mut Vec<u8>) -> Option<()> {
        let (block, level) = (*self.start_of_prefix(first.block()), first.level());
        let mut out = Buffered::new(self.buffer.get_or_insert_default(), out);
        for (thread, words) in first.rest_of_record() {
            block.append_to(&mut out);
            end_prefix(self.flat, thread, level, &mut out);
            line.write(words, &mut out)?;
        }
        out.as_vec();
        Some(())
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
        match self.format {
            LineFormat::Text => {}
            LineFormat::Full => drop(write_whose(message.origin(), Some(message.time()), out)),
            LineFormat::Plain | LineFormat::Json | LineFormat::Raw => return,
        }
        self.start_of_prefix(message.block()).append_to(out);
        end_prefix(self.flat, message.thread(), level, out);
    }

    #[inline]
    fn start_of_prefix(&mut self, block: [u32; 3]) -> &Short<48> {
        self.block.take_if(|(last, _)| *last != block);
        &self.block.get_or_insert_with(|| (block, Short::coordinates("[block ", block, " thread "))).1
    }
}

#[inline(always)]
fn end_prefix(flat: &[Short<16>], thread: [u32; 3], level: Level, out: &mut impl Append) {
    match thread {
        [x, 0, 0] => flat[x as usize].append_to(out),
        thread => Short::<24>::coordinates("", thread, "] ").append_to(out),
    }
    if level != Level::Info {
        write_level(level, out.as_vec());
    }
}

#[inline(never)]
fn write_level(level: Level, out: &mut Vec<u8>) {
    out.extend_from_slice(level.as_str().as_bytes());
    out.extend_from_slice(b": ");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::records::{Context, Records};
    use gpulog_decode::Site;
    use gpulog_decode::build::{Descriptor, Field, Leaf, Type};
    use gpulog_protocol::record::{Header, Warp};
    use gpulog_protocol::site::Syntax;
    use std::sync::Arc;

    /// Lanes 1, 4 and 31 of a block of 8 × 8, each with its value.
    fn record_of(syntax: Syntax, format: &str, values: [f32; 3]) -> Message {
        let args = [Field("", Type::Leaf(Leaf::F32))];
        let descriptor = Descriptor { syntax, level: Level::Warn, ..Descriptor::new(format, &args) };
        let mut records = Records::new(Arc::new(crate::model::origin::of_this_process(None, String::new())));
        let site = Some(Arc::new(Site::parse(&descriptor.to_bytes()).unwrap()));
        records.contexts.push(Context { site, kernel: None });
        records.cells.extend(values.map(|value| [value.to_bits(), 0, 0]));
        let warp = Warp { block: [7, 2, 1], block_dim: [8, 8], index: 0 };
        records.push(Header { lanes: 1 << 1 | 1 << 4 | 1 << 31, lane_cells: 1, warp, ..Header::default() }, 0, 0);
        Message::first_of(Arc::new(records), 0)
    }

    #[test]
    fn a_record_reads_as_its_messages_do() {
        let printf = ["%f\n", "%f", "%f\n\n", "a\n%f\n", "%f\nb\n", "%f\r\n", "\x1b[2J%f\n", "%8f\n"];
        let formats = printf.map(|format| (Syntax::Printf, format)).into_iter();
        for (syntax, format) in formats.chain(["{}", "{}\n", "{}\x1b"].map(|format| (Syntax::Rust, format))) {
            let values = [[0.5, -2.0, 3.25], [0.5, f32::NAN, 3.25]];
            for (values, lines) in values.into_iter().flat_map(|one| [(one, LineFormat::Text), (one, LineFormat::Raw)])
            {
                let mut message = record_of(syntax, format, values);
                let (mut whole, mut singly) = (b"before".to_vec(), b"before".to_vec());
                Batch { first: Event::Message(message.clone()) }.write_lines(lines, &mut singly);
                LineWriter::new(lines).record(&mut message, &mut whole);
                assert_eq!(str::from_utf8(&whole), str::from_utf8(&singly), "{format:?}");
                assert_eq!(message.thread(), [7, 3, 0]);
            }
        }
    }
}

//! Events as lines on stdout.

use crate::arguments::Look;
use anstyle::{AnsiColor, Style};
use gpulog_log::model::settings::joins_fragments;
use gpulog_log::postmortem::{self, verdict};
use gpulog_log::render::fragments::Fragments;
use gpulog_log::render::lines::LineWriter;
use gpulog_log::render::wording::escaped;
use gpulog_log::stderr::say;
use gpulog_log::{ErrorExt, Event, LineFormat, Message, MessageExt, Origin, Postmortem, State, Whereabouts};
use gpulog_protocol::site::Level;
use std::collections::HashSet;
use std::io::{self, Write};

const BUFFER: usize = 64 << 10;
const PLAIN: Style = Style::new();
const BOLD: Style = PLAIN.bold();
const DIM: Style = PLAIN.dimmed();
const RED: Style = AnsiColor::Red.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

pub struct Printer {
    page: Page,
    lines: LineWriter,
    /// For each file.
    fragments: Vec<Fragments>,
    origins: Vec<Origin>,
}

struct Page {
    look: Look,
    colour: bool,
    /// What starts each file's lines.
    labels: Vec<String>,
    bytes: Vec<u8>,
    scratch: Vec<u8>,
}

/// The shortest names that tell the files apart.
fn labels(logs: &[Postmortem]) -> Vec<String> {
    fn process(origin: &Origin) -> String {
        origin.rank.map_or_else(|| format!("{}:{}", origin.host, origin.pid), |rank| format!("rank {rank}"))
    }
    let namings: [fn(&Postmortem) -> String; 3] = [
        |log| process(log.origin()),
        |log| process(log.origin()) + &log.origin().device.map_or(String::new(), |gpu| format!(" GPU {gpu}")),
        |log| format!("{} {}", process(log.origin()), log.path().display()),
    ];
    let differ =
        |naming: &&fn(&Postmortem) -> String| logs.iter().map(naming).collect::<HashSet<_>>().len() == logs.len();
    let naming = namings.iter().find(differ).unwrap_or(&namings[2]);
    logs.iter()
        .map(|log| if logs.len() == 1 { String::new() } else { format!("[{}] ", escaped(&naming(log))) })
        .collect()
}

fn has_colour() -> bool {
    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}

/// With `whereabouts`, that report comes right under the file's name.
pub fn write_verdict(look: Look, log: &Postmortem, whereabouts: Option<&Whereabouts>, out: &mut Vec<u8>) {
    if look.format == LineFormat::Json {
        verdict::write_json(log, out);
        return whereabouts.into_iter().for_each(|report| postmortem::whereabouts::write_json(report, out));
    }
    let alarm = if matches!(log.state(), State::Running | State::Exited) { BOLD } else { RED };
    let (bold, alarm) = if has_colour() { (BOLD, alarm) } else { (PLAIN, PLAIN) };
    for (index, line) in log.to_string().lines().enumerate() {
        let _ = match (index, whereabouts) {
            (0, Some(report)) => writeln!(out, "{bold}{line}{bold:#}\n{report}\n"),
            (0, None) => writeln!(out, "{bold}{line}{bold:#}"),
            _ if line.starts_with("  state") => writeln!(out, "{alarm}{line}{alarm:#}"),
            _ => writeln!(out, "{line}"),
        };
    }
    out.push(b'\n');
}

impl Page {
    /// Adds the lines that `write` makes, each behind its time and origin.
    #[inline]
    fn add(&mut self, file: usize, message: Option<&Message>, level: Level, write: impl FnOnce(&mut Vec<u8>)) {
        let style = match level {
            Level::Error if self.colour => RED,
            Level::Warn if self.colour => YELLOW,
            Level::Debug | Level::Trace if self.colour => DIM,
            _ => PLAIN,
        };
        let label = &self.labels[file];
        if matches!(self.look.format, LineFormat::Json | LineFormat::Raw)
            || (style.is_plain() && label.is_empty() && !self.look.time)
        {
            return write(&mut self.bytes);
        }
        self.scratch.clear();
        write(&mut self.scratch);
        for line in self.scratch.split_inclusive(|&byte| byte == b'\n') {
            if let Some(message) = message.filter(|_| self.look.time) {
                let _ = write!(self.bytes, "{} ", humantime::format_rfc3339_nanos(message.time()));
            }
            self.bytes.extend_from_slice(label.as_bytes());
            let _ = style.write_to(&mut self.bytes);
            self.bytes.extend_from_slice(&line[..line.len() - 1]);
            let _ = style.write_reset_to(&mut self.bytes);
            self.bytes.push(b'\n');
        }
    }
}

impl Printer {
    pub fn new(look: Look, logs: &[Postmortem]) -> Printer {
        // Those lines say whose they are, and when.
        let (look, labels) = match look.format {
            LineFormat::Full => (Look { time: false, ..look }, vec![String::new(); logs.len()]),
            _ => (look, labels(logs)),
        };
        let page = Page { look, colour: has_colour(), labels, bytes: Vec::new(), scratch: Vec::new() };
        Printer {
            page,
            lines: LineWriter::new(look.format),
            fragments: logs.iter().map(|_| Fragments::default()).collect(),
            origins: logs.iter().map(|log| log.origin().clone()).collect(),
        }
    }

    pub fn is_json(&self) -> bool {
        self.page.look.format == LineFormat::Json
    }

    pub fn verdict(&mut self, log: &Postmortem, whereabouts: Option<&Whereabouts>) -> io::Result<()> {
        write_verdict(self.page.look, log, whereabouts, &mut self.page.bytes);
        self.flush()
    }

    #[inline]
    pub fn event(&mut self, file: usize, event: &Event) -> io::Result<()> {
        match event {
            Event::Error(_) => self.finish_lines(file),
            // JSON has no form for a notice, so it goes to stderr as the console's does.
            Event::Notice(notice) if self.is_json() => say(format_args!("{}{notice}", self.page.labels[file])),
            _ => {}
        }
        let (joins, Printer { page, lines, fragments, origins }) = (joins_fragments(self.page.look.format), &mut *self);
        let origin = Some(&origins[file]);
        match event {
            Event::Message(message) if joins && message.is_fragment() => {
                fragments[file].add(message, |first, text| {
                    page.add(file, Some(first), first.level(), |out| lines.lines(first, text, out));
                });
            }
            Event::Message(message) => {
                page.add(file, Some(message), message.level(), |out| lines.message(message, out))
            }
            Event::Error(error) => {
                page.add(file, error.message(), Level::Error, |out| lines.event(event, origin, out));
            }
            _ => page.add(file, None, Level::Warn, |out| lines.event(event, origin, out)),
        }
        if self.page.bytes.len() >= BUFFER { self.flush() } else { Ok(()) }
    }

    /// Ends the lines that `printf` left open.
    pub fn finish_lines(&mut self, file: usize) {
        let Printer { page, lines, fragments, .. } = self;
        fragments[file]
            .finish(|first, text| page.add(file, Some(first), first.level(), |out| lines.lines(first, text, out)));
    }

    pub fn flush(&mut self) -> io::Result<()> {
        io::stdout().write_all(&self.page.bytes)?;
        self.page.bytes.clear();
        Ok(())
    }
}

//! How an error and a loss read.

use super::lines::LineWriter;
use super::wording::{Coords, Count, Grouped, escaped};
use crate::model::error::{Error, ErrorExt, ErrorKind, Thread};
use crate::model::event::{LossCause, Lost};
use crate::model::message::MessageExt;
use crate::model::settings::LineFormat;
use crate::model::trail::Launch;
use gpulog_decode::Escaping;
use std::fmt::{self, Write};

/// The other threads that a report names.
const THREADS_SHOWN: usize = 8;
/// The other texts that it gives of one assertion.
const TEXTS_SHOWN: usize = 4;
/// The different errors that a report spells out.
const ERRORS_SHOWN: usize = 8;

impl Error {
    /// What failed, where and with what values, in a few lines with no last newline. Its trail is left out.
    pub fn summary(&self) -> String {
        let mut text = String::new();
        let _ = self.write_summary(&mut text);
        text
    }

    fn write_summary(&self, f: &mut impl Write) -> fmt::Result {
        self.write_what_and_where(f)?;
        if self.details().may_span_replays && self.count() > 1 {
            f.write_str(
                "\n  these may be of several replays of a graph, which share a launch number; the text is the first's",
            )?;
        }
        self.function().into_iter().try_for_each(|name| write!(f, "\n  in function `{}`", escaped(name)))?;
        self.device().into_iter().try_for_each(|ordinal| write!(f, "\n  on GPU {ordinal}"))
    }

    fn write_what_and_where(&self, f: &mut impl Write) -> fmt::Result {
        let details = self.details();
        let did = match details.kind {
            ErrorKind::Throw if details.message.is_some() => "threw",
            ErrorKind::Assertion => "failed an assertion",
            ErrorKind::Panic => "panicked",
            ErrorKind::Fault => return self.write_fault(f),
            _ => {
                f.write_str(&details.text)?;
                let mut words = details.driver_error.iter().filter(|words| !details.text.contains(words.as_str()));
                return words.try_for_each(|words| write!(f, "\n  driver: {}", escaped(words)));
            }
        };
        match self.kernel() {
            Some(kernel) => write!(f, "kernel `{}`", escaped(kernel))?,
            None => f.write_str("an unknown kernel")?,
        }
        write!(f, " {did}")?;
        if let Some(exception) = details.message.as_ref().and_then(|message| message.site()?.exception()) {
            write!(f, " {}", escaped(exception))?;
        }
        write!(f, " in {}{}", Count(details.count, "thread"), if details.exact { "" } else { " or more" })?;
        if let Some(code) = self.code() {
            write!(f, ", with code {code}")?;
        }
        let text = match &details.message {
            // Where the text is the message's, that tells the format's own newlines from its arguments'.
            Some(message) if details.kind != ErrorKind::Panic && message.text() == details.text => {
                message.text_with(Escaping::Whole)
            }
            _ => escaped(&details.text),
        };
        text.lines().try_for_each(|line| write!(f, "\n  {line}"))?;
        for other in details.other_texts.iter().take(TEXTS_SHOWN) {
            write!(f, "\n  or: {}", escaped(other).replace('\n', "\n      "))?;
        }
        if details.other_texts.len() > TEXTS_SHOWN {
            f.write_str("\n  or still other texts")?;
        }
        match &details.location {
            Some((file, line)) => write!(f, "\n  at {}:{line}", escaped(file))?,
            None => f.write_str("\n  at an unknown place")?,
        }
        let Some(message) = &details.message else { return Ok(()) };
        self.write_threads(f, Thread { block: message.block(), thread: message.thread() })
    }

    fn write_threads(&self, f: &mut impl Write, first: Thread) -> fmt::Result {
        write!(f, ", block {}, thread {}", Coords(first.block), Coords(first.thread))?;
        let flat = self.threads().iter().all(|other| other.thread[1..] == [0, 0]);
        let others: Vec<&Thread> = self.threads().iter().filter(|&&other| other != first).take(THREADS_SHOWN).collect();
        let mixed = others.iter().any(|other| other.block != first.block);
        for (index, block) in others.chunk_by(|a, b| a.block == b.block).enumerate() {
            f.write_str(if index == 0 { "; also " } else { "; " })?;
            if mixed {
                write!(f, "block {}, ", Coords(block[0].block))?;
            }
            f.write_str(if block.len() == 1 { "thread" } else { "threads" })?;
            for (index, other) in block.iter().enumerate() {
                f.write_str(if index == 0 { " " } else { ", " })?;
                if flat { write!(f, "{}", other.thread[0])? } else { write!(f, "{}", Coords(other.thread))? }
            }
        }
        match self.count().saturating_sub(1 + others.len() as u64) {
            0 => Ok(()),
            more => write!(f, " and {} more", Grouped(more)),
        }
    }

    fn write_fault(&self, f: &mut impl Write) -> fmt::Result {
        if let Some(kernel) = self.kernel() {
            return write!(f, "kernel `{}` faulted: {}", escaped(kernel), escaped(self.text()));
        }
        if let Some(transfer) = self.culprit().filter(|launch| launch.is_transfer()) {
            return write!(f, "{} faulted: {}", transfer.title(), escaped(self.text()));
        }
        if self.details().trail.iter().flat_map(|trail| trail.candidates()).any(Launch::is_transfer) {
            return write!(f, "a kernel or a copy faulted: {}\n  which one is unknown", escaped(self.text()));
        }
        write!(f, "a kernel faulted: {}\n  which kernel is unknown", escaped(self.text()))?;
        if self.details().trail.is_some() {
            return Ok(());
        }
        f.write_str(": it may be any of this process's, and `gpulog run` can name it")?;
        for (index, kernel) in self.last_kernels().iter().enumerate() {
            let caution = "\n  this is no sign of the cause, since other kernels leave no mark: of those that do, the last to start was";
            write!(f, "{} `{}`", if index == 0 { caution } else { ", after" }, escaped(kernel))?;
        }
        Ok(())
    }

    fn is_like(&self, other: &Error) -> bool {
        (self.kind(), self.text(), self.kernel(), self.code(), &self.details().location)
            == (other.kind(), other.text(), other.kernel(), other.code(), &other.details().location)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut folded: Vec<(&Error, u64)> = vec![(self, 0)];
        for other in self.others() {
            match folded.iter_mut().find(|(first, _)| first.is_like(other)) {
                Some((_, repeats)) => *repeats += 1,
                None => folded.push((other, 0)),
            }
        }
        let mut hidden = 0;
        for (index, &(error, repeats)) in folded.iter().enumerate() {
            // A fault comes last, and ends the context: it is never left out.
            if index >= ERRORS_SHOWN && error.kind() != ErrorKind::Fault {
                hidden += 1 + repeats;
                continue;
            }
            f.write_str(if index == 0 { "" } else { "\nthen " })?;
            error.write_summary(f)?;
            if repeats != 0 {
                write!(f, "\n  and the same {} in later launches", Count(repeats, "more time"))?;
            }
        }
        if hidden != 0 {
            write!(f, "\nand {}", Count(hidden, "more error"))?;
        }
        let details = self.details();
        if details.unlisted != 0 {
            write!(f, "\n{} failed elsewhere, with no room to say more", Count(details.unlisted, "more thread"))?;
        }
        if let (Some(words), Some(_)) = (&details.driver_error, &details.message) {
            write!(f, "\nthe trap ended the launch: {}", escaped(words))?;
        }
        if let Some(trail) = &details.trail {
            write!(f, "\n{trail}")?;
        }
        if !details.last_messages.is_empty() {
            let (mut lines, mut writer) = (Vec::new(), LineWriter::new(LineFormat::Text));
            details.last_messages.iter().for_each(|message| writer.message(message, &mut lines));
            f.write_str("\nlast messages:")?;
            String::from_utf8_lossy(&lines).lines().try_for_each(|line| write!(f, "\n  {line}"))?;
        }
        if details.lost != 0 {
            write!(f, "\nlost before that: {} or more", Count(details.lost, "message"))?;
        }
        if let Some(path) = &details.kept_file {
            let path = escaped(&path.to_string_lossy());
            write!(f, "\nthe log is kept: gpulog dump {}", shlex::try_quote(&path).unwrap_or_default())?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// The report, since this is what `unwrap` and a `main` that returns an error show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "lost {}{}", Count(self.count, "message"), if self.exact { "" } else { " or more" })?;
        if let Some((file, line)) = &self.place {
            write!(f, " at {}:{line}", escaped(file))?;
        }
        f.write_str(match self.cause {
            LossCause::RingFull => ": the ring was full (print less, or raise GPULOG_CAPACITY)",
            LossCause::TooLarge => ": too large for a record, which takes at most an eighth of the ring and 128 KiB",
            LossCause::SiteTableFull => ": the site table is full",
            LossCause::Overwritten => ": overwritten by newer ones",
            LossCause::Incomplete => ": a record is incomplete or damaged",
            LossCause::Limit => ": over the limit",
            LossCause::Slow => ": this output did not keep up",
        })
    }
}

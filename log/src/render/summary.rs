//! The first lines of a report: what failed, where and with what values.

use super::blame::{Blame, Suspect, is_hardware_fault};
use super::wording::{Coords, Count, Grouped, escaped};
use super::{operator, stack, xid};
use crate::model::error::{Error, ErrorExt, ErrorKind, Thread};
use crate::model::kernel_log::Xid;
use crate::model::message::MessageExt;
use gpulog_decode::Escaping;
use std::fmt::{self, Write};

/// The other threads that a report names.
const THREADS_SHOWN: usize = 8;
/// The other texts that it gives of one assertion.
const TEXTS_SHOWN: usize = 4;

impl Error {
    /// Returns a few lines that say what failed, where, and with which values.
    ///
    /// Unlike the full report, the summary omits the list of recent launches. The text has no trailing newline.
    pub fn summary(&self) -> String {
        let mut text = String::new();
        let _ = self.write_summary(&mut text);
        text
    }

    pub(super) fn write_summary(&self, f: &mut impl Write) -> fmt::Result {
        if is_hardware_fault(self) {
            return self.write_hardware_fault(f);
        }
        self.logged_hardware_error().into_iter().try_for_each(|line| writeln!(f, "{line}"))?;
        self.operator_lines().iter().try_for_each(|line| writeln!(f, "{line}"))?;
        self.write_what_and_where(f)?;
        if self.details().may_span_replays && self.count() > 1 {
            f.write_str(
                "\n  these may be of several replays of a graph, which share a launch number; the text is the first's",
            )?;
        }
        self.function().into_iter().try_for_each(|name| write!(f, "\n  in function `{}`", escaped(name)))?;
        self.device().into_iter().try_for_each(|ordinal| write!(f, "\n  on GPU {ordinal}"))?;
        let access = self.xid().and_then(|xid| xid.access.as_ref()).filter(|_| self.kind() == ErrorKind::Fault);
        access.into_iter().try_for_each(|access| write!(f, "\n  {}", xid::access_line(access)))
    }

    /// What opens its summary under `--operators`.
    pub(super) fn operator_lines(&self) -> Vec<String> {
        Blame::of_error(self).and_then(|blame| blame.operator()).map(operator::headline).unwrap_or_default()
    }

    fn xid(&self) -> Option<&Xid> {
        self.details().trail.as_ref()?.xid.as_ref()
    }

    pub(super) fn logged_hardware_error(&self) -> Option<String> {
        xid::hardware_line(self.xid()?, self.device())
    }

    fn write_hardware_fault(&self, f: &mut impl Write) -> fmt::Result {
        let words = escaped(self.text());
        match self.logged_hardware_error() {
            Some(line) => write!(f, "{line}\n  no kernel is blamed; the program got: {words}"),
            None => write!(f, "{} has a hardware error: {words}\n  no kernel is blamed", xid::gpu(self.device())),
        }
    }

    fn write_what_and_where(&self, f: &mut impl Write) -> fmt::Result {
        let details = self.details();
        let did = match details.kind {
            ErrorKind::Throw if details.message.is_some() => "threw",
            ErrorKind::Assertion if self.is_printed_trap() => "printed an error and trapped",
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
            Some(message) if !details.printed.is_empty() => {
                let printed: String =
                    details.printed.iter().map(|printed| printed.text_with(Escaping::Whole)).collect();
                let condition = if self.is_printed_trap() { String::new() } else { message.text_with(Escaping::Whole) };
                format!("{condition}\n{}", printed.trim_matches('\n')).trim_start_matches('\n').to_owned()
            }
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
            // The vendor's `printf` is not told its file and line.
            None if self.is_printed_trap() => f.write_str("\n  at a `printf`")?,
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
        let blame = Blame::of_error(self);
        if let Some(transfer) = blame.as_ref().and_then(Blame::culprit).filter(Suspect::is_transfer) {
            return write!(f, "{} faulted: {}", transfer.title(), escaped(self.text()));
        }
        if blame.iter().flat_map(|blame| &blame.suspects).any(Suspect::is_transfer) {
            return write!(f, "a kernel or a copy faulted: {}\n  which one is unknown", escaped(self.text()));
        }
        write!(f, "a kernel faulted: {}\n  which kernel is unknown", escaped(self.text()))?;
        if self.details().trail.is_some() {
            return Ok(());
        }
        f.write_str(": it may be any of this process's, and `gpulog run` can name it")?;
        for (index, kernel) in self.last_kernels().iter().enumerate() {
            let caution = "\n  any kernel may be the cause, since not all kernels mark their launch; of those that \
                           do, the last to start was";
            write!(f, "{} `{}`", if index == 0 { caution } else { ", after" }, escaped(kernel))?;
        }
        Ok(())
    }
}

/// As in ``launched from train.py:5 in `step` ``, with that line's source. `None` unless it is certain.
fn place_of_launch(error: &Error) -> Option<(String, Option<String>)> {
    let blame = Blame::of_error(error)?;
    let place = blame.stack().and_then(stack::place).or_else(|| Some(escaped(&blame.caller()?)))?;
    let made = if blame.suspects.iter().all(|suspect| suspect.node.is_some()) { "captured" } else { "launched" };
    Some((format!("{made} from {place}"), blame.stack().and_then(stack::source)))
}

/// [`Error::summary`], and the launch's place and source line if certain. It stands in for a report shown earlier.
pub fn summary_with_place(error: &Error) -> String {
    match place_of_launch(error) {
        Some((place, Some(source))) => format!("{}\n  {place}\n    {source}", error.summary()),
        Some((place, None)) => format!("{}\n  {place}", error.summary()),
        None => error.summary(),
    }
}

/// One line for the end of a traceback, whose own lines show only where the program learned of the failure.
pub fn reminder(error: &Error) -> String {
    let operator = Blame::of_error(error).and_then(|blame| operator::title(blame.operator()?));
    let (place, source) = place_of_launch(error).unzip();
    let what = [operator, place].into_iter().flatten().collect::<Vec<_>>().join(", ");
    match source.flatten() {
        _ if what.is_empty() => "the GPU had failed before this call; gpulog has reported that".to_owned(),
        Some(source) => format!("what failed on the GPU was {what}: {source}"),
        None => format!("what failed on the GPU was {what}"),
    }
}

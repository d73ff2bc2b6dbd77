//! How an error and a loss read.

use super::blame::{Blame, Suspect, is_hardware_fault};
use super::launches::Around;
use super::layout::Layout;
use super::wording::{Count, escaped};
use super::{last_messages, launches, operator};
use crate::model::error::{Error, ErrorExt, ErrorKind};
use crate::model::event::{LossCause, Lost};
use crate::model::stack::Language;
use crate::model::trail::Basis;
use std::fmt::{self, Write};

/// The lines that gpulog takes for a failure in the usual case.
pub const SCREEN_LINES: usize = 24;
/// Those of them that `gpulog run` adds at its end: the exit status, the verdict on the ring, and the file.
pub const VERDICT_LINES: usize = 3;

/// The different errors that a report spells out.
const ERRORS_SHOWN: usize = 8;

impl Error {
    fn is_like(&self, other: &Error) -> bool {
        (self.kind(), self.text(), self.kernel(), self.code(), &self.details().location)
            == (other.kind(), other.text(), other.kernel(), other.code(), &other.details().location)
    }

    /// The summaries of this error and of those that come with it.
    fn write_summaries(&self, f: &mut impl Write) -> fmt::Result {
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
            write!(
                f,
                "\n{} failed elsewhere, with no room to record the details",
                Count(details.unlisted, "more thread")
            )?;
        }
        if let (Some(words), Some(_)) = (&details.driver_error, &details.message) {
            write!(f, "\nthe trap ended the launch: {}", escaped(words))?;
        }
        Ok(())
    }
}

/// What to do about an error that has left the process without its GPU.
fn next_step(error: &Error, blame: Option<&Blame>) -> Option<&'static str> {
    if is_hardware_fault(error) || error.logged_hardware_error().is_some() {
        return Some("have the GPU checked, starting with `nvidia-smi -q`");
    }
    // Any other error has its line already, and with no trail the summary has said what to do.
    let blame = blame.filter(|_| error.kind() == ErrorKind::Fault || error.is_printed_trap())?;
    // All that is left to advise is `--cores`.
    if blame.trail.dumps_core || blame.trail.basis == Basis::CoreDump {
        return None;
    }
    if error.kernel().is_some() {
        return Some("for the line in the kernel, run it under `gpulog run --cores`");
    }
    match blame.suspects.iter().filter(|suspect| suspect.is_transfer()).count() {
        0 => Some("`gpulog run --cores` would decide which kernel it was"),
        transfers if transfers == blame.suspects.len() => None,
        _ => Some("if it was a kernel, `gpulog run --cores` would name it"),
    }
}

/// For a failure that may be of one of PyTorch's kernels, in a run without `--operators`.
fn operators_hint(error: &Error, blame: &Blame) -> Option<String> {
    let would_be_named = |suspect: &Suspect| {
        let symbols = suspect.node.map_or(&*suspect.launch.kernels.symbols, |node| &node.symbol);
        suspect.call.is_some_and(|call| operator::would_be_named(symbols, call))
    };
    let last = if error.kind() == ErrorKind::Fault { "the inputs" } else { "the bad value" };
    (!is_hardware_fault(error) && blame.suspects.iter().any(would_be_named)).then(|| {
        format!("for the operator, the module and {last}, use `gpulog run --operators` or `enable(operators=True)`")
    })
}

/// An error's report in `room` lines, unless its own texts need more. There is no last newline.
pub fn within(error: &Error, room: usize) -> String {
    let (details, blame) = (error.details(), Blame::of_error(error));
    let (mut layout, mut summaries) = (Layout::default(), String::new());
    let _ = error.write_summaries(&mut summaries);
    layout.always(0, summaries);
    let hint = blame.as_ref().and_then(|blame| operators_hint(error, blame));
    if !is_hardware_fault(error) {
        let headline = error.operator_lines().len();
        let around = Around { names_operator: headline != 0, lines: headline + usize::from(hint.is_some()) };
        blame.iter().for_each(|blame| launches::add(blame, &mut layout, false, around));
        last_messages::add(error, &mut layout);
    }
    if details.lost != 0 {
        layout.always(0, format!("lost before that: {} or more", Count(details.lost, "message")));
    }
    if [error].into_iter().chain(error.others()).any(|one| one.details().is_sticky) {
        let step = next_step(error, blame.as_ref()).map_or(String::new(), |step| format!("; {step}"));
        layout.always(0, format!("this process can't use the GPU again{step}"));
    } else if error.has_exited() {
        layout.always(0, "the failed threads exited, so this kernel and those queued behind it ran on partial results");
    }
    hint.into_iter().for_each(|hint| layout.always(0, hint));
    let path = details.kept_file.as_ref().map(|path| escaped(&path.to_string_lossy()));
    // Its line is set aside in any case, so that the rest reads the same from a file.
    let text = layout.fit(room.saturating_sub(1));
    match path {
        Some(path) => format!("{text}\nthe log is kept: gpulog dump {}", shlex::try_quote(&path).unwrap_or_default()),
        None => text,
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Only a program under `gpulog run` has a trail. If that is Python, its traceback gets one more line.
        let later_lines = Blame::of_error(self).map_or(0, |blame| {
            let mut frames = blame.suspects.iter().filter_map(Suspect::stack).flat_map(|stack| &stack.frames);
            VERDICT_LINES + usize::from(frames.any(|frame| frame.language == Language::Python))
        });
        f.write_str(&within(self, SCREEN_LINES - later_lines))
    }
}

impl std::error::Error for Error {}

/// Writes the full report, as `Display` does, because `unwrap` and a `main` that returns an error both use `Debug`.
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

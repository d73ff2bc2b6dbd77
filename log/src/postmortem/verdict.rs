//! How a post-mortem reads, as text and as JSON.

use super::Postmortem;
use crate::model::error::ErrorKind;
use crate::model::event::Event;
use crate::model::kernel_log::Xid;
use crate::model::state::State;
use crate::render::json::Object;
use crate::render::wording::{Count, Grouped, escaped};
use crate::render::{json_details, nan, threads, xid};
use serde_json::json;
use std::fmt;

/// The errors that a verdict spells out.
const ERRORS_SHOWN: usize = 8;

impl Postmortem {
    fn xid(&self) -> Option<&Xid> {
        self.summary.trail.as_ref()?.xid.as_ref()
    }

    /// The entry's own text, and what it means unless an error has said that.
    fn explain_xid(&self, entry: &Xid) -> String {
        let meaning = xid::hardware_line(entry, self.origin().device).or(entry.access.as_ref().map(xid::access_line));
        let lines = meaning.filter(|_| self.errors().is_empty()).into_iter().chain([escaped(&entry.text)]);
        lines.collect::<Vec<_>>().join("\n")
    }

    fn explain_state(&self) -> &'static str {
        match self.state() {
            State::Running if self.summary.saved => "running, when this file was saved",
            State::Running => "running",
            State::Exited => "exited",
            State::Faulted if self.summary.in_use => "faulted; the process is still alive",
            State::Faulted => "faulted",
            State::Killed if self.summary.may_be_copy => {
                "killed: the process ended without closing its log, or this is a copy from before its end"
            }
            State::Killed => "killed: the process ended without closing its log",
            State::Abandoned => "abandoned: the Logger ended while a kernel was still running",
            State::Unknown => "unknown: the file does not say how the process ended",
        }
    }
}

/// Whether an event is a notice about unknown parts, which has nothing to add to the verdict.
pub fn has_said(log: &Postmortem, event: &Event) -> bool {
    matches!(event, Event::Notice(notice) if log.summary.notices_of_unknown_parts().contains(notice))
}

/// Appends the `summary` event.
pub fn write_json(log: &Postmortem, out: &mut Vec<u8>) {
    let summary = &log.summary;
    let errors = log.errors().iter().map(|error| {
        json!({ "kind": error.kind().as_str(), "text": error.text(), "kernel": error.kernel(),
                    "file": error.file(), "line": error.line(), "count": error.count() })
    });
    let losses = log
        .losses()
        .iter()
        .map(|lost| json!({ "cause": lost.cause.as_str(), "count": lost.count, "exact": lost.exact }));
    Object::event("summary", out)
        .field("path", log.path.to_string_lossy())
        .field("program", &summary.origin.program)
        .origin(Some(log.origin()))
        .field("device_name", &summary.origin.device_name)
        .field("started", humantime::format_rfc3339_nanos(log.started()).to_string())
        .field("state", log.state().as_str())
        .field("incomplete", summary.incomplete)
        .field("skipped", summary.skipped.names())
        .field("left_out", summary.left_out.names())
        .field("errors", errors.collect::<Vec<_>>())
        .field("nan", summary.nan.as_ref().map(nan::headline))
        .field("last_kernels", log.last_kernels())
        .field("launches", summary.trail.as_deref().map(json_details::launches))
        .field("host_stacks", super::snapshot(log).as_ref().map(threads::json))
        .field("xid", log.xid().map(json_details::xid))
        .field("messages", summary.messages)
        .field("undelivered", summary.unwritten)
        .field("overwritten", summary.overwritten)
        .field("lost", log.losses().iter().fold(0, |sum: u64, lost| sum.saturating_add(lost.count)))
        .field("losses", losses.collect::<Vec<_>>())
        .end();
}

/// Writes each line of `text` in the second column, behind `name` for the first.
fn row(f: &mut fmt::Formatter<'_>, name: &str, text: &str) -> fmt::Result {
    let names = std::iter::once(name).chain(std::iter::repeat(""));
    let text = if text.is_empty() { "none" } else { text };
    names.zip(text.lines()).try_for_each(|(name, line)| write!(f, "\n  {name:<13}{line}"))
}

/// The verdict, in a few lines with no last newline.
impl fmt::Display for Postmortem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (summary, origin) = (&self.summary, self.origin());
        f.write_str(&escaped(&self.path.to_string_lossy()))?;
        let rank = origin.rank.map_or(String::new(), |rank| format!(", rank {rank}"));
        let process = format!("{}, process {} on {}{rank}", origin.program, origin.pid, origin.host);
        row(f, "program", &escaped(&process))?;
        let ordinal = origin.device.map_or(String::new(), |ordinal| format!("GPU {ordinal}, "));
        row(f, "device", &(ordinal + &escaped(&origin.device_name)))?;
        row(f, "started", &humantime::format_rfc3339_seconds(self.started()).to_string())?;
        row(f, "state", self.explain_state())?;

        let shown = &self.errors()[self.errors().len().saturating_sub(ERRORS_SHOWN)..];
        let earlier = Some(summary.error_count - shown.len() as u64).filter(|&earlier| earlier != 0);
        let earlier = earlier.map(|earlier| format!("{}, then:", Count(earlier, "earlier error")));
        let errors: Vec<String> = earlier.into_iter().chain(shown.iter().map(|error| error.summary())).collect();
        row(f, "errors", &errors.join("\n"))?;
        summary.nan.iter().try_for_each(|first| row(f, "NaN", &nan::headline(first)))?;
        self.xid().into_iter().try_for_each(|entry| row(f, "kernel log", &self.explain_xid(entry)))?;
        let kernels: Vec<String> = self.last_kernels().iter().map(|name| format!("`{}`", escaped(name))).collect();
        let has_fault = summary.errors.iter().any(|error| error.kind() == ErrorKind::Fault);
        let caution = if has_fault {
            "\nonly these kernels mark their launch, so the fault may be in any other kernel"
        } else {
            ""
        };
        match &summary.trail {
            Some(trail) => row(f, "launches", &trail.to_string())?,
            None if kernels.is_empty() => row(f, "last kernels", "unknown")?,
            None => row(f, "last kernels", &(kernels.join(", after ") + caution))?,
        }
        super::snapshot(self).iter().try_for_each(|snapshot| row(f, "threads", &threads::report(snapshot)))?;

        let mut messages = Grouped(summary.messages).to_string();
        if summary.unwritten != 0 {
            messages += &format!(", of which the program may not have written out {}", Grouped(summary.unwritten));
        }
        if summary.overwritten != 0 {
            messages += &format!("\nthe ring has overwritten {} or more", Count(summary.overwritten, "older one"));
        }
        if summary.incomplete {
            messages += "\nthe file is incomplete: its end is missing";
        }
        if summary.moved {
            messages += "\nsome that were being written as the ring was read are left out";
        }
        row(f, "messages", &messages)?;
        let losses: Vec<String> = self.losses().iter().map(ToString::to_string).collect();
        row(f, "losses", &if losses.is_empty() { "none known".to_owned() } else { losses.join("\n") })?;
        if !summary.left_out.is_empty() {
            let parts = escaped(&summary.left_out.to_string());
            row(f, "left out", &format!("{parts}\nthe gpulog that saved this copy did not know these parts"))?;
        }
        if !summary.skipped.is_empty() {
            let parts = &summary.skipped;
            row(f, "skipped", &format!("{parts}\nonly a newer gpulog can read these parts"))?;
        }
        Ok(())
    }
}

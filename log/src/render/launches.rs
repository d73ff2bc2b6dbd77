//! How a trail reads: the launches that did not finish, with those before them.

use super::symbols::readable;
use super::wording::{Coords, Count, Grouped, escaped};
use crate::model::error::{Error, ErrorExt, ErrorKind};
use crate::model::trail::{Basis, Kernels, Launch, Operation, Progress, Trail};
use serde_json::{Value, json};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

/// The candidates that a report spells out, and the kernels of a graph.
const SHOWN: usize = 8;
/// The launches that it shows before a lone candidate, or with none. Each of several gets one.
const BEFORE: usize = 4;

fn timestamp(nanoseconds: u64) -> String {
    humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_nanos(nanoseconds)).to_string()
}

impl Kernels {
    /// The known ones, demangled and cut.
    pub fn names(&self) -> &[String] {
        self.names
            .get_or_init(|| self.symbols.split_terminator('\n').filter(|line| !line.is_empty()).map(readable).collect())
    }
}

impl Launch {
    /// Its kernel, if it is a kernel's and that is known.
    pub fn kernel(&self) -> Option<&str> {
        self.kernels.names().first().filter(|_| !self.is_graph()).map(String::as_str)
    }

    /// What it runs, as a sentence names it.
    pub fn title(&self) -> String {
        match (self.traits.operation, self.kernel()) {
            (Operation::Kernel, Some(name)) => format!("`{}`", escaped(name)),
            (Operation::Kernel, None) => "an unknown kernel".to_owned(),
            (Operation::Graph, _) => "a graph".to_owned(),
            (Operation::Copy, _) => "a copy".to_owned(),
            (Operation::Memset, _) => "a memset".to_owned(),
        }
    }

    fn to_json(&self) -> Value {
        let kind = match self.traits.operation {
            Operation::Kernel => "kernel",
            Operation::Graph => "graph",
            Operation::Copy => "copy",
            Operation::Memset => "memset",
        };
        json!({ "number": self.number, "state": self.progress.as_str(), "kind": kind, "graph": self.is_graph(),
                "kernels": self.kernels.names(), "grid": self.grid, "block": self.block,
                "stream": self.stream, "time": timestamp(self.time),
                "launches_others": self.traits.launches_others, "other_context": self.traits.is_foreign,
                "caller": Some(&*self.caller).filter(|caller| !caller.is_empty()) })
    }

    fn write_line(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arrow = if self.progress == Progress::Candidate { '>' } else { ' ' };
        if self.traits.is_foreign {
            write!(f, "\n{arrow} {} in another context", self.title())?;
        } else {
            write!(f, "\n{arrow} #{} {}", Grouped(self.number), self.title())?;
        }
        if self.grid != [0; 3] {
            write!(f, ", grid {}, block {}", Coords(self.grid), Coords(self.block))?;
        }
        write!(f, ", stream {}, at {}", self.stream, timestamp(self.time))?;
        if self.progress != Progress::Candidate {
            return Ok(());
        }
        if self.is_graph() {
            let names = self.kernels.names();
            names.iter().take(SHOWN).try_for_each(|name| write!(f, "\n    with `{}`", escaped(name)))?;
            if names.len() > SHOWN {
                write!(f, "\n    and {}", Count((names.len() - SHOWN) as u64, "more kernel"))?;
            }
            if self.kernels.has_unknown() {
                f.write_str("\n    and perhaps kernels that are unknown")?;
            }
        }
        if self.traits.launches_others {
            f.write_str("\n    or a kernel that it has launched from the device")?;
        }
        self.caller.lines().try_for_each(|line| write!(f, "\n    launched from {}", escaped(line)))
    }
}

impl Trail {
    /// What a report shows: each candidate behind the launches before it in its stream, or with none the last.
    fn excerpt(&self) -> Vec<&Launch> {
        let candidates: Vec<&Launch> = self.candidates().take(SHOWN).collect();
        if candidates.is_empty() {
            return self.launches[self.launches.len().saturating_sub(BEFORE)..].iter().collect();
        }
        let mut shown = candidates.clone();
        for candidate in &candidates {
            let is_before =
                |launch: &&Launch| launch.stream == candidate.stream && launch.progress == Progress::Finished;
            shown.extend(self.launches.iter().rev().filter(is_before).take(if candidates.len() == 1 {
                BEFORE
            } else {
                1
            }));
        }
        shown.sort_by_key(|launch| (launch.stream, launch.number));
        shown.dedup_by_key(|launch| launch.number);
        shown
    }

    fn headline(&self) -> String {
        let mut streams: Vec<u32> = self.candidates().map(|launch| launch.stream).collect();
        let candidates = streams.len();
        streams.sort_unstable();
        streams.dedup();
        match self.candidates().next() {
            None if self.launches.is_empty() => "no launch is known".to_owned(),
            None if self.basis == Basis::CoreDump => {
                "only the core dump can name the kernel; the last were:".to_owned()
            }
            Some(launch) if self.basis == Basis::CoreDump => format!("the core dump names {}:", launch.title()),
            None if self.has_gaps => {
                "without markers, which launches have finished is unknown; the last were:".to_owned()
            }
            None => "every launch has finished; the last were:".to_owned(),
            Some(launch) if candidates == 1 && launch.is_graph() => {
                "the first unfinished launch is a graph, whose kernels are the candidates:".to_owned()
            }
            Some(launch) if candidates == 1 => format!("the first unfinished launch is {}:", launch.title()),
            Some(_) if candidates == streams.len() => {
                format!("{candidates} streams have unfinished launches, and the first of each is a candidate:")
            }
            Some(_) if self.basis == Basis::Unseen => {
                format!("gpulog did not see how far the GPU had come, so {candidates} launches are candidates:")
            }
            Some(_) => format!("{candidates} launches are candidates, since those of one stream may have overlapped:"),
        }
    }

    /// The same launches as a report shows, for JSON.
    pub(crate) fn to_json(&self) -> Value {
        let excerpt = self.excerpt().into_iter().filter(|launch| launch.progress != Progress::Candidate);
        let mut shown: Vec<&Launch> = excerpt.chain(self.candidates()).collect();
        shown.sort_by_key(|launch| launch.number);
        let list: Vec<Value> = shown.into_iter().map(Launch::to_json).collect();
        json!({ "complete": !self.has_gaps, "seen": self.seen_at().map(timestamp), "list": list })
    }

    /// When the candidates were last seen unfinished, if the streams may have moved since.
    fn seen_at(&self) -> Option<u64> {
        match self.basis {
            Basis::SeenAt(time) if self.candidates().next().is_some() => Some(time),
            _ => None,
        }
    }
}

/// A few lines, with no last newline.
impl fmt::Display for Trail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        self.excerpt().into_iter().try_for_each(|launch| launch.write_line(f))?;
        let [candidates, queued] = [Progress::Candidate, Progress::Queued]
            .map(|progress| self.launches.iter().filter(|launch| launch.progress == progress).count());
        if candidates > SHOWN {
            write!(f, "\n  and {}", Count((candidates - SHOWN) as u64, "more candidate"))?;
        }
        if queued != 0 {
            write!(f, "\n  and {} queued behind", Grouped(queued as u64))?;
        }
        if let Some(time) = self.seen_at() {
            write!(f, "\n  as last seen at {}", timestamp(time))?;
        }
        if self.has_gaps && candidates != 0 {
            f.write_str("\nsome launches were not followed, so there may be other candidates")?;
        }
        Ok(())
    }
}

impl Error {
    /// The launch that it comes from, if its trail leaves only one.
    pub(crate) fn culprit(&self) -> Option<&Launch> {
        self.details()
            .trail
            .as_ref()?
            .sole_candidate(|launch| self.kind() == ErrorKind::Fault || launch.traits.can_fail)
    }

    /// For an error that has ended its context, and so its launch with it unfinished.
    pub(crate) fn set_trail(&mut self, trail: Option<Arc<Trail>>) {
        self.details_mut().trail = trail;
        let culprit = self.culprit().filter(|launch| !launch.traits.launches_others);
        self.details_mut().kernel = culprit.and_then(Launch::kernel).map(str::to_owned);
    }
}

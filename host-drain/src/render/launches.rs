//! How a trail reads: the launches that did not finish, with those before them.

use super::symbols::readable;
use super::wording::{Coords, Count, Grouped, escaped};
use crate::model::error::{Error, ErrorKind};
use crate::model::trail::{Kernels, Launch, Progress, Trail};
use serde_json::{Value, json};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

/// The candidates that a report spells out, and the kernels of a graph.
const SHOWN: usize = 8;
/// The launches that it shows before a lone candidate, or with none. Each of several gets one.
const BEFORE: usize = 4;

impl Kernels {
    /// The known ones, demangled and cut.
    pub fn names(&self) -> &[String] {
        self.names
            .get_or_init(|| self.symbols.split_terminator('\n').filter(|line| !line.is_empty()).map(readable).collect())
    }
}

impl Launch {
    /// Its kernel, unless it is a graph's or that is unknown.
    pub fn kernel(&self) -> Option<&str> {
        self.kernels.names().first().filter(|_| !self.is_graph).map(String::as_str)
    }

    /// What it runs, as a sentence names it.
    pub fn title(&self) -> String {
        match self.kernel() {
            Some(name) => format!("`{}`", escaped(name)),
            None if self.is_graph => "a graph".to_owned(),
            None => "an unknown kernel".to_owned(),
        }
    }

    fn timestamp(&self) -> String {
        humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_nanos(self.time)).to_string()
    }

    fn write_line(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arrow = if self.progress == Progress::Candidate { '>' } else { ' ' };
        write!(f, "\n{arrow} #{} {}", Grouped(self.number), self.title())?;
        if self.grid != [0; 3] {
            write!(f, ", grid {}, block {}", Coords(self.grid), Coords(self.block))?;
        }
        write!(f, ", stream {}, at {}", self.stream, self.timestamp())?;
        if self.progress != Progress::Candidate {
            return Ok(());
        }
        if self.is_graph {
            let names = self.kernels.names();
            names.iter().take(SHOWN).try_for_each(|name| write!(f, "\n    with `{}`", escaped(name)))?;
            if names.len() > SHOWN {
                write!(f, "\n    and {}", Count((names.len() - SHOWN) as u64, "more kernel"))?;
            }
            if self.kernels.has_unknown() {
                f.write_str("\n    and perhaps kernels that are unknown")?;
            }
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
            None if self.has_gaps => {
                "without markers, which launches have finished is unknown; the last were:".to_owned()
            }
            None => "every launch has finished; the last were:".to_owned(),
            Some(launch) if candidates == 1 && launch.is_graph => {
                "the first unfinished launch is a graph, whose kernels are the candidates:".to_owned()
            }
            Some(launch) if candidates == 1 => format!("the first unfinished launch is {}:", launch.title()),
            Some(_) if candidates == streams.len() => {
                format!("{candidates} streams have unfinished launches, and the first of each is a candidate:")
            }
            Some(_) => format!("{candidates} launches are candidates, since those of one stream may have overlapped:"),
        }
    }

    /// The same launches as a report shows, for JSON.
    pub(crate) fn to_json(&self) -> Value {
        let launch = |launch: &Launch| {
            json!({ "number": launch.number, "state": launch.progress.as_str(), "graph": launch.is_graph,
                    "kernels": launch.kernels.names(), "grid": launch.grid, "block": launch.block,
                    "stream": launch.stream, "time": launch.timestamp(),
                    "caller": Some(&*launch.caller).filter(|caller| !caller.is_empty()) })
        };
        let excerpt = self.excerpt().into_iter().filter(|launch| launch.progress != Progress::Candidate);
        let mut shown: Vec<&Launch> = excerpt.chain(self.candidates()).collect();
        shown.sort_by_key(|launch| launch.number);
        json!({ "complete": !self.has_gaps, "list": shown.into_iter().map(launch).collect::<Vec<_>>() })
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
        if self.has_gaps && candidates != 0 {
            f.write_str("\nsome launches were not followed, so there may be other candidates")?;
        }
        Ok(())
    }
}

impl Error {
    /// The launch that it comes from, if its trail leaves only one.
    pub(crate) fn culprit(&self) -> Option<&Launch> {
        self.details().trail.as_ref()?.sole_candidate(|launch| self.kind() == ErrorKind::Fault || launch.can_fail)
    }

    /// For an error that has ended its context, and so its launch with it unfinished.
    pub(crate) fn set_trail(&mut self, trail: Option<Arc<Trail>>) {
        self.details_mut().trail = trail;
        self.details_mut().kernel = self.culprit().and_then(Launch::kernel).map(str::to_owned);
    }
}

//! Comparing where the processes of a job stand. In a hang, the one that stands apart is the suspect.

use super::Postmortem;
use super::hosts::{self, Host, Room};
use super::threads::NoAnswer;
use super::whereabouts::Whereabouts;
use crate::model::origin::Origin;
use crate::model::state::State;
use crate::model::trail::Trail;
use crate::render::blame::{Blame, Suspect, is_hardware_fault};
use crate::render::json::Object;
use crate::render::threads::indented;
use crate::render::wording::{Count, Grouped, Span, escaped};
use gpulog_process::clock::unix_nanos;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

/// The names of processes that a group spells out.
const NAMES_SHOWN: usize = 8;
/// The room of each of the first groups in the report of a hang. Later groups get one line, up to [`GROUPS_SHOWN`].
const REPORT_ROOMS: [Room; 3] = [
    Room { frames: 8, others: 3, frames_of_others: 3 },
    Room { frames: 4, others: 1, frames_of_others: 2 },
    Room { frames: 2, others: 1, frames_of_others: 1 },
];
const GROUPS_SHOWN: usize = 8;
/// The room of each of the first [`GROUPS_SHOWN`] groups in a dump.
const DUMP_ROOM: Room = Room { frames: 12, others: 6, frames_of_others: 6 };

/// Where one file's process stands, in few enough bytes to keep for every rank.
#[derive(Clone, Debug)]
pub struct Position {
    path: PathBuf,
    origin: Origin,
    /// A phrase that is the same for those that stand together.
    place: String,
    /// The number of its first unfinished launch, or else of its last.
    launch: Option<u64>,
    /// Whether it runs, and has not failed.
    is_live: bool,
    /// The same phrase without its state.
    bare_place: String,
    host: Host,
}

fn place_by_launches(trail: &Trail) -> Option<(String, u64)> {
    let titles: BTreeSet<String> = Blame::of_trail(trail).suspects.iter().map(Suspect::title).collect();
    let (last, titles) = (trail.launches.last()?, Vec::from_iter(titles).join(" and "));
    Some(match trail.candidates().next() {
        Some(first) => (format!("in {titles}"), first.number),
        None if trail.has_gaps => (format!("at or after its last launch, {}", last.title()), last.number),
        None => (format!("not in a kernel; its last was {}", last.title()), last.number),
    })
}

impl Position {
    /// By its first error, its launches, the last messages of its warps or its marks, whichever it has first.
    pub fn of(log: &Postmortem, whereabouts: Option<&Whereabouts>) -> Position {
        let (launches, launch) = super::trail(log).and_then(place_by_launches).unzip();
        let error = super::stopping_error(log).map(|error| match (error.file().zip(error.line()), error.kernel()) {
            _ if is_hardware_fault(error) => "stopped by a hardware error".to_owned(),
            (Some((file, line)), _) => format!("failed at {}:{line}", escaped(file)),
            (None, Some(kernel)) => format!("faulted in `{}`", escaped(kernel)),
            (None, None) => format!("failed: {}", escaped(error.text())),
        });
        let marked = || log.last_kernels().first().map(|kernel| format!("last in `{}`", escaped(kernel)));
        let place = error.or(launches).or_else(|| whereabouts?.summary()).or_else(marked);
        let bare_place = place.unwrap_or_else(|| "with no sign of a kernel".to_owned());
        Position {
            path: log.path().to_owned(),
            origin: log.origin().clone(),
            place: format!("{bare_place} ({})", log.state().as_str()),
            launch,
            is_live: log.state() == State::Running && super::stopping_error(log).is_none(),
            bare_place,
            host: Host::of(log),
        }
    }

    /// If its process has just given no stacks, it says `why`, and has the stack of the last launch instead.
    #[must_use]
    pub fn unless_unanswered(self, log: &Postmortem, why: Option<&NoAnswer>) -> Position {
        match why {
            Some(why) if self.is_live => {
                Position { host: Host::unanswered(log, why.to_string(), unix_nanos()), ..self }
            }
            _ => self,
        }
    }
}

/// The files in groups that stand together, smallest first. `Display` gives the report, with no last newline.
#[derive(Debug)]
pub struct Comparison<'a> {
    positions: &'a [Position],
    groups: Vec<Vec<usize>>,
}

/// As in `0-2, 4, 6-7`, for sorted numbers.
fn ranges(ranges: impl Iterator<Item = (u32, u32)>) -> Vec<String> {
    ranges.map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") }).collect()
}

fn listed(mut names: Vec<String>) -> String {
    if names.len() > NAMES_SHOWN {
        names.splice(NAMES_SHOWN.., ["…".to_owned()]);
    }
    names.join(", ")
}

impl<'a> Comparison<'a> {
    /// Of these files.
    pub fn of(positions: &'a [Position]) -> Comparison<'a> {
        let mut groups = BTreeMap::<(&str, String), Vec<usize>>::new();
        for (index, one) in positions.iter().enumerate() {
            groups.entry((&one.place, one.host.place())).or_default().push(index);
        }
        let mut groups: Vec<Vec<usize>> = groups.into_values().collect();
        // Of ranks in one collective, the one that has made fewer launches is the odd one.
        groups
            .iter_mut()
            .for_each(|group| group.sort_by_key(|&index| (positions[index].launch, positions[index].origin.rank)));
        groups.sort_by_key(|group| {
            let first = &positions[group[0]];
            (group.len(), first.host.is_in_kernel(), first.launch)
        });
        Comparison { positions, groups }
    }

    /// Each group's indices among the positions.
    pub fn groups(&self) -> &[Vec<usize>] {
        &self.groups
    }

    fn ranks(&self, indices: impl IntoIterator<Item = usize>) -> Vec<u32> {
        let ranks: BTreeSet<u32> = indices.into_iter().filter_map(|index| self.positions[index].origin.rank).collect();
        ranks.into_iter().collect()
    }

    /// The ranges of ranks below the highest for which there is no file.
    fn missing(&self) -> Vec<(u32, u32)> {
        let ranks = self.ranks(0..self.positions.len());
        let starts = [0].into_iter().chain(ranks.iter().map(|rank| rank.saturating_add(1)));
        starts.zip(&ranks).filter(|&(start, &next)| start < next).map(|(start, next)| (start, next - 1)).collect()
    }

    fn names(&self, group: &[usize]) -> String {
        let ranks = self.ranks(group.iter().copied());
        if ranks.len() == group.len() {
            let runs = ranks.chunk_by(|one, next| one + 1 == *next).map(|run| (run[0], run[run.len() - 1]));
            return format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, listed(ranges(runs)));
        }
        let name = |&index: &usize| {
            let Origin { host, pid, rank, device, .. } = &self.positions[index].origin;
            let process = rank.map_or_else(|| format!("{}:{pid}", escaped(host)), |rank| format!("rank {rank}"));
            process + &device.map_or(String::new(), |ordinal| format!(" GPU {ordinal}"))
        };
        listed(group.iter().map(name).collect())
    }

    /// A group as the subject of a sentence. A rank's number stands alone only for all of that rank's GPUs.
    fn subject(&self, group: &[usize]) -> String {
        let ranks = self.ranks(group.iter().copied());
        let is_of_these = |one: &&Position| one.origin.rank.is_some_and(|rank| ranks.binary_search(&rank).is_ok());
        if ranks.len() == group.len() && self.positions.iter().filter(is_of_these).count() == group.len() {
            let names = self.names(group);
            return match names.rsplit_once(", ") {
                Some((most, last)) if last != "…" => format!("{most} and {last}"),
                _ => names,
            };
        }
        let name = |&index: &usize| {
            let Origin { pid, rank, device, .. } = &self.positions[index].origin;
            let process = rank.map_or_else(|| format!("process {pid}"), |rank| format!("rank {rank}"));
            process + &device.map_or(String::new(), |ordinal| format!(" on GPU {ordinal}"))
        };
        listed(group.iter().map(name).collect())
    }

    fn other_threads(&self, group: &[usize], room: Room) -> Vec<String> {
        let hosts: Vec<&Host> = group.iter().map(|&index| &self.positions[index].host).collect();
        hosts::other_lines(&hosts, room, |some| self.names(&Vec::from_iter(some.iter().map(|&at| group[at]))))
    }

    /// The threads of the first group, for a report that has shown its launch.
    pub fn other_threads_of_the_first(&self) -> Vec<String> {
        self.groups.first().map(|group| self.other_threads(group, REPORT_ROOMS[0])).unwrap_or_default()
    }

    /// The time for which none of a group had launched anything, when their stacks were taken.
    fn quiet_for(&self, group: &[usize]) -> Option<Span> {
        group.iter().map(|&index| self.positions[index].host.quiet_for).min()?.map(Span)
    }

    fn sentence(&self, group: &[usize], is_stalled: bool) -> String {
        let (first, subject) = (&self.positions[group[0]], self.subject(group));
        let verb = |one: &'static str, several: &'static str| if group.len() == 1 { one } else { several };
        if first.is_live && first.host.is_in_kernel() {
            let verb = if is_stalled { verb("waits", "wait") } else { verb("is", "are") };
            return format!("{subject} {verb} {}", first.bare_place);
        }
        match self.quiet_for(group).filter(|_| first.is_live) {
            Some(time) => format!("{subject} {} launched nothing for {time}", verb("has", "have")),
            None => format!("{subject}: {}", first.place),
        }
    }

    /// The lines of a hang's report. `is_stalled` says whether the position with an index is known to stand still.
    pub fn hang_report(&self, is_stalled: impl Fn(usize) -> bool) -> Vec<String> {
        let mut lines = Vec::new();
        for (number, group) in self.groups.iter().enumerate().take(GROUPS_SHOWN) {
            let sentence = self.sentence(group, group.iter().all(|&index| is_stalled(index)));
            let Some(&room) = REPORT_ROOMS.get(number) else {
                lines.push(sentence);
                continue;
            };
            let (first, last) = (&self.positions[group[0]], &self.positions[group[group.len() - 1]]);
            let stack = first.host.shared_lines(room.frames);
            let ending = if first.host.is_in_kernel() && !stack.is_empty() { ", launched from" } else { "" };
            lines.push(sentence + ending);
            lines.extend(indented(stack));
            if first.launch != last.launch {
                lines.extend(self.launches(group).map(|launches| format!("  {launches}")));
            }
            lines.extend(indented(self.other_threads(group, room)));
        }
        if self.groups.len() > GROUPS_SHOWN {
            lines.push(format!("and {}", Count((self.groups.len() - GROUPS_SHOWN) as u64, "more group")));
        }
        lines
    }

    /// How many launches a group has made, and which of it have made the fewest.
    fn launches(&self, group: &[usize]) -> Option<String> {
        let (least, most) = (self.positions[group[0]].launch?, self.positions[group[group.len() - 1]].launch?);
        if least == most {
            return Some(format!("at launch #{}", Grouped(least)));
        }
        let behind = group.partition_point(|&index| self.positions[index].launch == Some(least));
        Some(format!("at launches #{} ({}) to #{}", Grouped(least), self.names(&group[..behind]), Grouped(most)))
    }

    /// What a dump has under a group's line.
    fn stacks(&self, group: &[usize]) -> Vec<String> {
        let host = &self.positions[group[0]].host;
        let stack = host.shared_lines(DUMP_ROOM.frames);
        let heading = match self.quiet_for(group) {
            _ if stack.is_empty() => None,
            Some(time) if !host.is_in_kernel() => Some(format!("the main thread, {time} after the last launch:")),
            None if !host.is_in_kernel() => Some("the main thread:".to_owned()),
            _ => Some("launched from".to_owned()),
        };
        heading.into_iter().chain(indented(stack)).chain(self.other_threads(group, DUMP_ROOM)).collect()
    }

    /// Appends the `ranks` event.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        let member = |&index: &usize| {
            let Position { path, origin, launch, .. } = &self.positions[index];
            json!({ "path": path.to_string_lossy(), "rank": origin.rank, "host": origin.host, "pid": origin.pid,
                    "device": origin.device, "launch": launch })
        };
        let group = |group: &Vec<usize>| {
            let first = &self.positions[group[0]];
            json!({ "place": first.place, "stack": first.host.shared_lines(DUMP_ROOM.frames),
                    "files": group.iter().map(member).collect::<Vec<_>>() })
        };
        Object::event("ranks", out)
            .field("groups", self.groups.iter().map(group).collect::<Vec<_>>())
            .field("missing", self.missing())
            .end();
    }
}

impl fmt::Display for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (files, places) = (Count(self.positions.len() as u64, "log"), Count(self.groups.len() as u64, "place"));
        write!(f, "{files} in {places}{}:", if self.groups.len() > 1 { ", the rarest first" } else { "" })?;
        for (number, group) in self.groups.iter().enumerate() {
            write!(f, "\n  {}: {}", self.names(group), self.positions[group[0]].place)?;
            self.launches(group).iter().try_for_each(|launches| write!(f, ", {launches}"))?;
            if number < GROUPS_SHOWN {
                self.stacks(group).iter().try_for_each(|line| write!(f, "\n    {line}"))?;
            }
        }
        match self.missing() {
            missing if missing.is_empty() => Ok(()),
            missing => write!(f, "\n  no log was found for rank {}", listed(ranges(missing.into_iter()))),
        }
    }
}

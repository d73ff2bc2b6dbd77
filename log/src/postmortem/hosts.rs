//! The host's side of where a process stands: what has launched its unfinished kernel, and where its threads are.

use super::{Body, Postmortem};
use crate::model::stack::Stack;
use crate::model::threads::Snapshot;
use crate::model::trail::Trail;
use crate::render::blame::Blame;
use crate::render::stack;
use crate::render::threads::{self, Kind, Standing, indented, stack_lines};
use crate::render::wording::{Count, escaped};
use crate::ring::trail::last_launch;
use std::collections::BTreeMap;
use std::time::Duration;

/// How much of a group's stacks is shown.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    /// The frames of the stack that the group shares.
    pub frames: usize,
    /// The other threads and workers, and the frames of each.
    pub others: usize,
    pub frames_of_others: usize,
}

/// See the module.
#[derive(Clone, Debug, Default)]
pub(super) struct Host {
    is_in_kernel: bool,
    /// The stack of its unfinished launches, if they have one in common.
    launched_from: Option<Stack>,
    /// How long before its stacks were taken it made its last launch.
    pub quiet_for: Option<Duration>,
    standings: Vec<Standing>,
    /// Why threads or workers are missing.
    missing: Option<String>,
}

fn last_launch_time(trail: &Trail) -> Option<u64> {
    trail.launches.last().map(|launch| launch.time)
}

/// The stacks of a file's threads, unless its process has launched again since they were taken.
pub fn current_snapshot(log: &Postmortem) -> Option<Snapshot> {
    let launched_at = super::trail(log).and_then(last_launch_time);
    super::snapshot(log).filter(|snapshot| launched_at.is_none_or(|time| time <= snapshot.time))
}

impl Host {
    fn without_threads(log: &Postmortem, now: Option<u64>) -> Host {
        let Some(trail) = super::trail(log) else { return Host::default() };
        let quiet_for = now.zip(last_launch_time(trail)).and_then(|(now, launched)| now.checked_sub(launched));
        Host {
            is_in_kernel: trail.candidates().next().is_some(),
            launched_from: Blame::of_trail(trail).stack().cloned(),
            quiet_for: quiet_for.map(Duration::from_nanos),
            ..Host::default()
        }
    }

    /// An error says where its process stands, so one that has failed gets no stacks.
    pub fn of(log: &Postmortem) -> Host {
        if super::stopping_error(log).is_some() {
            return Host::default();
        }
        let Some(snapshot) = current_snapshot(log) else { return Host::without_threads(log, None) };
        let host = Host::without_threads(log, Some(snapshot.time));
        Host { standings: threads::standings(&snapshot), missing: snapshot.missing, ..host }
    }

    /// For a process that has not answered a request for its stacks, which was made at the time `now`.
    pub fn unanswered(log: &Postmortem, why: String, now: u64) -> Host {
        let host = Host::without_threads(log, Some(now));
        let last_launch = || {
            let Body::Ring(ring) = &log.body else { return None };
            last_launch::stack_of(super::trail(log)?.launches.last()?, ring.trail.as_ref()?)
        };
        let standing = Standing::unanswered(why, if host.is_in_kernel { None } else { last_launch() });
        Host { standings: vec![standing], ..host }
    }

    fn main(&self) -> Option<&Standing> {
        self.standings.first().filter(|first| first.kind == Kind::Main)
    }

    /// It is the same for processes that belong in one group.
    ///
    /// That is only the unfinished launch, or else the main thread. Any other thread may be caught in the midst of its
    /// usual work, and would then make an innocent rank the odd one.
    pub fn place(&self) -> String {
        if self.is_in_kernel {
            self.launched_from.as_ref().map(stack::identity).unwrap_or_default()
        } else {
            self.main().map(|main| main.place.clone()).unwrap_or_default()
        }
    }

    pub fn is_in_kernel(&self) -> bool {
        self.is_in_kernel
    }

    /// The stack that [`place`](Self::place) stands for.
    pub fn shared_lines(&self, frames: usize) -> Vec<String> {
        if self.is_in_kernel {
            self.launched_from.as_ref().map(|stack| stack_lines(stack, frames)).unwrap_or_default()
        } else {
            self.main().map(|main| main.lines(frames)).unwrap_or_default()
        }
    }
}

/// The threads and workers of one group, beside its shared stack. Each place comes once, and the rarest of a kind first.
///
/// `name` names some of `group`, by their indices there.
pub(super) fn other_lines(group: &[&Host], room: Room, name: impl Fn(&[usize]) -> String) -> Vec<String> {
    let mut places = BTreeMap::<(Kind, &str), (&Standing, Vec<usize>)>::new();
    for (index, host) in group.iter().enumerate() {
        let shared = host.place();
        let is_shown_above = |one: &Standing| one.kind == Kind::Main && one.place == shared && !shared.is_empty();
        let is_wanted = |one: &&Standing| !is_shown_above(one) && (host.is_in_kernel || one.kind != Kind::Main);
        for standing in host.standings.iter().filter(is_wanted) {
            let (_, members) = places.entry((standing.kind, &standing.place)).or_insert((standing, Vec::new()));
            if members.last() != Some(&index) {
                members.push(index);
            }
        }
    }
    let mut places = Vec::from_iter(places.into_values());
    places.sort_by_key(|(standing, members)| (members.len(), standing.kind));

    let mut lines = Vec::new();
    for (standing, members) in places.iter().take(room.others) {
        let whose = if members.len() == group.len() { String::new() } else { format!("in {}, ", name(members)) };
        let stack = standing.lines(room.frames_of_others);
        lines.push(format!("{whose}{}{}", standing.title, if stack.is_empty() { "" } else { ":" }));
        lines.extend(indented(stack));
    }
    if places.len() > room.others {
        lines.push(format!("and threads at {}", Count((places.len() - room.others) as u64, "more place")));
    }
    if let Some((index, why)) = group.iter().enumerate().find_map(|(index, host)| Some((index, host.missing.as_ref()?)))
    {
        let whose = if group.len() == 1 { String::new() } else { format!("{}: ", name(&[index])) };
        lines.push(format!("({whose}{})", escaped(why)));
    }
    lines
}

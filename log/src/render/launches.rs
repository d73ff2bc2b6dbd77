//! How a trail reads: the launches that did not finish, with their calls, the launches before them, and freed memory.

use super::blame::{Blame, Cause, Suspect};
use super::calls::{add_arguments, add_operator, add_stack, stack_lines};
use super::layout::{Growth, Layout, UNLIMITED};
use super::wording::{Coords, Count, Grouped, escaped, timestamp};
use crate::model::graph::Node;
use crate::model::memory::Allocation;
use crate::model::trail::{Basis, Launch, MAX_DETAILS, Progress, Trail};
use std::fmt;

/// The lines that a short report spends on naming candidates.
const CANDIDATE_LINES: usize = 10;
/// The launches that are shown before a lone candidate, or with none. Each of several gets one.
pub(super) const BEFORE: usize = 4;

const UNSEEN_NODES: &str = "gpulog can't see which of its nodes was running, or for which operator";

const EARLIER_LAUNCHES: Growth = [0, 0, 1, 1, 1];
/// The kernels of a graph whose nodes were not followed are all that is known of the cause.
const GRAPH_KERNELS: Growth = [4, 9, 9, 9, 9];
/// Where a graph was launched says less than where its node was captured.
const GRAPH_STACK: Growth = [0, 0, 1, 1, 4];
const FREEING_STACK: Growth = [1, 1, 4, 4, 8];

/// One trail's part of a report.
struct Section<'a, 'b> {
    blame: &'b Blame<'a>,
    layout: &'b mut Layout<'a>,
    /// Whether the report leaves nothing out.
    is_full: bool,
    around: Around,
}

/// What the rest of a report says of PyTorch's operators.
#[derive(Clone, Copy, Default)]
pub(super) struct Around {
    /// Whether it has named the one operator of all candidates.
    pub(super) names_operator: bool,
    /// The lines that it spends on that, or on suggesting `--operators`.
    pub(super) lines: usize,
}

fn size(grid: [u32; 3], block: [u32; 3]) -> String {
    if grid == [0; 3] { String::new() } else { format!(", grid {}, block {}", Coords(grid), Coords(block)) }
}

fn launch_line(launch: &Launch, has_time: bool) -> String {
    let arrow = if launch.progress == Progress::Candidate { '>' } else { ' ' };
    let name = match launch.traits.is_foreign {
        true => format!("{} in another context", launch.title()),
        false => format!("#{} {}", Grouped(launch.number), launch.title()),
    };
    let time = if has_time { format!(", at {}", timestamp(launch.time)) } else { String::new() };
    format!("{arrow} {name}{}, stream {}{time}", size(launch.grid, launch.block), launch.stream)
}

fn node_line(node: &Node, nodes: u32) -> String {
    let (number, nodes) = (Grouped(node.number.into()), Grouped(nodes.into()));
    format!("> node {number} of {nodes}: {}{}", node.title(), size(node.grid, node.block))
}

fn kernel_lines(graph: &Launch, most: usize) -> Vec<String> {
    let (names, has_unknown) = (graph.kernels.names(), graph.kernels.has_unknown());
    let named = |count: usize| names[..count].iter().map(|name| format!("with `{}`", escaped(name)));
    let unknown = has_unknown.then(|| "and perhaps kernels that are unknown".to_owned());
    if names.len() + usize::from(has_unknown) <= most {
        return named(names.len()).chain(unknown).collect();
    }
    let rest = match most - 1 {
        0 => format!("with {}", Count(names.len() as u64, "kernel")),
        shown => format!("and {}", Count((names.len() - shown) as u64, "more kernel")),
    };
    named(most - 1).chain([rest + &unknown.map_or(String::new(), |words| format!(", {words}"))]).collect()
}

impl Trail {
    /// The last `count` launches that have finished in a stream, oldest first.
    pub(super) fn last_finished(&self, stream: u32, count: usize) -> Vec<&Launch> {
        let is_wanted = |launch: &&Launch| launch.stream == stream && launch.progress == Progress::Finished;
        let mut last: Vec<&Launch> = self.launches.iter().rev().filter(is_wanted).take(count).collect();
        last.reverse();
        last
    }

    /// The launches that are shown when there is no candidate.
    pub(super) fn last_launches(&self) -> &[Launch] {
        &self.launches[self.launches.len().saturating_sub(BEFORE)..]
    }

    /// When the candidates were last seen unfinished, if the streams may have moved since.
    pub(super) fn seen_at(&self) -> Option<u64> {
        match self.basis {
            Basis::SeenAt(time) if self.candidates().next().is_some() => Some(time),
            _ => None,
        }
    }

    /// Its candidates in about `room` lines, or with [`UNLIMITED`] all that is known. There is no last newline.
    pub fn report(&self, room: usize) -> String {
        let mut layout = Layout::default();
        add(&Blame::of_trail(self), &mut layout, room == UNLIMITED, Around::default());
        layout.fit(room)
    }
}

/// The suspects of each launch.
fn by_launch<'a, 'b>(suspects: &'b [Suspect<'a>]) -> Vec<&'b [Suspect<'a>]> {
    suspects.chunk_by(|one, next| one.launch.number == next.launch.number).collect()
}

fn headline_of_none(trail: &Trail) -> &'static str {
    match trail.basis {
        _ if trail.launches.is_empty() => "no launch is known",
        Basis::CoreDump => "only the core dump can name the kernel; the last were:",
        _ if trail.has_gaps => "without markers, which launches have finished is unknown; the last were:",
        _ => "every launch has finished; the last were:",
    }
}

fn headline_of_one(blame: &Blame) -> String {
    let (first, nodes) = (blame.suspects[0], blame.suspects.len() as u64 + blame.unlisted);
    if blame.trail.basis == Basis::CoreDump {
        return format!("the core dump names {}:", if nodes == 1 { first.title() } else { first.launch.title() });
    }
    let is_among_others = blame.cause == Cause::Assertion && blame.trail.candidates().count() > 1;
    let which =
        if is_among_others { "the only candidate that can print or assert" } else { "the first unfinished launch" };
    match first.node {
        Some(_) if nodes > 1 => format!("{which} is a graph, in which {} nodes are candidates:", Grouped(nodes)),
        Some(node) => format!("{which} is a graph, at its node {}:", node.title()),
        None if first.launch.is_graph() => format!("{which} is a graph, whose kernels are the candidates:"),
        None => format!("{which} is {}:", first.title()),
    }
}

fn headline_of_several(blame: &Blame, count: usize) -> String {
    if blame.kernel().is_some() {
        let line = match (blame.caller(), blame.stack()) {
            (Some(_), _) => " from one line",
            // A program with no debug information has no lines.
            (None, Some(_)) => " from one place",
            (None, None) => "",
        };
        return format!("{count} launches are candidates, all of {}{line}:", blame.suspects[0].title());
    }
    let mut streams: Vec<u32> = blame.suspects.iter().map(|suspect| suspect.launch.stream).collect();
    streams.sort_unstable();
    streams.dedup();
    if blame.cause == Cause::Assertion && count < blame.trail.candidates().count() {
        format!("{count} candidates can print or assert:")
    } else if count == streams.len() {
        format!("{count} streams have unfinished launches, and the first of each is a candidate:")
    } else if blame.trail.basis == Basis::Unseen {
        format!("gpulog did not see how far the GPU had come, so {count} launches are candidates:")
    } else {
        format!("{count} launches are candidates, since those of one stream may have overlapped:")
    }
}

fn headline(blame: &Blame) -> String {
    match by_launch(&blame.suspects).len() {
        0 => headline_of_none(blame.trail).to_owned(),
        _ if blame.trail.hardware_error().is_some() => {
            "the GPU has a hardware error, so no launch is blamed; these had not finished:".to_owned()
        }
        1 => headline_of_one(blame),
        count => headline_of_several(blame, count),
    }
}

impl<'a> Section<'a, '_> {
    /// The first suspects, as many as there is room to name.
    fn shown(&self) -> Vec<Suspect<'a>> {
        if self.is_full {
            let launches = by_launch(&self.blame.suspects).into_iter().take(MAX_DETAILS);
            return launches.flatten().copied().collect();
        }
        let (mut lines, mut last) = (0, None);
        let fits = |suspect: &&Suspect| {
            let is_new_launch = last.replace(suspect.launch.number) != Some(suspect.launch.number);
            lines += usize::from(is_new_launch) + usize::from(suspect.node.is_some());
            lines += usize::from(is_new_launch && suspect.launch.traits.launches_others);
            lines + self.around.lines <= CANDIDATE_LINES
        };
        self.blame.suspects.iter().take_while(fits).copied().collect()
    }

    fn add_earlier_launches(&mut self, stream: u32, count: usize) {
        let (trail, has_time) = (self.blame.trail, self.is_full);
        self.layout.flexible(0, EARLIER_LAUNCHES, move |most| {
            trail.last_finished(stream, count.min(most)).iter().map(|launch| launch_line(launch, has_time)).collect()
        });
    }

    fn add_call(&mut self, suspect: Suspect<'a>, indent: usize, has_own_stack: bool) {
        if let Some(call) = suspect.call.filter(|_| !self.around.names_operator) {
            add_operator(self.layout, indent, call);
        }
        suspect.call.into_iter().for_each(|call| add_arguments(self.layout, indent, call));
        match suspect.stack() {
            Some(stack) if has_own_stack => {
                let heading = if suspect.node.is_some() { "captured from" } else { "launched from" };
                add_stack(self.layout, indent, heading, stack);
            }
            None if suspect.node.is_none() => {
                let lines = suspect.launch.caller.lines().map(|line| format!("launched from {}", escaped(line)));
                self.layout.flexible(indent, [1; _], move |most| lines.clone().take(most).collect());
            }
            _ => {}
        }
    }

    /// `suspects` are those of one launch.
    fn add_candidate(&mut self, suspects: &[Suspect<'a>], line_end: &str, has_own_stack: bool) {
        let (trail, launch) = (self.blame.trail, suspects[0].launch);
        self.layout.always(0, launch_line(launch, self.is_full) + line_end);
        let nodes = trail.nodes_of(launch).filter(|_| suspects[0].node.is_some());
        if launch.is_graph() && nodes.is_none() {
            self.layout.flexible(4, GRAPH_KERNELS, |most| kernel_lines(launch, most));
            if suspects[0].operator().is_some() {
                self.layout.flexible(4, [1; _], |_| vec![UNSEEN_NODES.to_owned()]);
            }
        }
        if launch.traits.launches_others {
            self.layout.always(4, "or a kernel that it has launched from the device");
        }
        let Some(graph) = nodes else { return self.add_call(suspects[0], 4, has_own_stack) };
        for &suspect in suspects {
            suspect.node.into_iter().for_each(|node| self.layout.always(2, node_line(node, graph.nodes)));
            self.add_call(suspect, 6, has_own_stack);
        }
        if let Some(stack) = trail.call_of(launch).and_then(|call| call.stack.as_ref()) {
            self.layout.flexible(4, GRAPH_STACK, |most| stack_lines("launched from", stack, most));
        }
    }

    fn add_candidates(&mut self, shown: &[Suspect<'a>]) {
        let (blame, mut launches) = (self.blame, by_launch(shown));
        launches.sort_by_key(|suspects| (suspects[0].launch.stream, suspects[0].launch.number));
        let queued = blame.trail.launches.iter().filter(|launch| launch.progress == Progress::Queued).count();
        let mut queued = (queued != 0).then(|| format!("and {} queued behind", Grouped(queued as u64)));
        let is_alone = blame.trail.candidates().count() == 1;
        let line_end = queued.take_if(|_| is_alone).map_or(String::new(), |words| format!(", {words}"));
        let shared_stack = blame.stack().filter(|_| shown.len() > 1);

        let mut stream = None;
        for suspects in launches {
            let launch = suspects[0].launch;
            if stream.replace(launch.stream) != Some(launch.stream) {
                self.add_earlier_launches(launch.stream, if is_alone { BEFORE } else { 1 });
            }
            self.add_candidate(suspects, &line_end, shared_stack.is_none());
        }
        let hidden = (blame.suspects.len() - shown.len()) as u64 + blame.unlisted;
        if hidden != 0 {
            self.layout.always(2, format!("and {}", Count(hidden, "more candidate")));
        }
        if let Some(stack) = shared_stack {
            let heading = if shown[0].node.is_some() { "each captured from" } else { "each launched from" };
            add_stack(self.layout, 2, heading, stack);
        }
        if let Some(words) = queued {
            self.layout.flexible(2, [0, 0, 1, 1, 1], move |_| vec![words.clone()]);
        }
    }

    /// The stacks of the memory that the fault has hit, and of that which an argument has missed or outlived.
    fn add_memory(&mut self, shown: &[Suspect<'a>]) {
        let hit = self.blame.xid().and_then(|xid| xid.access.as_ref()?.pointee.allocation());
        let arguments = shown.iter().filter_map(|suspect| suspect.call?.arguments.as_ref()).flatten();
        let pointers = arguments.flat_map(|argument| &argument.pointers);
        let missed = pointers.filter(|pointer| pointer.pointee.is_suspect());
        let mut told: Vec<&Allocation> = Vec::new();
        for allocation in hit.into_iter().chain(missed.filter_map(|pointer| pointer.pointee.allocation())) {
            if told.contains(&allocation) {
                continue;
            }
            told.push(allocation);
            // Several would crowd out the launch's own stack.
            let freeing = if told.len() == 1 { FREEING_STACK } else { [0, 0, 0, 1, 1] };
            let stacks = [("freed", &allocation.freed_at, freeing), ("allocated", &allocation.allocated_at, [0; _])];
            for (done, stack, growth) in stacks {
                let heading = format!("the memory at {:#x} was {done} from", allocation.address);
                if let Some(stack) = stack {
                    self.layout.flexible(0, growth, move |most| stack_lines(&heading, stack, most));
                }
            }
        }
    }
}

/// Adds a trail's lines to a report. `is_full` says that the report will leave nothing out.
pub(super) fn add<'a>(blame: &Blame<'a>, layout: &mut Layout<'a>, is_full: bool, around: Around) {
    let (trail, mut section) = (blame.trail, Section { blame, layout, is_full, around });
    section.layout.always(0, headline(blame));
    let shown = section.shown();
    if shown.is_empty() {
        trail.last_launches().iter().for_each(|launch| section.layout.always(0, launch_line(launch, is_full)));
    } else {
        section.add_candidates(&shown);
    }
    if let Some(time) = trail.seen_at() {
        section.layout.always(2, format!("as last seen at {}", timestamp(time)));
    }
    if trail.has_gaps && !shown.is_empty() {
        section.layout.always(0, "some launches were not followed, so there may be other candidates");
    }
    section.add_memory(&shown);
}

/// All that is known, with no last newline.
impl fmt::Display for Trail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.report(UNLIMITED))
    }
}

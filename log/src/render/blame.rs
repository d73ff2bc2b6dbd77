//! What a trail says of the cause of an error or a hang. Reports, verdicts, JSON and exports all ask here, so they agree.

use super::stack;
use super::symbols::readable;
use super::wording::escaped;
use crate::model::arguments::Argument;
use crate::model::call::Call;
use crate::model::error::{Error, ErrorExt, ErrorKind};
use crate::model::graph::{GraphProgress, Node, NodeKind};
use crate::model::kernel_log::Xid;
use crate::model::message::MessageExt;
use crate::model::operator::Operator;
use crate::model::stack::Stack;
use crate::model::trail::{Kernels, Launch, Operation, Trail};
use gpulog_protocol::record::Warp;
use std::sync::Arc;

/// The driver's names for the faults that only the hardware can cause.
const HARDWARE_FAULTS: [&str; 2] = ["CUDA_ERROR_ECC_UNCORRECTABLE", "CUDA_ERROR_NVLINK_UNCORRECTABLE"];
/// The most blocks of a cluster, on any GPU.
const MAX_CLUSTER_BLOCKS: u32 = 16;

impl Kernels {
    /// The known ones, demangled and cut.
    pub fn names(&self) -> &[String] {
        self.names
            .get_or_init(|| self.symbols.split_terminator('\n').filter(|line| !line.is_empty()).map(readable).collect())
    }
}

fn kernel_title(name: Option<&str>) -> String {
    name.map_or_else(|| "an unknown kernel".to_owned(), |name| format!("`{}`", escaped(name)))
}

impl Launch {
    /// Its kernel, if it is a kernel's and that is known.
    pub fn kernel(&self) -> Option<&str> {
        self.kernels.names().first().filter(|_| !self.is_graph()).map(String::as_str)
    }

    /// What it runs, as a sentence names it.
    pub fn title(&self) -> String {
        match self.traits.operation {
            Operation::Kernel => kernel_title(self.kernel()),
            Operation::Graph => "a graph".to_owned(),
            Operation::Copy => "a copy".to_owned(),
            Operation::Memset => "a memset".to_owned(),
        }
    }
}

impl Node {
    /// Its kernel, if it runs one and that is known.
    pub fn kernel(&self) -> Option<String> {
        (self.kind == NodeKind::Kernel && !self.symbol.is_empty()).then(|| readable(&self.symbol))
    }

    /// What it runs, as a sentence names it.
    pub fn title(&self) -> String {
        match self.kind {
            NodeKind::Kernel => kernel_title(self.kernel().as_deref()),
            NodeKind::Copy => "a copy".to_owned(),
            NodeKind::Memset => "a memset".to_owned(),
            NodeKind::Other => "a node of another kind".to_owned(),
        }
    }
}

impl Trail {
    /// The call that made a launch, if that is known.
    pub fn call_of(&self, launch: &Launch) -> Option<&Call> {
        self.details.get(&launch.number).map(|details| &details.call)
    }

    /// The nodes at which a graph's launch stands, if they are known.
    pub fn nodes_of(&self, launch: &Launch) -> Option<&GraphProgress> {
        self.details.get(&launch.number)?.graph.as_ref()
    }

    /// Whether its nodes show that a graph's launch has ended or has not begun, though its stream does not show that.
    fn is_ruled_out(&self, launch: &Launch) -> bool {
        self.nodes_of(launch).is_some_and(|graph| graph.candidates.is_empty() && graph.unlisted == 0)
    }

    /// The user's line that made a launch, as `file:line`.
    pub fn caller_of(&self, launch: &Launch) -> Option<String> {
        // Files from before there were stacks have only this text.
        let noted = || Some(launch.caller.to_string()).filter(|text| !text.is_empty());
        self.call_of(launch).and_then(caller).or_else(noted)
    }

    /// What is wrong with the GPU itself, by the kernel log.
    pub(super) fn hardware_error(&self) -> Option<&str> {
        self.xid.as_ref()?.hardware_error.as_deref()
    }
}

/// The user's line that made a call, as `file:line`.
pub fn caller(call: &Call) -> Option<String> {
    stack::caller_line(call.stack.as_ref()?)
}

/// A candidate, or a node at which a candidate's graph stands.
#[derive(Clone, Copy, Debug)]
pub struct Suspect<'a> {
    /// The candidate.
    pub launch: &'a Launch,
    /// The node, if the candidate is a graph whose nodes were followed.
    pub node: Option<&'a Node>,
    /// The call that captured the node, or else that made the launch.
    pub call: Option<&'a Call>,
}

impl<'a> Suspect<'a> {
    /// Its kernel, if it is one and that is known.
    pub fn kernel(&self) -> Option<String> {
        self.node.map_or_else(|| self.launch.kernel().map(str::to_owned), Node::kernel)
    }

    /// What it runs, as a sentence names it.
    pub fn title(&self) -> String {
        self.node.map_or_else(|| self.launch.title(), Node::title)
    }

    pub(super) fn is_transfer(&self) -> bool {
        self.node.map_or(self.launch.is_transfer(), |node| matches!(node.kind, NodeKind::Copy | NodeKind::Memset))
    }

    pub(super) fn stack(&self) -> Option<&'a Stack> {
        self.call?.stack.as_ref()
    }

    pub(super) fn operator(&self) -> Option<&'a Operator> {
        self.call?.operator.as_ref()
    }

    /// Whether its size allows for this warp. A node's grid proves nothing, since the device may have changed it.
    fn may_have(&self, warp: Warp) -> bool {
        let block = self.node.map_or(self.launch.block, |node| node.block);
        let is_whole_graph = self.launch.is_graph() && self.node.is_none();
        if self.launch.traits.launches_others || is_whole_graph || block.contains(&0) {
            return true;
        }
        // A launch with blocks of one thread may leave their size to the kernel, and count its grid in clusters.
        let is_size_given = block != [1; 3];
        let scale = if is_size_given { 1 } else { MAX_CLUSTER_BLOCKS };
        let is_in_grid = (0..3).all(|axis| warp.block[axis] / scale < self.launch.grid[axis]);
        (!is_size_given || block[..2] == warp.block_dim) && (self.node.is_some() || is_in_grid)
    }
}

/// What is looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// A fault or a hang, which any launch can have.
    Any,
    /// A failed assertion, which only a kernel that calls gpulog's writer can have.
    Assertion,
}

/// The launches and nodes of which one may be the cause.
#[derive(Debug)]
pub struct Blame<'a> {
    pub(super) trail: &'a Trail,
    pub(super) cause: Cause,
    /// Oldest first, and the nodes of one launch together.
    pub(crate) suspects: Vec<Suspect<'a>>,
    /// The nodes that may be the cause too, and that their graphs have no room to list.
    pub(super) unlisted: u64,
    /// Whether the cause is certainly among the suspects.
    is_complete: bool,
}

/// The value that all of `values` have.
fn common<T: PartialEq>(mut values: impl Iterator<Item = Option<T>>) -> Option<T> {
    let first = values.next()??;
    values.all(|other| other.as_ref() == Some(&first)).then_some(first)
}

impl<'a> Blame<'a> {
    /// For a hang, or whatever else has stopped the launches.
    pub fn of_trail(trail: &'a Trail) -> Blame<'a> {
        Blame::new(trail, Cause::Any, None)
    }

    /// `None` if the error has no trail.
    pub fn of_error(error: &'a Error) -> Option<Blame<'a>> {
        let trail = error.details().trail.as_deref()?;
        if error.kind() == ErrorKind::Fault {
            let blame = Blame::of_trail(trail);
            return Some(Blame { is_complete: blame.is_complete && !is_hardware_fault(error), ..blame });
        }
        let warp = error.details().message.as_ref().map(|message| message.head().header.warp);
        let blame = Blame::new(trail, Cause::Assertion, warp);
        if blame.suspects.is_empty() {
            // The kernel has failed in a way that its launch did not show, so the trail proves nothing.
            return Some(Blame { is_complete: false, ..Blame::of_trail(trail) });
        }
        Some(blame)
    }

    /// `failed` is a warp of the cause, if one is known.
    fn new(trail: &'a Trail, cause: Cause, failed: Option<Warp>) -> Blame<'a> {
        let (mut suspects, mut unlisted) = (Vec::new(), 0);
        let mut launches: Vec<&Launch> =
            trail.candidates().filter(|launch| cause == Cause::Any || launch.traits.can_fail).collect();
        if !launches.iter().all(|launch| trail.is_ruled_out(launch)) {
            launches.retain(|launch| !trail.is_ruled_out(launch));
        }
        for launch in launches {
            let graph = trail.nodes_of(launch);
            let nodes = graph.iter().flat_map(|graph| &graph.candidates);
            let nodes: Vec<&Node> = nodes.filter(|node| cause == Cause::Any || node.can_fail).collect();
            if nodes.is_empty() {
                suspects.push(Suspect { launch, node: None, call: trail.call_of(launch) });
                continue;
            }
            suspects.extend(nodes.into_iter().map(|node| Suspect { launch, node: Some(node), call: Some(&node.call) }));
            unlisted += graph.map_or(0, |graph| u64::from(graph.unlisted));
        }
        if let Some(warp) = failed.filter(|&warp| suspects.iter().any(|suspect| suspect.may_have(warp))) {
            suspects.retain(|suspect| suspect.may_have(warp));
        }
        let is_complete = !trail.has_gaps && unlisted == 0 && trail.hardware_error().is_none();
        Blame { trail, cause, suspects, unlisted, is_complete }
    }

    /// The launch or node that is certainly the cause, unless it has launched the cause from the device.
    pub fn culprit(&self) -> Option<Suspect<'a>> {
        match self.suspects[..] {
            [only] if self.is_complete => Some(only),
            _ => None,
        }
    }

    /// `None` if the cause may be something else.
    pub fn all_suspects(&self) -> Option<&[Suspect<'a>]> {
        self.is_complete.then_some(&self.suspects)
    }

    /// The kernel that is certainly the cause. Which of its launches that was need not be known.
    pub fn kernel(&self) -> Option<String> {
        let own_kernel = |suspect: &Suspect| suspect.kernel().filter(|_| !suspect.launch.traits.launches_others);
        common(self.suspects.iter().map(own_kernel)).filter(|_| self.is_complete)
    }

    /// The stack that has certainly launched or captured the cause.
    pub fn stack(&self) -> Option<&'a Stack> {
        let stack = common(self.suspects.iter().map(Suspect::stack)).filter(|_| self.is_complete)?;
        // Stacks that are lost look alike.
        (self.suspects.len() == 1 || !stack.frames.is_empty()).then_some(stack)
    }

    /// The user's line that has certainly launched or captured the cause, as `file:line`.
    pub fn caller(&self) -> Option<String> {
        let line = |suspect: &Suspect| match suspect.node {
            Some(node) => caller(&node.call),
            None => self.trail.caller_of(suspect.launch),
        };
        common(self.suspects.iter().map(line)).filter(|_| self.is_complete)
    }

    /// The PyTorch operator that has certainly launched or captured the cause. One call may make several launches.
    pub fn operator(&self) -> Option<&'a Operator> {
        let operators = || self.suspects.iter().map(Suspect::operator);
        let with_bad_value = operators().filter(|operator| operator.is_some_and(|one| one.bad_value.is_some()));
        common(with_bad_value).or_else(|| common(operators()).filter(|_| self.is_complete))
    }

    /// The arguments of the culprit.
    pub fn arguments(&self) -> Option<&'a [Argument]> {
        self.culprit()?.call?.arguments.as_deref()
    }

    /// What the kernel log says.
    pub fn xid(&self) -> Option<&'a Xid> {
        self.trail.xid.as_ref()
    }
}

/// Whether it is a fault of the GPU itself, by the kernel log or the driver's words. No kernel is to blame then.
pub fn is_hardware_fault(error: &Error) -> bool {
    let is_logged = error.details().trail.as_deref().and_then(Trail::hardware_error).is_some();
    error.kind() == ErrorKind::Fault && (is_logged || HARDWARE_FAULTS.iter().any(|name| error.text().contains(name)))
}

impl Error {
    /// For an error that has ended its context, and so its launch with it unfinished.
    pub(crate) fn set_trail(&mut self, trail: Option<Arc<Trail>>) {
        self.details_mut().trail = trail;
        self.details_mut().kernel = Blame::of_error(self).and_then(|blame| blame.kernel());
    }
}

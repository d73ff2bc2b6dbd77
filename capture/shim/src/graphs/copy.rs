//! The copy of a program's graph that has the markers, and that the driver is given in its place.

use super::ring::GraphRing;
use super::survey::Survey;
use foldhash::HashMap;
use gpulog_cuda::nodes::EdgeData;
use gpulog_cuda::params::NodeKind;
use gpulog_cuda::{Error, Graph, GraphNode, Opaque, OwnedGraph, Status};
use gpulog_trail::graphs::{Plan, Spacing};
use std::ptr::{null_mut, with_exposed_provenance_mut};

/// How a graph's markers are to be added.
#[derive(Clone, Copy)]
pub struct Marking<'a> {
    pub ring: &'a GraphRing,
    pub slot: u32,
    pub plan: &'a Plan,
    /// Whether the executable graph runs each node at that node's own priority.
    pub uses_priorities: bool,
}

pub struct MarkedCopy {
    graph: OwnedGraph<'static>,
    /// The address of each node of the copy, by that of the program's node.
    twins: HashMap<usize, usize>,
    /// The address of each marker, with that of the program's node in front of it.
    markers: Vec<(usize, usize)>,
}

/// Adds the markers to a graph, whose `twins` stand for the nodes of `survey`. `markers` gets each one that was added,
/// even after an error, with the address of the program's node in front of it.
///
/// # Safety
/// The graph must be the caller's to change.
unsafe fn add_markers<'a>(
    graph: Graph<'a>,
    twins: &HashMap<usize, GraphNode<'a>>,
    (survey, members): (&Survey, &[usize]),
    marking: Marking<'_>,
    markers: &mut Vec<(GraphNode<'a>, usize)>,
) -> Status {
    let kernels = marking.ring.kernels().ok_or(Error::NOT_FOUND)?;
    let _current = kernels.enter()?;
    let program_node = |member: usize| survey.nodes[members[member]].addr;
    let node = |member: usize| twins.get(&program_node(member)).copied().ok_or(Error::NOT_FOUND);
    let is_kernel = |member: usize| survey.nodes[members[member]].kind == Some(NodeKind::KERNEL);
    // The edge between a marker and a node. The node keeps its ordinary edges, so it never starts sooner.
    let edge_beside = |member: usize, programmatic: EdgeData| -> Result<EdgeData, Error> {
        let is_programmatic =
            kernels.spacing == Spacing::Tight && is_kernel(member) && !node(member)?.is_cooperative()?;
        Ok(if is_programmatic { programmatic } else { EdgeData::default() })
    };
    // A marker of a lower priority than its neighbours would make them wait for other streams' kernels.
    let match_priority = |marker: GraphNode<'_>, member: usize| {
        match if marking.uses_priorities && is_kernel(member) { node(member)?.priority()? } else { 0 } {
            0 => Ok(()),
            // SAFETY: the node is gpulog's own.
            priority => unsafe { marker.set_priority(priority) },
        }
    };

    let mut last_nodes = Vec::new();
    for marker in &marking.plan.markers {
        let edge_in = if marker.starts_early { EdgeData::PROGRAMMATIC_AT_START } else { EdgeData::PROGRAMMATIC };
        // SAFETY: the caller may change the graph, and the slot is this executable graph's.
        let added = unsafe {
            let added = kernels.add_marker(graph, marking.slot, marker)?;
            markers.push((added, program_node(marker.after)));
            graph.add_edge(node(marker.after)?, added, edge_beside(marker.after, edge_in)?)?;
            for &waiter in &marker.waiters {
                graph.add_edge(added, node(waiter)?, edge_beside(waiter, EdgeData::PROGRAMMATIC)?)?;
            }
            added
        };
        if marker.waiters.is_empty() {
            last_nodes.push(added);
        }
        match_priority(added, marker.after)?;
    }
    for &exit in &marking.plan.exits {
        last_nodes.push(node(exit)?);
    }
    // SAFETY: the caller may change the graph, and the slot is this executable graph's.
    let end = unsafe { kernels.add_end(graph, &last_nodes, marking.slot) }?;
    markers.push((end, program_node(marking.plan.last)));
    match_priority(end, marking.plan.last)
}

/// Gives the program's node that the driver means by a node of a graph with markers.
pub type OriginalOf<'a> = &'a dyn Fn(Opaque) -> Opaque;

/// Calls `work` with a graph that is `original` with markers, if there can be one. That is a copy. Only if the driver
/// refuses that is it the original itself, for the time of the call.
pub fn with_markers<R>(
    original: Graph<'_>,
    survey: &Survey,
    members: &[usize],
    marking: Marking<'_>,
    work: impl FnOnce(Graph<'_>, OriginalOf<'_>) -> R,
) -> Option<R> {
    if let Ok(copy) = MarkedCopy::new(original, survey, members, marking) {
        return Some(work(copy.graph(), &|node| copy.original_of(node)));
    }
    // A graph with memory nodes can't lose a node again.
    if !survey.can_be_copied {
        return None;
    }
    let nodes = original.nodes().ok()?.into_iter().map(|node| (node.addr(), node)).collect();
    let mut markers = Vec::new();
    // SAFETY: the program has passed its graph to this call, and CUDA lets no other thread use it meanwhile.
    let added = unsafe { add_markers(original, &nodes, (survey, members), marking, &mut markers) };
    let original_of = |node: Opaque| {
        let found = markers.iter().find(|(marker, _)| marker.addr() == node.addr());
        found.map_or(node, |&(_, in_front)| with_exposed_provenance_mut(in_front))
    };
    let result = added.ok().map(|()| work(original, &original_of));
    for (marker, _) in markers {
        // SAFETY: the node is gpulog's own, and this was its last handle.
        let _ = unsafe { marker.destroy() };
    }
    result
}

impl MarkedCopy {
    /// `members` has, for each node that the plan knows, the index of the node in `survey` that stands for it.
    pub fn new(original: Graph<'_>, survey: &Survey, members: &[usize], marking: Marking<'_>) -> Result<Self, Error> {
        let graph = original.try_clone()?;
        let (twins, mut markers) = (twins_of(original, graph.as_graph())?, Vec::new());
        // SAFETY: the copy is gpulog's own.
        unsafe { add_markers(graph.as_graph(), &twins, (survey, members), marking, &mut markers) }?;
        let markers = markers.into_iter().map(|(marker, in_front)| (marker.addr(), in_front)).collect();
        let twins = twins.into_iter().map(|(node, twin)| (node, twin.addr())).collect();
        Ok(MarkedCopy { graph, twins, markers })
    }

    pub fn graph(&self) -> Graph<'_> {
        self.graph.as_graph()
    }

    /// The copy's node for one of the program's. A handle of any other graph stays as it is, for the driver to refuse.
    pub fn twin_of(&self, node: Opaque) -> Opaque {
        self.twins.get(&node.addr()).map_or(node, |&twin| with_exposed_provenance_mut(twin))
    }

    /// The reverse. A marker stands for the node in front of it.
    fn original_of(&self, node: Opaque) -> Opaque {
        let pairs = self.twins.iter().map(|(&original, &twin)| (twin, original));
        let found = pairs.chain(self.markers.iter().copied()).find(|&(twin, _)| twin == node.addr());
        found.map_or(null_mut(), |(_, original)| with_exposed_provenance_mut(original))
    }

    /// The program has destroyed this node, and the driver may use its address again.
    pub fn forget_node(&mut self, node: Opaque) {
        self.twins.remove(&node.addr());
    }
}

/// The node of `copy` for each address of a node of `original`, with those of child graphs.
fn twins_of<'a>(original: Graph<'_>, copy: Graph<'a>) -> Result<HashMap<usize, GraphNode<'a>>, Error> {
    let (mut twins, mut pairs) = (HashMap::default(), original.twins_in(copy)?);
    while let Some((node, twin)) = pairs.pop() {
        if node.kind()? == NodeKind::CHILD_GRAPH {
            pairs.extend(node.child_graph()?.twins_by_order(twin.child_graph()?).ok_or(Error::NOT_FOUND)?);
        }
        twins.insert(node.addr(), twin);
    }
    Ok(twins)
}

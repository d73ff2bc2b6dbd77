//! Asking the driver what a graph holds. It answers only for a graph, which the program may destroy as soon as it has
//! made an executable graph of it.

use super::origins::Origins;
use super::work::NodeWork;
use crate::attacher::Attacher;
use crate::kernels::Target;
use foldhash::HashMap;
use gpulog_cuda::nodes::EdgeData;
use gpulog_cuda::params::NodeKind;
use gpulog_cuda::{Context, Graph, GraphNode};
use gpulog_log::ring::trail::graph_layout::Activity;
use gpulog_trail::graphs::{Awaits, Edge, Shape};
use std::ptr::with_exposed_provenance_mut;

/// The surveyed graph itself, or one within a child graph node or a conditional node.
pub struct Level {
    /// The indices of its nodes in the survey.
    pub members: std::ops::Range<usize>,
    /// `None` if the driver does not give its edges.
    pub shape: Option<Shape>,
    /// The member of the first level that it lies within; `None` for the first level itself.
    pub within: Option<usize>,
}

pub struct Node {
    /// The address of the program's handle.
    pub addr: usize,
    /// `None` if the driver does not say.
    pub kind: Option<NodeKind>,
    pub work: NodeWork,
    /// The indices of the levels within it.
    pub inner: Vec<usize>,
    /// Whether the device may change its parameters, so that the host does not know them.
    pub is_device_updatable: bool,
}

/// A graph's nodes in the driver's order, followed by those of the graphs within it.
pub struct Survey {
    pub nodes: Vec<Node>,
    /// There is at least one.
    pub levels: Vec<Level>,
    /// The addresses of the contexts of its kernels.
    pub contexts: Vec<usize>,
    /// Whether a copy with further nodes is known to do the same.
    pub can_be_copied: bool,
}

fn shape_of(nodes: &[GraphNode<'_>]) -> Option<Shape> {
    let index_of: HashMap<usize, usize> = nodes.iter().map(|node| node.addr()).zip(0..).collect();
    let edges_into = |node: &GraphNode<'_>| {
        let dependencies = node.dependencies().ok()?.into_iter();
        dependencies
            .map(|dependency| {
                let awaits = match dependency.data {
                    data if data == EdgeData::default() => Awaits::End,
                    data if data.is_programmatic() => Awaits::Trigger,
                    _ => Awaits::Start,
                };
                Some(Edge { from: *index_of.get(&dependency.on.addr())?, awaits })
            })
            .collect()
    };
    nodes.iter().map(edges_into).collect::<Option<_>>().map(Shape)
}

impl Survey {
    /// Attaches the modules of the graph's kernels too.
    pub fn of(graph: Graph<'_>, origins: &Origins, attacher: &Attacher) -> Survey {
        let mut survey = Survey { nodes: Vec::new(), levels: Vec::new(), contexts: Vec::new(), can_be_copied: true };
        // The graph of each level. The list grows while it is worked through.
        let mut graphs = vec![(graph, None)];
        while let Some(&(graph, within)) = graphs.get(survey.levels.len()) {
            let (start, listed) = (survey.nodes.len(), graph.nodes().ok());
            for &handle in listed.iter().flatten() {
                let (mut node, inner) = survey.examine(graph, handle, origins, attacher);
                node.inner = (graphs.len()..).take(inner.len()).collect();
                graphs.extend(inner.into_iter().map(|graph| (graph, within.or(Some(survey.nodes.len())))));
                survey.nodes.push(node);
            }
            if listed.is_none() {
                survey.can_be_copied = false;
                survey.nodes.push(Node::new(graph.addr(), NodeWork::unknown()));
            }
            let shape = listed.and_then(|nodes| shape_of(&nodes));
            survey.levels.push(Level { members: start..survey.nodes.len(), shape, within });
        }
        survey
    }

    /// Returns the graphs within the node too.
    fn examine<'a>(
        &mut self,
        graph: Graph<'a>,
        handle: GraphNode<'a>,
        origins: &Origins,
        attacher: &Attacher,
    ) -> (Node, Vec<Graph<'a>>) {
        let (kind, origin) = (handle.kind(), origins.of(graph, handle).unwrap_or_default());
        let (mut node, mut inner) = (Node::new(handle.addr(), NodeWork::default()), Vec::new());
        node.kind = kind.ok();
        match kind {
            Ok(NodeKind::KERNEL) if let Ok(params) = handle.kernel_params() => {
                let kernel = attacher.attach(Target::of_reported_node(&params));
                self.can_be_copied &= kernel.as_ref().is_none_or(|kernel| !kernel.launches_others);
                self.note_context(params.context.non_null().map_or_else(Context::current_addr, Context::addr));
                // A scan of `--nans` reads only what the program has just used. It gets no marker, and no blame.
                if kernel.as_ref().is_none_or(|kernel| kernel.symbol.as_bytes() != gpulog_nans::KERNEL.to_bytes()) {
                    // SAFETY: the driver has just given these arguments for that kernel.
                    node.work = unsafe { NodeWork::kernel(kernel, &params.call) }.made_by(&origin);
                }
                if handle.is_device_updatable() {
                    (node.is_device_updatable, node.work.arguments, self.can_be_copied) = (true, None, false);
                }
            }
            Ok(NodeKind::COPY) => node.work = NodeWork::copy(handle.copy_params().ok().as_ref()).made_by(&origin),
            Ok(NodeKind::MEMSET) => {
                node.work = NodeWork::memset(handle.memset_params().ok().as_ref()).made_by(&origin);
            }
            Ok(NodeKind::CHILD_GRAPH) if let Ok(child) = handle.child_graph() => inner.push(child),
            Ok(NodeKind::CONDITIONAL) if !origin.inner.is_empty() => {
                // SAFETY: the call that made this node gave these bodies, which last as long as the node does.
                inner.extend(
                    origin.inner.iter().map(|&body| unsafe { Graph::from_raw(with_exposed_provenance_mut(body)) }),
                );
            }
            Ok(kind) if kind.is_copy_batch() => node.work = NodeWork::of(Activity::Copy),
            Ok(kind) if kind.only_waits() => node.work = NodeWork::of(Activity::Wait),
            Ok(NodeKind::MEMORY_OPERATIONS) => node.work = NodeWork::of(Activity::Other),
            Ok(kind) if kind.runs_no_kernel() => {}
            _ => (node.work, self.can_be_copied) = (NodeWork::unknown(), false),
        }
        self.can_be_copied &= kind.is_ok_and(NodeKind::can_be_cloned);
        (node, inner)
    }

    fn note_context(&mut self, addr: usize) {
        if !self.contexts.contains(&addr) {
            self.contexts.push(addr);
        }
    }

    /// Whether the graph itself has one exit node, so that its edges alone decide how an update pairs its nodes.
    pub fn has_one_exit(&self) -> bool {
        self.levels[0].shape.as_ref().is_some_and(Shape::has_one_exit)
    }

    /// For an update of one of its levels from the graph of `new`: each node of that level and of those within it, with
    /// the node of `new` that takes its place. `None` if the graphs don't match.
    pub fn pair_with(&self, level: usize, new: &Survey) -> Option<Vec<(usize, usize)>> {
        let (mut levels, mut pairs) = (vec![(level, 0)], Vec::new());
        while let Some((level, new_level)) = levels.pop() {
            let (level, new_level) = (&self.levels[level], &new.levels[new_level]);
            let partners = level.shape.as_ref()?.pair_with(new_level.shape.as_ref()?)?;
            for (index, partner) in level.members.clone().zip(partners) {
                let partner = new_level.members.start + partner;
                let (inner, new_inner) = (&self.nodes[index].inner, &new.nodes[partner].inner);
                if inner.len() != new_inner.len() {
                    return None;
                }
                levels.extend(inner.iter().copied().zip(new_inner.iter().copied()));
                pairs.push((index, partner));
            }
        }
        Some(pairs)
    }
}

impl Node {
    fn new(addr: usize, work: NodeWork) -> Node {
        Node { addr, kind: None, work, inner: Vec::new(), is_device_updatable: false }
    }
}

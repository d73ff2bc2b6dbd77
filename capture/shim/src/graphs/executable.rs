//! An executable graph: making it from a copy with markers, and keeping that up through updates and launches.

use super::copy::{MarkedCopy, Marking, OriginalOf, with_markers};
use super::nodes::Nodes;
use super::ring::GraphRing;
use super::survey::{Node, Survey};
use gpulog_cuda::nodes::UpdateResult;
use gpulog_cuda::{Graph, Opaque, OwnedGraph, Status};
use gpulog_log::ring::trail::graph_layout::{Activity, MAX_NODES, Turn};
use gpulog_trail::graphs::{Plan, Role};
use std::ffi::c_uint;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::Arc;

/// The flags of an instantiation that a copy is known to follow. A graph that the device may launch is not among them,
/// since the host could not count its launches.
const AUTO_FREE_ON_LAUNCH: u64 = 1;
const UPLOAD: u64 = 2;
const USE_NODE_PRIORITY: u64 = 8;

/// A slot in a ring file, which is given back when this is dropped.
struct HeldSlot {
    ring: Arc<GraphRing>,
    /// That of the next launch.
    turn: Turn,
    /// Whether the graph may have run without `turn` counting that.
    has_lost_count: bool,
}

impl Drop for HeldSlot {
    fn drop(&mut self) {
        if !self.has_lost_count {
            self.ring.writer.free_slot(self.turn);
        }
    }
}

/// What an executable graph has that was made from a copy.
struct Marked {
    slot: HeldSlot,
    plan: Plan,
    uses_priorities: bool,
    /// The address of the program's graph, by whose nodes the program names those of the executable graph.
    source: usize,
    /// The driver knows the nodes only by this copy's. It goes when the program's graph does, with its user objects.
    copy: Option<MarkedCopy>,
}

impl Marked {
    fn marking<'a>(&'a self, plan: &'a Plan) -> Marking<'a> {
        Marking { ring: &self.slot.ring, slot: self.slot.turn.slot, plan, uses_priorities: self.uses_priorities }
    }

    fn drop_copy(&mut self) {
        let copy = self.copy.take();
        if self.slot.ring.has_ended() {
            // The driver may have destroyed it with its context.
            std::mem::forget(copy);
        }
    }
}

impl Drop for Marked {
    fn drop(&mut self) {
        self.drop_copy();
    }
}

/// `None` if the graph can't have markers, or needs none.
fn plan_for(survey: &Survey, ring: &GraphRing) -> Option<Plan> {
    if !survey.can_be_copied || survey.nodes.len() > MAX_NODES {
        return None;
    }
    let role = |node: &Node| match node.work.activity {
        Some(Activity::Kernel) => Role::Kernel,
        None if node.inner.is_empty() => Role::Idle,
        _ => Role::Other,
    };
    let first = &survey.levels[0];
    let nodes = &survey.nodes[first.members.clone()];
    let roles: Vec<Role> = nodes.iter().map(role).collect();
    let mut plan = Plan::new(first.shape.as_ref()?, &roles, ring.kernels()?.spacing)?;
    for marker in &mut plan.markers {
        marker.starts_early = waits_for_no_kernel(&nodes[marker.after]);
    }
    Some(plan)
}

/// That is known only of PyTorch's own kernels. Any other may wait for a kernel that needs a marker's room on the GPU.
fn waits_for_no_kernel(node: &Node) -> bool {
    node.work.kernel.as_ref().is_some_and(|kernel| kernel.symbol.starts_with("_ZN2at6native"))
}

/// The indices of the first level's nodes.
fn in_own_order(survey: &Survey) -> Vec<usize> {
    survey.levels[0].members.clone().collect()
}

/// Makes the program's call that updates an executable graph, from the given graph. If the driver refuses that, the
/// given function makes its result speak of the program's graph.
pub type Update<'a> = &'a mut dyn FnMut(Graph<'_>, &dyn Fn(&mut UpdateResult)) -> Status;

pub struct Executable {
    pub nodes: Nodes,
    marked: Option<Marked>,
}

impl Executable {
    pub fn unchanged(survey: Survey) -> Executable {
        Executable { nodes: Nodes::new(survey, &[]), marked: None }
    }

    /// Has `instantiate` make an executable graph of a copy with markers. If there can be no such copy, or the driver
    /// refuses it, the survey comes back.
    pub fn marked(
        graph: Graph<'_>,
        survey: Survey,
        flags: u64,
        ring_of: impl FnOnce(usize) -> Option<Arc<GraphRing>>,
        instantiate: impl FnOnce(Graph<'_>) -> bool,
    ) -> Result<Executable, Survey> {
        let try_copy = || {
            let (&[context], 0) = (&survey.contexts[..], flags & !(AUTO_FREE_ON_LAUNCH | UPLOAD | USE_NODE_PRIORITY))
            else {
                return None;
            };
            let ring = ring_of(context)?;
            let plan = plan_for(&survey, &ring)?;
            let slot = HeldSlot { turn: ring.writer.take_slot()?, ring, has_lost_count: false };
            let uses_priorities = flags & USE_NODE_PRIORITY != 0;
            let mut marked = Marked { slot, plan, uses_priorities, source: graph.addr(), copy: None };
            let copy = MarkedCopy::new(graph, &survey, &in_own_order(&survey), marked.marking(&marked.plan)).ok()?;
            instantiate(marked.copy.insert(copy).graph()).then_some(marked)
        };
        match try_copy() {
            Some(marked) => Ok(Executable { nodes: Nodes::new(survey, &marked.plan.windows), marked: Some(marked) }),
            None => Err(survey),
        }
    }

    /// Whether its markers store in the ring of a context that has ended.
    pub fn has_ended(&self) -> bool {
        self.marked.as_ref().is_some_and(|marked| marked.slot.ring.has_ended())
    }

    /// The handle by which the driver knows a node of the program's graph.
    pub fn drivers_node(&self, node: Opaque) -> Opaque {
        self.marked.as_ref().and_then(|marked| marked.copy.as_ref()).map_or(node, |copy| copy.twin_of(node))
    }

    pub fn note_graph_destroyed(&mut self, graph: Opaque) {
        if let Some(marked) = self.marked.as_mut().filter(|marked| marked.source == graph.addr()) {
            marked.drop_copy();
        }
    }

    pub fn note_node_destroyed(&mut self, node: Opaque) {
        if let Some(copy) = self.marked.as_mut().and_then(|marked| marked.copy.as_mut()) {
            copy.forget_node(node);
        }
    }

    /// Updates it from `graph`, of which `new` is the survey.
    pub fn update(&mut self, graph: Graph<'_>, new: Survey, update: Update<'_>) -> Status {
        let Some(marked) = &mut self.marked else {
            update(graph, &|_| {})?;
            match self.nodes.pair_with(&new).filter(|_| new.has_one_exit()) {
                Some(pairs) => self.nodes.update(new, &pairs),
                None => self.nodes = Nodes::unpaired(new, &[]),
            }
            return Ok(());
        };
        if let Some(pairs) = self.nodes.pair_with(&new) {
            // The first level's pairs come first, in the order of the first graph's nodes.
            let members: Vec<usize> = pairs.iter().take(marked.plan.windows.len()).map(|pair| pair.1).collect();
            let of_changed_kind = self.nodes.of_changed_kind(&new, &pairs);
            let status = with_markers(graph, &new, &members, marked.marking(&marked.plan), |graph, original_of| {
                update(graph, &|result| correct(result, original_of, &of_changed_kind))
            });
            status.unwrap_or_else(|| refuse(update, UpdateResult::OTHER_ERROR, &of_changed_kind))?;
            self.nodes.update(new, &pairs);
            return Ok(());
        }
        // The driver is expected to refuse this graph, and gets one of the same form so that it names the same nodes.
        let has_as_many_nodes = new.levels[0].members.len() == marked.plan.windows.len();
        let plan = plan_for(&new, &marked.slot.ring).filter(|_| has_as_many_nodes);
        let status = plan.as_ref().and_then(|plan| {
            with_markers(graph, &new, &in_own_order(&new), marked.marking(plan), |graph, original_of| {
                update(graph, &|result| correct(result, original_of, &[]))
            })
        });
        status.unwrap_or_else(|| refuse(update, UpdateResult::TOPOLOGY_CHANGED, &[]))?;
        if let Some(plan) = plan {
            self.nodes = Nodes::unpaired(new, &plan.windows);
            marked.plan = plan;
        }
        Ok(())
    }

    /// Before a launch's call. `launch` is its entry and its number in the trail of `ring`.
    pub fn begin_launch(&mut self, noted: Option<(&GraphRing, (u64, u64))>) {
        let slot = self.marked.as_mut().map(|marked| &mut marked.slot);
        if let Some((ring, launch)) = noted {
            let is_usable = |slot: &&&mut HeldSlot| std::ptr::eq(&*slot.ring, ring) && !slot.has_lost_count;
            self.nodes.note_launch(&ring.writer, launch, slot.as_ref().filter(is_usable).map(|slot| slot.turn));
        }
        if let Some(slot) = slot {
            slot.turn.earlier = slot.turn.earlier.wrapping_add(1);
        }
    }

    /// The launch that was begun is not going to run.
    pub fn cancel_launch(&mut self) {
        if let Some(Marked { slot, .. }) = &mut self.marked {
            slot.turn.earlier = slot.turn.earlier.wrapping_sub(1);
        }
    }

    /// The driver has taken a launch that is in no trail. If it was captured, it may run any number of times.
    pub fn lose_count(&mut self) {
        if let Some(Marked { slot, .. }) = &mut self.marked {
            slot.has_lost_count = true;
        }
    }
}

/// Makes the result of a refused update speak of the program's graph. A node of a changed kind also changes its
/// markers' edges, which the driver may find first.
fn correct(result: &mut UpdateResult, original_of: OriginalOf<'_>, of_changed_kind: &[usize]) {
    (result.node, result.from_node) = (original_of(result.node), original_of(result.from_node));
    if let Some(&first) = of_changed_kind.first() {
        (result.reason, result.from_node) = (UpdateResult::NODE_TYPE_CHANGED, null_mut());
        if !of_changed_kind.contains(&result.node.addr()) {
            result.node = with_exposed_provenance_mut(first);
        }
    }
}

/// With no markers, the update has to fail: the driver could pair the program's nodes with markers. It refuses an empty
/// graph, after which a program instantiates its graph anew.
fn refuse(update: Update<'_>, reason: c_uint, of_changed_kind: &[usize]) -> Status {
    update(OwnedGraph::empty()?.as_graph(), &|result| {
        result.reason = reason;
        correct(result, &|_| null_mut(), of_changed_kind);
    })
}

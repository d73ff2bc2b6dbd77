//! Where the nodes of the program's graphs came from, for as long as those graphs exist.

use crate::kernels::Kernel;
use crate::operators;
use foldhash::{HashMap, HashSet};
use gpulog_cuda::{Graph, GraphNode, Opaque};
use gpulog_process::sync::Mutex;
use gpulog_stacks::StackId;
use gpulog_trail::NotedOperator;
use std::sync::Arc;

/// The call that made a node.
#[derive(Clone, Default)]
pub struct Origin {
    pub stack: StackId,
    pub operator: Option<Arc<NotedOperator>>,
    /// The kernel that it gave the node.
    pub kernel: Option<Arc<Kernel>>,
    /// The addresses of the graphs within the node, which end with it. The driver tells a conditional node's bodies
    /// only to the call that makes the node.
    pub inner: Vec<usize>,
}

impl Origin {
    /// This thread's call.
    pub fn here(kernel: Option<Arc<Kernel>>) -> Origin {
        let operator = operators::current().map(Arc::new);
        Origin { stack: gpulog_stacks::capture(), operator, kernel, inner: Vec::new() }
    }
}

#[derive(Default)]
struct Known {
    /// By the node's address, with that of its graph.
    nodes: HashMap<usize, (usize, Origin)>,
    /// The nodes of each graph.
    members: HashMap<usize, HashSet<usize>>,
}

impl Known {
    /// Returns the graphs within the node.
    fn remove_node(&mut self, node: usize) -> Vec<usize> {
        let Some((graph, origin)) = self.nodes.remove(&node) else { return Vec::new() };
        if let Some(members) = self.members.get_mut(&graph) {
            members.remove(&node);
        }
        origin.inner
    }

    fn remove_graphs(&mut self, mut graphs: Vec<usize>) {
        while let Some(graph) = graphs.pop() {
            for node in self.members.remove(&graph).unwrap_or_default() {
                graphs.extend(self.remove_node(node));
            }
        }
    }
}

#[derive(Default)]
pub struct Origins(Mutex<Known>);

impl Origins {
    pub fn add(&self, graph: Graph<'_>, node: GraphNode<'_>, origin: Origin) {
        let mut known = self.0.lock();
        // The driver destroys the graph of a failed capture by itself, and may use its addresses again.
        known.remove_node(node.addr());
        known.members.entry(graph.addr()).or_default().insert(node.addr());
        known.nodes.insert(node.addr(), (graph.addr(), origin));
    }

    pub fn of(&self, graph: Graph<'_>, node: GraphNode<'_>) -> Option<Origin> {
        let known = self.0.lock();
        known.nodes.get(&node.addr()).filter(|(owner, _)| *owner == graph.addr()).map(|(_, origin)| origin.clone())
    }

    /// A call has set a node's parameters. It becomes the node's origin if it has given the node another kernel.
    pub fn note_kernel(&self, node: GraphNode<'_>, new: Origin) {
        match self.0.lock().nodes.get_mut(&node.addr()) {
            Some((_, origin)) if origin.kernel != new.kernel => *origin = new,
            // The operator's tensors may no longer be the node's.
            Some((_, origin)) => origin.operator = new.operator,
            None => {}
        }
    }

    /// A child graph node has taken `given`, or a clone of it.
    pub fn note_child(&self, node: GraphNode<'_>, given: Graph<'_>) {
        let Ok(child) = node.child_graph() else { return };
        if child != given {
            self.note_clone(given, child);
        }
        let mut known = self.0.lock();
        let Some((_, origin)) = known.nodes.get_mut(&node.addr()) else { return };
        let mut replaced = std::mem::replace(&mut origin.inner, vec![child.addr()]);
        replaced.retain(|&graph| graph != child.addr());
        known.remove_graphs(replaced);
    }

    /// The nodes of a new clone have the origins of those that they copy.
    pub fn note_clone(&self, original: Graph<'_>, clone: Graph<'_>) {
        let mut pairs = vec![(original, clone)];
        while let Some((original, clone)) = pairs.pop() {
            self.forget_graph(clone.as_raw());
            for (node, twin) in original.twins_by_order(clone).unwrap_or_default() {
                let Some(mut origin) = self.of(original, node) else { continue };
                if !std::mem::take(&mut origin.inner).is_empty()
                    && let (Ok(child), Ok(twins_child)) = (node.child_graph(), twin.child_graph())
                {
                    origin.inner.push(twins_child.addr());
                    pairs.push((child, twins_child));
                }
                self.add(clone, twin, origin);
            }
        }
    }

    pub fn forget_node(&self, node: Opaque) {
        let mut known = self.0.lock();
        let inner = known.remove_node(node.addr());
        known.remove_graphs(inner);
    }

    pub fn forget_graph(&self, graph: Opaque) {
        self.0.lock().remove_graphs(vec![graph.addr()]);
    }
}

//! The kernels of each executable graph. The driver lists only those of the graph that it was instantiated from, which
//! the program may destroy at once.

use crate::kernels::{Kernel, Target};
use gpulog_cuda::params::NodeKind;
use gpulog_cuda::{Graph, Opaque};
use gpulog_process::sync::Mutex;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// What a call has done to an executable graph.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// It was instantiated or updated from this graph.
    Becomes(Graph<'a>),
    NodeRuns {
        node: Opaque,
        target: Target<'a>,
    },
    NodeIsUnknown(Opaque),
    Destroyed,
}

/// Attaches a function's module, and says what the function is.
pub type Attach<'a> = &'a dyn Fn(Target<'_>) -> Arc<Kernel>;

/// A graph's kernels, each once, in the order of its nodes.
pub type Contents = Arc<[Arc<Kernel>]>;

#[derive(Default)]
struct Executable {
    /// One for each node that runs any.
    nodes: Vec<Arc<Kernel>>,
    /// By the node's handle. After an update the program's handles are those of the first graph, and match none of
    /// these: then a node's former kernel stays listed beside its new one.
    index_of: HashMap<usize, usize>,
    /// Made at the first launch after a change.
    contents: Option<Contents>,
}

impl Executable {
    fn set(&mut self, node: Opaque, kernel: Arc<Kernel>) {
        let index = *self.index_of.entry(node.addr()).or_insert(self.nodes.len());
        match self.nodes.get_mut(index) {
            // The usual call changes only a node's arguments.
            Some(known) if *known == kernel => return,
            Some(known) => *known = kernel,
            None => self.nodes.push(kernel),
        }
        self.contents = None;
    }

    /// Adds the nodes of a graph, and of those within it.
    fn add_nodes(&mut self, graph: Graph<'_>, attach: Attach<'_>) {
        let (mut graphs, unknown) = (vec![graph], Arc::new(Kernel::UNKNOWN));
        while let Some(graph) = graphs.pop() {
            let Ok(nodes) = graph.nodes() else {
                self.set(graph.as_raw(), Arc::clone(&unknown));
                continue;
            };
            for node in nodes {
                match node.kind() {
                    Ok(NodeKind::KERNEL) if let Ok(params) = node.kernel_params() => {
                        self.set(node.as_raw(), attach(Target::of_reported_node(&params)));
                    }
                    Ok(NodeKind::CHILD_GRAPH) if let Ok(child) = node.child_graph() => graphs.push(child),
                    Ok(kind) if kind.runs_no_kernel() => {}
                    _ => self.set(node.as_raw(), Arc::clone(&unknown)),
                }
            }
        }
    }

    fn contents(&mut self) -> Contents {
        let mut seen = HashSet::new();
        let distinct = self.nodes.iter().filter(|kernel| seen.insert(Arc::as_ref(kernel)));
        Arc::clone(self.contents.get_or_insert_with(|| distinct.cloned().collect()))
    }
}

/// By the address of each `CUgraphExec`.
#[derive(Default)]
pub struct Graphs(Mutex<HashMap<usize, Executable>>);

impl Graphs {
    pub fn change(&self, handle: Opaque, change: Change<'_>, attach: Attach<'_>) {
        let set = |node, kernel| {
            if let Some(executable) = self.0.lock().get_mut(&handle.addr()) {
                executable.set(node, kernel);
            }
        };
        match change {
            Change::Becomes(graph) => {
                let mut executable = Executable::default();
                executable.add_nodes(graph, attach);
                self.0.lock().insert(handle.addr(), executable);
            }
            Change::NodeRuns { node, target } => set(node, attach(target)),
            Change::NodeIsUnknown(node) => set(node, Arc::new(Kernel::UNKNOWN)),
            Change::Destroyed => drop(self.0.lock().remove(&handle.addr())),
        }
    }

    /// It is the same allocation until the graph's kernels change. `None` for a graph that was made past the shim.
    pub fn contents(&self, handle: Opaque) -> Option<Contents> {
        self.0.lock().get_mut(&handle.addr()).map(Executable::contents)
    }
}

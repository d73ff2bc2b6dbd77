//! The kernels of each graph that is ready to launch. The driver lists only those of the graph that it was made from,
//! which the program may destroy at once.

use crate::arguments::{KernelNode, Node};
use crate::kernels::Kernel;
use crate::launches::Target;
use gpulog_capture::cuda::{self, Object, SUCCESS};
use gpulog_process::sync::Mutex;
use std::collections::{HashMap, HashSet};
use std::ptr::null_mut;
use std::sync::Arc;

/// What a call has done to such a graph.
#[derive(Clone, Copy)]
pub enum Change {
    /// It was made from this graph, or updated from it.
    Becomes(Object),
    NodeRuns {
        node: Object,
        target: Target,
    },
    NodeIsUnknown(Object),
    Ends,
    Nothing,
}

/// Attaches a function's module, and says what the function is.
pub type Prepare<'a> = &'a dyn Fn(Target) -> Arc<Kernel>;

/// A graph's kernels, each once, in the order of its nodes.
pub type Contents = Arc<[Arc<Kernel>]>;

#[derive(Default)]
struct Ready {
    /// One for each node that runs any.
    nodes: Vec<Arc<Kernel>>,
    /// By the node's handle. After an update the program's handles are those of the first graph, and match none of
    /// these: then a node's former kernel stays listed beside its new one.
    index_of: HashMap<usize, usize>,
    /// Made at the first launch after a change.
    contents: Option<Contents>,
}

impl Ready {
    fn set(&mut self, node: Object, kernel: Arc<Kernel>) {
        let index = *self.index_of.entry(node.addr()).or_insert(self.nodes.len());
        match self.nodes.get_mut(index) {
            // The usual call changes only a node's arguments.
            Some(known) if *known == kernel => return,
            Some(known) => *known = kernel,
            None => self.nodes.push(kernel),
        }
        self.contents = None;
    }

    /// Adds the nodes of a valid graph, and of those within it.
    unsafe fn add_nodes(&mut self, graph: Object, prepare: Prepare<'_>) {
        let (mut graphs, unknown) = (vec![graph], Arc::new(Kernel::UNKNOWN));
        while let Some(graph) = graphs.pop() {
            // SAFETY: the caller's promise.
            let Some(nodes) = (unsafe { nodes_of(graph) }) else {
                self.set(graph, Arc::clone(&unknown));
                continue;
            };
            for node in nodes {
                let (mut kind, mut child, mut kernel) = (Node::CONDITIONAL, null_mut(), KernelNode::default());
                // SAFETY: the driver has just listed the node, and each call writes to a local.
                unsafe {
                    cuda::cuGraphNodeGetType(node, &raw mut kind);
                    match kind {
                        Node::KERNEL
                            if cuda::cuGraphKernelNodeGetParams_v2(node, (&raw mut kernel).cast()) == SUCCESS =>
                        {
                            self.set(node, prepare(kernel.reported_target()));
                        }
                        Node::CHILD_GRAPH if cuda::cuGraphChildGraphNodeGetGraph(node, &raw mut child) == SUCCESS => {
                            graphs.push(child)
                        }
                        _ if Node::runs_no_kernel(kind) => {}
                        _ => self.set(node, Arc::clone(&unknown)),
                    }
                }
            }
        }
    }

    fn contents(&mut self) -> Contents {
        let mut seen = HashSet::new();
        let distinct = self.nodes.iter().filter(|kernel| seen.insert(&***kernel));
        Arc::clone(self.contents.get_or_insert_with(|| distinct.cloned().collect()))
    }
}

unsafe fn nodes_of(graph: Object) -> Option<Vec<Object>> {
    let mut count = 0;
    // SAFETY: the caller's promise, and the list has the length that is given.
    unsafe {
        if cuda::cuGraphGetNodes(graph, null_mut(), &raw mut count) != SUCCESS {
            return None;
        }
        let mut nodes = vec![null_mut(); count];
        (count == 0 || cuda::cuGraphGetNodes(graph, nodes.as_mut_ptr(), &raw mut count) == SUCCESS).then_some(nodes)
    }
}

/// By handle.
#[derive(Default)]
pub struct Graphs(Mutex<HashMap<usize, Ready>>);

impl Graphs {
    /// # Safety
    /// The change's handles must be valid.
    pub unsafe fn change(&self, handle: Object, change: Change, prepare: Prepare<'_>) {
        let (node, kernel) = match change {
            Change::Becomes(graph) => {
                let mut ready = Ready::default();
                // SAFETY: the caller's promise.
                unsafe { ready.add_nodes(graph, prepare) };
                return drop(self.0.lock().insert(handle.addr(), ready));
            }
            Change::NodeRuns { node, target } => (node, prepare(target)),
            Change::NodeIsUnknown(node) => (node, Arc::new(Kernel::UNKNOWN)),
            Change::Ends => return drop(self.0.lock().remove(&handle.addr())),
            Change::Nothing => return,
        };
        self.0.lock().entry(handle.addr()).and_modify(|ready| ready.set(node, kernel));
    }

    /// It is the same allocation until the graph's kernels change. `None` for a graph that was made past the shim.
    pub fn contents(&self, handle: Object) -> Option<Contents> {
        self.0.lock().get_mut(&handle.addr()).map(Ready::contents)
    }
}

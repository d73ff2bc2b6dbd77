//! The module that an operator runs for. In a backward pass that is the module whose forward pass made the node.

use crate::call::{Call, Sequence};
use crate::schema::Kind;
use gpulog_cpython::{Start, learn_model, module_path};
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::Mutex;
use std::sync::Arc;

/// About this many of the latest autograd nodes have a module.
const MAX_NODES: u64 = 128 << 10;

/// The module of a call.
pub struct Module {
    pub path: Arc<str>,
    /// Whether it runs its forward pass within a backward pass.
    pub is_recomputed: bool,
}

/// An autograd node, and the module that made it.
#[derive(Clone)]
struct Node {
    sequence: Sequence,
    module: Option<Arc<str>>,
}

/// Each node takes the slot of an earlier one.
struct Nodes(Mutex<Vec<Option<Node>>>);

impl Default for Nodes {
    fn default() -> Nodes {
        Nodes(Mutex::new(vec![None; MAX_NODES as usize]))
    }
}

static NODES: PerProcess<Nodes> = PerProcess::new();

/// Each thread counts its nodes from zero, so threads start far apart.
fn slot_of(Sequence { thread, number }: Sequence) -> usize {
    (number.wrapping_add(thread.wrapping_mul(0x9e37_79b9)) % MAX_NODES) as usize
}

fn find(nodes: &[Option<Node>], sequence: Sequence) -> Option<&Node> {
    nodes[slot_of(sequence)].as_ref().filter(|node| node.sequence == sequence)
}

/// `call` is the calling thread's innermost, if it is in one.
pub fn module_of(call: Option<&Call>) -> Option<Module> {
    let Some(node) = call.and_then(Call::backward_node) else {
        return Some(Module { path: module_path(Start::Running)?, is_recomputed: false });
    };
    if let Some(path) = module_path(Start::Holder) {
        return Some(Module { path, is_recomputed: true });
    }
    let path = find(&NODES.get_quickly().0.lock(), node.sequence?)?.module.clone()?;
    Some(Module { path, is_recomputed: false })
}

/// A call has ended on this thread, whose next node will have the number `next`. The nodes since its start are its own,
/// except those that calls within it have made.
///
/// Its own number does not say that: a call that makes no node has the number of the next call that does.
pub fn note_nodes(call: &Call, next: u64) {
    let Some(Sequence { thread, number }) = call.sequence.filter(|first| first.number < next) else { return };
    if call.parent.as_ref().is_some_and(|outer| outer.schema.kind == Kind::Operator && outer.sequence.is_some()) {
        // That one takes them all, with one look at the frames.
        return;
    }
    let made = (number.max(next.saturating_sub(MAX_NODES))..next).map(|number| Sequence { thread, number });
    if call.schema.kind == Kind::Region {
        // It may be a reentrant checkpoint, within which no call has made a node or asked for a path.
        learn_model();
    }
    // Before the lock, since it may wait for the GIL.
    let module = module_of(Some(call)).map(|module| module.path);
    let mut nodes = NODES.get_quickly().0.lock();
    for sequence in made {
        if find(&nodes, sequence).is_none() {
            nodes[slot_of(sequence)] = Some(Node { sequence, module: module.clone() });
        }
    }
}

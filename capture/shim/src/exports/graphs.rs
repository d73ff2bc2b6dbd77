//! Calls that build a graph, or change one that is ready to launch.

use super::waits::report_if_failed;
use crate::arguments::{HostNode, KernelNode, Node};
use crate::callbacks;
use crate::graphs::Change;
use crate::kernels::Kernel;
use crate::launches::Target;
use crate::state;
use gpulog_capture::cuda::{Code, Object, SUCCESS};
use std::sync::Arc;

exports! {
    [cuGraphAddKernelNode cuGraphAddKernelNode_v2] (
        node: Object, graph: Object, before: Object, count: usize, kernel: *const KernelNode
    ) => real {
        put_in_graph(KernelNode::target(kernel), real)
    }
    [cuGraphKernelNodeSetParams cuGraphKernelNodeSetParams_v2] (node: Object, kernel: *const KernelNode) => real {
        put_in_graph(KernelNode::target(kernel), real)
    }
    [cuGraphAddNode] (node: Object, graph: Object, before: Object, count: usize, any: *const Node) => (_real, _null, with) {
        put_in_graph(Node::target(any), || Node::wrapped(any, |any| with(node, graph, before, count, any)))
    }
    [cuGraphAddNode_v2; cuGraphAddNode_v3] (
        node: Object, graph: Object, before: Object, edges: Object, count: usize, any: *const Node
    ) => (_real, _null, with) {
        put_in_graph(Node::target(any), || Node::wrapped(any, |any| with(node, graph, before, edges, count, any)))
    }
    [cuGraphNodeSetParams; cuGraphNodeSetParams_v2] (node: Object, any: *const Node) => (_real, _null, with) {
        put_in_graph(Node::target(any), || Node::wrapped(any, |any| with(node, any)))
    }
    [; cuGraphNodeGetParams] (node: Object, any: *mut Node) => real {
        let code = real();
        any.as_mut().filter(|_| code == SUCCESS).into_iter().for_each(Node::unwrap);
        code
    }

    [cuGraphAddHostNode] (
        node: Object, graph: Object, before: Object, count: usize, host: *const HostNode
    ) => (_real, _null, with) {
        HostNode::wrapped(host, |host| with(node, graph, before, count, host))
    }
    [cuGraphHostNodeSetParams] (node: Object, host: *const HostNode) => (_real, _null, with) {
        HostNode::wrapped(host, |host| with(node, host))
    }
    [cuGraphExecHostNodeSetParams] (ready: Object, node: Object, host: *const HostNode) => (_real, _null, with) {
        HostNode::wrapped(host, |host| with(ready, node, host))
    }
    [cuGraphHostNodeGetParams] (node: Object, host: *mut HostNode) => real {
        let code = real();
        if let Some(host) = host.as_mut().filter(|_| code == SUCCESS) {
            host.function = callbacks::unwrap(host.function);
        }
        code
    }

    [cuGraphInstantiateWithFlags cuGraphInstantiateWithParams cuGraphInstantiateWithParams_ptsz] (
        ready: *mut Object, graph: Object, more: usize
    ) => real {
        change_graph(real(), || (*ready, Change::Becomes(graph)))
    }
    [cuGraphInstantiate cuGraphInstantiate_v2] (
        ready: *mut Object, graph: Object, node: Object, log: Object, bytes: usize
    ) => real {
        change_graph(real(), || (*ready, Change::Becomes(graph)))
    }
    [cuGraphExecUpdate] (ready: Object, graph: Object, node: Object, result: Object) => real {
        change_graph(real(), || (ready, Change::Becomes(graph)))
    }
    [cuGraphExecUpdate_v2] (ready: Object, graph: Object, result: Object) => real {
        change_graph(real(), || (ready, Change::Becomes(graph)))
    }
    [cuGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams_v2] (
        ready: Object, node: Object, kernel: *const KernelNode
    ) => real {
        let target = KernelNode::target(kernel);
        change_graph(report_if_failed(real()), || (ready, Change::NodeRuns { node, target }))
    }
    [cuGraphExecNodeSetParams] (ready: Object, node: Object, any: *const Node) => (_real, _null, with) {
        let code = report_if_failed(Node::wrapped(any, |any| with(ready, node, any)));
        change_graph(code, || match (*any).kind {
            Node::KERNEL => (ready, Change::NodeRuns { node, target: Node::target(any) }),
            Node::CHILD_GRAPH => (ready, Change::NodeIsUnknown(node)),
            _ => (ready, Change::Nothing),
        })
    }
    [cuGraphExecChildGraphNodeSetParams] (ready: Object, node: Object, graph: Object) => real {
        change_graph(real(), || (ready, Change::NodeIsUnknown(node)))
    }
    [cuGraphExecDestroy] (ready: Object) => real {
        // First, since another thread may get its handle before the driver has returned here.
        change_graph(SUCCESS, || (ready, Change::Ends));
        real()
    }
}

/// Attaches a function's module now, since the driver can't list the nodes within a conditional one later.
unsafe fn put_in_graph(target: Target, real: impl FnOnce() -> Code) -> Code {
    // SAFETY: the caller's promise that the call gives these handles to the driver.
    state::with(|state| unsafe { state.launches.prepare(target, &state.loads, &state.contexts) });
    report_if_failed(real())
}

/// Lists a graph's new kernels, and attaches their modules. `change` is called only if `code` is a success.
unsafe fn change_graph(code: Code, change: impl FnOnce() -> (Object, Change)) -> Code {
    if code == SUCCESS {
        // SAFETY: the driver has just taken the same handles, and gives only valid ones for a graph's nodes.
        state::with(|state| unsafe {
            let prepare = |target| state.launches.prepare(target, &state.loads, &state.contexts);
            let (ready, change) = change();
            state.follower.graphs.change(ready, change, &|target| prepare(target).unwrap_or(Arc::new(Kernel::UNKNOWN)));
        });
    }
    code
}

//! Calls that build a graph, or make or change an executable graph.

use super::waits::report_if_failed;
use crate::callbacks::{self, with_wrapped_host_node, with_wrapped_node};
use crate::graphs::Change;
use crate::kernels::{Kernel, Target};
use crate::state;
use gpulog_cuda::params::{HostNodeParams, KernelNodeParams, NodeKind, NodeParams};
use gpulog_cuda::{Graph, Opaque, Status};
use std::sync::Arc;

exports! {
    [cuGraphAddKernelNode cuGraphAddKernelNode_v2] (
        node: Opaque, graph: Graph, before: Opaque, count: usize, params: *const KernelNodeParams
    ) => real {
        put_in_graph(Target::of_given_node(params), real)
    }
    [cuGraphKernelNodeSetParams cuGraphKernelNodeSetParams_v2] (node: Opaque, params: *const KernelNodeParams) => real {
        put_in_graph(Target::of_given_node(params), real)
    }
    [cuGraphAddNode] (
        node: Opaque, graph: Graph, before: Opaque, count: usize, params: *mut NodeParams
    ) => (_real, _default, real_with) {
        let add = |params| real_with(node, graph, before, count, params);
        put_in_graph(target_of(params.as_ref()), || with_wrapped_node(params, add))
    }
    [cuGraphAddNode_v2; cuGraphAddNode_v3] (
        node: Opaque, graph: Graph, before: Opaque, edges: Opaque, count: usize, params: *mut NodeParams
    ) => (_real, _default, real_with) {
        let add = |params| real_with(node, graph, before, edges, count, params);
        put_in_graph(target_of(params.as_ref()), || with_wrapped_node(params, add))
    }
    [cuGraphNodeSetParams; cuGraphNodeSetParams_v2] (
        node: Opaque, params: *mut NodeParams
    ) => (_real, _default, real_with) {
        put_in_graph(target_of(params.as_ref()), || with_wrapped_node(params, |params| real_with(node, params)))
    }
    [; cuGraphNodeGetParams] (node: Opaque, params: *mut NodeParams) => real {
        real().map(|()| unwrap_function(params.as_mut().and_then(NodeParams::host_mut)))
    }

    [cuGraphAddHostNode] (
        node: Opaque, graph: Graph, before: Opaque, count: usize, params: Option<&HostNodeParams>
    ) => (_real, _default, real_with) {
        with_wrapped_host_node(params, |params| real_with(node, graph, before, count, params))
    }
    [cuGraphHostNodeSetParams] (node: Opaque, params: Option<&HostNodeParams>) => (_real, _default, real_with) {
        with_wrapped_host_node(params, |params| real_with(node, params))
    }
    [cuGraphExecHostNodeSetParams] (
        executable: Opaque, node: Opaque, params: Option<&HostNodeParams>
    ) => (_real, _default, real_with) {
        with_wrapped_host_node(params, |params| real_with(executable, node, params))
    }
    [cuGraphHostNodeGetParams] (node: Opaque, params: *mut HostNodeParams) => real {
        real().map(|()| unwrap_function(params.as_mut()))
    }

    [cuGraphInstantiateWithFlags cuGraphInstantiateWithParams cuGraphInstantiateWithParams_ptsz] (
        executable: *mut Opaque, graph: Graph, more: usize
    ) => real {
        real().map(|()| note_change(*executable, Change::Becomes(graph)))
    }
    [cuGraphInstantiate cuGraphInstantiate_v2] (
        executable: *mut Opaque, graph: Graph, node: Opaque, log: Opaque, bytes: usize
    ) => real {
        real().map(|()| note_change(*executable, Change::Becomes(graph)))
    }
    [cuGraphExecUpdate] (executable: Opaque, graph: Graph, node: Opaque, result: Opaque) => real {
        real().map(|()| note_change(executable, Change::Becomes(graph)))
    }
    [cuGraphExecUpdate_v2] (executable: Opaque, graph: Graph, result: Opaque) => real {
        real().map(|()| note_change(executable, Change::Becomes(graph)))
    }
    [cuGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams_v2] (
        executable: Opaque, node: Opaque, params: *const KernelNodeParams
    ) => real {
        let target = Target::of_given_node(params);
        report_if_failed(real()).map(|()| note_change(executable, Change::NodeRuns { node, target }))
    }
    [cuGraphExecNodeSetParams] (
        executable: Opaque, node: Opaque, params: *mut NodeParams
    ) => (_real, _default, real_with) {
        report_if_failed(with_wrapped_node(params, |params| real_with(executable, node, params)))?;
        match (*params).kind() {
            NodeKind::KERNEL => note_change(executable, Change::NodeRuns { node, target: target_of(params.as_ref()) }),
            NodeKind::CHILD_GRAPH => note_change(executable, Change::NodeIsUnknown(node)),
            _ => {}
        }
        Ok(())
    }
    [cuGraphExecChildGraphNodeSetParams] (executable: Opaque, node: Opaque, graph: Graph) => real {
        real().map(|()| note_change(executable, Change::NodeIsUnknown(node)))
    }
    [cuGraphExecDestroy] (executable: Opaque) => real {
        // First, since another thread may get its handle before the driver has returned here.
        note_change(executable, Change::Destroyed);
        real()
    }
}

/// What a node of any kind launches.
fn target_of<'a>(params: Option<&NodeParams<'a>>) -> Target<'a> {
    // SAFETY: the pointer is made from a reference.
    params.and_then(NodeParams::kernel).map(|kernel| unsafe { Target::of_given_node(kernel) }).unwrap_or_default()
}

/// Gives a host node that the driver has described its own function back.
fn unwrap_function(params: Option<&mut HostNodeParams>) {
    if let Some(host) = params {
        host.function = callbacks::unwrap(host.function);
    }
}

/// Attaches a function's module now, since the driver can't list the nodes within a conditional node later.
fn put_in_graph(target: Target<'_>, real: impl FnOnce() -> Status) -> Status {
    state::with(|state| state.attacher.attach(target));
    report_if_failed(real())
}

/// Lists an executable graph's new kernels, and attaches their modules.
fn note_change(executable: Opaque, change: Change<'_>) {
    state::with(|state| {
        let attach = |target: Target<'_>| state.attacher.attach(target).unwrap_or_else(|| Arc::new(Kernel::UNKNOWN));
        state.follower.graphs.change(executable, change, &attach);
    });
}

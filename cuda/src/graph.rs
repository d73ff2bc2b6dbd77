//! Graphs and their nodes.

use crate::api::{self, output};
use crate::arguments::GivenArguments;
use crate::context::Current;
use crate::error::{Error, Status};
use crate::handles::{DevicePtr, Function, Graph, GraphNode, Opaque, Stream};
use crate::nodes::{AttributeValue, CopyParams, Dependency, EdgeData, MemsetParams};
use crate::params::{KernelCall, KernelNodeParams, NodeKind};
use std::ffi::{CStr, c_int, c_uint};
use std::ptr::{null, null_mut};

const ATTRIBUTE_COOPERATIVE: c_uint = 2;
const ATTRIBUTE_PRIORITY: c_uint = 8;
const ATTRIBUTE_DEVICE_UPDATABLE: c_uint = 13;
const CAPTURE_STATUS_ACTIVE: c_uint = 1;

/// A graph of gpulog's own, which is destroyed when this is dropped.
#[derive(Debug)]
pub struct OwnedGraph<'a>(Graph<'a>);

impl Current<'_> {
    /// Makes a graph.
    pub fn new_graph(&self) -> Result<OwnedGraph<'_>, Error> {
        OwnedGraph::empty()
    }
}

impl OwnedGraph<'_> {
    /// Makes a graph with no nodes.
    pub fn empty() -> Result<Self, Error> {
        output(|graph| api::cuGraphCreate(graph, 0)).map(OwnedGraph)
    }

    /// Its handle.
    pub fn as_graph(&self) -> Graph<'_> {
        self.0
    }

    /// The driver's number for the graph. Drivers before CUDA 13.1 give `NOT_FOUND`.
    pub fn id(&self) -> Result<u32, Error> {
        if !api::has_graph_ids() {
            return Err(Error::NOT_FOUND);
        }
        output(|id| api::cuGraphGetId(self.0, id))
    }

    /// Has the driver draw the graph into a file, in Graphviz's language.
    pub fn draw(&self, path: &CStr) -> Status {
        // SAFETY: the path ends with a zero.
        unsafe { api::cuGraphDebugDotPrint(self.0, path.as_ptr(), 0) }
    }
}

impl Drop for OwnedGraph<'_> {
    fn drop(&mut self) {
        // SAFETY: every copy of the handle has borrowed `self`.
        let _ = unsafe { api::cuGraphDestroy(self.0) };
    }
}

impl<'a> Graph<'a> {
    /// Its nodes, without those of the graphs within it.
    pub fn nodes(self) -> Result<Vec<GraphNode<'a>>, Error> {
        // SAFETY: given no list, the driver writes only the count.
        let mut count = output(|count| unsafe { api::cuGraphGetNodes(self, null_mut(), count) })?;
        let mut nodes = vec![GraphNode::NULL; count];
        if count != 0 {
            // SAFETY: the list has room for `count` nodes.
            unsafe { api::cuGraphGetNodes(self, nodes.as_mut_ptr(), &mut count) }?;
        }
        Ok(nodes)
    }

    /// A copy, with copies of its child graphs. The driver refuses graphs with conditional or memory nodes.
    pub fn try_clone(self) -> Result<OwnedGraph<'static>, Error> {
        output(|clone| api::cuGraphClone(clone, self)).map(OwnedGraph)
    }

    /// Each of its nodes, with the node of `clone` that copies it.
    pub fn twins_in<'b>(self, clone: Graph<'b>) -> Result<Vec<(GraphNode<'a>, GraphNode<'b>)>, Error> {
        let with_twin = |node| Ok((node, output(|twin| api::cuGraphNodeFindInClone(twin, node, clone))?));
        self.nodes()?.into_iter().map(with_twin).collect()
    }

    /// The same for the copy that a child graph node holds, of which the driver does not promise to find the nodes.
    /// It keeps their order. `None` if the two graphs differ.
    pub fn twins_by_order<'b>(self, copy: Graph<'b>) -> Option<Vec<(GraphNode<'a>, GraphNode<'b>)>> {
        let outline = |node: GraphNode<'_>| {
            let kind = node.kind().ok()?;
            let params =
                if kind == NodeKind::KERNEL { node.kernel_params().ok()? } else { KernelNodeParams::default() };
            Some((kind, params.function.addr(), params.kernel.addr(), params.call.grid))
        };
        let (nodes, twins) = (self.nodes().ok()?, copy.nodes().ok()?);
        let is_alike = nodes.iter().map(|&node| outline(node)).eq(twins.iter().map(|&twin| outline(twin)));
        is_alike.then(|| nodes.into_iter().zip(twins).collect())
    }

    /// Adds a node that runs one thread of a kernel, once these nodes have ended.
    ///
    /// # Safety
    /// The graph must be the caller's to change. The kernel must take exactly these two arguments, and may touch only
    /// memory that is the caller's whenever the graph runs.
    pub unsafe fn add_one_thread(
        self,
        function: Function<'_>,
        address: DevicePtr,
        number: u32,
        after: &[GraphNode<'a>],
    ) -> Result<GraphNode<'a>, Error> {
        let mut values: [Opaque; 2] = [(&raw const address).cast_mut().cast(), (&raw const number).cast_mut().cast()];
        // SAFETY: both values outlive the call, which copies them.
        let arguments = unsafe { GivenArguments::new(values.as_mut_ptr().cast(), null_mut()) };
        let call = KernelCall { grid: [1; 3], block: [1; 3], shared_bytes: 0, arguments };
        let params = KernelNodeParams { function, call, ..KernelNodeParams::default() };
        // SAFETY: the list has that many nodes, and the caller answers for the graph and the kernel.
        output(|node| unsafe { api::cuGraphAddKernelNode_v2(node, self, after.as_ptr(), after.len(), &params) })
    }

    /// Makes `to` wait for `from`. This needs CUDA 12.3.
    ///
    /// # Safety
    /// The graph must be the caller's to change.
    pub unsafe fn add_edge(self, from: GraphNode<'a>, to: GraphNode<'a>, data: EdgeData) -> Status {
        // SAFETY: each reference is a list of one item, and the caller may change the graph.
        unsafe { api::cuGraphAddDependencies_v2(self, &from, &to, &raw const data, 1) }
    }
}

impl<'a> GraphNode<'a> {
    /// What the node does.
    pub fn kind(self) -> Result<NodeKind, Error> {
        output(|kind| api::cuGraphNodeGetType(self, kind))
    }

    /// What a kernel node launches.
    pub fn kernel_params(self) -> Result<KernelNodeParams<'a>, Error> {
        output(|params| api::cuGraphKernelNodeGetParams_v2(self, params))
    }

    /// What a copy node copies.
    pub fn copy_params(self) -> Result<CopyParams, Error> {
        output(|params| api::cuGraphMemcpyNodeGetParams(self, params))
    }

    /// What a memset node sets.
    pub fn memset_params(self) -> Result<MemsetParams, Error> {
        output(|params| api::cuGraphMemsetNodeGetParams(self, params))
    }

    /// The edges into it, in their order. This needs CUDA 12.3.
    pub fn dependencies(self) -> Result<Vec<Dependency<'a>>, Error> {
        // SAFETY: given no lists, the driver writes only the count.
        let mut count =
            output(|count| unsafe { api::cuGraphNodeGetDependencies_v2(self, null_mut(), null_mut(), count) })?;
        let (mut nodes, mut data) = (vec![GraphNode::NULL; count], vec![EdgeData::default(); count]);
        if count != 0 {
            // SAFETY: both lists have room for `count` items.
            unsafe { api::cuGraphNodeGetDependencies_v2(self, nodes.as_mut_ptr(), data.as_mut_ptr(), &mut count) }?;
        }
        Ok(nodes.into_iter().zip(data).map(|(on, data)| Dependency { on, data }).collect())
    }

    fn attribute(self, attribute: c_uint) -> Result<c_int, Error> {
        Ok(output(|value| api::cuGraphKernelNodeGetAttribute(self, attribute, value))?.0[0])
    }

    /// Whether kernels may change this kernel node's parameters, as they can from CUDA 12.4 on.
    pub fn is_device_updatable(self) -> bool {
        api::version() >= Some(12_040) && self.attribute(ATTRIBUTE_DEVICE_UPDATABLE).is_ok_and(|value| value != 0)
    }

    /// Whether a kernel node is a cooperative launch.
    pub fn is_cooperative(self) -> Result<bool, Error> {
        Ok(self.attribute(ATTRIBUTE_COOPERATIVE)? != 0)
    }

    /// A kernel node's priority. The default is zero.
    pub fn priority(self) -> Result<c_int, Error> {
        self.attribute(ATTRIBUTE_PRIORITY)
    }

    /// # Safety
    /// The node's graph must be the caller's to change.
    pub unsafe fn set_priority(self, priority: c_int) -> Status {
        let mut value = AttributeValue::default();
        value.0[0] = priority;
        // SAFETY: the value has the size of the union, and outlives the call.
        unsafe { api::cuGraphKernelNodeSetAttribute(self, ATTRIBUTE_PRIORITY, (&raw const value).cast()) }
    }

    /// Removes it from its graph, with its edges.
    ///
    /// # Safety
    /// The graph must be the caller's to change, and no handle of the node may be used afterwards.
    pub unsafe fn destroy(self) -> Status {
        // SAFETY: the caller may change the graph, and gives the node up.
        unsafe { api::cuGraphDestroyNode(self) }
    }

    /// The graph within a child graph node.
    pub fn child_graph(self) -> Result<Graph<'a>, Error> {
        output(|graph| api::cuGraphChildGraphNodeGetGraph(self, graph))
    }
}

/// How a stream's capture stands.
#[derive(Clone, Copy, Debug)]
pub struct Capture<'a> {
    /// A number that the driver never gives another capture.
    pub id: u64,
    /// The graph that is being captured.
    pub graph: Graph<'a>,
    /// The node that the next one would wait for, if there is exactly one. That is the node of a launch just made.
    pub last: Option<GraphNode<'a>>,
}

impl<'a> Stream<'a> {
    /// `None` unless it is capturing. The handles are valid until the capture ends.
    pub fn capture(self) -> Option<Capture<'a>> {
        let (mut status, mut id, mut graph, mut nodes, mut count) = (0, 0, Graph::NULL, null(), 0);
        if api::version() >= Some(12_030) {
            api::cuStreamGetCaptureInfo_v3(self, &mut status, &mut id, &mut graph, &mut nodes, &mut null(), &mut count)
        } else {
            api::cuStreamGetCaptureInfo_v2(self, &mut status, &mut id, &mut graph, &mut nodes, &mut count)
        }
        .ok()?;
        if status != CAPTURE_STATUS_ACTIVE {
            return None;
        }
        // SAFETY: the driver's list has `count` nodes, and lasts until the next call for this stream.
        Some(Capture { id, graph, last: (count == 1).then(|| unsafe { *nodes }) })
    }
}

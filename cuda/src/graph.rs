//! Graphs and their nodes.

use crate::api::{self, output};
use crate::context::Current;
use crate::error::{Error, Status};
use crate::handles::{Graph, GraphNode};
use crate::params::{KernelNodeParams, NodeKind};
use std::ffi::CStr;
use std::ptr::null_mut;

/// A graph with no nodes, which is destroyed when this is dropped.
#[derive(Debug)]
pub struct EmptyGraph<'a>(Graph<'a>);

impl Current<'_> {
    /// Makes a graph.
    pub fn new_graph(&self) -> Result<EmptyGraph<'_>, Error> {
        output(|graph| api::cuGraphCreate(graph, 0)).map(EmptyGraph)
    }
}

impl EmptyGraph<'_> {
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

impl Drop for EmptyGraph<'_> {
    fn drop(&mut self) {
        // SAFETY: no copy of the handle ever leaves this type.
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

    /// The graph within a child graph node.
    pub fn child_graph(self) -> Result<Graph<'a>, Error> {
        output(|graph| api::cuGraphChildGraphNodeGetGraph(self, graph))
    }
}

//! The structs of `cuda.h` for a graph's edges, for its nodes that run no kernel, and for the results of its updates.

use crate::handles::{Graph, GraphNode, Opaque};
use std::ffi::{c_int, c_uint};

/// `CUgraphEdgeData`. The default makes a node wait for the end of another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct EdgeData {
    from_port: u8,
    to_port: u8,
    kind: u8,
    reserved: [u8; 5],
}

impl EdgeData {
    /// The edge of a programmatic dependent launch, between two kernel nodes. The second may start once all blocks of
    /// the first have triggered it or have exited. It needs compute capability 9.0.
    pub const PROGRAMMATIC: EdgeData = EdgeData { from_port: 1, to_port: 0, kind: 1, reserved: [0; 5] };

    /// The same, but the second may start once all blocks of the first have started.
    pub const PROGRAMMATIC_AT_START: EdgeData = EdgeData { from_port: 2, ..EdgeData::PROGRAMMATIC };

    /// Whether the kernel that waits is a programmatic dependent, from whichever port.
    pub fn is_programmatic(self) -> bool {
        self.kind == EdgeData::PROGRAMMATIC.kind
    }
}

/// An edge, as the node that waits sees it.
#[derive(Clone, Copy, Debug)]
pub struct Dependency<'a> {
    /// The node that is waited for.
    pub on: GraphNode<'a>,
    /// What of that node is waited for.
    pub data: EdgeData,
}

const MEMORY_TYPE_HOST: c_uint = 1;
const MEMORY_TYPE_ARRAY: c_uint = 3;

/// The source or the target in a `CUDA_MEMCPY3D`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
struct CopySide {
    start: [u64; 3],
    level: u64,
    memory_type: c_uint,
    host: u64,
    device: u64,
    array: [Opaque; 2],
    pitch_and_height: [u64; 2],
}

impl CopySide {
    fn address(&self) -> Option<u64> {
        let ([offset, 0, 0], false) = (self.start, self.memory_type == MEMORY_TYPE_ARRAY) else { return None };
        Some(if self.memory_type == MEMORY_TYPE_HOST { self.host } else { self.device }.wrapping_add(offset))
    }
}

/// `CUDA_MEMCPY3D`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct CopyParams {
    from: CopySide,
    to: CopySide,
    extent: [u64; 3],
}

impl CopyParams {
    /// Its target, its source and its length in bytes, if it copies one row of linear memory.
    pub fn as_linear(&self) -> Option<[u64; 3]> {
        let [bytes, 0 | 1, 0 | 1] = self.extent else { return None };
        Some([self.to.address()?, self.from.address()?, bytes])
    }
}

/// `CUDA_MEMCPY_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct CopyNodeParams {
    flags_and_context: [u64; 2],
    pub params: CopyParams,
}

/// The start of `CUDA_CONDITIONAL_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct ConditionalParams<'a> {
    handle: u64,
    kind: c_uint,
    pub size: c_uint,
    pub bodies: *const Graph<'a>,
}

/// `CUkernelNodeAttrValue`. The attributes that gpulog uses are an `int` at its start.
#[derive(Debug, Default)]
#[repr(C, align(8))]
pub(crate) struct AttributeValue(pub [c_int; 16]);

/// `CUDA_MEMSET_NODE_PARAMS`, with which its second version begins too.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct MemsetParams {
    to: u64,
    pitch: u64,
    value: c_uint,
    element_bytes: c_uint,
    width: u64,
    height: u64,
}

impl MemsetParams {
    /// Its target, its value and its length in bytes, if it sets one row.
    pub fn as_linear(&self) -> Option<[u64; 3]> {
        (self.height <= 1).then_some([self.to, self.value.into(), self.width.wrapping_mul(self.element_bytes.into())])
    }
}

/// `CUgraphExecUpdateResultInfo`.
#[derive(Debug)]
#[repr(C)]
pub struct UpdateResult {
    /// A `CUgraphExecUpdateResult`.
    pub reason: c_uint,
    /// The node that was refused, or null.
    pub node: Opaque,
    /// The node at the start of the edge that was refused, or null.
    pub from_node: Opaque,
}

impl UpdateResult {
    /// The reason for a refusal that has none of its own.
    pub const OTHER_ERROR: c_uint = 1;
    /// The reason that the nodes or their edges differ.
    pub const TOPOLOGY_CHANGED: c_uint = 2;
    /// The reason that a node has another kind than the one that it is to replace.
    pub const NODE_TYPE_CHANGED: c_uint = 3;
}

// The sizes in `cuda.h`.
const _: () = {
    assert!(size_of::<EdgeData>() == 8);
    assert!(size_of::<CopyParams>() == 200);
    assert!(size_of::<MemsetParams>() == 40);
    assert!(size_of::<UpdateResult>() == 24);
};

//! The driver's structs and handles that say what is launched, and where.

use gpulog_capture::cuda::Object;
use std::ffi::{c_int, c_uint};
use std::ptr::{null, null_mut, without_provenance_mut};

/// The stream that a null handle stands for. A function whose name ends in `_ptsz` or `_ptds` takes it
/// for the thread's own.
#[derive(Clone, Copy)]
pub enum NullStream {
    Legacy = 1,
    PerThread = 2,
}

impl NullStream {
    pub const fn in_function(name: &str) -> NullStream {
        if let [.., b'_', b'p', b't', b's', b'z'] | [.., b'_', b'p', b't', b'd', b's'] = name.as_bytes() {
            NullStream::PerThread
        } else {
            NullStream::Legacy
        }
    }

    /// A handle that means the same in every function.
    pub fn or(self, stream: Object) -> Object {
        if stream.is_null() { without_provenance_mut(self as usize) } else { stream }
    }
}

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
pub struct Attribute {
    name: c_uint,
    padding: c_uint,
    value: [c_uint; 16],
}

/// `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Config {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared: c_uint,
    pub stream: Object,
    pub attributes: *const Attribute,
    pub attribute_count: c_uint,
}

impl Config {
    /// For a launch whose sizes are unknown.
    pub fn on(stream: Object) -> Config {
        Config { grid: [0; 3], block: [0; 3], shared: 0, stream, attributes: null(), attribute_count: 0 }
    }

    /// Whether it is a programmatic dependent launch, which may start before the one in front of it has ended.
    ///
    /// # Safety
    /// Its attributes must be valid, or null.
    pub unsafe fn may_start_early(&self) -> bool {
        const PROGRAMMATIC_STREAM_SERIALIZATION: c_uint = 6;
        let count = if self.attributes.is_null() { 0 } else { self.attribute_count as usize };
        // SAFETY: the driver would read the same.
        let mut attributes = (0..count).map(|index| unsafe { &*self.attributes.add(index) });
        attributes.any(|attribute| attribute.name == PROGRAMMATIC_STREAM_SERIALIZATION && attribute.value[0] != 0)
    }
}

/// `CUDA_KERNEL_NODE_PARAMS`. Its first version ends before `kernel`, and always has a function.
#[derive(Default)]
#[repr(C)]
pub struct KernelNode {
    function: Object,
    sizes: [c_uint; 7],
    arguments: [Object; 2],
    kernel: Object,
    context: Object,
}

impl KernelNode {
    /// # Safety
    /// The node must be valid, or null.
    pub unsafe fn function(node: *const KernelNode) -> Object {
        // SAFETY: the driver would read the same.
        unsafe {
            match node.is_null() {
                true => null_mut(),
                false if (*node).function.is_null() => (*node).kernel,
                false => (*node).function,
            }
        }
    }
}

/// `CUgraphNodeParams`.
#[repr(C)]
pub struct Node {
    pub kind: c_uint,
    reserved: [c_int; 3],
    kernel: KernelNode,
}

impl Node {
    pub const KERNEL: c_uint = 0;
    pub const CHILD_GRAPH: c_uint = 4;
    /// The kinds from here on, a condition and any that is newer, may run kernels that can't be listed.
    pub const CONDITIONAL: c_uint = 13;

    /// # Safety
    /// The node must be valid, or null.
    pub unsafe fn function(node: *const Node) -> Object {
        // SAFETY: the driver would read the same.
        unsafe {
            node.as_ref()
                .filter(|node| node.kind == Node::KERNEL)
                .map_or(null_mut(), |node| KernelNode::function(&node.kernel))
        }
    }
}

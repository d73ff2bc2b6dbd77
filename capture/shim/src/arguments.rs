//! The driver's structs and handles that say what is launched, and where.

use crate::callbacks::{self, Callback};
use crate::launches::Target;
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

    /// Whether a handle from [`or`](Self::or) is that of a default stream.
    #[inline]
    pub fn is_default(stream: Object) -> bool {
        stream.addr() <= NullStream::PerThread as usize
    }

    #[inline]
    pub fn is_legacy(stream: Object) -> bool {
        stream.addr() == NullStream::Legacy as usize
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

/// `CUDA_LAUNCH_PARAMS`.
#[repr(C)]
pub struct DeviceLaunch {
    pub function: Object,
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    shared: c_uint,
    pub stream: Object,
    arguments: Object,
}

/// `CUDA_KERNEL_NODE_PARAMS`. Its first version ends before `kernel`, and always has a function.
#[derive(Clone, Copy, Default)]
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
    pub unsafe fn target(node: *const KernelNode) -> Target {
        // SAFETY: the driver would read the same.
        unsafe {
            match node.is_null() {
                true => Target::NONE,
                false if (*node).function.is_null() => Target { function: (*node).kernel, context: (*node).context },
                false => Target { function: (*node).function, context: null_mut() },
            }
        }
    }

    /// For one that the driver has filled in, with both handles where it has them.
    pub fn reported_target(&self) -> Target {
        Target { function: if self.kernel.is_null() { self.function } else { self.kernel }, context: self.context }
    }
}

/// `CUDA_HOST_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct HostNode {
    pub function: Callback,
    data: Object,
}

impl HostNode {
    /// Calls `call` with a node that has the shim's trampoline in place of its function.
    ///
    /// # Safety
    /// The node must be valid, or null.
    pub unsafe fn wrapped<R>(node: *const HostNode, call: impl FnOnce(*const HostNode) -> R) -> R {
        // SAFETY: the driver would read the same.
        match unsafe { node.as_ref() } {
            Some(&node) => call(&HostNode { function: callbacks::wrap(node.function), ..node }),
            None => call(node),
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
union NodeParameters {
    kernel: KernelNode,
    host: HostNode,
    all: [u64; 30],
}

/// `CUgraphNodeParams`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Node {
    pub kind: c_uint,
    reserved: [c_int; 3],
    parameters: NodeParameters,
}

impl Node {
    pub const KERNEL: c_uint = 0;
    const HOST: c_uint = 3;
    pub const CHILD_GRAPH: c_uint = 4;
    pub const CONDITIONAL: c_uint = 13;
    const COPY_BATCH: c_uint = 14;
    const FABRIC_COPY_BATCH: c_uint = 18;

    /// Whether a node of this kind is known to run no kernel. A kind that is newer than gpulog may.
    pub fn runs_no_kernel(kind: c_uint) -> bool {
        match kind {
            Node::KERNEL | Node::CHILD_GRAPH => false,
            Node::COPY_BATCH | Node::FABRIC_COPY_BATCH => true,
            _ => kind < Node::CONDITIONAL,
        }
    }

    /// # Safety
    /// The node must be valid, or null.
    pub unsafe fn target(node: *const Node) -> Target {
        // SAFETY: the driver would read the same.
        unsafe {
            let kernel = node.as_ref().filter(|node| node.kind == Node::KERNEL);
            kernel.map_or(Target::NONE, |node| KernelNode::target(&node.parameters.kernel))
        }
    }

    /// As [`HostNode::wrapped`]. A node of any other kind is passed on itself, since the driver may write to it.
    ///
    /// # Safety
    /// The node must be valid, or null.
    pub unsafe fn wrapped<R>(node: *const Node, call: impl FnOnce(*const Node) -> R) -> R {
        // SAFETY: the driver would read the same.
        let Some(mut copy) = unsafe { node.as_ref() }.copied().filter(|node| node.kind == Node::HOST) else {
            return call(node);
        };
        // SAFETY: its kind says which parameters it has.
        copy.parameters.host.function = callbacks::wrap(unsafe { copy.parameters.host.function });
        call(&raw mut copy)
    }

    /// Gives a host node that the driver has filled in its own function back.
    pub fn unwrap(&mut self) {
        if self.kind == Node::HOST {
            // SAFETY: its kind says which parameters it has.
            self.parameters.host.function = callbacks::unwrap(unsafe { self.parameters.host.function });
        }
    }
}

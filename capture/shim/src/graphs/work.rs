//! What one node of a graph does.

use super::origins::Origin;
use crate::kernels::Kernel;
use gpulog_cuda::nodes::{CopyParams, MemsetParams};
use gpulog_cuda::params::KernelCall;
use gpulog_log::ring::trail::graph_layout::{Activity, Window};
use gpulog_log::ring::trail::packed;
use gpulog_stacks::StackId;
use gpulog_trail::NotedOperator;
use gpulog_trail::graphs::NodeCall;
use std::sync::Arc;

/// The default is a node that can neither fault nor hang.
#[derive(Clone, Default)]
pub struct NodeWork {
    pub activity: Option<Activity>,
    pub kernel: Option<Arc<Kernel>>,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    pub arguments: Option<Vec<u8>>,
    pub stack: StackId,
    operator: Option<Arc<NotedOperator>>,
}

impl NodeWork {
    pub fn of(activity: Activity) -> NodeWork {
        NodeWork { activity: Some(activity), ..NodeWork::default() }
    }

    /// For a node that may run any kernels.
    pub fn unknown() -> NodeWork {
        NodeWork { kernel: Some(Arc::new(Kernel::UNKNOWN)), ..NodeWork::of(Activity::Other) }
    }

    /// `kernel` is `None` if its module can't be had.
    ///
    /// # Safety
    /// The driver must have given these arguments, or have just accepted them, for that kernel.
    pub unsafe fn kernel(kernel: Option<Arc<Kernel>>, call: &KernelCall<'_>) -> NodeWork {
        let kernel = kernel.unwrap_or_else(|| Arc::new(Kernel::UNKNOWN));
        NodeWork {
            // SAFETY: the caller promises arguments that fit the kernel.
            arguments: unsafe { kernel.pack_arguments(call.arguments) },
            kernel: Some(kernel),
            grid: call.grid,
            block: call.block,
            shared_bytes: call.shared_bytes,
            ..NodeWork::of(Activity::Kernel)
        }
    }

    pub fn copy(params: Option<&CopyParams>) -> NodeWork {
        NodeWork::transfer(Activity::Copy, params.and_then(CopyParams::as_linear))
    }

    pub fn memset(params: Option<&MemsetParams>) -> NodeWork {
        NodeWork::transfer(Activity::Memset, params.and_then(MemsetParams::as_linear))
    }

    fn transfer(activity: Activity, arguments: Option<[u64; 3]>) -> NodeWork {
        let pack = |words: [u64; 3]| packed::to_bytes(words.map(u64::to_le_bytes).iter().map(|word| &word[..]));
        NodeWork { arguments: arguments.map(pack), ..NodeWork::of(activity) }
    }

    pub fn made_at(self, stack: StackId) -> NodeWork {
        NodeWork { stack, ..self }
    }

    pub fn made_by(self, origin: &Origin) -> NodeWork {
        NodeWork { operator: origin.operator.clone(), ..self.made_at(origin.stack) }
    }

    /// What the ring file is to say of it.
    pub fn as_call(&self, window: Window) -> Option<NodeCall<'_>> {
        Some(NodeCall {
            activity: self.activity?,
            symbol: self.kernel.as_ref().map_or("", |kernel| &kernel.symbol),
            can_fail: self.kernel.as_ref().is_some_and(|kernel| kernel.can_fail),
            grid: self.grid,
            block: self.block,
            shared_bytes: self.shared_bytes,
            stack: self.stack,
            arguments: self.arguments.as_deref(),
            operator: self.operator.as_deref(),
            window,
        })
    }
}

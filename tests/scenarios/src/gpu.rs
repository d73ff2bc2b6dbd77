//! The GPU, through plain cudarc.

use std::sync::Arc;

use gpulog::cudarc::driver::{
    CudaContext, CudaGraph, CudaModule, CudaStream, DriverError, LaunchConfig, PushKernelArg, result, sys,
};
use gpulog::cudarc::nvrtc::Ptx;
use kernels::Board;

use crate::launch::Launch;

/// The PTX of a build that `build.rs` names.
macro_rules! ptx {
    ($name:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $name, ".ptx"))
    };
}
pub(crate) use ptx;

pub struct Gpu {
    pub context: Arc<CudaContext>,
    pub stream: Arc<CudaStream>,
    pub module: Arc<CudaModule>,
    pub board: &'static Board,
}

impl Gpu {
    pub fn new(ptx: &str) -> Gpu {
        Gpu::in_context(gpulog::cuda_context(0).unwrap(), ptx)
    }

    pub fn in_context(context: Arc<CudaContext>, ptx: &str) -> Gpu {
        let bytes = size_of::<Board>();
        // SAFETY: a board is valid when zeroed, and this one is never freed. With unified addressing, the GPU knows
        // it by the same address.
        let board = unsafe {
            let memory = result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP).unwrap();
            memory.cast::<u8>().write_bytes(0, bytes);
            &*memory.cast()
        };
        let module = context.load_module(Ptx::from_src(ptx)).unwrap();
        Gpu { stream: context.new_stream().unwrap(), module, board, context }
    }

    /// Launches, and does not wait.
    pub fn launch(&self, launch: Launch) {
        self.launch_on(&self.stream, launch).unwrap();
    }

    /// Captures a launch in a graph, in the mode that forbids most calls to every other thread too.
    pub fn capture(&self, launch: Launch) -> CudaGraph {
        self.capture_with(launch, || {})
    }

    /// The same, with a call of `meanwhile` before the capture ends.
    pub fn capture_with(&self, launch: Launch, meanwhile: impl FnOnce()) -> CudaGraph {
        self.stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        self.launch(launch);
        meanwhile();
        let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        self.stream.end_capture(flags).unwrap().unwrap()
    }

    pub fn launch_on(&self, stream: &Arc<CudaStream>, launch: Launch) -> Result<(), DriverError> {
        let function = self.module.load_function(launch.name)?;
        let config = LaunchConfig { grid_dim: launch.grid.into(), block_dim: launch.block.into(), shared_mem_bytes: 0 };
        let board = std::ptr::from_ref(self.board) as u64;
        // SAFETY: every kernel takes a board and a number.
        unsafe { stream.launch_builder(&function).arg(&board).arg(&launch.n).launch(config) }.map(drop)
    }
}

//! What the examples in `bin` share: opening the GPU, if there is one, and loading the kernels.

use std::error::Error;
use std::sync::Arc;

use gpulog::cudarc::driver::{CudaModule, CudaStream, LaunchConfig};
use gpulog::cudarc::nvrtc::Ptx;
use gpulog::{Builder, Logger};

/// What an example returns.
pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The GPU, as plain cudarc has it.
pub struct Gpu {
    /// The examples' kernels.
    pub module: Arc<CudaModule>,
    /// The stream to launch them on.
    pub stream: Arc<CudaStream>,
}

/// Makes a `Logger` for the GPU if there is one, else for the CPU, and says which.
pub fn start(builder: Builder) -> Result<(Logger, Option<Gpu>)> {
    let context = match gpulog::cuda_context(0) {
        Ok(context) => context,
        Err(why) => {
            eprintln!("Running on the CPU ({why})");
            return Ok((builder.cpu()?, None));
        }
    };
    eprintln!("Running on the GPU ({})", context.name()?);
    let module = context.load_module(Ptx::from_src(include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"))))?;
    let log = builder.cuda(&context)?;
    log.attach(&module)?;
    Ok((log, Some(Gpu { module, stream: context.default_stream() })))
}

/// A launch in one dimension.
pub fn config(blocks: u32, threads: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 }
}

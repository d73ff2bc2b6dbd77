//! A crate that chose its own CUDA version and way of linking, and hands gpulog its own context.

use std::sync::Arc;

pub fn logger(context: &Arc<cudarc::driver::CudaContext>) -> Result<gpulog::Logger, gpulog::Error> {
    gpulog::Logger::builder().cuda(context)
}

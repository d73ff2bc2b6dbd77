//! Builds the kernels for the GPU.

fn main() -> Result<(), gpulog_build::Error> {
    gpulog_build::Kernels::new("kernels").name("kernels").build()?;
    Ok(())
}

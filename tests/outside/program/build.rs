fn main() -> Result<(), gpulog_build::Error> {
    gpulog_build::Kernels::new("kernels").build()?;
    Ok(())
}

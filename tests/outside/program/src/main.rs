const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"));

fn main() -> Result<(), gpulog::Error> {
    assert!(PTX.contains(".entry show("));
    gpulog::Logger::builder().cpu()?.run(1, 3, || kernels::show(0.5))
}

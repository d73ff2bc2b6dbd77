//! One kernel solves Kepler's equation on either back end. Run it with `GPULOG=debug,thread=3` to watch one thread
//! converge.

use gpulog::cudarc::driver::PushKernelArg;
use gpulog::{CpuBuffer, Logger};
use gpulog_examples::{Result, config, start};
use kernels::arithmetic::kepler;

const THREADS: u32 = 8;
const ECCENTRICITY: f64 = 0.6;

fn main() -> Result<()> {
    let (log, gpu) = start(Logger::builder())?;
    let means: Vec<f64> = (1..=THREADS).map(|i| 0.75 * f64::from(i)).collect();

    let solved = if let Some(gpu) = gpu {
        let (kepler, mut data) = (gpu.module.load_function("kepler")?, gpu.stream.clone_htod(&means)?);
        // SAFETY: the arguments are the kernel's, and there is an element for each thread.
        unsafe { gpu.stream.launch_builder(&kepler).arg(&mut data).arg(&ECCENTRICITY).launch(config(1, THREADS)) }?;
        log.synchronize(&gpu.stream)?;
        gpu.stream.clone_dtoh(&data)?
    } else {
        let data = CpuBuffer::new(means.clone());
        // SAFETY: there is an element for each thread.
        log.run(1, THREADS, || unsafe { kepler(data.as_ptr(), ECCENTRICITY) })?;
        data.into_vec()
    };

    let right = means.iter().zip(solved).filter(|&(mean, e)| (e - ECCENTRICITY * e.sin() - mean).abs() < 1e-12).count();
    println!("{right} of {THREADS} results satisfy the equation.");
    if right == means.len() { Ok(()) } else { Err("some results are wrong".into()) }
}

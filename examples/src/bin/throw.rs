//! A kernel's throws and failed assertions come back as errors that a program can match on, and recover from.

use gpulog::cudarc::driver::PushKernelArg;
use gpulog::{CpuBuffer, Error, ErrorKind, Logger, OnThrow};
use gpulog_examples::{Gpu, Result, config, start};
use kernels::throw::{BAD_PRESSURE, densities};

fn main() -> Result<()> {
    // A failure ends only its own thread, so the context lives on. This program shows the errors itself.
    let (log, gpu) = start(Logger::builder().on_throw(OnThrow::Exit).console(false))?;
    let mut pressures = vec![1.0; 60];
    pressures[41] = -2.5;

    while let Err(error) = launch(&log, gpu.as_ref(), &pressures) {
        let error = error.downcast::<Error>()?;
        println!("{error}\n");
        for failure in [&*error].into_iter().chain(error.others()) {
            match (failure.kind(), failure.code()) {
                (ErrorKind::Throw, Some(BAD_PRESSURE)) => {
                    let cell = failure.args().find(|arg| arg.name() == Some("i")).and_then(|arg| arg.value().as_u64());
                    let cell = cell.ok_or("the error names no cell")?;
                    println!("Resetting cell {cell}.");
                    pressures[cell as usize] = 1.0;
                }
                (ErrorKind::Assertion, _) => {
                    println!("Adding {} cells.", failure.count());
                    pressures.extend((0..failure.count()).map(|_| 1.0));
                }
                _ => return Err(failure.clone().into()),
            }
        }
    }
    println!("The next launch worked, on {} cells.", pressures.len());
    Ok(())
}

/// Runs 2 blocks of 32 threads, however many cells there are.
fn launch(log: &Logger, gpu: Option<&Gpu>, pressures: &[f32]) -> Result<()> {
    let len = pressures.len() as u32;
    if let Some(gpu) = gpu {
        let (densities, mut cells) = (gpu.module.load_function("densities")?, gpu.stream.clone_htod(pressures)?);
        // SAFETY: the arguments are the kernel's, and there are `len` cells.
        unsafe { gpu.stream.launch_builder(&densities).arg(&mut cells).arg(&len).launch(config(2, 32)) }?;
        Ok(log.synchronize(&gpu.stream)?)
    } else {
        let cells = CpuBuffer::new(pressures.iter().copied());
        // SAFETY: there are `len` cells.
        Ok(log.run(2, 32, || unsafe { densities(cells.as_ptr(), len) })?)
    }
}

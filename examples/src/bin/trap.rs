//! A kernel prints from every thread and then traps. A tokio task shows the lines as they come, and none is missing.

use gpulog::cudarc::driver::PushKernelArg;
use gpulog::{Event, Logger};
use gpulog_examples::{Result, config, start};

const THREADS: u32 = 4;
const STEPS: u32 = 3;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (log, gpu) = start(Logger::builder().filter("info").console(false))?;

    let mut events = log.subscribe();
    let reader = tokio::spawn(async move {
        let mut lines = 0;
        while let Some(event) = events.recv_async().await {
            if let Event::Message(message) = event {
                println!("thread {}: {message}", message.thread()[0]);
                lines += 1;
            }
        }
        lines
    });

    // Either way the `Logger` is dropped at the end, which ends the stream.
    let result = match gpu {
        Some(gpu) => {
            let halve = gpu.module.load_function("halve")?;
            // SAFETY: the kernel takes one `u32`.
            unsafe { gpu.stream.launch_builder(&halve).arg(&STEPS).launch(config(1, THREADS)) }?;
            let result = log.synchronize_async(&gpu.stream).await;
            drop(log);
            result
        }
        None => tokio::task::spawn_blocking(move || log.run(1, THREADS, || kernels::trap::halve(STEPS))).await?,
    };

    let (lines, sent) = (reader.await?, THREADS * STEPS + 1);
    println!("\n{}", result.err().ok_or("the kernel did not trap")?);
    println!("\nThe kernel trapped, and {lines} of its {sent} lines arrived.");
    if lines == sent { Ok(()) } else { Err("lines are missing".into()) }
}

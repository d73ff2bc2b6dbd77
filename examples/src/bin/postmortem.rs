//! One warp of 1,024 hangs, its process gets `SIGKILL`, and the ring file then points at that warp.
//!
//! The program starts itself as the victim. What it shows is what `gpulog dump --where` does.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use gpulog::cudarc::driver::PushKernelArg;
use gpulog::{Event, Logger, Postmortem, State};
use gpulog_examples::{Result, config, start};

const BLOCKS: u32 = 128;
const THREADS: u32 = 256;
const STUCK_WARP: u32 = 42;

/// Hangs, and names its ring file once every thread has got as far as it will.
fn victim() -> Result<()> {
    let (log, gpu) = start(Logger::builder().filter("info").capacity(16 << 20).console(false))?;
    let (mut events, ring) = (log.subscribe(), log.path().ok_or("there is no ring file")?.to_owned());
    std::thread::spawn(move || {
        let messages = std::iter::from_fn(|| events.recv()).filter(|event| matches!(event, Event::Message(_)));
        messages.take((2 * BLOCKS * THREADS - 32) as usize).for_each(drop);
        println!("{}", ring.display());
    });
    // Either way the hang ends by itself within a minute or so, in case nobody kills it.
    match gpu {
        Some(gpu) => {
            let kernel = gpu.module.load_function("sum_tiles")?;
            let mut launch = gpu.stream.launch_builder(&kernel);
            // SAFETY: the kernel takes a `u32` and a `u64`.
            unsafe { launch.arg(&STUCK_WARP).arg(&2_000_000_000u64).launch(config(BLOCKS, THREADS)) }?;
            Ok(log.synchronize(&gpu.stream)?)
        }
        None => Ok(log.run(BLOCKS, THREADS, || kernels::postmortem::sum_tiles(STUCK_WARP, 400_000))?),
    }
}

fn main() -> Result<()> {
    if std::env::args().any(|argument| argument == "--victim") {
        return victim();
    }
    let mut victim = Command::new(std::env::current_exe()?).arg("--victim").stdout(Stdio::piped()).spawn()?;
    let ring = BufReader::new(victim.stdout.take().ok_or("no pipe")?).lines().next();
    victim.kill()?;
    victim.wait()?;

    let ring = ring.ok_or("the victim ended before it hung")??;
    let log = Postmortem::open(&ring)?;
    let report = log.whereabouts()?;
    println!("{report}\n\n{log}\n\nThe file is kept. Try: gpulog dump --where {ring}");

    let suspect = &report.groups().first().ok_or("no warp was seen")?.messages()[0];
    let warp = (suspect.block()[0] * THREADS + suspect.thread()[0]) / 32;
    if (log.state(), warp) == (State::Killed, STUCK_WARP) { Ok(()) } else { Err("the report is wrong".into()) }
}

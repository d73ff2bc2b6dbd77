//! How soon a lone message arrives, and what waiting for one costs.

use crate::gpu::{DEFAULT_RING, Gpu, builder, one_block};
use crate::report::{Floor, Row, Samples};
use crate::tally::number;
use anyhow::{Result, bail, ensure};
use gpulog::cudarc::driver::PushKernelArg;
use gpulog::{Event, Subscription};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Microseconds, on the host's clock, from raising a flag for a waiting kernel until `receive` has its message.
fn round_trips(
    gpu: &Gpu,
    rounds: u32,
    before: impl Fn(&mut Subscription),
    receive: impl Fn(&mut Subscription) -> Option<Event>,
) -> Result<Samples> {
    // SAFETY: it is set below, before anything reads it.
    let mut page = unsafe { gpu.context.alloc_pinned_with_flags::<u32>(1, 0) }?;
    // SAFETY: the page outlives the `Logger` below, whose end waits for the kernel. All access to it is atomic.
    let flag = unsafe { AtomicU32::from_ptr(page.as_mut_ptr()?) };
    flag.store(0, SeqCst);
    let log = gpu.logger(builder(DEFAULT_RING))?;
    let (mut events, function, address) = (log.subscribe(), gpu.module.load_function("answer")?, flag.as_ptr() as u64);
    // SAFETY: the kernel's arguments. Pinned memory has the same address on the device.
    unsafe { gpu.stream.launch_builder(&function).arg(&(rounds + 1)).arg(&address).launch(one_block(1)) }?;
    let mut round_trip = |round: u32| {
        // The first round announces the site, and is thrown away.
        if round != 0 {
            before(&mut events);
        }
        let start = Instant::now();
        flag.store(round + 1, SeqCst);
        let (event, elapsed) = (receive(&mut events), start.elapsed());
        let Some(Event::Message(message)) = event else { bail!("{event:?} came in place of message {round}") };
        ensure!(number(&message) == Some(round), "{message:?} came in place of message {round}");
        Ok(elapsed.as_secs_f64() * 1e6)
    };
    round_trip(0)?;
    (1..=rounds).map(round_trip).collect()
}

pub fn latency(gpu: &Gpu) -> Result<Vec<Row>> {
    let ours = round_trips(gpu, 15, |_| std::thread::sleep(Duration::from_secs(1)), Subscription::recv)?;
    Ok(vec![Row::new("latency", "us", ours, None, Floor::AtMost(1_000.0))])
}

fn spin(events: &mut Subscription, most: Duration) -> Option<Event> {
    let start = Instant::now();
    std::iter::repeat_with(|| events.try_recv()).find(|event| event.is_some() || start.elapsed() > most)?
}

pub fn latency_spin(gpu: &Gpu) -> Result<Vec<Row>> {
    let pause = |events: &mut Subscription| drop(spin(events, Duration::from_micros(500)));
    let ours = round_trips(gpu, 501, pause, |events| spin(events, Duration::from_secs(5)))?;
    Ok(vec![Row::new("latency_spin", "us", ours, None, Floor::AtMost(10.0))])
}

/// The processor time of the whole process.
fn process_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: writes to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn idle(gpu: &Gpu) -> Result<Vec<Row>> {
    let log = gpu.logger(builder(DEFAULT_RING).console(true))?;
    let _events = log.subscribe();
    let cores = crate::gpu::samples(3, || {
        let (start, used) = (Instant::now(), process_seconds());
        std::thread::sleep(Duration::from_millis(400));
        Ok((process_seconds() - used) / start.elapsed().as_secs_f64())
    })?;
    Ok(vec![Row::new("idle", "cores", cores, None, Floor::AtMost(0.02))])
}

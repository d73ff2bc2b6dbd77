//! How soon a lone message arrives, and what waiting for one costs.

use crate::gpu::{DEFAULT_RING, Gpu, MARKED, builder, one_block};
use crate::report::{Floor, Row, Samples};
use crate::tally::number;
use anyhow::{Result, bail, ensure};
use gpulog::cudarc::driver::{CudaFunction, CudaStream, PinnedHostSlice, PushKernelArg};
use gpulog::cudarc::nvrtc::Ptx;
use gpulog::{Event, Logger, Subscription};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// A `Logger` of its own, and a kernel that prints to it whenever the host raises a flag.
struct Answerer {
    events: Subscription,
    function: CudaFunction,
    stream: Arc<CudaStream>,
    /// Dropped before the flag, and waits for the kernel.
    _log: Logger,
    _page: PinnedHostSlice<u32>,
    flag: *mut u32,
    asked: u32,
}

impl Answerer {
    fn new(gpu: &Gpu) -> Result<Answerer> {
        // SAFETY: it is set before anything reads it.
        let mut page = unsafe { gpu.context.alloc_pinned_with_flags::<u32>(1, 0) }?;
        page.as_mut_slice()?[0] = 0;
        let (log, module) =
            (builder(DEFAULT_RING).cuda(&gpu.context)?, gpu.context.load_module(Ptx::from_src(MARKED))?);
        log.attach(&module)?;
        let (function, stream, flag) = (module.load_function("answer")?, gpu.context.new_stream()?, page.as_mut_ptr()?);
        Ok(Answerer { events: log.subscribe(), function, stream, _log: log, _page: page, flag, asked: 0 })
    }

    /// Launches the kernel for this many answers, beside a first that announces the site.
    fn start(&mut self, rounds: u32) -> Result<()> {
        let (rounds, address) = (rounds + 1, self.flag as u64);
        // SAFETY: the arguments have the types that the kernel takes. Pinned memory has the same address on the device.
        unsafe { self.stream.launch_builder(&self.function).arg(&rounds).arg(&address).launch(one_block(1)) }?;
        self.ask(Subscription::recv).map(drop)
    }

    /// Microseconds, on the host's clock, from raising the flag until `receive` has the message.
    fn ask(&mut self, receive: impl Fn(&mut Subscription) -> Option<Event>) -> Result<f64> {
        let (round, start) = (self.asked, Instant::now());
        self.asked += 1;
        // SAFETY: the page is alive, and all access to it is atomic from here on.
        unsafe { AtomicU32::from_ptr(self.flag) }.store(self.asked, SeqCst);
        let (event, elapsed) = (receive(&mut self.events), start.elapsed());
        let Some(Event::Message(message)) = event else { bail!("{event:?} came in place of message {round}") };
        ensure!(number(&message) == Some(round), "{message:?} came in place of message {round}");
        Ok(elapsed.as_secs_f64() * 1e6)
    }
}

pub fn latency(gpu: &Gpu) -> Result<Vec<Row>> {
    const ROUNDS: u32 = 15;
    // Several `Logger`s share each quiet second: the wait is spread evenly over the drain's sleep, so a median needs
    // many samples.
    let mut answerers: Vec<Answerer> = (0..5).map(|_| Answerer::new(gpu)).collect::<Result<_>>()?;
    answerers.iter_mut().try_for_each(|answerer| answerer.start(ROUNDS))?;
    let mut ours: Vec<f64> = Vec::new();
    for _ in 0..ROUNDS {
        std::thread::sleep(Duration::from_secs(1));
        for answerer in &mut answerers {
            // Drains fall into step with each other, so a call made as one answers would always wait a whole sleep.
            std::thread::sleep(Duration::from_millis(10).mul_f64((ours.len() as f64 * 0.618).fract()));
            ours.push(answerer.ask(Subscription::recv)?);
        }
    }
    Ok(vec![Row::new("latency", "us", ours.into_iter().collect(), None, Floor::AtMost(1_000.0))])
}

fn spin(events: &mut Subscription, most: Duration) -> Option<Event> {
    let start = Instant::now();
    std::iter::repeat_with(|| events.try_recv()).find(|event| event.is_some() || start.elapsed() > most)?
}

pub fn latency_spin(gpu: &Gpu) -> Result<Vec<Row>> {
    const ROUNDS: u32 = 501;
    let mut answerer = Answerer::new(gpu)?;
    answerer.start(ROUNDS)?;
    let ask = |_| {
        ensure!(spin(&mut answerer.events, Duration::from_micros(500)).is_none(), "an event came unasked");
        answerer.ask(|events| spin(events, Duration::from_secs(5)))
    };
    let ours = (0..ROUNDS).map(ask).collect::<Result<Samples>>()?;
    Ok(vec![Row::new("latency_spin", "us", ours, None, Floor::AtMost(10.0))])
}

/// The processor time of the whole process.
fn process_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes one `timespec`, to a local of that type.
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

//! The device, the kernels on it, and timing a launch.

use crate::report::Samples;
use crate::vendor::{Flood, Vendor};
use anyhow::Result;
use gpulog::cudarc::driver::sys::{CUdevice_attribute as Attribute, CUevent_flags};
use gpulog::cudarc::driver::{CudaContext, CudaModule, CudaStream, LaunchConfig, PushKernelArg};
use gpulog::cudarc::nvrtc::Ptx;
use gpulog::{Builder, Logger, OnThrow, WhenFull};
use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Instant;

pub const MARKED: &str = include_str!(concat!(env!("OUT_DIR"), "/marked.ptx"));
pub const UNMARKED: &str = include_str!(concat!(env!("OUT_DIR"), "/unmarked.ptx"));
pub const DEFAULT_RING: u64 = 16 << 20;
const BLOCK: u32 = 256;

pub struct Gpu {
    pub context: Arc<CudaContext>,
    pub stream: Arc<CudaStream>,
    pub module: Arc<CudaModule>,
    pub vendor: Vendor,
    /// As many as the device holds at once.
    pub threads: u32,
    vendor_burst: OnceCell<Flood>,
}

/// The defaults, whatever the environment says, with no console.
pub fn builder(capacity: u64) -> Builder {
    Logger::builder().console(false).filter("info").capacity(capacity).when_full(WhenFull::Wait).on_throw(OnThrow::Trap)
}

pub fn one_block(threads: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (threads, 1, 1), shared_mem_bytes: 0 }
}

/// `count` measurements, after one that is thrown away.
pub fn samples(count: usize, mut measure: impl FnMut() -> Result<f64>) -> Result<Samples> {
    measure()?;
    (0..count).map(|_| measure()).collect()
}

/// Before any thread starts, so that all inherit it. They are spread out, since neighbours may share a real core.
fn keep_to_eight_cores() {
    // SAFETY: the sets are plain bits, and only this thread's affinity changes.
    unsafe {
        let (mut allowed, mut kept): (libc::cpu_set_t, libc::cpu_set_t) = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&allowed), &raw mut allowed);
        let cores: Vec<usize> =
            (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &allowed)).collect();
        cores.iter().step_by((cores.len() / 8).max(1)).take(8).for_each(|&core| libc::CPU_SET(core, &mut kept));
        libc::sched_setaffinity(0, size_of_val(&kept), &raw const kept);
    }
}

impl Gpu {
    pub fn open() -> Result<Gpu> {
        keep_to_eight_cores();
        let vendor = Vendor::capture()?;
        let context = gpulog::cuda_context(0)?;
        Vendor::enlarge_buffer(&context)?;
        // SAFETY: there is one stream, so no buffer needs events to order its uses.
        unsafe { context.disable_event_tracking() };
        let threads = context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
            * context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let (stream, module) = (context.new_stream()?, context.load_module(Ptx::from_src(MARKED))?);
        Ok(Gpu {
            context,
            stream,
            module,
            vendor,
            threads: threads as u32 / BLOCK * BLOCK,
            vendor_burst: OnceCell::new(),
        })
    }

    pub fn logger(&self, builder: Builder) -> Result<Logger> {
        let log = builder.cuda(&self.context)?;
        log.attach(&self.module)?;
        Ok(log)
    }

    pub fn full_grid(&self) -> LaunchConfig {
        LaunchConfig { grid_dim: (self.threads / BLOCK, 1, 1), ..one_block(BLOCK) }
    }

    /// The seconds that the device spends on what `enqueue` puts in the stream.
    pub fn seconds(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<f64> {
        let start = self.stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT))?;
        enqueue()?;
        // Blocking, or waiting for it would take one of the cores.
        let end = self.stream.record_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC))?;
        Ok(f64::from(start.elapsed_ms(&end)?) / 1e3)
    }

    /// Runs one of the kernels that print `rounds` times over a full grid, and returns its seconds.
    pub fn flood(&self, kernel: &str, rounds: u32) -> Result<f64> {
        let function = self.module.load_function(kernel)?;
        self.seconds(|| {
            // SAFETY: those kernels take one `u32`, and touch no memory.
            Ok(unsafe { self.stream.launch_builder(&function).arg(&rounds).launch(self.full_grid()) }.map(drop)?)
        })
    }

    /// The same for a kernel that calls the vendor's `printf` for so many `messages`.
    pub fn vendor_flood(&self, kernel: &str, rounds: u32, messages: u64) -> Result<Flood> {
        const SAMPLES: usize = 5;
        let run = || {
            let start = Instant::now();
            let seconds = self.flood(kernel, rounds)?;
            self.vendor.expect(&self.stream, messages)?;
            Ok((messages as f64 / seconds, messages as f64 / start.elapsed().as_secs_f64()))
        };
        let runs: Vec<(f64, f64)> = (0..=SAMPLES).map(|_| run()).collect::<Result<_>>()?;
        let warm = || runs.iter().skip(1);
        Ok(Flood { of_kernel_time: warm().map(|run| run.0).collect(), to_text: warm().map(|run| run.1).collect() })
    }

    /// A full grid, measured once for the rows that share it.
    pub fn vendor_burst(&self) -> Result<Flood> {
        const ROUNDS: u32 = 2;
        if let Some(burst) = self.vendor_burst.get() {
            return Ok(burst.clone());
        }
        let burst = self.vendor_flood("burst_vendor", ROUNDS, (self.threads * ROUNDS).into())?;
        Ok(self.vendor_burst.get_or_init(|| burst).clone())
    }
}

//! A driver that calls itself a GPU, and a `Logger` with one module on it.

use gpulog::{Builder, Error, Logger};
use gpulog_device::cpu::Launch;
use gpulog_host::driver::cpu::CpuDriver;
use gpulog_host::driver::modules::{Owner, Symbols};
use gpulog_host::driver::{Clock, Driver, DriverError, DriverErrorKind};
use gpulog_host::logger::builder;
use gpulog_protocol::WIRE_VERSION;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Read,
    Write,
    Wait,
}

#[derive(Default)]
pub struct Gpu {
    pub ordinal: u32,
    /// What its clock is first taken to be off by.
    pub clock_offset: u64,
    pub cpu: CpuDriver,
    /// The link's two words, then the gate's three.
    pub module: [AtomicU64; 5],
    /// For each [`Call`], how many more are to fail.
    pub refusals: [AtomicU32; 3],
    pub end: OnceLock<DriverError>,
    pub running: AtomicU32,
    pub freed: AtomicBool,
    pub freed_too_soon: AtomicBool,
}

impl Gpu {
    pub fn refuse(&self, call: Call, times: u32) {
        self.refusals[call as usize].store(times, SeqCst);
    }

    /// Ends the context, once its kernels have ended.
    pub fn end_with(&self, kind: DriverErrorKind) {
        self.cpu.wait_idle().unwrap();
        self.end.get_or_init(|| DriverError { kind, words: format!("the context met {kind:?}") });
    }

    fn answer(&self, call: Call) -> Result<(), DriverError> {
        if self.refusals[call as usize].fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            return Err(DriverError::passing("not now"));
        }
        self.end.get().cloned().map_or(Ok(()), Err)
    }

    /// Starts one block, and does not wait. A trap ends the context.
    pub fn launch(self: &Arc<Self>, threads: u32, kernel: impl Fn() + Send + Sync + 'static) -> JoinHandle<()> {
        let [_, control, gate, ..] = self.module.each_ref().map(|word| word.load(SeqCst));
        assert!(control != 0 && self.end.get().is_none());
        let (gpu, number) = (Arc::clone(self), self.cpu.begin_launch());
        self.running.fetch_add(1, SeqCst);
        std::thread::spawn(move || {
            let launch = Launch { control, level: gate as u32, number, grid: [1; 3], block: [threads, 1, 1] };
            // SAFETY: a `Logger` has set the link, and whether it keeps its memory long enough is what is tested.
            if unsafe { launch.run(&kernel) }.unwrap() {
                gpu.end.get_or_init(|| DriverError { kind: DriverErrorKind::Trap, words: "launch failure".to_owned() });
            }
            gpu.running.fetch_sub(1, SeqCst);
            gpu.cpu.end_launch(number);
        })
    }
}

impl Driver for Gpu {
    fn device(&self) -> (Option<u32>, String) {
        (Some(self.ordinal), "Mock".to_owned())
    }

    fn clock(&self) -> Clock {
        Clock::Device { offset: self.clock_offset }
    }

    unsafe fn register(&self, host: *mut u8, bytes: usize) -> Result<u64, DriverError> {
        // SAFETY: the caller's promise, here and below.
        unsafe { self.cpu.register(host, bytes) }
    }

    unsafe fn unregister(&self, _: *mut u8) {}

    fn allocate(&self, bytes: usize) -> Result<u64, DriverError> {
        self.cpu.allocate(bytes)
    }

    unsafe fn free(&self, _: u64) {
        let is_reachable = self.running.load(SeqCst) != 0 || self.module[1].load(SeqCst) != 0;
        self.freed_too_soon.fetch_or(is_reachable && self.end.get().is_none(), SeqCst);
        self.freed.store(true, SeqCst);
    }

    unsafe fn read(&self, address: u64, words: &mut [u64]) -> Result<(), DriverError> {
        // SAFETY: as above.
        self.answer(Call::Read).and_then(|()| unsafe { self.cpu.read(address, words) })
    }

    unsafe fn write(&self, address: u64, words: &[u64]) -> Result<(), DriverError> {
        // SAFETY: as above.
        self.answer(Call::Write).and_then(|()| unsafe { self.cpu.write(address, words) })
    }

    fn wait_idle(&self) -> Result<(), DriverError> {
        self.answer(Call::Wait).and_then(|()| self.cpu.wait_idle())?;
        self.end.get().cloned().map_or(Ok(()), Err)
    }
}

/// The `Logger` is dropped first.
pub struct Rig {
    pub log: Logger,
    pub gpu: Arc<Gpu>,
    pub folder: tempfile::TempDir,
}

impl Rig {
    pub fn new(builder: Builder) -> Rig {
        Rig::on(Gpu::default(), builder)
    }

    pub fn on(gpu: Gpu, builder: Builder) -> Rig {
        let (gpu, folder) = (Arc::new(gpu), tempfile::tempdir().unwrap());
        let log = builder::build(builder.dir(folder.path()), Arc::clone(&gpu) as _).unwrap();
        gpu.module[0].store(WIRE_VERSION.into(), SeqCst);
        let link = gpu.module.as_ptr().expose_provenance() as u64;
        // SAFETY: the `Logger` holds the driver, and that the module.
        unsafe {
            gpulog_host::logger::core_of(&log).attach_symbols(Symbols { link, gate: link + 16, owner: Owner::Program })
        }
        .unwrap();
        Rig { log, gpu, folder }
    }

    pub fn synchronize(&self) -> Result<(), Error> {
        let core = gpulog_host::logger::core_of(&self.log);
        // SAFETY: it names no stream.
        core.conclude(unsafe { core.wait(None, None) }?)
    }
}

pub fn quiet() -> Builder {
    Logger::builder().console(false).filter("info").capacity(64 << 10)
}

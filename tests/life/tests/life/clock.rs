//! A device whose clock is not the host's.

use crate::gpu::{Gpu, Rig, quiet};
use gpulog::{Event, Postmortem, dprint};
use gpulog_host::driver::cuda::CudaDriver;
use gpulog_host::driver::{Clock, Driver, DriverError, Handle, Symbol};
use std::time::SystemTime;

/// CUDA's driver, but for a wrong first guess of the clock. The mock's kernels always read the host's.
struct WrongGuess {
    driver: CudaDriver,
    offset: u64,
}

impl Driver for WrongGuess {
    fn clock(&self) -> Clock {
        Clock::Device { offset: self.offset }
    }

    fn device(&self) -> (Option<u32>, String) {
        self.driver.device()
    }

    unsafe fn register(&self, host: *mut u8, bytes: usize) -> Result<u64, DriverError> {
        // SAFETY: the caller keeps the memory mapped.
        unsafe { self.driver.register(host, bytes) }
    }

    unsafe fn unregister(&self, host: *mut u8) {
        // SAFETY: the caller knows that no kernel uses the memory.
        unsafe { self.driver.unregister(host) }
    }

    fn allocate(&self, bytes: usize) -> Result<u64, DriverError> {
        self.driver.allocate(bytes)
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller knows that no kernel uses the memory.
        unsafe { self.driver.free(address) }
    }

    unsafe fn read(&self, address: u64, words: &mut [u64]) -> Result<(), DriverError> {
        // SAFETY: the caller gives a range within an allocation or a symbol.
        unsafe { self.driver.read(address, words) }
    }

    unsafe fn write(&self, address: u64, words: &[u64]) -> Result<(), DriverError> {
        // SAFETY: the caller gives a range within an allocation or a symbol.
        unsafe { self.driver.write(address, words) }
    }

    fn wait_idle(&self) -> Result<(), DriverError> {
        self.driver.wait_idle()
    }

    unsafe fn find_symbol(&self, module: Handle, symbol: Symbol) -> Result<Option<u64>, DriverError> {
        // SAFETY: the caller gives a valid module.
        unsafe { self.driver.find_symbol(module, symbol) }
    }
}

#[test]
fn a_clock_that_is_a_minute_off_gives_the_hosts_time_live_and_in_files() {
    for offset in [60_000_000_000, 60_000_000_000u64.wrapping_neg()] {
        let (before, saved) = (SystemTime::now(), tempfile::tempdir().unwrap());
        let gpu = Gpu::new(0);
        let rig = Rig::on(WrongGuess { driver: gpu.driver(), offset }, gpu, quiet().record(saved.path().join("run")));
        let mut events = rig.log.subscribe();
        rig.gpu.launch(1, || dprint!("now"));
        rig.synchronize().unwrap();
        let first = |path: &std::path::Path| Postmortem::open(path).unwrap().events().next().unwrap().unwrap();
        for event in [events.recv().unwrap(), first(rig.log.path().unwrap()), first(&saved.path().join("run"))] {
            let Event::Message(message) = event else { panic!("{event:?}") };
            assert!((before..=SystemTime::now()).contains(&message.time()), "{:?}", message.time());
        }
    }
}

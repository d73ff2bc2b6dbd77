//! The CPU as a device: its memory is the host's, and its kernels run on threads.

use super::{Clock, Driver, DriverError};
use gpulog_log::ring::region::Region;
use gpulog_process::sync::{Condvar, Mutex};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};

/// See the module.
#[derive(Debug, Default)]
pub struct CpuDriver {
    allocations: Mutex<Vec<Region>>,
    launches: Mutex<Launches>,
    ended: Condvar,
}

#[derive(Debug, Default)]
struct Launches {
    last: u64,
    running: BTreeSet<u64>,
}

impl CpuDriver {
    /// Returns the number of a launch that starts now.
    pub fn begin_launch(&self) -> u64 {
        let Launches { last, running } = &mut *self.launches.lock();
        *last += 1;
        running.insert(*last);
        *last
    }

    /// Notes that all threads of a launch have ended.
    pub fn end_launch(&self, number: u64) {
        self.launches.lock().running.remove(&number);
        self.ended.notify_all();
    }
}

/// # Safety
/// The words must be mapped and aligned, and be reached only by atomics.
unsafe fn atomics<'a>(address: u64, words: usize) -> &'a [AtomicU64] {
    // SAFETY: the caller promises mapped and aligned words, to which no access is other than atomic.
    unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(address as usize), words) }
}

impl Driver for CpuDriver {
    fn device(&self) -> (Option<u32>, String) {
        (None, "CPU".to_owned())
    }

    fn clock(&self) -> Clock {
        Clock::Host
    }

    unsafe fn register(&self, host: *mut u8, _: usize) -> Result<u64, DriverError> {
        Ok(host.expose_provenance() as u64)
    }

    unsafe fn unregister(&self, _: *mut u8) {}

    fn allocate(&self, bytes: usize) -> Result<u64, DriverError> {
        let region = Region::anonymous(bytes as u64).map_err(|error| DriverError::passing(error.to_string()))?;
        let address = region.as_ptr().expose_provenance() as u64;
        self.allocations.lock().push(region);
        Ok(address)
    }

    unsafe fn free(&self, address: u64) {
        self.allocations.lock().retain(|region| region.as_ptr().addr() as u64 != address);
    }

    unsafe fn read(&self, address: u64, words: &mut [u64]) -> Result<(), DriverError> {
        // SAFETY: the caller promises an aligned range of this device's memory, which kernels reach by atomics.
        let source = unsafe { atomics(address, words.len()) };
        words.iter_mut().zip(source).for_each(|(word, source)| *word = source.load(Ordering::Acquire));
        Ok(())
    }

    unsafe fn write(&self, address: u64, words: &[u64]) -> Result<(), DriverError> {
        // SAFETY: the caller promises an aligned range of this device's memory, which kernels reach by atomics.
        let target = unsafe { atomics(address, words.len()) };
        target.iter().zip(words).for_each(|(target, &word)| target.store(word, Ordering::Release));
        Ok(())
    }

    fn wait_idle(&self) -> Result<(), DriverError> {
        let launches = self.launches.lock();
        let last = launches.last;
        drop(self.ended.wait_while(launches, |now| now.running.first().is_some_and(|&oldest| oldest <= last)));
        Ok(())
    }
}

//! The writer's operations on the CPU's atomics.

use super::launch::Thread;
use crate::writer::Platform;
use core::sync::atomic::{self, AtomicU32, AtomicU64, Ordering};
use core::time::Duration;
use gpulog_protocol::record::{LANES, Warp};
use portable_atomic::AtomicU128;
use std::sync::LazyLock;
use std::time::{Instant, UNIX_EPOCH};

fn at<'a, Atomic>(address: u64) -> &'a Atomic {
    // SAFETY: the caller of `Launch::run` vouches for the control block, and the writer reaches only aligned words
    // that it leads to. All access to them is atomic.
    unsafe { &*core::ptr::with_exposed_provenance(address as usize) }
}

impl Platform for &Thread<'_> {
    fn control(self) -> u64 {
        self.run.launch.control
    }

    fn setting(self, address: u64) -> u32 {
        at::<AtomicU32>(address).load(Ordering::Relaxed)
    }

    fn wide_setting(self, address: u64) -> u64 {
        self.load(address, Ordering::Relaxed)
    }

    fn cached_pair(self, address: u64) -> (u64, u64) {
        (self.load(address, Ordering::Acquire), self.load(address + 8, Ordering::Acquire))
    }

    fn load(self, address: u64, order: Ordering) -> u64 {
        at::<AtomicU64>(address).load(order)
    }

    fn store(self, address: u64, value: u64, order: Ordering) {
        at::<AtomicU64>(address).store(value, order);
    }

    fn store_word(self, address: u64, value: u32) {
        at::<AtomicU32>(address).store(value, Ordering::Relaxed);
    }

    fn store_cell(self, address: u64, cell: [u32; 4], order: Ordering) {
        at::<AtomicU128>(address).store(cell.iter().rfold(0, |all, &word| all << 32 | u128::from(word)), order);
    }

    fn add(self, address: u64, value: u64, order: Ordering) -> u64 {
        at::<AtomicU64>(address).fetch_add(value, order)
    }

    fn raise(self, address: u64, value: u64, order: Ordering) {
        at::<AtomicU64>(address).fetch_max(value, order);
    }

    fn swap_if(self, address: u64, expected: u64, value: u64) -> u64 {
        let (Ok(old) | Err(old)) =
            at::<AtomicU64>(address).compare_exchange(expected, value, Ordering::Release, Ordering::Relaxed);
        old
    }

    fn fence(self) {
        atomic::fence(Ordering::SeqCst);
    }

    /// The wall clock as of its first reading, running steadily from there, so that no wait sees it jump.
    fn now(self) -> u64 {
        static START: LazyLock<(Duration, Instant)> =
            LazyLock::new(|| (UNIX_EPOCH.elapsed().unwrap_or_default(), Instant::now()));
        (START.0 + START.1.elapsed()).as_nanos() as u64
    }

    /// It stands still while the process is stopped. So does the drain, and a writer must not give up on it for that.
    fn waiting_clock(self) -> u64 {
        /// A waiting thread reads the clock far more often than this.
        const LONGEST_GAP: u64 = 500_000_000;
        static READ_AT: AtomicU64 = AtomicU64::new(0);
        static ELAPSED: AtomicU64 = AtomicU64::new(0);
        let now = self.now();
        let gap = now.saturating_sub(READ_AT.fetch_max(now, Ordering::Relaxed)).min(LONGEST_GAP);
        ELAPSED.fetch_add(gap, Ordering::Relaxed) + gap
    }

    /// Longer than asked, and the longer the more threads there are: they share their cores with the drain that they
    /// wait for, and by waking often could starve it.
    fn pause(self, nanoseconds: u32) {
        self.run.schedule.note_print();
        match self.run.schedule.crowding() {
            1 if nanoseconds < 8_000 => std::thread::yield_now(),
            crowding => std::thread::sleep(Duration::from_nanos(u64::from(nanoseconds.max(8_000)) * 4) * crowding),
        }
    }

    fn launch(self) -> u64 {
        self.run.launch.number
    }

    fn block(self) -> u64 {
        self.block.index
    }

    fn warp(self) -> Warp {
        let [width, height, _] = self.run.launch.block;
        Warp { block: self.block_coords(), block_dim: [width, height], index: self.index / LANES }
    }

    fn lane(self) -> u32 {
        self.index % LANES
    }

    fn active(self) -> u32 {
        1 << self.lane()
    }

    fn shuffle(self, _: u32, value: u32, _: u32) -> u32 {
        value
    }

    fn peers(self, _: u32, _: u64) -> u32 {
        self.active()
    }

    fn ballot(self, _: u32, vote: bool) -> u32 {
        u32::from(vote) << self.lane()
    }
}

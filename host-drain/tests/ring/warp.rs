//! A warp whose lanes are threads, over real memory.

use gpulog_device::writer::Platform;
use gpulog_protocol::record::Warp;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
use std::sync::{Arc, Barrier, Mutex};

pub const LAUNCH: u64 = 0x0102_0304_0506;
pub const TIME: u64 = 1_700_000_000_123_456_789;
pub const WARP: Warp = Warp { block: [7, 2, 1], block_dim: [16, 8], index: 3 };

pub struct Lanes {
    pub control: u64,
    pub active: u32,
    pub launch: u64,
    /// Cells whose store is skipped, as if their writer had died: counted from the warp's first.
    pub skipped: fn(u64) -> bool,
    stores: AtomicU64,
    barriers: Mutex<HashMap<u32, Arc<Barrier>>>,
    offers: [AtomicU64; 32],
}

impl Lanes {
    pub fn new(control: u64, active: u32) -> Lanes {
        let (stores, barriers, offers) = Default::default();
        Lanes { control, active, launch: LAUNCH, skipped: |_| false, stores, barriers, offers }
    }

    pub fn run(&self, body: impl Fn(Lane) + Sync) {
        let mut lanes = (0..32).filter(|lane| self.active >> lane & 1 != 0).map(|lane| Lane { warp: self, lane });
        let (first, body) = (lanes.next().unwrap(), &body);
        std::thread::scope(|scope| {
            for lane in lanes {
                scope.spawn(move || body(lane));
            }
            body(first);
        });
    }
}

#[derive(Clone, Copy)]
pub struct Lane<'a> {
    warp: &'a Lanes,
    pub lane: u32,
}

impl Lane<'_> {
    fn exchange(self, lanes: u32, offer: u64) -> [u64; 32] {
        assert!(lanes >> self.lane & 1 != 0 && lanes & !self.warp.active == 0, "a mask that a GPU would hang on");
        let new = || Arc::new(Barrier::new(lanes.count_ones() as usize));
        let barrier = Arc::clone(self.warp.barriers.lock().unwrap().entry(lanes).or_insert_with(new));
        // A lane may wait here, under a wide mask, while others still exchange under a narrow one.
        barrier.wait();
        self.warp.offers[self.lane as usize].store(offer, Ordering::SeqCst);
        barrier.wait();
        let offers = std::array::from_fn(|lane| self.warp.offers[lane].load(Ordering::SeqCst));
        barrier.wait();
        offers
    }
}

pub fn at<'a, T>(address: u64) -> &'a T {
    // SAFETY: addresses come from a live `Logger`'s control block, and are used as atomics.
    unsafe { &*std::ptr::with_exposed_provenance(address as usize) }
}

impl Platform for Lane<'_> {
    const HAS_DEAR_STORES: bool = true;

    fn control(self) -> u64 {
        self.warp.control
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
        if !(self.warp.skipped)(self.warp.stores.fetch_add(1, Ordering::Relaxed)) {
            self.store(address, u64::from(cell[1]) << 32 | u64::from(cell[0]), Ordering::Relaxed);
            self.store(address + 8, u64::from(cell[3]) << 32 | u64::from(cell[2]), order);
        }
    }
    fn add(self, address: u64, value: u64, order: Ordering) -> u64 {
        at::<AtomicU64>(address).fetch_add(value, order)
    }
    fn raise(self, address: u64, value: u64, order: Ordering) {
        at::<AtomicU64>(address).fetch_max(value, order);
    }
    fn swap_if(self, address: u64, expected: u64, value: u64) -> u64 {
        let swapped = at::<AtomicU64>(address).compare_exchange(expected, value, Ordering::Release, Ordering::Relaxed);
        swapped.unwrap_or_else(|old| old)
    }
    fn fence(self) {
        fence(Ordering::SeqCst);
    }
    /// It stands still unless someone waits, so that a test knows every byte of a record.
    fn now(self) -> u64 {
        TIME + WAITED.get()
    }
    fn pause(self, _: u32) {
        WAITED.set(WAITED.get() + 4_096);
        std::thread::yield_now();
    }
    fn launch(self) -> u64 {
        self.warp.launch
    }
    fn block(self) -> u64 {
        0
    }
    fn warp(self) -> Warp {
        WARP
    }
    fn lane(self) -> u32 {
        self.lane
    }
    fn active(self) -> u32 {
        self.warp.active
    }
    fn shuffle(self, lanes: u32, value: u32, from: u32) -> u32 {
        assert!(lanes >> from & 1 != 0, "a shuffle from a lane that takes no part");
        self.exchange(lanes, value.into())[from as usize] as u32
    }
    fn ballot(self, lanes: u32, vote: bool) -> u32 {
        mask(self.exchange(lanes, vote.into()), 1) & lanes
    }
    fn peers(self, lanes: u32, key: u64) -> u32 {
        mask(self.exchange(lanes, key), key) & lanes
    }
}

thread_local! {
    static WAITED: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

fn mask(offers: [u64; 32], wanted: u64) -> u32 {
    (0..32).filter(|&lane| offers[lane] == wanted).map(|lane| 1 << lane).sum()
}

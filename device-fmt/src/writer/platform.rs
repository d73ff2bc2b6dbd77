//! What the writer needs of a machine.

use core::sync::atomic::Ordering;
use gpulog_protocol::record::Warp;

/// One thread's view of memory, time and its warp.
///
/// Addresses are those that the control block leads to; whoever makes a value of this type vouches for that block.
/// Orderings are what a CPU needs. A GPU ignores them: it never issues a store before the branch that guards it is
/// decided, tags stand in for release, and the writer calls [`fence`](Self::fence) wherever that is not enough.
pub trait Platform: Copy {
    /// Whether a trap stops other threads wherever they are. If not, a failing thread has nothing to wait for.
    const TRAP_CUTS_SHORT: bool = false;
    /// Whether each store is a write across a bus, so that a lone lane is to make as few as it can.
    const HAS_DEAR_STORES: bool = false;

    /// The control block's address, or zero. A call reads it once, so that it never mixes two `Logger`s.
    fn control(self) -> u64;
    /// Reads a `u32` that only the host writes, between launches.
    fn setting(self, address: u64) -> u32;
    /// Reads such a `u64`.
    fn wide_setting(self, address: u64) -> u64;
    /// Reads, with acquire, two `u64` that are each set once. For a while after that, either may still read as zero.
    fn cached_pair(self, address: u64) -> (u64, u64);

    /// An atomic load.
    fn load(self, address: u64, order: Ordering) -> u64;
    /// An atomic store.
    fn store(self, address: u64, value: u64, order: Ordering);
    /// A relaxed store of a `u32`.
    fn store_word(self, address: u64, value: u32);
    /// Stores 16 aligned bytes in one access.
    fn store_cell(self, address: u64, cell: [u32; 4], order: Ordering);
    /// Adds, wrapping, and returns the old value. Only for the control block, as are the next two.
    fn add(self, address: u64, value: u64, order: Ordering) -> u64;
    /// Keeps the larger value.
    fn raise(self, address: u64, value: u64, order: Ordering);
    /// Compares and swaps, with release, and returns the old value.
    fn swap_if(self, address: u64, expected: u64, value: u64) -> u64;
    /// Orders this thread's accesses, as the host and every other thread see them.
    fn fence(self);
    /// The same among the threads of a GPU, which is cheaper. A CPU needs none: the orderings do it.
    #[inline(always)]
    fn device_fence(self) {}

    /// The device's clock, in nanoseconds.
    fn now(self) -> u64;
    /// The clock that bounds a wait, in nanoseconds.
    #[inline(always)]
    fn waiting_clock(self) -> u64 {
        self.now()
    }
    /// Lets others run for about this long.
    fn pause(self, nanoseconds: u32);
    /// Returns `value`, hidden from the optimiser: a cold loop that it unrolled would cost every kernel registers.
    #[inline(always)]
    fn opaque(self, value: u32) -> u32 {
        value
    }
    /// Zero, which a GPU has only once it has `value`. What uses it comes after that.
    #[inline(always)]
    fn zero_after(self, _value: u32) -> u32 {
        0
    }
    /// [`opaque`](Self::opaque), for a pointer.
    #[inline(always)]
    fn opaque_pointer(self, pointer: *const ()) -> *const () {
        pointer
    }

    /// The number of the launch.
    fn launch(self) -> u64;
    /// The linear index of the block.
    fn block(self) -> u64;
    /// The 32 threads that this one is among.
    fn warp(self) -> Warp;
    /// Its place among them.
    fn lane(self) -> u32;
    /// The lanes that are here together.
    fn active(self) -> u32;
    /// Waits for `lanes`, and returns `from`'s value.
    fn shuffle(self, lanes: u32, value: u32, from: u32) -> u32;
    /// Waits for `lanes`, and returns those that voted yes.
    fn ballot(self, lanes: u32, vote: bool) -> u32;
    /// Waits for `lanes`, and returns those whose key is this one's.
    fn peers(self, lanes: u32, key: u64) -> u32;

    /// Waits for `lanes`.
    #[inline(always)]
    fn rejoin(self, lanes: u32) {
        self.ballot(lanes, true);
    }

    /// [`shuffle`](Self::shuffle), for a `u64`.
    #[inline(always)]
    fn broadcast(self, lanes: u32, value: u64, from: u32) -> u64 {
        let low = self.shuffle(lanes, value as u32, from);
        u64::from(self.shuffle(lanes, (value >> 32) as u32, from)) << 32 | u64::from(low)
    }

    /// Whether this lane is one of `lanes`.
    #[inline(always)]
    fn is_among(self, lanes: u32) -> bool {
        lanes >> (self.lane() & 31) & 1 != 0
    }

    /// The lowest of `lanes`, which is not zero.
    #[inline(always)]
    fn leader(self, lanes: u32) -> u32 {
        lanes.trailing_zeros() & 31
    }

    /// How many of `lanes` are below this one.
    #[inline(always)]
    fn rank(self, lanes: u32) -> u32 {
        (lanes & !(u32::MAX << (self.lane() & 31))).count_ones()
    }
}

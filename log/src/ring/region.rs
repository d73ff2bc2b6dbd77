//! Mapped memory that a device or another process may change at any moment, and so is reached only by atomics.

use memmap2::MmapRaw;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// A word of shared memory. The reader is written against this and [`Memory`], so that a model checker can stand in.
pub trait Word {
    /// An atomic load.
    fn load(&self, order: Ordering) -> u64;
    /// An atomic store.
    fn store(&self, value: u64, order: Ordering);
}

impl Word for AtomicU64 {
    #[inline]
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline]
    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }
}

/// Words at byte offsets, which are multiples of eight.
pub trait Memory {
    /// So many words from `offset`.
    fn words(&self, offset: u64, count: u64) -> &[impl Word];

    /// An atomic load.
    #[inline]
    fn load(&self, offset: u64, order: Ordering) -> u64 {
        self.words(offset, 1)[0].load(order)
    }

    /// An atomic store.
    #[inline]
    fn store(&self, offset: u64, value: u64, order: Ordering) {
        self.words(offset, 1)[0].store(value, order);
    }

    /// A hint that these bytes, which may pass the end, will be loaded soon.
    fn expect(&self, _offset: u64, _bytes: u64) {}
}

/// A shared mapping. An offset past its end is a bug in gpulog, and panics; none comes from the bytes unchecked.
#[derive(Clone, Debug)]
pub struct Region {
    /// The map's, kept here to spare the reader an indirection on every word.
    address: usize,
    words: usize,
    _map: Arc<MmapRaw>,
}

impl Region {
    /// Takes a mapping over. If it is read-only, nothing may be stored.
    pub fn new(map: impl Into<MmapRaw>) -> Region {
        let map: MmapRaw = map.into();
        Region { address: map.as_mut_ptr().expose_provenance(), words: map.len() / 8, _map: Arc::new(map) }
    }

    /// Zeroed memory that no file backs.
    pub fn anonymous(bytes: u64) -> std::io::Result<Region> {
        memmap2::MmapMut::map_anon(bytes as usize).map(Region::new)
    }

    /// So many of its bytes, from a multiple of eight.
    pub(crate) fn part(&self, offset: u64, bytes: u64) -> Region {
        let words = self.words(offset, bytes / 8).len();
        Region { address: self.address + offset as usize, words, _map: Arc::clone(&self._map) }
    }

    /// Its first byte.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// Its size in bytes, less any part of a last word.
    pub fn bytes(&self) -> u64 {
        self.words as u64 * 8
    }

    /// A relaxed load.
    #[inline]
    pub fn get(&self, offset: u64) -> u64 {
        self.load(offset, Ordering::Relaxed)
    }

    /// A relaxed store.
    #[inline]
    pub fn set(&self, offset: u64, value: u64) {
        self.store(offset, value, Ordering::Relaxed);
    }

    /// Replaces a word by what `change` makes of it, if anything, in one atomic step.
    #[inline]
    pub fn update(&self, offset: u64, change: impl FnMut(u64) -> Option<u64>) {
        let _ = self.atomics()[offset as usize / 8].fetch_update(Ordering::AcqRel, Ordering::Acquire, change);
    }

    #[inline]
    fn atomics(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned, this long, and lives as long as `self`. Atomics may alias.
        unsafe { std::slice::from_raw_parts(self.as_ptr().cast(), self.words) }
    }

    /// Stores `bytes` from a multiple of eight, with zeros to the end of their last word.
    pub fn set_bytes(&self, offset: u64, bytes: &[u8]) {
        for (at, part) in (offset..).step_by(8).zip(bytes.chunks(8)) {
            self.set(at, part.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    /// The `u32` at a multiple of four.
    pub(crate) fn get_u32(&self, offset: u64) -> u32 {
        (self.get(offset & !7) >> (offset % 8 * 8)) as u32
    }

    /// An untagged cell that is stored in one access, or `None` if it changed while it was read.
    pub fn cell(&self, offset: u64) -> Option<[u32; 4]> {
        let [high, low, again] = [8, 0, 8].map(|half| self.load(offset + half, Ordering::Acquire));
        (high == again).then_some([low as u32, (low >> 32) as u32, high as u32, (high >> 32) as u32])
    }

    /// A copy of `length` bytes from a multiple of four.
    pub fn copy(&self, offset: u64, length: u64) -> Vec<u8> {
        let words = (0..length.div_ceil(4)).map(|word| self.get_u32(offset + word * 4));
        words.flat_map(u32::to_le_bytes).take(length as usize).collect()
    }
}

impl Memory for Region {
    #[inline(always)]
    fn words(&self, offset: u64, count: u64) -> &[impl Word] {
        &self.atomics()[offset as usize / 8..][..count as usize]
    }

    #[cfg(target_arch = "x86_64")]
    #[inline]
    fn expect(&self, offset: u64, bytes: u64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        for line in (offset..offset + bytes).step_by(64) {
            // SAFETY: a prefetch of any address is harmless, and every x86-64 has it.
            unsafe { _mm_prefetch(self.as_ptr().wrapping_add(line as usize).cast(), _MM_HINT_T0) };
        }
    }
}

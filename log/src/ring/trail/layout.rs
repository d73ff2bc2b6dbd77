//! Where a trail's rows are, and the reads that its writer and its reader share.

use crate::ring::region::{Memory, Region};
use gpulog_protocol::trail::{self, Entry};
use std::sync::atomic::Ordering::Acquire;

/// The offset of a row in the table of streams.
#[inline]
pub fn stream_at(row: u8) -> u64 {
    trail::STREAMS + u64::from(row) * trail::STREAM_BYTES
}

/// The offset of a row in the table of launches.
#[inline]
pub fn entry_at(index: u64) -> u64 {
    trail::LAUNCHES + index * trail::LAUNCH_BYTES
}

/// The offset of the row that names the kernel of records with this launch number.
pub fn named_at(launch: u64) -> u64 {
    trail::NAMED + launch % trail::MAX_NAMED * trail::NAMED_BYTES
}

/// The last marker that a stream has passed. What its kernels wrote before that is visible.
#[inline]
pub fn passed(region: &Region, row: u8) -> u32 {
    region.load(stream_at(row) + trail::STREAM_PASSED, Acquire) as u32
}

/// The word that says that a stream was found standing in front of this marker.
#[inline]
pub fn stood_at(marker: u32) -> u64 {
    1 << 32 | u64::from(marker)
}

/// A row of the table of launches; `None` if it is empty or being written.
#[inline]
pub fn entry(region: &Region, index: u64) -> Option<Entry> {
    Entry::unpack(std::array::from_fn(|word| region.load(entry_at(index) + word as u64 * 8, Acquire)))
}

//! A ring file's trail of launches.
//!
//! - `writer`: what the shim calls around each launch. `printers`: those of its launches that a message may come from.
//! - `looks`: what the shim learns of the streams from the driver, and how certain that is after a fault.
//! - `reader`: the launches, and the kernels of messages, for the drain and for post-mortems.

pub mod looks;
mod printers;
pub(crate) mod reader;
pub mod writer;

use super::region::{Memory, Region};
use gpulog_protocol::trail::{self, Entry};
use std::sync::atomic::Ordering::Acquire;

fn stream_at(row: u8) -> u64 {
    trail::STREAMS + u64::from(row) * trail::STREAM_BYTES
}

fn entry_at(index: u64) -> u64 {
    trail::LAUNCHES + index * trail::LAUNCH_BYTES
}

fn named_at(launch: u64) -> u64 {
    trail::NAMED + launch % trail::MAX_NAMED * trail::NAMED_BYTES
}

/// The last marker that a stream has passed. What its kernels wrote before that is visible.
fn passed(region: &Region, row: u8) -> u32 {
    region.load(stream_at(row) + trail::STREAM_PASSED, Acquire) as u32
}

/// The word that says that a stream was found standing in front of this marker.
fn stood_at(marker: u32) -> u64 {
    1 << 32 | u64::from(marker)
}

#[inline]
fn entry(region: &Region, index: u64) -> Option<Entry> {
    Entry::unpack(std::array::from_fn(|word| region.load(entry_at(index) + word as u64 * 8, Acquire)))
}

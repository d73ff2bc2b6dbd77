//! Where a trail's rows are and how a launch is packed in one. The trail's writer and its reader share this.

use crate::model::trail::{Launch, Operation, Progress, StoredLaunch, Text, Traits};
use crate::ring::region::{Memory, Region, Word};
use gpulog_protocol::trail::{self, Marker};
use std::sync::atomic::Ordering::Acquire;

/// The bits of a launch's traits. A kernel has none of `GRAPH`, `COPY` and `MEMSET`.
const GRAPH: u8 = 1;
const CAN_FAIL: u8 = 2;
const COPY: u8 = 4;
const MEMSET: u8 = 8;
const LAUNCHES_OTHERS: u8 = 16;
const FOREIGN: u8 = 32;

/// A launch's place in its stream, from which a reader works out how far it has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its stream's row.
    pub row: u8,
    /// The marker of the last launch that it waits for. It can't start before that marker is passed.
    pub behind: u32,
    /// Its own marker.
    pub marker: Marker,
}

/// The offset of a row in the table of streams.
#[inline]
pub fn stream_at(row: u8) -> u64 {
    trail::STREAMS + u64::from(row) * trail::STREAM_BYTES
}

/// The offset of an entry in the table of launches.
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

#[inline]
fn pack_traits(traits: Traits) -> u8 {
    let bit = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
    let operation = match traits.operation {
        Operation::Kernel => 0,
        Operation::Graph => GRAPH,
        Operation::Copy => COPY,
        Operation::Memset => MEMSET,
    };
    operation
        | bit(traits.can_fail, CAN_FAIL)
        | bit(traits.launches_others, LAUNCHES_OTHERS)
        | bit(traits.is_foreign, FOREIGN)
}

#[inline]
fn unpack_traits(bits: u8) -> Traits {
    let has = |bit: u8| bits & bit != 0;
    let operation = if has(GRAPH) {
        Operation::Graph
    } else if has(COPY) {
        Operation::Copy
    } else if has(MEMSET) {
        Operation::Memset
    } else {
        Operation::Kernel
    };
    Traits { operation, can_fail: has(CAN_FAIL), launches_others: has(LAUNCHES_OTHERS), is_foreign: has(FOREIGN) }
}

/// The words of an entry in the table of launches.
///
/// The launch's number stands in the first word and the last. A writer zeroes the last word first and sets the first
/// word last, so a reader that finds them equal has a whole entry.
#[inline]
pub fn pack_entry(launch: &StoredLaunch, place: Place) -> [u64; 8] {
    let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
    let halves = |low: u32, high: u32| high << 16 | low & 0xffff;
    let Launch { grid, block, .. } = launch;
    let flags = u32::from(place.row) | u32::from(pack_traits(launch.traits)) << 8;
    [
        launch.number,
        launch.time,
        pair(launch.stream, place.behind),
        place.marker.pack(),
        pair(launch.kernels.0, launch.caller.0),
        pair(grid[0], halves(grid[1], grid[2])),
        pair(halves(block[0], block[1]), halves(block[2], flags)),
        launch.number,
    ]
}

/// An entry of the table of launches; `None` if it is empty or being written.
#[inline(always)]
pub fn read_entry(region: &Region, index: u64) -> Option<(StoredLaunch, Place)> {
    let words = region.words(entry_at(index), 8);
    let [number, time, stream, marker, texts, grid, block, number_again] =
        std::array::from_fn(|word| words[word].load(Acquire));
    if number == 0 || number != number_again {
        return None;
    }
    let quarter = |word: u64, index: u32| u32::from((word >> (16 * index)) as u16);
    let launch = Launch {
        number,
        time,
        stream: stream as u32,
        kernels: Text(texts as u32),
        caller: Text((texts >> 32) as u32),
        traits: unpack_traits((block >> 56) as u8),
        grid: [grid as u32, quarter(grid, 2), quarter(grid, 3)],
        block: [0, 1, 2].map(|index| quarter(block, index)),
        progress: Progress::Unknown,
    };
    Some((launch, Place { row: (block >> 48) as u8, behind: (stream >> 32) as u32, marker: Marker::unpack(marker) }))
}

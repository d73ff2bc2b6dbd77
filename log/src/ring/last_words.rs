//! The part of a ring file that holds the last words of silent warps, as a recording's frames.
//!
//! It has two halves, which are written in turn, so that a kill in the middle of one leaves the other.

use super::header::FileHeader;
use super::region::Region;
use gpulog_protocol::file::LAST_WORDS_BYTES;

const HALF: u64 = LAST_WORDS_BYTES / 2;
/// In a half: a number that counts up; the frames' length, below their CRC-32; the frames.
const NUMBER: u64 = 0;
const CHECK: u64 = 8;
const FRAMES: u64 = 16;
/// The most bytes of frames.
pub const MAX_BYTES: usize = (HALF - FRAMES) as usize;

/// `region` is the whole file.
pub fn write(region: &Region, file: &FileHeader, frames: &[u8]) {
    let halves = [0, HALF].map(|half| file.last_words_at() + half);
    let [older, newer] = by_age(region, halves);
    region.set_bytes(older + FRAMES, frames);
    region.set(older + CHECK, u64::from(crc32fast::hash(frames)) << 32 | frames.len() as u64);
    region.set(older + NUMBER, region.get(newer + NUMBER).wrapping_add(1));
}

/// The newest frames that are whole. `part` is a copy of this part alone.
pub(crate) fn read(part: &Region) -> Vec<u8> {
    let whole = |half: u64| {
        let [length, crc] = [0, 4].map(|word| part.get_u32(half + CHECK + word));
        let frames = part.copy(half + FRAMES, u64::from(length).min(MAX_BYTES as u64));
        (crc32fast::hash(&frames) == crc).then_some(frames)
    };
    by_age(part, [0, HALF]).into_iter().rev().find_map(whole).unwrap_or_default()
}

fn by_age(region: &Region, mut halves: [u64; 2]) -> [u64; 2] {
    halves.sort_by_key(|half| region.get(half + NUMBER));
    halves
}

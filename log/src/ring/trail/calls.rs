//! The section `calls`: for each entry of the trail, how the program asked for that launch. The trail's writer and its
//! reader share this layout.
//!
//! A table has a row for each entry. Behind it is a ring of words with the launches' [packed](super::packed) arguments.

use crate::model::memory::Tick;
use crate::model::stack::StoredStack;
use crate::ring::directory::Section;
use crate::ring::region::{Memory, Region, Word};
use gpulog_protocol::trail::MAX_LAUNCHES;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const ROW_WORDS: u64 = 4;
const RING: u64 = MAX_LAUNCHES * ROW_WORDS * 8;
/// The size of the ring of arguments.
pub const RING_WORDS: u32 = ((Section::CALLS.bytes - RING) / 8) as u32;
/// A record is its launch's number, the packed arguments, and a checksum of two words.
const FRAME_WORDS: u32 = 3;
/// The longest record: 32 KiB of values, and two more words for each.
const MAX_RECORD_WORDS: u32 = (4 << 10) + 2 * super::packed::MAX_VALUES as u32 + FRAME_WORDS;
/// The bits of a row's last word that hold the tick. The rest repeat the low bits of the launch's number.
const TICK_BITS: u32 = 48;

/// What is known of a launch when its call begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Row {
    /// The calling thread's stack.
    pub stack: StoredStack,
    /// The dynamic shared memory of each block.
    pub shared_bytes: u32,
    /// The allocations' clock.
    pub tick: Tick,
    /// Where the arguments are, or will be once the driver has accepted them.
    pub record: Record,
}

/// A stretch of the ring, in words. The default stands for arguments that are unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    start: u32,
    words: u32,
}

/// Where the next record goes.
#[derive(Debug, Default)]
pub struct Cursor(u32);

/// Fletcher's checksum over words. It tells a record from what a later lap, or a kill, has left of it.
#[derive(Default)]
struct Checksum([u64; 2]);

impl Checksum {
    #[inline(always)]
    fn add(&mut self, word: u64) {
        self.0[0] = self.0[0].wrapping_add(word);
        self.0[1] = self.0[1].wrapping_add(self.0[0]);
    }
}

impl Cursor {
    /// Takes room for packed arguments of so many words, in place of the oldest.
    #[inline]
    pub fn reserve(&mut self, region: &Region, packed_words: usize) -> Record {
        if packed_words > (MAX_RECORD_WORDS - FRAME_WORDS) as usize {
            return Record::default();
        }
        let words = packed_words as u32 + FRAME_WORDS;
        let record = Record { start: if self.0 + words <= RING_WORDS { self.0 } else { 0 }, words };
        self.0 = record.start + words;
        // The record is written after the driver's call, by when these lines have arrived.
        region.expect(record.offset(), u64::from(words.min(128)) * 8 + 56);
        record
    }
}

impl Record {
    #[inline]
    pub(super) fn pack(self) -> u64 {
        u64::from(self.words) << 32 | u64::from(self.start)
    }

    pub(super) fn unpack(word: u64) -> Record {
        Record { start: word as u32, words: (word >> 32) as u32 }
    }

    #[inline]
    fn offset(self) -> u64 {
        RING + u64::from(self.start) * 8
    }

    /// Writes the values that it was reserved for. With fewer or more, the arguments stay unknown.
    #[inline(always)]
    pub fn write<'a>(self, region: &Region, number: u64, values: impl Iterator<Item = &'a [u8]>) {
        let [first, body @ .., sum, sum_of_sums] = region.words(self.offset(), self.words.into()) else { return };
        let (mut room, mut checksum) = (body, Checksum::default());
        first.store(number, Relaxed);
        checksum.add(number);
        for value in values {
            let rest = super::packed::pack_value(value, room, |place, word| {
                place.store(word, Relaxed);
                checksum.add(word);
            });
            let Some(rest) = rest else { return };
            room = rest;
        }
        if room.is_empty() {
            sum.store(checksum.0[0], Release);
            sum_of_sums.store(checksum.0[1], Release);
        }
    }

    /// The packed arguments of the launch with this number, if they are there and whole.
    pub fn read(self, region: &Region, number: u64) -> Option<Vec<u8>> {
        if self.words > MAX_RECORD_WORDS || self.start > RING_WORDS - self.words {
            return None;
        }
        let words = region.words(self.offset(), self.words.into());
        let words: Vec<u64> = words.iter().map(|word| word.load(Acquire)).collect();
        let [first, body @ .., sum, sum_of_sums] = &words[..] else { return None };
        let mut checksum = Checksum::default();
        [first].into_iter().chain(body).for_each(|&word| checksum.add(word));
        let is_whole = *first == number && checksum.0 == [*sum, *sum_of_sums];
        is_whole.then(|| body.iter().flat_map(|word| word.to_le_bytes()).collect())
    }
}

impl Row {
    /// Writes it for the launch with this number, which has this entry of the trail.
    #[inline]
    pub fn write(&self, region: &Region, entry: u64, number: u64) {
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let row = region.words(entry * ROW_WORDS * 8, ROW_WORDS);
        // The number stands in the first word and the last. They differ until the row is whole.
        row[3].store(0, Relaxed);
        row[1].store(pair(self.stack.0, self.shared_bytes), Release);
        row[2].store(self.record.pack(), Release);
        row[3].store(number << TICK_BITS | self.tick.0, Release);
        row[0].store(number, Release);
        region.expect((entry + 2) * ROW_WORDS * 8, 1);
    }

    /// `None` if the row is another launch's, or is being written.
    pub fn read(region: &Region, entry: u64, number: u64) -> Option<Row> {
        let [first, call, record, last] =
            std::array::from_fn(|word| region.load((entry * ROW_WORDS + word as u64) * 8, Acquire));
        let tick = last ^ (number << TICK_BITS);
        // The allocations' clock starts at one.
        if first != number || tick == 0 || tick >> TICK_BITS != 0 {
            return None;
        }
        Some(Row {
            stack: StoredStack(call as u32),
            shared_bytes: (call >> 32) as u32,
            tick: Tick(tick),
            record: Record::unpack(record),
        })
    }
}

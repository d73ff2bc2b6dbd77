//! A recording's outer layout: the magic, a state word, and then frames, each behind a head with its length.

use crate::model::state::State;

pub(crate) const MAGIC: [u8; 8] = *b"GPULOGRC";
/// The version that this gpulog writes. It reads every earlier one too.
pub(crate) const VERSION: u32 = 3;
/// The offset of the [`Stage`]. It is rewritten in place, so that neither a full disk nor a cut copy can pass for a
/// kill.
pub(super) const STAGE_AT: u64 = 8;
pub(super) const FRAMES_AT: u64 = 16;
/// Four `u32`: the version, the payload's length, its CRC-32, and the CRC-32 of those three.
pub(super) const HEAD_BYTES: usize = 16;
const MAX_PAYLOAD: usize = 8 << 20;

/// How far a recording's writer has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Open,
    OpenAfterFault,
    Ended(State),
}

impl Stage {
    /// Each is stored as its index here.
    const ALL: [Stage; 8] = [
        Stage::Open,
        Stage::Ended(State::Exited),
        Stage::Ended(State::Faulted),
        Stage::Ended(State::Abandoned),
        Stage::Ended(State::Killed),
        Stage::Ended(State::Running),
        Stage::Ended(State::Unknown),
        Stage::OpenAfterFault,
    ];

    pub(super) fn to_word(self) -> u64 {
        index_in(&Stage::ALL, self).into()
    }

    pub(super) fn from_word(word: u32) -> Stage {
        Stage::ALL.get(word as usize).copied().unwrap_or(Stage::Ended(State::Unknown))
    }
}

/// What stands in front of a frame's payload.
#[derive(Clone, Copy, Debug)]
pub(super) struct Head {
    pub(super) version: u32,
    pub(super) length: usize,
    pub(super) crc: u32,
}

impl Head {
    /// The bytes of the head for a payload of today's version.
    pub(super) fn bytes_for(payload: &[u8]) -> [u8; HEAD_BYTES] {
        let mut words = [VERSION, payload.len() as u32, crc32fast::hash(payload), 0].map(u32::to_le_bytes);
        words[3] = crc32fast::hash(words[..3].as_flattened()).to_le_bytes();
        std::array::from_fn(|at| words[at / 4][at % 4])
    }

    /// `None` unless it is intact, of a known version, and has a length within the limit.
    pub(super) fn parse(bytes: &[u8; HEAD_BYTES]) -> Option<Head> {
        let [version, length, crc, own_crc] = words(bytes);
        let head = Head { version, length: length as usize, crc };
        let is_possible = (1..=VERSION).contains(&version) && head.length <= MAX_PAYLOAD;
        (is_possible && own_crc == crc32fast::hash(&bytes[..12])).then_some(head)
    }
}

/// The code that stands for `item`, by a table of all such items.
pub(super) fn index_in<T: PartialEq>(table: &[T], item: T) -> u8 {
    table.iter().position(|other| *other == item).unwrap_or(table.len()) as u8
}

/// The first `N` little-endian words of `bytes`.
#[inline]
pub(super) fn words<const N: usize>(bytes: &[u8]) -> [u32; N] {
    std::array::from_fn(|at| u32::from_le_bytes(bytes.as_chunks().0[at]))
}

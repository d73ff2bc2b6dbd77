//! The records of the section `stacks`, which its writer and its reader share.
//! `docs/reference/files.md` has the layout.
//!
//! Records are appended, and a record's number is its position in words, as if the section had no end. The first half
//! of the section is written once. The second half is a circle of two parts.

use super::files::Stamp;
use crate::ring::directory::Section;
use crate::ring::region::Region;
use serde::{Deserialize, Serialize};

/// The records with a lower number are never overwritten.
pub const KEPT_WORDS: u32 = (Section::STACKS.bytes / 16) as u32;
/// The size of each later part. Its records refer only to each other, and to those that are never overwritten.
pub const PART_WORDS: u32 = KEPT_WORDS / 2;
/// Of a record's body.
pub const MAX_RECORD_BYTES: usize = 8 << 10;

/// A stack, or a piece that stacks share. A field that refers to another record holds its number, or zero for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record<'a> {
    /// What a launch, an allocation or a free refers to.
    Stack {
        /// The innermost native frame.
        native: u32,
        /// The innermost Python frame. All of Python's frames lie outside the native ones.
        python: u32,
        /// Why frames are missing; empty if none is.
        missing: &'a str,
    },
    /// A frame of machine code.
    Native {
        /// The next native frame outwards.
        caller: u32,
        /// Its library.
        library: u32,
        /// An address within the call instruction, as the library's symbols count them.
        address: u64,
    },
    /// A program or library.
    Library {
        /// Its path.
        path: &'a [u8],
        /// Empty if it has none.
        build_id: &'a [u8],
        /// That of the file which the process ran, if it is known.
        stamp: Option<Stamp>,
    },
    /// A frame of Python.
    Python {
        /// The next Python frame outwards.
        caller: u32,
        /// Its function.
        function: u32,
        /// Zero if it is unknown.
        line: u32,
    },
    /// A function of Python.
    Function {
        /// Its file.
        script: u32,
        /// Its name.
        name: &'a str,
    },
    /// A file of Python.
    Script {
        /// Its path, or a name such as `<stdin>`.
        path: &'a str,
        /// That of the file which the process ran, if it is known.
        stamp: Option<Stamp>,
    },
}

/// The word of the section at which this position lies.
#[inline]
pub fn word_of(position: u32) -> u32 {
    if position < KEPT_WORDS { position } else { KEPT_WORDS + position % (2 * PART_WORDS) }
}

/// The word in front of a record's body. Its CRC covers the number, so a record that lies there a lap later fails it.
pub fn header(number: u32, body: &[u8]) -> u64 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(&number.to_le_bytes());
    crc.update(body);
    u64::from(crc.finalize()) << 32 | body.len() as u64
}

/// A record's body, unless it is overwritten or damaged.
pub fn read_body(section: &Region, number: u32) -> Option<Vec<u8>> {
    let at = u64::from(word_of(number)) * 8;
    let found = (at + 8 <= section.bytes()).then(|| section.get(at))?;
    let length = u64::from(found as u32);
    if length > MAX_RECORD_BYTES as u64 || at + 8 + length > section.bytes() {
        return None;
    }
    Some(section.copy(at + 8, length)).filter(|body| header(number, body) == found)
}

impl<'a> Record<'a> {
    /// Its body.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    /// The record with this body.
    pub fn parse(body: &'a [u8]) -> Option<Record<'a>> {
        postcard::from_bytes(body).ok()
    }
}

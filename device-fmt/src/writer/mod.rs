//! The writer, for any [`Platform`]. It neither formats nor allocates.
//!
//! A `message` gets its place through `claim`, which uses `filter`, `announce` and `reserve`, and is then stored
//! as `cells`. A failure goes to `failure`.

mod announce;
mod cells;
mod claim;
pub mod failure;
pub mod filter;
mod message;
mod platform;
mod reserve;

pub use announce::mark;
use gpulog_protocol::site::{ENTRY_DESCRIPTOR, ENTRY_ID, ENTRY_LENGTH, FLAG_FIRST, entry_words};
pub use message::write;
pub use platform::Platform;

/// A site's entry: the first of the words that `gpulog_protocol::site` lays out. One register pair, where a slice
/// would take two.
#[derive(Clone, Copy)]
pub(crate) struct Entry(*const u32);

impl Entry {
    #[inline(always)]
    pub(crate) fn of(site: crate::encode::Site) -> Entry {
        Entry(site.entry.as_ptr())
    }

    /// Lanes at one entry are at one site.
    #[inline(always)]
    fn address(self) -> u64 {
        self.0.addr() as u64
    }

    #[inline(always)]
    fn id(self) -> u64 {
        u64::from(self.word(ENTRY_ID + 4)) << 32 | u64::from(self.word(ENTRY_ID))
    }

    #[inline(always)]
    fn level(self) -> u8 {
        self.byte(ENTRY_DESCRIPTOR + 1)
    }

    #[inline(always)]
    fn has_own_cap(self) -> bool {
        self.byte(ENTRY_DESCRIPTOR + 3) & FLAG_FIRST != 0
    }

    /// How many messages it sends at the most.
    #[inline(always)]
    pub(crate) fn own_cap(self) -> u64 {
        if self.has_own_cap() { self.word(u64::from(self.words()) * 4).into() } else { u64::MAX }
    }

    /// The word that holds byte `offset`, which must lie within the entry.
    #[inline(always)]
    fn word(self, offset: u64) -> u32 {
        // SAFETY: the pointer came from a `'static` entry, and callers stay within the lengths that it states.
        unsafe { self.0.add(offset as usize / 4).read() }
    }

    #[inline(always)]
    fn byte(self, offset: u64) -> u8 {
        (self.word(offset) >> (offset % 4 * 8)) as u8
    }

    #[inline(always)]
    fn words(self) -> u32 {
        entry_words(self.word(ENTRY_LENGTH))
    }

    #[inline(always)]
    fn copy_to<P: Platform>(self, p: P, address: u64) {
        let mut offset = 0;
        while offset < self.words() * 4 {
            p.store_word(address + u64::from(offset), self.word(offset.into()));
            offset += p.opaque(4);
        }
    }
}

//! A *grant*: the state of the word `ADMITTED` in which adding to it is the whole claim.
//!
//! From the top, the word then has a set bit, bits 2 to 31 of the grant's end, a bit that takes the carry, and the low
//! half of the head. Every writer thus compares its place with the same end, and exactly one finds it.

constants! {
    /// Set while the word is a grant.
    OPEN: u64 = 1 << 63;
    /// Where the end starts.
    END_SHIFT: u32 = 33;
    /// The low bits of the end that are left out, which rounds it down.
    END_DROPPED: u32 = 2;
}

/// The grant of the cells from `head` to about `limit`, which must be four or more.
#[inline(always)]
pub const fn of(head: u64, limit: u64) -> u64 {
    OPEN | ((limit as u32 >> END_DROPPED) as u64) << END_SHIFT | head as u32 as u64
}

/// Whether this value of `ADMITTED` is a grant.
#[inline(always)]
pub const fn is_open(admitted: u64) -> bool {
    admitted & OPEN != 0
}

/// The cells that are left. It is negative from the claim that does not fit until that writer has ended the grant.
#[inline(always)]
pub const fn room(grant: u64) -> i32 {
    (((grant >> END_SHIFT) as u32) << END_DROPPED).wrapping_sub(grant as u32) as i32
}

/// The whole position of its head, given any position `near` that is within 2^31 cells of it.
#[inline(always)]
pub const fn head(grant: u64, near: u64) -> u64 {
    near.wrapping_add((grant as u32).wrapping_sub(near as u32) as i32 as u64)
}

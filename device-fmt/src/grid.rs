//! Numbering the blocks of a grid.

/// The index of a block in a grid with these sides, counting `x` fastest.
#[inline(always)]
pub(crate) fn linear([x, y, z]: [u32; 3], [width, height, _]: [u32; 3]) -> u64 {
    u64::from(z * height + y) * u64::from(width) + u64::from(x)
}

//! The current thread's position in its kernel launch, a block barrier and a trap. All work on the GPU and on the CPU.
//!
//! Coordinates and dimensions are `[x, y, z]`. In a linear index, `x` varies fastest. Outside a kernel launch, the
//! calling thread counts as the only thread in a grid of one block.

use crate::backend;
use crate::grid::linear;

/// Returns the thread's coordinates in its block: CUDA's `threadIdx`.
#[inline(always)]
pub fn coords() -> [u32; 3] {
    backend::thread()
}

/// Returns the block's coordinates in the grid: CUDA's `blockIdx`.
#[inline(always)]
pub fn block_coords() -> [u32; 3] {
    backend::block()
}

/// Returns the dimensions of a block, in threads: CUDA's `blockDim`.
#[inline(always)]
pub fn block_dim() -> [u32; 3] {
    backend::block_dim()
}

/// Returns the dimensions of the grid, in blocks: CUDA's `gridDim`.
#[inline(always)]
pub fn grid_dim() -> [u32; 3] {
    backend::grid_dim()
}

/// Returns the thread's linear index in its block.
#[inline(always)]
pub fn index() -> u32 {
    let ([x, y, z], [width, height, _]) = (coords(), block_dim());
    (z * height + y) * width + x
}

/// Returns the block's linear index in the grid.
#[inline(always)]
pub fn block() -> u64 {
    linear(block_coords(), grid_dim())
}

/// Returns the thread's linear index in the grid. The threads of block 0 come first, then those of block 1, and so on.
#[inline(always)]
pub fn global_index() -> u64 {
    let [x, y, z] = block_dim();
    block() * u64::from(x * y * z) + u64::from(index())
}

/// Returns the thread's lane in its warp, which is [`index`] modulo 32.
#[inline(always)]
pub fn lane() -> u32 {
    backend::lane()
}

/// Waits until every thread of the block has reached this barrier or exited: CUDA's `__syncthreads()`.
#[inline(always)]
pub fn sync_block() {
    backend::sync_block();
}

/// Stops the kernel with no message: CUDA's `__trap()`. Messages that were printed earlier still reach the host.
///
/// # Panics
/// Panics if it is called outside a kernel launch.
#[inline(always)]
pub fn trap() -> ! {
    backend::trap()
}

//! Where this thread is in its launch, on the GPU and on the CPU alike.
//!
//! Coordinates and dimensions are `[x, y, z]`, and linear indices count `x` fastest. Outside any launch, a thread is
//! the only one of a grid of one block.

use crate::backend;
use crate::grid::linear;

/// The thread's coordinates in its block: CUDA's `threadIdx`.
#[inline(always)]
pub fn coords() -> [u32; 3] {
    backend::thread()
}

/// The block's coordinates in the grid: CUDA's `blockIdx`.
#[inline(always)]
pub fn block_coords() -> [u32; 3] {
    backend::block()
}

/// The threads of a block: CUDA's `blockDim`.
#[inline(always)]
pub fn block_dim() -> [u32; 3] {
    backend::block_dim()
}

/// The blocks of the grid: CUDA's `gridDim`.
#[inline(always)]
pub fn grid_dim() -> [u32; 3] {
    backend::grid_dim()
}

/// The thread's linear index in its block.
#[inline(always)]
pub fn index() -> u32 {
    let ([x, y, z], [width, height, _]) = (coords(), block_dim());
    (z * height + y) * width + x
}

/// The block's linear index in the grid.
#[inline(always)]
pub fn block() -> u64 {
    linear(block_coords(), grid_dim())
}

/// The thread's linear index in the grid: all of block 0, then all of block 1, and so on.
#[inline(always)]
pub fn global_index() -> u64 {
    let [x, y, z] = block_dim();
    block() * u64::from(x * y * z) + u64::from(index())
}

/// The thread's place in its warp: [`index`] modulo 32.
#[inline(always)]
pub fn lane() -> u32 {
    backend::lane()
}

/// Waits for every thread of the block that has not ended: CUDA's `__syncthreads()`.
#[inline(always)]
pub fn sync_block() {
    backend::sync_block();
}

/// Stops the kernel with no message: CUDA's `__trap()`. What was printed before still arrives.
///
/// # Panics
/// Outside any launch.
#[inline(always)]
pub fn trap() -> ! {
    backend::trap()
}

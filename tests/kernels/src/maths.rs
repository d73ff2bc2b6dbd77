//! Maths from the crate `libm`, as docs/reference/rust-build.md shows it.

use gpulog::{dprint, kernel, thread};

use crate::Board;

/// Some of each kind of function, for the thread with this index.
#[inline(always)]
pub fn results(index: u32) -> ([f32; 6], [f64; 6]) {
    let x = 0.1 + index as f32 * 0.37;
    let y = f64::from(x);
    (
        [libm::sqrtf(x), libm::expf(x), libm::logf(x), libm::sinf(x), libm::powf(x, 1.5), libm::floorf(x)],
        [libm::sqrt(y), libm::exp(y), libm::log(y), libm::cos(y), libm::atan2(y, 2.0), libm::tanh(y)],
    )
}

/// Each thread prints its [`results`].
#[kernel]
pub fn functions(_: &Board, _: u32) {
    dprint!("{:?}", results(thread::index()));
}

/// The square root of `n`, on a GPU by its own instruction.
#[kernel]
pub fn square_root(_: &Board, n: u32) {
    #[cfg(target_arch = "nvptx64")]
    use core::f32::math::sqrt;
    #[cfg(not(target_arch = "nvptx64"))]
    use libm::sqrtf as sqrt;

    dprint!("{}", sqrt(n as f32));
}

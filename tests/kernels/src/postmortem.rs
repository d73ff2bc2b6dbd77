//! Kernels whose ring is read after the fact.

use crate::Board;
use gpulog::{dassert, dprint, dwarn, kernel, thread};

/// Warp `n` waits until it is released.
#[kernel]
pub fn one_warp_waits(board: &Board, n: u32) {
    let warp = (thread::global_index() / 32) as u32;
    dprint!("warp {warp} starts");
    if warp == n {
        board.wait();
    }
    dprint!("warp {warp} is done");
}

/// A packed record, one of many lanes and cells, strings, and then a failure in the threads from `n` on.
#[kernel]
pub fn a_bit_of_everything(_: &Board, n: u32) {
    let i = thread::global_index() as u32;
    dprint!("x[{i}] = {:.2}", i as f32 / 4.0);
    if i.is_multiple_of(8) {
        dprint!("wide {:?}", (u64::MAX - u64::from(i), -f64::from(i)));
    }
    if i < 2 {
        dwarn!("name {}", if i == 0 { "zero" } else { "line\nbreak" });
    }
    thread::sync_block();
    dassert!(i < n, "index {i} of {n}");
}

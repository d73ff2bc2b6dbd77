//! Kernels that fail.

use gpulog::{dassert, dassert_eq, dassert_ne, dprint, dthrow, kernel, thread};

use crate::Board;

/// The line of the assertion in [`bounds`].
pub const BOUNDS_LINE: u32 = line!() + 6;

/// Threads below `len` store their index plus one. There is no print here.
#[kernel]
pub fn bounds(board: &Board, len: u32) {
    let index = thread::global_index() as u32;
    dassert!(index < len, "index {index} of {len}");
    board.set(index, index + 1);
}

/// Every thread prints `n` times, then fails.
#[kernel]
pub fn print_then_fail(_: &Board, n: u32) {
    for k in 0..n {
        dprint!("step {k}");
    }
    dassert!(n == u32::MAX, "after {n} steps");
}

#[inline(never)]
fn density(pressure: f32) -> f32 {
    if pressure <= 0.0 {
        dthrow!(code = 7, "pressure {pressure} in cell {}", thread::index());
    }
    1.2 * pressure
}

/// Calls the shared helper, and passes.
#[kernel]
pub fn kernel_a(board: &Board, n: u32) {
    board.set(0, density(n as f32) as u32);
}

/// Calls the shared helper, which throws in thread 5.
#[kernel]
pub fn kernel_b(board: &Board, n: u32) {
    board.set(1, density(if thread::index() == 5 { -1.5 } else { n as f32 }) as u32);
}

/// Calls the shared helper, and passes.
#[kernel]
pub fn kernel_c(board: &Board, n: u32) {
    board.set(2, density(2.0 * n as f32) as u32);
}

/// Fails `dassert_eq!` if `n` is 5, and `dassert_ne!` if it is 4.
#[kernel]
pub fn comparisons(_: &Board, n: u32) {
    dassert_eq!(n, 4, "at step {}", 9);
    dassert_ne!(n * 2, 8);
}

/// Counts in cell 0 how often its condition is evaluated, and in cell 1 its message.
#[kernel]
pub fn counted_assertion(board: &Board, n: u32) {
    let tick = |cell| {
        board.set(cell, board.get(cell) + 1);
        n
    };
    dassert!(tick(0) == 0, "{}", tick(1));
}

/// Lanes fail at two sites at once.
#[kernel]
pub fn two_failures(_: &Board, _: u32) {
    if thread::index() % 4 == 1 {
        dthrow!("one in four");
    }
    dthrow!("the rest");
}

/// Thread 0 fails. The others go through a barrier, and then wait for the host.
#[kernel]
pub fn fail_and_wait(board: &Board, _: u32) {
    dassert!(thread::index() != 0, "gone");
    thread::sync_block();
    board.wait();
}

/// Thread 0 fails. Once it has ended, the others store to the address `n`.
#[cfg(target_arch = "nvptx64")]
#[kernel]
pub fn fail_then_fault(_: &Board, n: u32) {
    dassert!(thread::index() != 0, "gone");
    thread::sync_block();
    // SAFETY: none. The fault is the point.
    unsafe { (n as usize as *mut u32).write_volatile(1) };
}

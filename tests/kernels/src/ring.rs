//! Kernels that fill the ring, diverge, wait and die.

use gpulog::{dprint, kernel, thread};

use crate::Board;

/// Each thread prints its index in the grid and a counter, `n` times.
#[kernel]
pub fn count(_: &Board, n: u32) {
    for k in 0..n {
        dprint!("{} {k}", thread::global_index() as u32);
    }
}

/// Each thread says where it believes it is.
#[kernel]
pub fn coordinates(_: &Board, _: u32) {
    let (block, thread) = (thread::block_coords(), thread::coords());
    dprint!("{block:?} {thread:?} of {:?} {:?}", thread::grid_dim(), thread::block_dim());
    dprint!("{} {} {} {}", thread::block(), thread::index(), thread::global_index(), thread::lane());
}

/// Odd and even lanes are at sites so alike that the compiler merges them, and then at sites of different sizes.
#[kernel]
pub fn divergent(_: &Board, _: u32) {
    let i = thread::index();
    if i % 2 == 1 {
        dprint!("odd {i}");
    } else {
        dprint!("even {i}");
    }
    if i.is_multiple_of(3) {
        dprint!("third {i} {:?}", [u64::from(i); 4]);
    } else {
        dprint!("rest");
    }
}

/// Threads from `n` up return before the barrier. Behind it, the others print what a neighbour stored before it.
#[kernel]
pub fn early_return(board: &Board, n: u32) {
    let i = thread::index();
    if i >= n {
        dprint!("left");
        return;
    }
    dprint!("before");
    board.set(i, 100 + i);
    thread::sync_block();
    dprint!("after {}", board.get(n - 1 - i));
}

static LONG: [u8; 1 << 14] = [b'x'; 1 << 14];

/// Prints `n` bytes as a string and as a slice, between two short messages.
#[kernel]
pub fn oversized(_: &Board, n: u32) {
    let bytes = &LONG[..n as usize];
    dprint!("first");
    // SAFETY: the bytes are ASCII.
    dprint!("string {}", unsafe { core::str::from_utf8_unchecked(bytes) });
    dprint!("slice {bytes:?}");
    dprint!("last");
}

/// Every thread prints, and one traps as soon as all have.
#[kernel]
pub fn print_then_trap(_: &Board, _: u32) {
    dprint!("last words of {}", thread::index());
    thread::sync_block();
    if thread::index() == 0 {
        thread::trap();
    }
}

/// Eight warps print as [`count`] does, and keep on the board how many calls have returned. A ninth traps.
#[kernel]
pub fn trap_amid_prints(board: &Board, n: u32) {
    let i = thread::index();
    if i == 256 {
        board.spin_until(|| board.get(0) >= 50);
        thread::trap();
    }
    for k in 0..if i < 256 { n } else { 0 } {
        dprint!("{i} {k}");
        board.set(i, k + 1);
    }
}

/// Prints, waits for the host, and prints again. If `n` is 1 it then traps.
#[kernel]
pub fn print_and_wait(board: &Board, n: u32) {
    dprint!("before {}", thread::index());
    thread::sync_block();
    board.wait();
    dprint!("after {}", thread::index());
    thread::sync_block();
    if n == 1 {
        thread::trap();
    }
}

/// Prints until the host sets cell 1, and keeps in cell 0 how often.
#[kernel]
pub fn print_until_told(board: &Board, _: u32) {
    board.spin_until(|| {
        let calls = board.get(0);
        dprint!("still here {calls}");
        board.set(0, calls + 1);
        board.get(1) != 0
    });
}

/// Prints, then stores to the address `n`. Only a GPU survives that.
#[cfg(target_arch = "nvptx64")]
#[kernel]
pub fn illegal_address(_: &Board, n: u32) {
    dprint!("storing to {n:#x}");
    thread::sync_block();
    // SAFETY: none. The fault is the point.
    unsafe { (n as usize as *mut u32).write_volatile(1) };
}

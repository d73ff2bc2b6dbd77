//! Kernels whose messages a filter picks from.

use gpulog::{ddbg, ddebug, dprint, dwarn, kernel, thread};

use crate::Board;

/// Each thread prints at three levels. The line of the `info` site goes on the board.
#[kernel]
pub fn three_levels(board: &Board, _: u32) {
    let i = thread::global_index();
    dwarn!("warn {i}");
    board.set(0, (dprint!("info {i}"), line!()).1);
    ddebug!("debug {i}");
}

/// Each thread adds to its cell 1 for an argument of `ddebug!` that it evaluates, and 10 for one of `ddbg!`.
#[kernel]
pub fn evaluations(board: &Board, _: u32) {
    let i = thread::global_index() as u32;
    let add = |amount| {
        board.set(i, board.get(i) + amount);
        i
    };
    ddebug!("{}", add(1));
    ddbg!(add(10));
}

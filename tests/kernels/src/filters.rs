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

/// `n` rounds of sites at the rare levels, whose messages differ in size from lane to lane, with a sum live across them.
#[kernel]
pub fn rare_levels(board: &Board, n: u32) {
    let i = thread::global_index() as u32;
    let mut sum = 0;
    for round in 0..n {
        sum += i * round;
        if i.is_multiple_of(3) {
            gpulog::dtrace!("{round} {} {sum}", "abcdefghijklmnopqrstuvwxyz".get(..i as usize % 27).unwrap_or(""));
        } else {
            ddebug!("{round} {sum}");
        }
    }
    board.set(i, sum);
}

/// `rounds` of three sites that print only their first messages.
#[kernel]
pub fn first_few(_: &Board, rounds: u32) {
    const FORTY: u32 = 40;
    for round in 0..rounds {
        dwarn!(once, "once");
        dprint!(first = FORTY, "forty {}", round / rounds);
        ddebug!(first = 3, "three {}", "times");
    }
}

//! Kernels that show the options of the build helper, and are built once for each.

use gpulog::{ddbg, debug_dassert, derror, dprint, dthrow, dwarn, kernel};

use crate::Board;

/// The line of the first of three that panic in [`panics`].
pub const PANIC_LINE: u32 = line!() + 7;

/// Panics: on an index if `n` is 4, on an `unwrap` if 5, and with a literal if 6.
#[kernel]
pub fn panics(board: &Board, n: u32) {
    let numbers = [1, 2, 3, board.get(0)];
    match n {
        ..=4 => board.set(0, numbers[n as usize]),
        5 => board.set(0, numbers[3].checked_sub(n).unwrap()),
        _ => panic!("no such case"),
    }
}

/// Prints at three levels, stores `n + 1` through `ddbg!`, and throws.
#[kernel]
pub fn print_and_throw(board: &Board, n: u32) {
    derror!("error");
    dwarn!("warn");
    dprint!("info");
    board.set(0, ddbg!(n + 1));
    dthrow!("thrown");
}

/// Fails where debug assertions are on.
#[kernel]
pub fn debug_assertion(_: &Board, n: u32) {
    debug_dassert!(n == 0);
}

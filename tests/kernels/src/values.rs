//! Values and formats. These kernels are given `n = 3`.

use core::hint::black_box;

use gpulog::half::{bf16, f16};
use gpulog::{Format, ddbg, ddebug, derror, dprint, dtrace, dwarn, kernel, thread};

use crate::Board;

/// Integers at their limits, in every order of sizes.
#[kernel]
pub fn integers(_: &Board, n: u32) {
    let (wide, narrow, unsigned) = black_box((i64::MIN, 1u8, u64::MAX));
    dprint!("{} {} {}", -4 - n as i32, i32::MIN, u32::MAX);
    dprint!("{} {} {}", wide, narrow, unsigned);
    dprint!("{} {} {}", narrow, unsigned, wide);
    dprint!("{} {} {}", unsigned, wide, narrow);
    dprint!("{}", n > 0);
}

/// Floats that other printers round or misname.
#[kernel]
pub fn floats(_: &Board, n: u32) {
    let zero = (n - 3) as f32;
    dprint!("{} {} {:?}", 0.1 + zero, black_box(0.1f64) + 0.2, 2.5e-9 + zero);
    dprint!("{} {} {}", f32::NAN + zero, -zero, 1.0 / zero);
    dprint!("{} {}", f16::from_bits(black_box(0x3E00)), bf16::from_bits(black_box(0xC020)));
    // Alone in their messages, these reach the writer as parameters of a call.
    dprint!("{}", f64::from(n));
    dprint!("{}", f64::from(n).to_bits() as u32);
}

#[derive(Debug, Format)]
struct Particle {
    id: u16,
    position: [f32; 3],
    state: State,
}

#[derive(Debug, Format)]
enum State {
    Free,
    Bound(u8, i64),
    Decayed { after: Option<f64> },
}

/// Hands each format and its arguments to the macro `$show`.
macro_rules! each_format {
    ($show:ident, $n:expr) => {{
        let (n, x): (u32, f64) = ($n, $n as f64 / 7.0);
        let (width, digits) = (n as usize + 7, n as usize);
        let particle = |state| Particle { id: 9, position: [x as f32, -1.0, 1e20], state };
        $show!("{1} {0} {name} {n} {x}", 'é', "text", name = -(n as i8));
        $show!("[{n:<6}] [{n:*^7}] [{n:>+6}] [{n:06}] [{:é>4}]", 'x');
        $show!("{0:x} {0:#X} {0:#o} {0:#034b} {1:x}", n * 0xABC, -(n as i16));
        $show!("{x:.2} {x:e} {x:10.3E} {x:+08.1} {x:?} {:e}", n * 1200);
        $show!("[{x:width$.digits$}] [{:.*}] [{:3$}]", digits, x, n, width);
        $show!("{} {} {:#x}", u128::MAX - u128::from(n), i128::MIN + i128::from(n), usize::MAX - digits);
        $show!("{:p} {:?} [{:6.2}] {:?}", (digits * 0x1000) as *const f32, "a\"b\n", "héllo", '\'');
        $show!("{:?} {:?} {:?} {:?}", [n, 2, 1], &[1u8, 2, 3, 4][..digits], (n, (x, true), ()), [Some(n), None]);
        $show!("{:?} {:.1?}", particle(State::Free), particle(State::Decayed { after: Some(x) }));
        $show!("{:#?} {:02x?}", particle(State::Bound(1, -2)), [n as u8, 255]);
    }};
}

/// Rust's format syntax, over every kind of value.
#[kernel]
pub fn formats(_: &Board, n: u32) {
    each_format!(dprint, n);
}

/// What `format!` makes of the calls in [`formats`].
#[cfg(not(target_arch = "nvptx64"))]
pub fn formats_by_std(n: u32) -> std::vec::Vec<std::string::String> {
    let mut texts = std::vec::Vec::new();
    macro_rules! keep {
        ($($call:tt)*) => { texts.push(std::format!($($call)*)) };
    }
    each_format!(keep, n);
    texts
}

/// Prints 33 numbers, then 64, counting up from `n`.
#[kernel]
#[rustfmt::skip]
pub fn many_arguments(_: &Board, n: u32) {
    let (a, b, c, d) = (|k| (n + k) as u8, |k| i64::from(n + k), |k| (n + k) as f32, |k| u128::from(n + k));
    dprint!(
        "{} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {}",
        a(0), b(1), c(2), d(3), a(4), b(5), c(6), d(7), a(8), b(9), c(10), d(11),
        a(12), b(13), c(14), d(15), a(16), b(17), c(18), d(19), a(20), b(21), c(22), d(23),
        a(24), b(25), c(26), d(27), a(28), b(29), c(30), d(31), a(32),
    );
    dprint!(
        "{} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} \
         {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {}",
        a(0), b(1), c(2), d(3), a(4), b(5), c(6), d(7), a(8), b(9), c(10), d(11),
        a(12), b(13), c(14), d(15), a(16), b(17), c(18), d(19), a(20), b(21), c(22), d(23),
        a(24), b(25), c(26), d(27), a(28), b(29), c(30), d(31), a(32), b(33), c(34), d(35),
        a(36), b(37), c(38), d(39), a(40), b(41), c(42), d(43), a(44), b(45), c(46), d(47),
        a(48), b(49), c(50), d(51), a(52), b(53), c(54), d(55), a(56), b(57), c(58), d(59),
        a(60), b(61), c(62), d(63),
    );
}

/// The text that [`strings`] cuts its strings from.
pub const LETTERS: &str =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJ\0KLMNOPQRSTUVWXYZ0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOP";

/// Each of 64 threads prints a string of its own, of 0 to 40 bytes, and then its index.
#[kernel]
pub fn strings(_: &Board, _: u32) {
    let i = thread::index() as usize;
    dprint!("{}|{i}", &LETTERS[i..i + i % 41]);
}

/// Formats whose own text is awkward.
#[kernel]
pub fn literals(_: &Board, n: u32) {
    dprint!("{{{}}} 5% \"é\"", n + 1);
    include!(concat!(env!("OUT_DIR"), "/long_format.rs"));
}

/// Arguments that do things.
#[kernel]
pub fn side_effects(board: &Board, n: u32) {
    let next = || {
        board.set(0, board.get(0) + 1);
        board.get(0)
    };
    let noisy = || {
        dprint!("inner {n}");
        n + 1
    };
    dprint!("{0} {0} {1}", next(), next());
    dprint!("outer {}", noisy());
    board.set(1, ddbg!(next() + 10));
}

fn show<T: Format>(value: T) -> u32 {
    (dprint!("generic {:?}", value), line!()).1
}

/// Sites that look alike. Their lines go on the board.
#[kernel]
pub fn lookalikes(board: &Board, n: u32) {
    board.set(0, (dprint!("value {}", n as f32 / 2.0), line!()).1);
    board.set(1, gpulog_library_kernels::show(-(n as i16)));
    board.set(2, show(n as u8));
    board.set(3, show(f64::from(n)));
}

/// A message at each level. The line of the first goes on the board.
#[kernel]
pub fn levels(board: &Board, n: u32) {
    board.set(0, (derror!("error {n} {}", -0.5f32), line!()).1);
    dwarn!("warn");
    dprint!("info");
    ddebug!("debug");
    dtrace!("trace");
}

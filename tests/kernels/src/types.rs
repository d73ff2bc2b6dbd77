//! Types of other crates, and types that are converted. These kernels are given `n = 3`.

use core::time::Duration;

use gpulog::{Format, dassert, dprint, dthrow, kernel, thread};
use num_complex::Complex;

use crate::Board;

/// Eight bits after the point.
struct Fixed(i32);

impl Format for Fixed {
    fn format_as(&self) -> impl Format {
        self.0 as f32 / 256.0
    }
}

#[derive(Format)]
struct Probe<'a> {
    #[gpulog(skip)]
    _board: &'a Board,
    #[gpulog(with = Duration::subsec_millis)]
    elapsed: Duration,
    samples: &'a [Fixed],
    field: Complex<f32>,
}

/// Prints a type that converts itself, and one with a skipped field and a converted field. Then throws the latter.
#[kernel]
pub fn conversions(board: &Board, n: u32) {
    let samples = [Fixed(128 * n as i32), Fixed(-64), Fixed(0), Fixed(1)];
    let elapsed = Duration::from_millis(u64::from(1000 + n));
    let probe = Probe { _board: board, elapsed, samples: &samples[..n as usize % 4], field: Complex::new(0.5, -1.0) };
    dprint!("{0} {0:+07.2} {0:e}", samples[0]);
    dprint!("{probe:?}");
    dthrow!("{probe:.1?}");
}

/// Hands each format and its arguments to the macro `$show`.
macro_rules! each_complex_format {
    ($show:ident, $n:expr) => {{
        let z = Complex::new($n as f32 / 2.0, -0.25);
        let (wide, whole) = (Complex::new(-f64::from($n) / 7.0, 1e20), Complex::new(-($n as i32), 255));
        $show!("{z}");
        $show!("{z:+.2} {z:?} {:.3e} {wide}", z * z);
        $show!("{whole} {whole:#x} {:?}", [Some(whole), None]);
    }};
}

/// Complex numbers of each kind of part.
#[kernel]
pub fn complex_numbers(_: &Board, n: u32) {
    each_complex_format!(dprint, n);
}

/// What `format!` makes of the calls in [`complex_numbers`].
#[cfg(not(target_arch = "nvptx64"))]
pub fn complex_numbers_by_std(n: u32) -> std::vec::Vec<std::string::String> {
    let mut texts = std::vec::Vec::new();
    macro_rules! keep {
        ($($call:tt)*) => { texts.push(std::format!($($call)*)) };
    }
    each_complex_format!(keep, n);
    texts
}

struct Checked(u32);

impl Format for Checked {
    fn format_as(&self) -> impl Format {
        dassert!(self.0 != 5, "no five");
        self.0
    }
}

/// Each thread prints a slice of its index, whose conversion fails in thread 5.
#[kernel]
pub fn failing_conversion(_: &Board, _: u32) {
    dprint!("{:?}", [Checked(thread::index())][..]);
}

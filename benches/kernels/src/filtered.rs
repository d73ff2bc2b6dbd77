use core::arch::{asm, global_asm};
use core::f32::math::mul_add;
use gpulog::{ddebug, kernel, thread};

/// The slab is this many times as wide as it is high.
const FLATNESS: u32 = 64;

/// A seven-point stencil on a square slab of side `n`. Each thread walks up one column.
#[inline(always)]
unsafe fn stencil(input: *const f32, output: *mut f32, n: u32, log: impl Fn(u32, f32)) {
    let ([tx, ty, _], [bx, by, _], [width, height, _]) =
        (thread::coords(), thread::block_coords(), thread::block_dim());
    let (x, y) = (bx * width + tx, by * height + ty);
    if x == 0 || y == 0 || x >= n - 1 || y >= n - 1 {
        return;
    }
    let at = |index: u32| unsafe { *input.add(index as usize) };
    let mut index = (n + y) * n + x;
    let (mut below, mut here) = (at(index - n * n), at(index));
    for z in 1..n / FLATNESS - 1 {
        let above = at(index + n * n);
        let value = 0.4 * here + 0.1 * (below + above + at(index - 1) + at(index + 1) + at(index - n) + at(index + n));
        log(z, value);
        unsafe { *output.add(index as usize) = value };
        (below, here, index) = (here, above, index + n * n);
    }
}

/// A block is this many threads square, and takes this many terms of its sums at a time.
const SIDE: u32 = 16;
/// The results that a thread has in each direction.
const SPAN: usize = 4;

// Two tiles in shared memory, which Rust has no syntax for.
global_asm!(".shared .align 16 .f32 tiles[{}];", const 2 * SIDE * SIDE * SPAN as u32);

#[inline(always)]
fn tile_address(tile: u32, index: u32) -> u32 {
    let start: u32;
    unsafe { asm!("mov.u32 {}, tiles;", out(reg32) start, options(pure, nomem, nostack)) };
    start + (tile * SIDE * SIDE * SPAN as u32 + index) * 4
}

#[inline(always)]
fn load(address: u32) -> f32 {
    let bits: u32;
    unsafe { asm!("ld.shared.u32 {}, [{}];", out(reg32) bits, in(reg32) address, options(nostack)) };
    f32::from_bits(bits)
}

#[inline(always)]
fn store(address: u32, value: f32) {
    unsafe { asm!("st.shared.u32 [{}], {};", in(reg32) address, in(reg32) value.to_bits(), options(nostack)) };
}

/// The square of a matrix of side `n`, through tiles in shared memory.
#[inline(always)]
unsafe fn product(input: *const f32, output: *mut f32, n: u32, log: impl Fn(u32, f32)) {
    let ([tx, ty, _], [bx, by, _], span) = (thread::coords(), thread::block_coords(), SPAN as u32);
    let (top, left) = ((by * SIDE + ty) * span, bx * SIDE * span);
    let at = |y: u32, x: u32| unsafe { *input.add((y * n + x) as usize) };
    let mut sums = [[0.0; SPAN]; SPAN];
    for step in 0..n / SIDE {
        let (mut rows, mut columns) = ([0.0; SPAN], [0.0; SPAN]);
        for i in 0..SPAN {
            rows[i] = at(top + i as u32, step * SIDE + tx);
            columns[i] = at(step * SIDE + ty, left + i as u32 * SIDE + tx);
        }
        for i in 0..SPAN {
            store(tile_address(0, (ty * span + i as u32) * SIDE + tx), rows[i]);
            store(tile_address(1, (ty * span + i as u32) * SIDE + tx), columns[i]);
        }
        thread::sync_block();
        for k in 0..SIDE {
            for i in 0..SPAN {
                rows[i] = load(tile_address(0, (ty * span + i as u32) * SIDE + k));
                columns[i] = load(tile_address(1, (k * SIDE + tx) * span + i as u32));
            }
            for i in 0..SPAN * SPAN {
                sums[i / SPAN][i % SPAN] = mul_add(rows[i / SPAN], columns[i % SPAN], sums[i / SPAN][i % SPAN]);
            }
        }
        log(step, sums[0][0]);
        thread::sync_block();
    }
    for i in 0..SPAN * SPAN {
        let (y, x) = (top + (i / SPAN) as u32, left + tx * span + (i % SPAN) as u32);
        unsafe { *output.add((y * n + x) as usize) = sums[i / SPAN][i % SPAN] };
    }
}

#[kernel]
pub unsafe fn stencil_logged(input: *const f32, output: *mut f32, n: u32) {
    unsafe { stencil(input, output, n, |z, value| ddebug!("plane {z}: {value}")) };
}

#[kernel]
pub unsafe fn stencil_plain(input: *const f32, output: *mut f32, n: u32) {
    unsafe { stencil(input, output, n, |_, _| {}) };
}

#[kernel]
pub unsafe fn product_logged(input: *const f32, output: *mut f32, n: u32) {
    unsafe { product(input, output, n, |step, sum| ddebug!("tile {step}: {sum}")) };
}

#[kernel]
pub unsafe fn product_plain(input: *const f32, output: *mut f32, n: u32) {
    unsafe { product(input, output, n, |_, _| {}) };
}

/// `#[kernel]` does not see this site, and so makes no copy without it.
#[inline(always)]
fn log_tile(step: u32, sum: f32) {
    ddebug!("tile {step}: {sum}");
}

#[kernel]
pub unsafe fn product_unseen(input: *const f32, output: *mut f32, n: u32) {
    unsafe { product(input, output, n, log_tile) };
}

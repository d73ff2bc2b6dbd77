use core::arch::asm;
use gpulog::{ddebug, kernel, thread};

/// A seven-point stencil on a cube of side `n`. Each thread walks up one column.
#[inline(always)]
unsafe fn stencil<const LOGS: bool>(input: *const f32, output: *mut f32, n: u32) {
    let ([tx, ty, _], [bx, by, _], [width, height, _]) =
        (thread::coords(), thread::block_coords(), thread::block_dim());
    let (x, y) = (bx * width + tx, by * height + ty);
    if x == 0 || y == 0 || x >= n - 1 || y >= n - 1 {
        return;
    }
    let at = |index: u32| unsafe { *input.add(index as usize) };
    let mut index = (n + y) * n + x;
    let (mut below, mut here) = (at(index - n * n), at(index));
    for z in 1..n - 1 {
        let above = at(index + n * n);
        let value = 0.4 * here + 0.1 * (below + above + at(index - 1) + at(index + 1) + at(index - n) + at(index + n));
        if LOGS {
            ddebug!("plane {z}: {value}");
        }
        unsafe { *output.add(index as usize) = value };
        (below, here, index) = (here, above, index + n * n);
    }
}

const TILE: u32 = 16;

/// Room for two tiles in shared memory, which Rust has no syntax for.
#[inline(always)]
fn tiles() -> *mut f32 {
    let address: *mut f32;
    unsafe {
        asm!(
            "{{ .shared .align 16 .b8 tiles[{bytes}]; cvta.shared.u64 {0}, tiles; }}",
            out(reg64) address, bytes = const 2 * TILE * TILE * 4, options(nostack, nomem)
        );
    }
    address
}

/// The square of a matrix of side `n`, through tiles in shared memory.
#[inline(always)]
unsafe fn product<const LOGS: bool>(input: *const f32, output: *mut f32, n: u32) {
    let ([tx, ty, _], [bx, by, _]) = (thread::coords(), thread::block_coords());
    let (column, row, tiles) = (bx * TILE + tx, by * TILE + ty, tiles());
    let shared = |tile: u32, y: u32, x: u32| unsafe {
        tiles.add((tile * TILE * TILE) as usize).add((y * TILE) as usize).add(x as usize)
    };
    let mut sum = 0.0;
    for step in 0..n / TILE {
        unsafe {
            *shared(0, ty, tx) = *input.add((row * n + step * TILE + tx) as usize);
            *shared(1, ty, tx) = *input.add(((step * TILE + ty) * n + column) as usize);
        }
        thread::sync_block();
        for k in 0..TILE {
            sum += unsafe { *shared(0, ty, k) * *shared(1, k, tx) };
        }
        if LOGS {
            ddebug!("tile {step}: {sum}");
        }
        thread::sync_block();
    }
    unsafe { *output.add((row * n + column) as usize) = sum };
}

#[kernel]
pub unsafe fn stencil_logged(input: *const f32, output: *mut f32, n: u32) {
    unsafe { stencil::<true>(input, output, n) };
}

#[kernel]
pub unsafe fn stencil_plain(input: *const f32, output: *mut f32, n: u32) {
    unsafe { stencil::<false>(input, output, n) };
}

#[kernel]
pub unsafe fn product_logged(input: *const f32, output: *mut f32, n: u32) {
    unsafe { product::<true>(input, output, n) };
}

#[kernel]
pub unsafe fn product_plain(input: *const f32, output: *mut f32, n: u32) {
    unsafe { product::<false>(input, output, n) };
}

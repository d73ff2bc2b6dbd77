use core::arch::{asm, global_asm};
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
    let (row, plane) = (n as usize, (n * n) as usize);
    let mut index = plane + (y * n + x) as usize;
    let (mut below, mut here) = unsafe { (*input.add(index - plane), *input.add(index)) };
    for z in 1..n - 1 {
        let (above, around) = unsafe {
            let centre = input.add(index);
            (*centre.add(plane), *centre.sub(1) + *centre.add(1) + *centre.sub(row) + *centre.add(row))
        };
        let value = 0.4 * here + 0.1 * (below + above + around);
        if LOGS {
            ddebug!("plane {z}: {value}");
        }
        unsafe { *output.add(index) = value };
        (below, here, index) = (here, above, index + plane);
    }
}

const TILE: u32 = 16;

// Two tiles in shared memory, which Rust has no syntax for.
global_asm!(".shared .align 16 .f32 tiles[{}];", const 2 * TILE * TILE);

#[inline(always)]
fn tile_address(tile: u32, y: u32, x: u32) -> u32 {
    let start: u32;
    unsafe { asm!("mov.u32 {}, tiles;", out(reg32) start, options(pure, nomem, nostack)) };
    start + ((tile * TILE + y) * TILE + x) * 4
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
unsafe fn product<const LOGS: bool>(input: *const f32, output: *mut f32, n: u32) {
    let ([tx, ty, _], [bx, by, _]) = (thread::coords(), thread::block_coords());
    let (column, row) = (bx * TILE + tx, by * TILE + ty);
    let mut sum = 0.0;
    for step in 0..n / TILE {
        let [left, right] = [row * n + step * TILE + tx, (step * TILE + ty) * n + column]
            .map(|index| unsafe { *input.add(index as usize) });
        store(tile_address(0, ty, tx), left);
        store(tile_address(1, ty, tx), right);
        thread::sync_block();
        for k in 0..TILE {
            sum += load(tile_address(0, ty, k)) * load(tile_address(1, k, tx));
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

use core::arch::asm;
use gpulog::{dprint, kernel, thread};

unsafe extern "C" {
    /// What nvcc turns a call of `printf` into.
    fn vprintf(format: *const u8, arguments: *const u8) -> i32;
}

/// Message number `i`. The host makes the same `x`.
#[inline(always)]
fn say<const VENDOR: bool>(i: u32) {
    let x = (i & 0xf_ffff) as f32 * 0.37;
    if VENDOR {
        #[repr(C)]
        struct Arguments(u32, f64);
        unsafe { vprintf(c"i=%u x=%f\n".as_ptr().cast(), core::ptr::from_ref(&Arguments(i, x.into())).cast()) };
    } else {
        dprint!("i={i} x={x}");
    }
}

/// Every `stride`-th thread says `rounds` messages, which together are numbered from zero.
#[inline(always)]
fn flood<const VENDOR: bool>(rounds: u32, stride: u32) {
    let (thread, threads) = (thread::global_index() as u32, thread::grid_dim()[0] * thread::block_dim()[0]);
    if thread.is_multiple_of(stride) {
        for round in 0..rounds {
            say::<VENDOR>((round * threads + thread) / stride);
        }
    }
}

#[inline(always)]
fn cycles() -> u64 {
    let cycles: u64;
    unsafe { asm!("mov.u64 {}, %clock64;", out(reg64) cycles, options(nostack)) };
    cycles
}

#[inline(always)]
unsafe fn time_calls<const VENDOR: bool>(rounds: u32, elapsed: *mut u64) {
    let start = cycles();
    flood::<VENDOR>(rounds, 1);
    unsafe { *elapsed = cycles() - start };
}

#[kernel]
pub fn burst(rounds: u32) {
    flood::<false>(rounds, 1);
}

#[kernel]
pub fn burst_vendor(rounds: u32) {
    flood::<true>(rounds, 1);
}

#[kernel]
pub fn sparse(rounds: u32) {
    flood::<false>(rounds, 32);
}

#[kernel]
pub fn sparse_vendor(rounds: u32) {
    flood::<true>(rounds, 32);
}

#[kernel]
pub unsafe fn call(rounds: u32, elapsed: *mut u64) {
    unsafe { time_calls::<false>(rounds, elapsed) };
}

#[kernel]
pub unsafe fn call_vendor(rounds: u32, elapsed: *mut u64) {
    unsafe { time_calls::<true>(rounds, elapsed) };
}

/// Says message `i` once the host has raised `flag` past `i`. It gives up after some ten seconds without that.
#[kernel]
pub unsafe fn answer(rounds: u32, flag: *const u32) {
    for i in 0..rounds {
        let start = cycles();
        while unsafe { flag.read_volatile() } <= i {
            if cycles() - start > 20_000_000_000 {
                return;
            }
        }
        say::<false>(i);
    }
}

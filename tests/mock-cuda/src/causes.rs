//! The kernels of `tests/capture/programs/causes.cu`, and the limits that a launch has to keep to.
//!
//! On the CPU a trap stops the threads that have not started. A barrier lets a whole block print first, as on a GPU.

use crate::state::{Code, INVALID_VALUE};
use crate::triton::printf;
use gpulog_device::{dassert, thread};

const MAX_THREADS: u32 = 1_024;
const MAX_GRID_Y: u32 = 65_535;

/// It prints the format of `give_up`, as a kernel could that builds its formats at run time.
pub fn give_up_in_words(bits: u32) {
    printf!("final: %u bits are unsupported in thread %u\n", bits, thread::global_index() as u32);
}

pub fn give_up(bits: u32) {
    give_up_in_words(bits);
    thread::sync_block();
    thread::trap();
}

pub fn give_up_mid_line(bits: u32) {
    printf!("final: with %u bits and no newline", bits);
    thread::trap();
}

pub fn check_values(limit: u32) {
    print_values(limit);
    let index = thread::global_index() as u32;
    dassert!(index < limit);
}

pub fn print_values(limit: u32) {
    let index = thread::global_index() as u32;
    // As on a GPU, the thread that starts its text first need not be the first to end it.
    let is_last = index == thread::block_dim()[0] - 1;
    for (starts, ends) in [(is_last, false), (!is_last, !is_last), (false, is_last)] {
        if index >= limit && starts {
            printf!("final: index %u ", index);
        }
        if index >= limit && ends {
            printf!("final: is not below %u\n", limit);
        }
        thread::sync_block();
    }
}

pub fn chat_then_trap(step: u32) {
    printf!("at step %u\n", step);
    thread::sync_block();
    thread::trap();
}

/// The most threads of a block of this kernel.
pub fn max_threads(kernel: &std::ffi::CStr) -> u32 {
    if kernel == c"bounded" { 128 } else { MAX_THREADS }
}

/// The value of a `CUdevice_attribute`, if it is a limit.
pub fn device_limit(attribute: u32) -> Option<u32> {
    Some(match attribute {
        1..=3 => MAX_THREADS,
        4 => 64,
        5 => i32::MAX as u32,
        6 | 7 => MAX_GRID_Y,
        12 => 64 << 10,
        _ => return None,
    })
}

pub fn check_shape(kernel: &std::ffi::CStr, [blocks, rows]: [u32; 2], threads: u32) -> Result<(), Code> {
    let fits = blocks != 0 && rows <= MAX_GRID_Y && threads <= max_threads(kernel);
    if fits { Ok(()) } else { Err(INVALID_VALUE) }
}

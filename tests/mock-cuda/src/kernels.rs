//! The kernels of `tests/cpp/suites/kernels.cuh`, `tests/capture/programs/kernels.cu` and the self-test, as far as the
//! tests over this driver use them.

use crate::causes;
use crate::state::{Code, ILLEGAL_ADDRESS};
use gpulog_device::{dassert, dprint, thread};
use std::ffi::CStr;
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Kernel {
    pub name: &'static CStr,
    /// What it does before any thread runs, given its argument. An error is a fault.
    pub first: fn(u32) -> Result<(), Code>,
    /// What each thread does, given the same.
    pub attached: fn(u32),
    /// What the vendor's `printf` would do instead, given the thread too.
    pub vendors: fn(u32, u32),
}

pub fn find(name: &CStr) -> Option<Kernel> {
    let idle = Kernel { name: Box::leak(name.into()), first: |_| Ok(()), attached: |_| {}, vendors: |_, _| {} };
    let silent = |attached| Kernel { attached, ..idle };
    Some(match name.to_bytes() {
        b"flood" => silent(flood),
        b"check_index" => silent(check_index),
        b"check_all" | b"check_then_sync" | b"check_then_count" | b"check_then_spin" | b"check_in_words" => {
            silent(check_index)
        }
        b"dawdle" => silent(dawdle),
        b"hello" => {
            Kernel { attached: hello, vendors: |number, thread| printf(&format!("vendor {number}:{thread}\n")), ..idle }
        }
        b"goodbye" => silent(|number| dprint!("goodbye {number}")),
        b"triton_like" => silent(crate::triton::triton_like),
        b"_Z4idleIfEvj" | b"gpulog_stack_top" | b"gpulog_dump_guard" => idle,
        // `executables` does their work.
        b"gpulog_graph_marker" | b"gpulog_graph_end" => idle,
        b"gpulog_scan_tensor" | b"gpulog_log_tensor" | b"gpulog_assert_finite" => idle,
        b"stall" => Kernel { first: stall, ..idle },
        b"stray" => Kernel { first: |milliseconds| stall(milliseconds).and(Err(ILLEGAL_ADDRESS)), ..idle },
        b"give_up" => silent(causes::give_up),
        b"give_up_mid_line" => silent(causes::give_up_mid_line),
        b"give_up_in_words" => silent(causes::give_up_in_words),
        b"check_values" => silent(causes::check_values),
        b"chat_then_trap" => silent(causes::chat_then_trap),
        b"bounded" => idle,
        b"write_to" | b"gpulog_stray" | b"_Z7scatterIfEvPT_l" | b"_Z7inspectPvS_S_S_S_S_S_S_S_S_" => {
            Kernel { first: |_| Err(ILLEGAL_ADDRESS), ..idle }
        }
        b"trial_print" => Kernel { attached: |_| dprint!("trial\n"), vendors: |_, _| printf("trial\n"), ..idle },
        b"trial_assert" => silent(trial_assert),
        _ => return None,
    })
}

fn stall(milliseconds: u32) -> Result<(), Code> {
    std::thread::sleep(Duration::from_millis(milliseconds.into()));
    Ok(())
}

fn printf(text: &str) {
    // SAFETY: the precision bounds what is read.
    unsafe { libc::printf(c"%.*s".as_ptr(), text.len() as i32, text.as_ptr()) };
}

fn hello(number: u32) {
    dprint!("hello {}:{}", number, thread::global_index());
}

fn trial_assert(results: u32) {
    let nullptr = !results;
    dassert!(results == nullptr);
}

fn flood(each: u32) {
    (0..each).for_each(|round| dprint!("{} {round}", thread::global_index() as u32));
}

fn check_index(length: u32) {
    let index = thread::global_index() as u32;
    dassert!(index < length, "index {index} of {length}");
}

fn dawdle(rounds: u32) {
    for round in 0..rounds {
        dprint!("{} {round}", thread::global_index() as u32);
        std::thread::sleep(Duration::from_millis(5));
    }
}

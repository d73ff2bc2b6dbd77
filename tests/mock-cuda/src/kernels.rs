//! The kernels of `tests/cpp/suites/kernels.cuh`, as far as the driver's tests use them.

use gpulog_device::{dassert, dprint, thread};
use std::ffi::CStr;
use std::time::Duration;

pub type Kernel = fn(u32);

pub fn find(name: &CStr) -> Option<Kernel> {
    let kernels: [(&CStr, Kernel); 3] = [(c"flood", flood), (c"check_index", check_index), (c"dawdle", dawdle)];
    kernels.into_iter().find_map(|(known, kernel)| (known == name).then_some(kernel))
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

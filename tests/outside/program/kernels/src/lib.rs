#![no_std]

use gpulog::{dassert, dprint, kernel, thread};

#[kernel]
pub fn show(step: f32) {
    let i = thread::global_index();
    dassert!(step > 0.0, "step {step}");
    dprint!("x[{i}] = {:.3}", i as f32 * step);
}

//! A kernel that prints from every thread, and then traps.

use gpulog::{dprint, dwarn, kernel, thread};

/// Halves a number in each thread for some steps, and then stops the hard way.
#[kernel]
pub fn halve(steps: u32) {
    let i = thread::global_index();
    let mut x = 1.0 + i as f32;
    for step in 0..steps {
        x /= 2.0;
        dprint!("step {step}: x[{i}] = {x:.3}");
    }
    thread::sync_block();
    if i == 0 {
        dwarn!("about to trap");
        thread::trap();
    }
}

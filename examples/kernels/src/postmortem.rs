//! A kernel in which one warp hangs.

use gpulog::{dprint, kernel, thread};

/// Sums a tile in each warp. The loop of `stuck_warp` has a step of zero, and ends only after `rounds` rounds.
#[kernel]
pub fn sum_tiles(stuck_warp: u32, rounds: u64) {
    let warp = (thread::global_index() / 32) as u32;
    let step = u64::from(warp != stuck_warp);
    dprint!("tile {warp}: summing in steps of {step}");
    let (mut at, mut sum) = (0, 0.0f32);
    for _ in 0..rounds {
        if at == 8 {
            break;
        }
        sum = sum * 0.5 + at as f32;
        at += step;
        #[cfg(not(target_arch = "nvptx64"))]
        if step == 0 {
            extern crate std;
            std::thread::sleep(core::time::Duration::from_micros(100));
        }
    }
    dprint!("tile {warp}: done, sum {sum}");
}

//! The example of `docs/reference/rust-warps.md`: shuffles, votes and shared memory, beside gpulog's macros.

use gpulog::{dprint, kernel, thread};

use crate::Board;

#[cfg(target_arch = "nvptx64")]
mod gpu {
    use core::arch::{asm, global_asm};

    global_asm!(".shared .align 4 .u32 sums[32];");

    pub fn shuffle_xor(mut value: u32, lanes: u32) -> u32 {
        // SAFETY: every lane of the warp calls this.
        unsafe { asm!("shfl.sync.bfly.b32 {0}, {0}, {1}, 31, -1;", inout(reg32) value, in(reg32) lanes) };
        value
    }

    pub fn ballot(vote: bool) -> u32 {
        let mut votes = u32::from(vote);
        // SAFETY: every lane of the warp calls this.
        unsafe {
            asm!("{{ .reg .pred p; setp.ne.u32 p, {0}, 0; vote.sync.ballot.b32 {0}, p, -1; }}", inout(reg32) votes)
        };
        votes
    }

    pub fn sums() -> *mut u32 {
        let sums;
        // SAFETY: it only takes an address.
        unsafe { asm!("cvta.shared.u64 {}, sums;", out(reg64) sums) };
        sums
    }
}

#[cfg(not(target_arch = "nvptx64"))]
mod gpu {
    pub fn shuffle_xor(_: u32, _: u32) -> u32 {
        panic!("this kernel needs a GPU")
    }

    pub fn ballot(_: bool) -> u32 {
        panic!("this kernel needs a GPU")
    }

    pub fn sums() -> *mut u32 {
        panic!("this kernel needs a GPU")
    }
}

/// For blocks of two warps.
#[kernel]
pub fn sum_of_a_block(_: &Board, limit: u32) {
    let i = thread::coords()[0];
    let over = gpu::ballot(i > limit);
    let sum = [16, 8, 4, 2, 1].into_iter().fold(i, |sum, lanes| sum + gpu::shuffle_xor(sum, lanes));
    if i.is_multiple_of(32) {
        dprint!("warp {}: sum {sum}, over the limit {over:#x}", i / 32);
        // SAFETY: a block has at most 32 warps, and each has its own word.
        unsafe { gpu::sums().add(i as usize / 32).write_volatile(sum) };
    }
    thread::sync_block();
    if i == 0 {
        // SAFETY: both were written before the barrier.
        dprint!("block: sum {}", unsafe { gpu::sums().read_volatile() + gpu::sums().add(1).read_volatile() });
    }
}

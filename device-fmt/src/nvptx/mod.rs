//! The back end for NVIDIA GPUs.

mod machine;
#[cfg(any(gpulog_panic = "location", gpulog_panic = "formatted"))]
mod panic;

use crate::encode::{Encode, Site};
use crate::writer::{self, Platform};
use core::arch::{asm, global_asm};
use core::ops::BitOr;
use gpulog_protocol::control::{GATE_BLOCKS, GATE_LEVEL};
use gpulog_protocol::site::Level;
use machine::Gpu;
pub(crate) use machine::{block, block_dim, grid_dim, lane, thread};

// In assembly, since Rust has no way to put a static in constant memory.
global_asm!(
    ".visible .global .align 16 .u64 gpulog_link[2] = {{{version}, 0}};",
    ".visible .const .align 8 .u32 gpulog_gate[6];",
    version = const gpulog_protocol::WIRE_VERSION,
);

#[inline(always)]
fn gate<const OFFSET: u64>() -> u32 {
    let value: u32;
    // SAFETY: a load within the symbol above, which is constant during a launch.
    unsafe {
        asm!("ld.const.u32 {}, [gpulog_gate+{}];", out(reg32) value, const OFFSET, options(pure, nomem, nostack))
    };
    value
}

#[inline(always)]
pub(crate) fn enabled(level: Level) -> bool {
    level as u32 <= gate::<GATE_LEVEL>() && (gate::<GATE_BLOCKS>() == 0 || block_passes())
}

/// Whether the filter leaves `level` out. Where that is known, so is the answer of [`enabled`].
#[cfg(gpulog_quiet_copy)]
#[inline(always)]
pub(crate) fn is_below(level: Level) -> bool {
    level as u32 > gate::<GATE_LEVEL>()
}

/// Keeps the optimiser from joining the two copies again, and tells the build helper that there are two.
#[cfg(gpulog_quiet_copy)]
#[inline(always)]
pub(crate) fn end_quiet_copy() {
    // SAFETY: a comment.
    unsafe { asm!("// gpulog: end of the quiet copy", options(nomem, nostack)) };
}

#[inline(never)]
fn block_passes() -> bool {
    let control = Gpu.control();
    control != 0 && writer::filter::block_passes(Gpu, control)
}

#[inline(always)]
pub(crate) fn write<A: Encode>(site: Site, args: &A) {
    writer::write(Gpu, site, args);
}

#[inline(always)]
pub(crate) fn fail<A: Encode>(site: Site, place: u64, args: &A) -> ! {
    stop(writer::failure::report(Gpu, site, place, args))
}

#[inline(never)]
fn stop(state: u64) -> ! {
    if writer::failure::finish(Gpu, state) {
        trap();
    }
    // SAFETY: ends this thread, as a return from the kernel would.
    unsafe { asm!("exit;", options(noreturn, nostack)) }
}

#[inline(always)]
pub(crate) fn mark(site: Site) {
    if block().into_iter().fold(0, BitOr::bitor) == 0 {
        let (lanes, control) = (Gpu.active(), Gpu.control());
        if thread().into_iter().fold(0, BitOr::bitor) == 0 && control != 0 {
            writer::mark(Gpu, control, Some(site));
        }
        // Without it the marking lane would stay apart from its warp, which would then run the whole kernel twice.
        Gpu.rejoin(lanes);
    }
}

#[inline(always)]
pub(crate) fn trap() -> ! {
    // SAFETY: stops the kernel.
    unsafe { asm!("trap;", options(noreturn, nostack)) }
}

#[inline(always)]
pub(crate) fn sync_block() {
    // SAFETY: a barrier. This form, unlike `bar.sync`, holds even if the compiler duplicates it into branches.
    unsafe { asm!("barrier.sync 0;", options(nostack)) }
}

//! A crate that uses gpulog's macros and nothing else of it: its entry point and its panic handler are its own.

use core::arch::nvptx;

use crate::Board;

#[unsafe(no_mangle)]
extern "ptx-kernel" fn bare(_: &Board, n: u32) {
    // SAFETY: reads a register.
    gpulog::dprint!("bare {}", unsafe { nvptx::_thread_idx_x() });
    assert!(n == 0);
}

#[panic_handler]
fn own_handler(_: &core::panic::PanicInfo<'_>) -> ! {
    gpulog::dthrow!(code = 99, "my own handler")
}

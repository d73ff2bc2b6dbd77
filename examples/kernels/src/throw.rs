//! A kernel that fails with a message.

use gpulog::{dassert, dthrow, kernel, thread};

/// The code of a throw for a pressure that is not positive.
pub const BAD_PRESSURE: i32 = 7;

/// Replaces each pressure with its density. It expects one thread a cell.
///
/// # Safety
/// `cells` must have `len` elements.
#[kernel]
pub unsafe fn densities(cells: *mut f32, len: u32) {
    let i = thread::global_index();
    dassert!(i < len.into(), "index {i} of {len}");
    // SAFETY: the index was just checked, and no other thread has it.
    let cell = unsafe { &mut *cells.add(i as usize) };
    let pressure = *cell;
    if pressure <= 0.0 {
        dthrow!(code = BAD_PRESSURE, "pressure {pressure} in cell {i}");
    }
    *cell = 1.2 * pressure;
}

//! Real arithmetic in a kernel, with `libm`.

use gpulog::{ddebug, dprint, kernel, thread};

/// An orbit's position, as the kernel prints it.
#[derive(gpulog::Format)]
struct Position {
    x: f64,
    y: f64,
}

/// Solves Kepler's equation `M = E - e sin E` by Newton's method, for one `M` a thread, and replaces it with `E`.
///
/// # Safety
/// `anomalies` must have an element for each thread.
#[kernel]
pub unsafe fn kepler(anomalies: *mut f64, eccentricity: f64) {
    // SAFETY: the caller's promise, and no other thread has this index.
    let anomaly = unsafe { &mut *anomalies.add(thread::global_index() as usize) };
    let (mean, mut e) = (*anomaly, *anomaly);
    for round in 0..20 {
        let step = (e - eccentricity * libm::sin(e) - mean) / (1.0 - eccentricity * libm::cos(e));
        e -= step;
        ddebug!("round {round}: step {step:+.2e}");
        if libm::fabs(step) < 1e-14 {
            break;
        }
    }
    let x = libm::cos(e) - eccentricity;
    let y = libm::sqrt(1.0 - eccentricity * eccentricity) * libm::sin(e);
    dprint!("M = {mean:.2}: E = {e:.9} at {:.4?}", Position { x, y });
    *anomaly = e;
}

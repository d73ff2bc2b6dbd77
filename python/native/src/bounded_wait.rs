//! A wait for the kernels that the program did not ask for. A kernel may run until the program stops it, so this wait
//! gives up in time, and leaves nothing behind that could hold the program up.

use crate::shim::Shim;
use gpulog_log::postmortem::pulse;
use pyo3::prelude::*;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

const LOOK_EVERY: Duration = Duration::from_millis(2);
/// What the driver's wait gets even past the deadline, since it should have nothing left to wait for.
const LEAST_WAIT: Duration = Duration::from_secs(1);

fn rings_of_this_process() -> BTreeSet<PathBuf> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let rings = maps.lines().filter(|line| line.ends_with(".ring"));
    rings.filter_map(|line| Some(line[line.find('/')?..].into())).collect()
}

/// A context that has faulted has none.
fn has_unfinished_launch(rings: &BTreeSet<PathBuf>) -> bool {
    rings.iter().filter_map(|ring| pulse::take(ring)).flat_map(|pulse| pulse.streams).any(|stream| stream.is_busy())
}

/// Waits up to `seconds` for every kernel, and has the shim look for failures. Returns whether all kernels have ended.
#[pyfunction]
pub fn wait_at_most(py: Python<'_>, shim: &Shim, seconds: f64) -> PyResult<bool> {
    let (flush, synchronize) = (shim.0.flush, shim.0.synchronize);
    let deadline = Instant::now() + Duration::from_secs_f64(seconds);
    // The driver's wait can block other threads' launches and copies, one of which may be what ends the kernel. So it
    // begins only once the rings show no launch running.
    let rings = rings_of_this_process();
    while has_unfinished_launch(&rings) {
        py.detach(|| flush());
        if Instant::now() >= deadline {
            return Ok(!has_unfinished_launch(&rings));
        }
        py.detach(|| thread::sleep(LOOK_EVERY));
        py.check_signals()?;
    }
    // The rings know nothing of launches that are not followed.
    let (running, done) = mpsc::channel::<()>();
    thread::Builder::new().name("gpulog-wait".to_owned()).spawn(move || {
        synchronize();
        drop(running);
    })?;
    let left = deadline.saturating_duration_since(Instant::now()).max(LEAST_WAIT);
    Ok(py.detach(move || done.recv_timeout(left)) != Err(RecvTimeoutError::Timeout))
}

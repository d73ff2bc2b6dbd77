//! What the macros call, on either back end.

use crate::backend;
use crate::encode::{Encode, Site};
use gpulog_protocol::site::Level;

/// The most verbose level that is compiled in, as the build helper set it.
const MAX_LEVEL: u8 = cfg_select! {
    gpulog_max_level = "off" => 0,
    gpulog_max_level = "error" => Level::Error as u8,
    gpulog_max_level = "warn" => Level::Warn as u8,
    gpulog_max_level = "info" => Level::Info as u8,
    gpulog_max_level = "debug" => Level::Debug as u8,
    _ => Level::Trace as u8,
};

/// Whether a site at `level` prints in this block. Every lane of a warp gets the same answer.
#[inline(always)]
pub fn enabled(level: Level) -> bool {
    #[allow(clippy::absurd_extreme_comparisons, reason = "the maximum may be `off`")]
    let enabled = level as u8 <= MAX_LEVEL && backend::enabled(level);
    if enabled {
        core::hint::cold_path();
    }
    enabled
}

/// Sends a message.
#[inline(always)]
pub fn write<A: Encode>(site: Site, args: &A) {
    backend::write(site, args);
}

/// Reports a failure, and stops the kernel or the thread.
#[inline(always)]
#[track_caller]
pub fn fail<A: Encode>(site: Site, args: &A) -> ! {
    core::hint::cold_path();
    backend::fail(site, 0, args)
}

/// Names this launch's kernel.
#[inline(always)]
pub fn mark(site: Site) {
    if !cfg!(gpulog_no_marks) {
        backend::mark(site);
    }
}

/// Runs the body of a kernel that has sites at `level`, which the default filter leaves out.
///
/// Even a site that is left out keeps the loop around it from being unrolled. So the body is compiled twice, and the
/// copy for a filter below `level` has no such site.
#[inline(always)]
pub fn with_quiet_copy(level: Level, body: impl FnOnce()) {
    #[cfg(all(target_arch = "nvptx64", gpulog_quiet_copy))]
    if level as u8 <= MAX_LEVEL && backend::is_below(level) {
        body();
        return backend::end_quiet_copy();
    }
    let _ = level;
    body();
}

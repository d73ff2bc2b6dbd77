//! The wall clock, as gpulog's files and events hold it.

use std::time::{SystemTime, UNIX_EPOCH};

/// Now, in nanoseconds since 1970. Launches ask, and `SystemTime` would add four calls to code that is not cached.
#[inline]
pub fn unix_nanos() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `now`. Linux keeps this clock between 1970 and 2262.
    unsafe { libc::clock_gettime(libc::CLOCK_REALTIME, &raw mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// `time` in nanoseconds since 1970. An earlier time gives zero.
#[inline]
pub fn to_unix_nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

//! The wall clock, as gpulog's files and events hold it.

use std::time::{SystemTime, UNIX_EPOCH};

/// Now, in nanoseconds since 1970.
#[inline]
pub fn unix_nanos() -> u64 {
    to_unix_nanos(SystemTime::now())
}

/// `time` in nanoseconds since 1970. An earlier time gives zero.
#[inline]
pub fn to_unix_nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

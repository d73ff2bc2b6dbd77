//! Device code that another crate's kernels call.
#![no_std]

/// Prints with a format text that the kernels' own crate has too, and returns the line of its site.
pub fn show(value: i16) -> u32 {
    (gpulog::dprint!("value {}", value), line!()).1
}

extern crate gpulog_device as gpulog;

use gpulog::{Format, kernel};

#[derive(Format)]
union Bits {
    word: u32,
}

#[kernel]
fn generic<T>(_: T) {}

#[kernel]
fn returns() -> u32 {
    1
}

fn main() {}

extern crate gpulog_device as gpulog;

use gpulog::{Format, kernel};

#[derive(Format)]
union Bits {
    word: u32,
}

#[derive(Format)]
struct Misspelled(#[gpulog(serialize_with = f)] u8);

#[derive(Format)]
struct Both(#[gpulog(skip, with = f)] u8);

#[derive(Format)]
enum OnAVariant {
    #[gpulog(skip)]
    Hidden,
}

#[kernel]
fn generic<T>(_: T) {}

#[kernel]
fn returns() -> u32 {
    1
}

fn main() {}

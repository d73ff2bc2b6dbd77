extern crate gpulog_device as gpulog;

use gpulog::{Format, dprint};

struct Plain;

#[derive(Format)]
struct Point(u8);

// The compiler reports these two only for a function that has no other type error.
fn no_display() {
    dprint!("{}", Point(1));
}

fn no_hex() {
    dprint!("{:x}", 1.5f32);
}

fn main() {
    dprint!("{:?}", Plain);
    dprint!("{:1$}", 1, 2u32);
    dprint!("{:p}", "text");
    dprint!("{0:p} {0}", &1u8);
}

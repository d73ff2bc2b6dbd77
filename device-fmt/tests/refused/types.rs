extern crate gpulog_device as gpulog;

use gpulog::{Format, dprint};

struct Plain;

#[derive(Format)]
struct Point(u8);

fn main() {
    dprint!("{:?}", Plain);
    dprint!("{}", Point(1));
    dprint!("{:x}", 1.5f32);
    dprint!("{:1$}", 1, 2u32);
    dprint!("{:p}", "text");
    dprint!("{0:p} {0}", &1u8);
}

extern crate gpulog_device as gpulog;

use core::time::Duration;

#[derive(gpulog::Format)]
struct Foreign {
    elapsed: Duration,
}

#[derive(gpulog::Format)]
struct StillForeign {
    #[gpulog(with = Duration::clone)]
    elapsed: Duration,
}

fn main() {}

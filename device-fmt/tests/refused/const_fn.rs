use gpulog_device::{dassert, dprint};

const fn halve(n: u32) -> u32 {
    dassert!(n % 2 == 0, "{n} is odd");
    dprint!("{n:?}");
    n / 2
}

fn main() {
    halve(2);
}

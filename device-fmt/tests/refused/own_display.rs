extern crate gpulog_device as gpulog;

#[derive(gpulog::Format)]
struct Metres(f32);

impl core::fmt::Display for Metres {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        write!(f, "{} m", self.0)
    }
}

fn main() {
    let length = Metres(1.0);
    gpulog::dprint!("{length}");
}

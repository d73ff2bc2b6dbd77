//! Builds the kernels as a release would, with launch marks and without.

use gpulog_build::{Error, Kernels};

fn main() -> Result<(), Error> {
    for (name, marks) in [("marked", true), ("unmarked", false)] {
        Kernels::new("kernels").name(name).debug_assertions(false).marks(marks).build()?;
    }
    Ok(())
}

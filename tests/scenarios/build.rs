//! Builds the scenarios' kernels, and a few of them again under each option of the build helper.

use gpulog_build::{Error, Kernels, MaxLevel, Panics};

fn main() -> Result<(), Error> {
    let all = Kernels::new("../kernels").debug_assertions(false);
    let few = all.clone().default_features(false);
    all.name("all").build()?;
    few.clone().name("debug").debug_assertions(true).panics(Panics::Formatted).build()?;
    few.clone().name("quiet").max_level(MaxLevel::Warn).marks(false).build()?;
    few.name("own_handler").features(["own-handler"]).panics(Panics::Off).build()?;
    Ok(())
}

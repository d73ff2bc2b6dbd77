//! Runs the benchmark on this machine.

use std::env;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{cpp, setup, workspace};

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    setup::rust_src(sh)?;
    cpp::add_bench(sh)?;
    cmd!(sh, "cargo build --release --package gpulog-cli").run()?;
    let commit = workspace::commit(sh)?;
    // So that `--json FILE` lands where the caller stands.
    sh.change_dir(env::current_dir()?);
    Ok(cmd!(sh, "cargo run --release --package gpulog-bench -- --commit {commit} {arguments...}").run()?)
}

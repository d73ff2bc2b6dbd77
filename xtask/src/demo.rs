//! Runs the trap example.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::setup;

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    setup::rust_src(sh)?;
    Ok(cmd!(sh, "cargo run --package gpulog-examples --bin trap -- {arguments...}").run()?)
}

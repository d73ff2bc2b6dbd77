//! Runs every test, and says which could not run.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::setup;
use crate::tally::Tally;

pub fn run(sh: &Shell, filters: &[String]) -> Result<()> {
    setup::rust_src(sh)?;
    let mut cargo: Command =
        cmd!(sh, "cargo test --workspace --all-features --no-fail-fast -- --show-output {filters...}").into();
    // Tests find the tools of `setup cuda` as they would a toolkit's, which comes first.
    let path = env::var_os("PATH").unwrap_or_default();
    cargo.env("PATH", env::join_paths(env::split_paths(&path).chain([setup::cuda_prefix()?.join("bin")]))?);
    let mut cargo = cargo.stdout(Stdio::piped()).spawn()?;

    let mut tally = Tally::default();
    for line in BufReader::new(cargo.stdout.take().context("cargo has no output")?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        if tally.read(&line) {
            println!("{line}");
        }
    }
    // A test binary that does not compile, or that crashes, reports no failure of its own.
    if !cargo.wait()?.success() {
        tally.failed = tally.failed.max(1);
    }
    if env::var("CI").is_ok_and(|value| value == "true") {
        tally.allow_only_skips_for_a_missing_gpu();
    }

    if tally.failed > 0 || tally.passed + tally.skipped.len() == 0 {
        bail!("{tally}");
    }
    println!("{tally}");
    Ok(())
}

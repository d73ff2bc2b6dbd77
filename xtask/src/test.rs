//! Runs every test, and says which could not run.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::platform::{PORTABLE, Platform};
use crate::tally::Tally;
use crate::{archive, python, setup, wheel, workspace};

pub fn run(sh: &Shell, filters: &[String]) -> Result<()> {
    setup::rust_src(sh)?;
    let in_ci = env::var("CI").is_ok_and(|value| value == "true");
    // Rust's tests often leave a processor idle, and this takes only such time. Python's tests then need the wheel.
    let wheel_build = in_ci.then(wheel::start_in_the_background).transpose()?;
    let mut tally = Tally::default();
    // The scenarios' harness takes only one name.
    let names = if filters.is_empty() { vec![None] } else { filters.iter().map(Some).collect() };
    for name in names {
        let tests = cmd!(sh, "cargo test --workspace --all-features --no-fail-fast -- --show-output {name...}");
        count(tests.into(), &mut tally)?;
    }
    // CI tests the wheel and the archive that users get. The others need no conda.
    let folder = workspace::target_dir(sh)?.join("python-tests");
    let platform = if in_ci { PORTABLE } else { Platform::ThisMachine };
    let wheel = match wheel_build {
        Some(build) => wheel::wait_for(build).with_context(|| tally.to_string())?,
        None => wheel::build(sh, platform, &python::tool(sh, "maturin")?, None, &folder)?,
    };
    let archive = archive::build(sh, platform, &folder)?;
    count(python::pytest(sh, &wheel, &archive, filters)?, &mut tally)?;
    if in_ci {
        tally.allow_only_skips_for_a_gpu_or_pytorch();
    }

    if tally.failed > 0 || tally.passed + tally.skipped.len() == 0 {
        bail!("{tally}");
    }
    println!("{tally}");
    Ok(())
}

fn count(mut runner: Command, tally: &mut Tally) -> Result<()> {
    // Tests find the tools of `setup cuda` as they would a toolkit's, which comes first.
    let path = env::var_os("PATH").unwrap_or_default();
    runner.env("PATH", env::join_paths(env::split_paths(&path).chain([setup::cuda_prefix()?.join("bin")]))?);
    let mut runner = runner.stdout(Stdio::piped()).spawn()?;
    for line in BufReader::new(runner.stdout.take().context("the tests have no output")?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        if tally.read(&line) {
            println!("{line}");
        }
    }
    // Tests that do not compile, or that crash, report no failure of their own.
    if !runner.wait()?.success() {
        tally.failed = tally.failed.max(1);
    }
    Ok(())
}

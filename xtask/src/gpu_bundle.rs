//! Writes a folder that runs the demo, the GPU tests and the benchmark on a machine with no Rust.
//!
//! - `run`: the entry point.
//! - `commit`: what the rest was built from.
//! - `bin/`: every program of the workspace.
//! - `lib/`: the library that the C++ programs link, what they load, and the wheel with its tests.
//! - `tests/`: the suites. Each is a program that prints one test's name a line for `list gpu`, and for
//!   `run NAME gpu` exits with 0 if that test passes, and with 77 if it is skipped.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{cpp, python, setup, workspace};

const MAX_BYTES: u64 = 52 << 20;

/// The workspace's programs that are suites.
const SUITES: &[&str] = &["gpulog-scenarios"];

pub fn run(sh: &Shell, _: &[String]) -> Result<()> {
    setup::rust_src(sh)?;
    let bundle = workspace::target_dir(sh)?.join("gpu-bundle");
    sh.remove_path(&bundle)?;
    let (bin, tests) = (sh.create_dir(bundle.join("bin"))?, sh.create_dir(bundle.join("tests"))?);
    sh.write_file(bundle.join("commit"), workspace::commit(sh)? + "\n")?;
    sh.copy_file("xtask/bundle/run", &bundle)?;
    sh.copy_file("xtask/bundle/examples", &tests)?;

    add_rust_programs(sh, &bin, &tests)?;
    cpp::add_to_bundle(sh, &bundle)?;
    python::add_to_bundle(sh, &bundle)?;

    let bytes = size(&bundle)?;
    println!("{}: {:.1} MiB", bundle.display(), bytes as f64 / f64::from(1 << 20));
    ensure!(bytes < MAX_BYTES, "the bundle must stay under {} MiB", MAX_BYTES >> 20);
    Ok(())
}

fn add_rust_programs(sh: &Shell, bin: &Path, tests: &Path) -> Result<()> {
    for program in workspace::built(cmd!(sh, "cargo build --release --workspace --exclude xtask --bins"), "executable")?
    {
        let name = program.file_name().context("a program has no name")?;
        let stripped = if SUITES.iter().any(|suite| name == *suite) { tests } else { bin }.join(name);
        cmd!(sh, "strip {program} -o {stripped}").quiet().run()?;
    }
    Ok(())
}

fn size(path: &Path) -> Result<u64> {
    if path.is_dir() { fs::read_dir(path)?.map(|entry| size(&entry?.path())).sum() } else { Ok(path.metadata()?.len()) }
}

//! Writes a folder that runs the demo, the GPU tests and the benchmark on a machine with no Rust.
//!
//! - `run`: the entry point.
//! - `commit`: what the rest was built from.
//! - `files.tar.gz`: the folders below, which `run` unpacks beside itself.
//! - `bin/`: every program of the workspace.
//! - `lib/`: the library that the C++ programs link, what they load, and the wheel with its tests.
//! - `tests/`: the suites. Each is a program that prints one test's name a line for `list gpu`, and for
//!   `run NAME gpu` exits with 0 if that test passes, and with 77 if it is skipped.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{cpp, python, setup, workspace};

const MAX_BYTES: u64 = 52 << 20;

/// The workspace's programs that are suites.
const SUITES: &[&str] = &["gpulog-scenarios"];

pub fn run(sh: &Shell, _: &[String]) -> Result<()> {
    setup::rust_src(sh)?;
    let target = workspace::target_dir(sh)?;
    let (bundle, files) = (target.join("gpu-bundle"), target.join("gpu-bundle-files"));
    [&bundle, &files].into_iter().try_for_each(|folder| sh.remove_path(folder))?;
    sh.write_file(bundle.join("commit"), workspace::commit(sh)? + "\n")?;
    sh.copy_file("xtask/bundle/run", &bundle)?;

    let (bin, tests) = (sh.create_dir(files.join("bin"))?, sh.create_dir(files.join("tests"))?);
    sh.copy_file("xtask/bundle/examples", &tests)?;
    add_rust_programs(sh, &bin, &tests)?;
    cpp::add_to_bundle(sh, &files)?;
    python::add_to_bundle(sh, &files)?;

    let archive = bundle.join("files.tar.gz");
    cmd!(sh, "tar -czf {archive} -C {files} bin lib tests").quiet().run()?;
    let bytes = archive.metadata()?.len();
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

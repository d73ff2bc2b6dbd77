//! Writes a folder that runs the demo, the GPU tests and the benchmark on a machine with no Rust.
//!
//! - `run`: the entry point.
//! - `commit`: what the rest was built from.
//! - `files.tar.xz`: the folders below, which `run` unpacks beside itself.
//! - `bin/`: every program of the workspace.
//! - `lib/`: the library that the C++ programs link, the programs and images that tests load, the wheel, and
//!   the unpacked archive for C++.
//! - `tests/`: the C++ suites.
//! - `pytest/`: Python's tests, and those that start Rust's and C++'s. `run test` is pytest over this folder.
//! - `docs/` and `README.md`: the manual, whose examples are among those tests.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::platform::PORTABLE;
use crate::{archive, cpp, python, setup, wheel, workspace};

const MAX_BYTES: u64 = 52 << 20;

pub fn run(sh: &Shell, _: &[String]) -> Result<()> {
    setup::rust_src(sh)?;
    let target = workspace::target_dir(sh)?;
    let (bundle, files) = (target.join("gpu-bundle"), target.join("gpu-bundle-files"));
    [&bundle, &files].into_iter().try_for_each(|folder| sh.remove_path(folder))?;
    sh.write_file(bundle.join("commit"), workspace::commit(sh)? + "\n")?;
    sh.copy_file("xtask/bundle/run", &bundle)?;

    add_rust_programs(sh, &sh.create_dir(files.join("bin"))?)?;
    cpp::add_to_bundle(sh, &files)?;
    sh.copy_file(wheel::portable(sh)?, sh.create_dir(files.join("lib"))?)?;
    archive::unpack(sh, &archive::build(sh, PORTABLE, &target.join("archive"))?, &files.join("lib/prefix"))?;
    python::add_to_bundle(sh, &files)?;

    let archive = bundle.join("files.tar.xz");
    // The programs share most of their code, which only a large dictionary finds.
    let tar = cmd!(sh, "tar -cJf {archive} -C {files} bin lib pytest tests docs README.md");
    tar.env("XZ_OPT", "--threads=1 --lzma2=preset=1,dict=64MiB").quiet().run()?;
    let bytes = archive.metadata()?.len();
    println!("{}: {:.1} MiB", bundle.display(), bytes as f64 / f64::from(1 << 20));
    ensure!(bytes < MAX_BYTES, "the bundle must stay under {} MiB", MAX_BYTES >> 20);
    Ok(())
}

fn add_rust_programs(sh: &Shell, bin: &Path) -> Result<()> {
    for program in
        workspace::built(cmd!(sh, "cargo build --release --workspace --exclude xtask --bins"), "/executable")?
    {
        let stripped = bin.join(program.file_name().context("a program has no name")?);
        cmd!(sh, "strip {program} -o {stripped}").quiet().run()?;
    }
    Ok(())
}

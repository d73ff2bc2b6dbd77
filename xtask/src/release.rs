//! Builds every file of a release in `target/release-files`, and tests each as a user would install it.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpulog_cpython_tests::{FREE_THREADED, SUPPORTED};
use xshell::{Cmd, Shell, cmd};

use crate::platform::{ARCHITECTURES, PORTABLE, Platform};
use crate::{archive, python, setup, wheel, workspace};

/// The package's tests that need only the mock driver and [`TEST_PACKAGES`].
const TESTS: [&str; 2] = ["python/tests/test_installed.py", "python/tests/test_filters.py"];
const TEST_PACKAGES: [&str; 1] = ["pytest~=9.0"];

pub fn run(sh: &Shell, _: &[String]) -> Result<()> {
    let folder = workspace::target_dir(sh)?.join("release-files");
    sh.remove_path(&folder)?;
    let maturin = python::tool(sh, "maturin")?;
    let newest = SUPPORTED[SUPPORTED.len() - 1];
    for architecture in ARCHITECTURES {
        let platform = Platform::Portable { architecture };
        let mock = mock_driver(sh, platform)?;
        // maturin knows each Python's ABI by this name, so it needn't run that Python.
        let free_threaded = PathBuf::from(format!("python{FREE_THREADED}"));
        for (version, interpreter) in [(newest, None), (FREE_THREADED, Some(&*free_threaded))] {
            let wheel = wheel::build(sh, platform, &maturin, interpreter, &folder)?;
            test_wheel(sh, &wheel, architecture, version, &mock)?;
        }
    }
    archive::build(sh, PORTABLE, &folder)?;
    let from_source = wheel_from_source(sh, &source_distribution(sh, &folder)?)?;
    test_wheel(sh, &from_source, ARCH, newest, &mock_driver(sh, PORTABLE)?)?;
    sh.read_dir(&folder)?.iter().for_each(|file| println!("{}", file.display()));
    Ok(())
}

/// A folder with the mock driver for that platform.
fn mock_driver(sh: &Shell, platform: Platform) -> Result<PathBuf> {
    let for_platform = platform.shell(sh)?;
    let build = cmd!(for_platform, "cargo build --release --package gpulog-mock-cuda");
    let library = workspace::built(build, "/filenames/0")?.pop().context("cargo built no mock driver")?;
    let folder = library.with_file_name("mock");
    ensure!(python::mock_driver(sh, &library, &folder)?, "the tests need nvcc: run `cargo xtask setup cuda`");
    Ok(folder)
}

fn source_distribution(sh: &Shell, folder: &Path) -> Result<PathBuf> {
    let python = python::tool(sh, "python")?;
    cmd!(sh, "{python} -m build --sdist --outdir {folder}").run()?;
    Ok(folder.join(format!("gpulog-{}.tar.gz", env!("CARGO_PKG_VERSION"))))
}

/// Has pip build it, away from the checkout and its `target` folder.
fn wheel_from_source(sh: &Shell, source: &Path) -> Result<PathBuf> {
    let (python, folder) = (python::tool(sh, "python")?, workspace::target_dir(sh)?.join("wheel-from-source"));
    sh.remove_path(&folder)?;
    let build = cmd!(sh, "{python} -m pip wheel --disable-pip-version-check --no-cache-dir -w {folder} {source}");
    build.env_remove("CARGO_TARGET_DIR").run()?;
    sh.read_dir(folder)?.pop().context("pip built no wheel")
}

/// Installs the wheel in a new environment of that Python, and runs the tests there.
fn test_wheel(sh: &Shell, wheel: &Path, architecture: &str, version: &str, mock: &Path) -> Result<()> {
    let (base, environment) = (setup::python(sh, version, architecture)?, tempfile::tempdir()?);
    let (environment, python) = (environment.path(), environment.path().join("bin/python"));
    on(sh, architecture, &base).args(["-m", "venv", "--without-pip"]).arg(environment).run()?;
    // The tools' pip, which runs itself in the other Python.
    let pip = on(sh, architecture, &python::tool(sh, "pip")?).arg("--python").arg(&python);
    pip.args(["install", "--quiet", "--no-compile", "--disable-pip-version-check"])
        .args(TEST_PACKAGES)
        .arg(wheel)
        .run()?;
    let tests = on(sh, architecture, &python).args(["-m", "pytest", "-q", "-p", "no:cacheprovider"]).args(TESTS);
    Ok(tests.env("MOCK_DRIVER", mock).run()?)
}

/// A command that may start programs for `architecture`, under emulation if need be.
fn on<'a>(sh: &'a Shell, architecture: &str, program: &Path) -> Cmd<'a> {
    if architecture == ARCH { cmd!(sh, "{program}") } else { cmd!(sh, "xtask/emulate {architecture} {program}") }
}

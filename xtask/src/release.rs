//! Builds every file of a release in `target/release-files`, and tests each as a user would install it.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpulog_cpython_tests::{FREE_THREADED, SUPPORTED};
use xshell::{Shell, cmd};

use crate::platform::{ARCHITECTURES, PORTABLE, Platform};
use crate::{archive, python, setup, wheel, workspace};

/// The tests in `python/tests` that each wheel must pass. They need only pytest and the mock driver.
const TESTS: [&str; 2] = ["installed", "test_filters.py"];
const PYTEST: &str = "pytest~=9.0";
/// The mock driver runs ptxas and nvlink from this package.
const CUDA_COMPILER: &str = "nvidia-cuda-nvcc==13.0.*";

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
    add_crates(sh, &folder)?;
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

/// Cargo verifies each by building it from its package.
fn add_crates(sh: &Shell, folder: &Path) -> Result<()> {
    workspace::package(sh, &[])?.iter().try_for_each(|file| Ok(sh.copy_file(file, folder)?))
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

/// Installs the wheel for that Python, and runs the tests with it, under emulation if need be.
fn test_wheel(sh: &Shell, wheel: &Path, architecture: &str, version: &str, mock: &Path) -> Result<()> {
    let (python, pip) = (setup::python(sh, version, architecture)?, python::tool(sh, "pip")?);
    let scratch = tempfile::tempdir()?;
    let (site, number, abi) = (scratch.path(), version.trim_end_matches('t'), version.replace('.', ""));
    for packages in [[wheel, Path::new(PYTEST)], [Path::new("--no-deps"), Path::new(CUDA_COMPILER)]] {
        cmd!(sh, "{pip} install --quiet --no-compile --disable-pip-version-check --target {site} --only-binary=:all:")
            .args(["manylinux2014", "linux"].map(|system| format!("--platform={system}_{architecture}")))
            .args([format!("--python-version={number}"), format!("--abi=cp{abi}")])
            .args(packages)
            .run()?;
    }
    let tests = sh.current_dir().join("python/tests");
    let emulator = if architecture == ARCH {
        Vec::new()
    } else {
        let python_prefix = python.parent().and_then(Path::parent).context("Python is in no prefix")?;
        vec![Path::new("xtask/emulate"), python_prefix, site, mock, &tests, Path::new("--")]
    };
    let variables = [
        format!("PATH={}/nvidia/cu13/bin:/usr/bin:/bin", site.display()),
        format!("PYTHONPATH={}", site.display()),
        format!("MOCK_DRIVER={}", mock.display()),
    ];
    let pytest = cmd!(sh, "env {emulator...} env {variables...} {python} -m pytest");
    Ok(pytest.args(["-q", "--tb=short", "-p", "no:cacheprovider"]).args(TESTS.map(|file| tests.join(file))).run()?)
}

//! The Python tools, in an environment of their own, and the tests that pytest runs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use gpulog_cpp_tests::on_path;
use xshell::{Shell, cmd};

use crate::{archive, ptxas, setup, workspace};

const REQUIREMENTS: &str = "python/requirements.txt";
const PACKAGE_TESTS: &str = "python/tests";
const MANUAL_TESTS: &str = "tests/manual";
const CAPTURE_TESTS: &str = "tests/capture/suite";
/// The oldest releases that the plugin is tested with.
const OLDEST_PYTEST: [&str; 2] = ["pytest==6.2.5", "pluggy==1.0.0"];

/// A program of that environment, which is made if it is missing or has other requirements.
pub fn tool(sh: &Shell, name: &str) -> Result<PathBuf> {
    let folder = setup::cache()?.join("python");
    let (installed, wanted) = (folder.join("requirements.txt"), sh.read_file(REQUIREMENTS)?);
    if sh.read_file(&installed).ok().as_ref() != Some(&wanted) {
        cmd!(sh, "python3 -m venv --clear {folder}").run().context("this needs Python 3.10 or later, with venv")?;
        cmd!(sh, "{folder}/bin/python -m pip install --quiet --disable-pip-version-check -r {REQUIREMENTS}").run()?;
        sh.write_file(installed, wanted)?;
    }
    Ok(folder.join("bin").join(name))
}

/// A folder with those, for `PYTHONPATH`. It lies in the environment, and so is made again with that.
fn oldest_pytest(sh: &Shell, python: &Path) -> Result<PathBuf> {
    let folder = setup::cache()?.join("python").join(OLDEST_PYTEST.join("-"));
    if !folder.join("pytest").exists() {
        cmd!(sh, "{python} -m pip install --quiet --disable-pip-version-check --target {folder} {OLDEST_PYTEST...}")
            .run()?;
    }
    Ok(folder)
}

/// Fills `folder` with the mock driver's `library` and the kernels that the tests load. Returns false if there is no
/// nvcc to build those.
pub fn mock_driver(sh: &Shell, library: &Path, folder: &Path) -> Result<bool> {
    let Some(nvcc) = ptxas::tool(sh, "nvcc").ok().and_then(on_path) else { return Ok(false) };
    sh.create_dir(folder)?;
    for name in ["libcuda.so.1", "libnvidia-ptxjitcompiler.so.1"] {
        sh.copy_file(library, folder.join(name))?;
    }
    gpulog_capture_tests::image(&nvcc, "kernels.cubin", folder)?;
    Ok(true)
}

/// Installs the wheel and the archive, and returns pytest for the tests that match. It prints as `cargo test` does.
pub fn pytest(sh: &Shell, wheel: &Path, archive: &Path, filters: &[String]) -> Result<Command> {
    let (target, python) = (workspace::target_dir(sh)?, tool(sh, "python")?);
    cmd!(sh, "{python} -m pip install --quiet --disable-pip-version-check --force-reinstall --no-deps {wheel}")
        .run()?;
    let chosen = if filters.is_empty() { Vec::new() } else { vec!["-k".to_owned(), filters.join(" or ")] };
    let mut pytest: Command = cmd!(sh, "{python} -m pytest -p no:cacheprovider -p xtask.pytest_tally -q {chosen...}")
        .args(["--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"])
        .args([MANUAL_TESTS, PACKAGE_TESTS, CAPTURE_TESTS, "xtask/tests"])
        .into();
    let prefix = target.join("python-tests/prefix");
    archive::unpack(sh, archive, &prefix)?;
    pytest.env("CPP_PREFIX", prefix);
    pytest.env("OLDEST_PYTEST", oldest_pytest(sh, &python)?);
    // Rust's tests have built it. A build of this package alone would compile its dependencies with other features.
    let (library, mock) = (target.join("debug/deps/libgpulog_mock_cuda.so"), target.join("python-tests/mock"));
    if mock_driver(sh, &library, &mock)? {
        pytest.env("MOCK_DRIVER", mock);
    }
    Ok(pytest)
}

/// Adds all that pytest runs to the GPU bundle.
pub fn add_to_bundle(sh: &Shell, bundle: &Path) -> Result<()> {
    // The subfolders of the package's tests stay behind, since a GPU adds nothing to them.
    for (source, target) in
        [("xtask/bundle/pytest", "pytest"), (CAPTURE_TESTS, "pytest/capture"), (PACKAGE_TESTS, "pytest/python")]
    {
        let folder = sh.create_dir(bundle.join(target))?;
        for file in sh.read_dir(source)?.iter().filter(|path| path.is_file()) {
            sh.copy_file(file, &folder)?;
        }
    }
    // Only the examples: the manual's links lead into the checkout.
    let manual = sh.create_dir(bundle.join("pytest/manual"))?;
    for file in ["outputs.py", "pages.py", "test_examples.py"] {
        sh.copy_file(Path::new(MANUAL_TESTS).join(file), &manual)?;
    }
    Ok(cmd!(sh, "cp -R README.md docs {bundle}").quiet().run()?)
}

//! Builds the C++ programs that other verbs need. `tests/cpp` knows how.

use std::path::{Path, PathBuf};

use anyhow::Result;
use gpulog_cpp_tests::Folder;
use xshell::{Shell, cmd};

use crate::{ptxas, workspace};

/// The shared library, as cargo names it.
pub const LIBRARY: &str = "libgpulog_capi.so";

fn folder(sh: &Shell, root: &Path, nvcc: &Path) -> Result<Folder> {
    let target = workspace::target_dir(sh)?;
    cmd!(sh, "cargo build --release --package gpulog-capi").run()?;
    Folder::new(root, &target.join("cpp-objects"), &target.join("release").join(LIBRARY), nvcc)
}

/// Adds the C++ suites and `cpp-bench` to the GPU bundle.
pub fn add_to_bundle(sh: &Shell, bundle: &Path) -> Result<()> {
    let folder = folder(sh, bundle, &ptxas::tool(sh, "nvcc")?)?;
    eprintln!("Building the C++ suites and benchmark");
    folder.bench("bin/cpp-bench")?;
    let mut programs = folder.gpu_suites(&folder.harness()?)?;
    programs.push(folder.released_gpu_suite()?);
    Ok(cmd!(sh, "strip {programs...}").quiet().run()?)
}

/// Puts `cpp-bench` beside the Rust benchmark, if there is an nvcc.
pub fn add_bench(sh: &Shell) -> Result<()> {
    match ptxas::tool(sh, "nvcc") {
        Ok(nvcc) => folder(sh, &workspace::target_dir(sh)?, &nvcc)?.bench("release/cpp-bench"),
        Err(missing) => {
            eprintln!("The C++ rows are left out: {missing}");
            Ok(())
        }
    }
}

/// The PTX of the kernels that `footprint` measures.
pub fn footprint_kernels(sh: &Shell, folder: &Path) -> Result<PathBuf> {
    let (nvcc, ptx) = (ptxas::tool(sh, "nvcc")?, folder.join("cpp.ptx"));
    let source = "tests/cpp/compile/footprint.cu";
    cmd!(sh, "{nvcc} -std=c++17 -arch=sm_90 -ptx -Idevice-fmt/include {source} -o {ptx}").quiet().run()?;
    Ok(ptx)
}

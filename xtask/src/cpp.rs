//! Builds the C++ programs that other verbs need. `tests/cpp` knows how.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpulog_cpp_tests::{Folder, on_path};
use xshell::{Shell, cmd};

use crate::{ptxas, workspace};

/// The shared library, as cargo names it.
pub const LIBRARY: &str = "libgpulog_capi.so";

fn folder(sh: &Shell, root: &Path, nvcc: &Path) -> Result<Folder> {
    let target = workspace::target_dir(sh)?;
    cmd!(sh, "cargo build --release --package gpulog-capi").run()?;
    Folder::new(root, &target.join("cpp-objects"), &target.join("release").join(LIBRARY), nvcc)
}

/// Adds the suites and the benchmark's programs that nvcc builds to the GPU bundle.
pub fn add_to_bundle(sh: &Shell, bundle: &Path) -> Result<()> {
    let nvcc = on_path(ptxas::tool(sh, "nvcc")?).context("nvcc has gone")?;
    let folder = folder(sh, bundle, &nvcc)?;
    eprintln!("Building the C++ suites and benchmark");
    folder.bench("bin")?;
    let programs = folder.gpu_suites(&folder.harness()?)?;
    gpulog_capture_tests::add_to_bundle(&nvcc, bundle)?;
    sh.write_file(bundle.join("lib/run/device.hpp"), gpulog_headers::DEVICE_HEADER)?;
    Ok(cmd!(sh, "strip {programs...}").quiet().run()?)
}

/// Puts those programs beside the Rust benchmark, if there is an nvcc.
pub fn add_bench(sh: &Shell) -> Result<()> {
    match ptxas::tool(sh, "nvcc") {
        Ok(nvcc) => folder(sh, &workspace::target_dir(sh)?, &nvcc)?.bench("release"),
        Err(missing) => {
            eprintln!("The C++ rows are left out: {missing}");
            Ok(())
        }
    }
}

/// Compiles a file of `tests/cpp/compile` for sm_90, and returns what ptxas says of each function. With `-rdc` the
/// file must also link.
pub fn assemble(sh: &Shell, name: &str, cubin: &Path, flags: &[&str]) -> Result<String> {
    let (nvcc, source) = (ptxas::tool(sh, "nvcc")?, Path::new("tests/cpp/compile").join(name));
    let compile =
        cmd!(sh, "{nvcc} -std=c++17 -arch=sm_90 -cubin -Xptxas=-v {flags...} -Icpp/include {source} -o {cubin}");
    let output = compile.ignore_status().output()?;
    let report = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(output.status.success(), "nvcc {} refuses {name}:\n{report}", flags.join(" "));
    if flags.contains(&"-rdc=true") {
        let linked = cubin.with_extension("linked.cubin");
        cmd!(sh, "{nvcc} -arch=sm_90 -dlink -cubin {cubin} -o {linked}").quiet().run()?;
    }
    Ok(report)
}

/// The PTX of the kernels that `footprint` measures.
pub fn footprint_kernels(sh: &Shell, folder: &Path) -> Result<PathBuf> {
    let (nvcc, ptx) = (ptxas::tool(sh, "nvcc")?, folder.join("cpp.ptx"));
    let source = "tests/cpp/compile/footprint.cu";
    cmd!(sh, "{nvcc} -std=c++17 -arch=sm_90 -ptx -Icpp/include {source} -o {ptx}").quiet().run()?;
    Ok(ptx)
}

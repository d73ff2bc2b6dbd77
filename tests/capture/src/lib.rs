//! Builds the programs for the GPU suite of `gpulog run`.
//!
//! - `programs/`: ordinary CUDA and Python programs, which know nothing of gpulog.
//! - `suite/`: runs them with and without it, under pytest on a GPU. `tests/`: what needs no GPU.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// The ways in which `programs/app.cu` is built. `suite/support.py` has the same names.
const BUILDS: &[(&str, &[&str])] = &[
    ("plain", &["-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_75,code=compute_75"]),
    ("rdc", &["-arch=sm_90", "-rdc=true"]),
    ("debug", &["-arch=sm_90", "-G"]),
    ("shared", &["-arch=sm_90", "-cudart=shared", "-default-stream=per-thread", "-Xlinker", "-rpath=$ORIGIN"]),
    ("ptx", &["-arch=sm_75", "-lineinfo", "-Xptxas=-maxrregcount=40"]),
    ("rdc-ptx", &["-arch=sm_75", "-rdc=true"]),
    ("sanitized", &["-arch=sm_90", "-Xcompiler=-fsanitize=address,-static-libasan"]),
];

/// The images of `programs/kernels.cu`.
const IMAGES: &[(&str, &[&str])] = &[
    ("kernels.cubin", &["-cubin", "-arch=sm_90"]),
    ("lineinfo/kernels.cubin", &["-cubin", "-arch=sm_90", "-lineinfo"]),
    ("kernels.ptx", &["-ptx", "-arch=compute_75"]),
    ("lz4.fatbin", &["-fatbin", "-Xfatbin=-compress-all", "-compress-mode=speed", "-arch=sm_90"]),
    ("zstd.fatbin", &["-fatbin", "-Xfatbin=-compress-all", "-compress-mode=size", "-arch=all-major"]),
    ("other.cubin", &["-cubin", "-arch=sm_90", "-DOTHER"]),
];

/// A shell in this package's folder.
pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(env!("CARGO_MANIFEST_DIR"));
    Ok(sh)
}

/// A folder of the toolkit that `nvcc` belongs to, with these two layouts in mind: NVIDIA's and conda's.
pub fn in_toolkit(nvcc: &Path, file: &str) -> Result<PathBuf> {
    let toolkit = nvcc.parent().and_then(Path::parent).context("nvcc is in no toolkit")?;
    let mut places =
        ["", "targets/x86_64-linux", "targets/sbsa-linux"].map(|target| toolkit.join(target).join(file)).into_iter();
    places.find(|place| place.exists()).with_context(|| format!("the toolkit has no {file}"))
}

/// Builds `programs/NAME.cpp`, which needs only the driver.
pub fn driver_program(nvcc: &Path, name: &str, flags: &[&str], program: &Path) -> Result<()> {
    let (sh, header, stub) = (shell()?, in_toolkit(nvcc, "include/cuda.h")?, in_toolkit(nvcc, "lib/stubs/libcuda.so")?);
    let include = header.with_file_name("");
    let build =
        cmd!(sh, "g++ -std=c++17 -Wall -Wextra -Werror {flags...} -isystem {include} programs/{name}.cpp {stub}");
    Ok(build.args(["-pthread", "-ldl", "-o"]).arg(program).quiet().run()?)
}

/// Writes every image that those programs load.
pub fn images(nvcc: &Path, folder: &Path) -> Result<()> {
    IMAGES.iter().try_for_each(|(name, _)| image(nvcc, name, folder))
}

/// Writes the image of this name.
pub fn image(nvcc: &Path, name: &str, folder: &Path) -> Result<()> {
    let (sh, path) = (shell()?, folder.join(name));
    let &(_, flags) = IMAGES.iter().find(|(known, _)| *known == name).context("there is no such image")?;
    sh.create_dir(path.with_file_name(""))?;
    Ok(cmd!(sh, "{nvcc} -Werror=all-warnings {flags...} programs/kernels.cu -o {path}").quiet().run()?)
}

/// Adds what the suite runs to the GPU bundle, in `lib/run`.
pub fn add_to_bundle(nvcc: &Path, bundle: &Path) -> Result<()> {
    let sh = shell()?;
    let folder = sh.create_dir(bundle.join("lib/run"))?;
    for (name, flags) in BUILDS {
        let program = folder.join(name);
        // That warning is of the kernel that recurses.
        let nvcc =
            cmd!(sh, "{nvcc} -std=c++17 -Xptxas=-suppress-stack-size-warning -Xnvlink=-suppress-stack-size-warning");
        nvcc.args(*flags).args(["programs/app.cu", "programs/spinner.cu", "-o"]).arg(&program).quiet().run()?;
        cmd!(sh, "strip {program}").quiet().run()?;
    }
    sh.copy_file(in_toolkit(nvcc, "lib/libcudart.so.13")?, folder.join("libcudart.so.13"))?;
    for name in ["driver", "failing", "following", "graphs", "outputs"] {
        driver_program(nvcc, name, &[], &folder.join(name))?;
    }
    for name in ["candidates", "chosen", "harmless", "memory", "overflow", "planted", "refused"] {
        runtime_program(nvcc, name, &[], &folder.join(name))?;
    }
    runtime_program(nvcc, "chosen", &["-rdc=true"], &folder.join("chosen-rdc"))?;
    runtime_program(nvcc, "chosen", &["-G"], &folder.join("chosen-debug"))?;
    add_with_image(nvcc, "causes", &folder)?;
    add_with_image(nvcc, "asserts", &folder)?;
    images(nvcc, &folder)?;
    // Tests look up in `harmless.cu` the lines that a core dump is to name.
    let is_copied =
        |path: &&PathBuf| path.extension().is_some_and(|kind| kind == "py") || path.ends_with("harmless.cu");
    Ok(sh.read_dir("programs")?.iter().filter(is_copied).try_for_each(|path| sh.copy_file(path, &folder))?)
}

/// Builds `programs/NAME.cpp`, and the image of `programs/NAME.cu` that it loads.
pub fn add_with_image(nvcc: &Path, name: &str, folder: &Path) -> Result<()> {
    let (sh, image) = (shell()?, folder.join(format!("{name}.cubin")));
    cmd!(sh, "{nvcc} -Werror=all-warnings -cubin -arch=sm_90 programs/{name}.cu -o {image}").quiet().run()?;
    driver_program(nvcc, name, &["-g"], &folder.join(name))
}

/// Builds `programs/NAME.cu` with line information. It needs the shared runtime in its folder.
fn runtime_program(nvcc: &Path, name: &str, flags: &[&str], program: &Path) -> Result<()> {
    let (sh, stub) = (shell()?, in_toolkit(nvcc, "lib/stubs/libcuda.so")?);
    let build = cmd!(sh, "{nvcc} -std=c++17 -arch=sm_90 -g -lineinfo -Xptxas=-suppress-stack-size-warning").args([
        "-cudart=shared",
        "-Xlinker",
        "-rpath=$ORIGIN",
        &format!("programs/{name}.cu"),
    ]);
    Ok(build.args(flags).arg(stub).arg("-o").arg(program).quiet().run()?)
}

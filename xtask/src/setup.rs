//! Installs what the other verbs need.

use std::env::{self, consts::ARCH};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gpulog_cpython_tests::{FREE_THREADED, SUPPORTED};
use xshell::{Shell, cmd};

const CUDA_PACKAGES: &[&str] = &[
    "cuda-version=13.0",
    "cuda-cudart-dev",
    "cuda-cuobjdump",
    "cuda-driver-dev",
    "cuda-nvcc-impl",
    "cuda-nvcc-tools",
    "cuda-nvdisasm",
    "cuda-nvrtc",
    "cuda-nvrtc-dev",
    // The C++ tests compare texts with it. Debian's is too old to show complex numbers and optionals.
    "fmt=12",
];

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    match arguments {
        [] => rust_src(sh),
        [what] if what == "cuda" => rust_src(sh).and_then(|()| cuda(sh)),
        [what] if what == "pythons" => pythons(sh),
        _ => bail!("usage: cargo xtask setup [cuda | pythons]"),
    }
}

/// Makes sure that the toolchain has the source of `core`, from which kernels are built.
pub fn rust_src(sh: &Shell) -> Result<()> {
    let source = Path::new(&cmd!(sh, "rustc --print sysroot").read()?).join("lib/rustlib/src");
    let installed = || source.join("rust/library/core/Cargo.toml").exists();
    if installed() || cmd!(sh, "rustup component add rust-src").run().is_ok() && installed() {
        return Ok(());
    }

    eprintln!("rustup could not install rust-src; trying conda-forge");
    let version = cmd!(sh, "rustc --version").read()?;
    let package = format!("rust-src={}", version.split(' ').nth(1).context("rustc gave no version")?);
    let folder = tempfile::tempdir()?;
    let prefix = folder.path().join("rust-src");
    conda_create(sh, &prefix, &["--no-deps", &package])
        .context("cannot install rust-src: install your system's package of that name, and try again")?;
    let unpacked = prefix.join("lib/rustlib/src/rust");
    sh.create_dir(&source)?;
    Ok(cmd!(sh, "cp -RL {unpacked} {source}").run()?)
}

/// Where tools are kept from one build to the next.
pub fn cache() -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Ok(cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("HOME is not set")?.join("gpulog"))
}

/// Where `setup cuda` puts the CUDA tools.
pub fn cuda_prefix() -> Result<PathBuf> {
    Ok(cache()?.join("cuda"))
}

fn cuda(sh: &Shell) -> Result<()> {
    let prefix = cuda_prefix()?;
    let records = sh.read_dir(prefix.join("conda-meta")).unwrap_or_default();
    // A record is named `<package>-<version>-<build>.json`.
    let installed: Vec<_> =
        records.iter().filter_map(|path| path.file_name()?.to_str()?.rsplitn(3, '-').last()).collect();
    if !CUDA_PACKAGES.iter().flat_map(|spec| spec.split('=').next()).all(|name| installed.contains(&name)) {
        sh.remove_path(&prefix)?;
        conda_create(sh, &prefix, CUDA_PACKAGES)?;
    }
    println!("The CUDA tools are in {}", prefix.join("bin").display());
    Ok(())
}

/// Installs each Python in which the reading of frames is tested.
fn pythons(sh: &Shell) -> Result<()> {
    for name in SUPPORTED.into_iter().chain([FREE_THREADED]) {
        println!("{}", python(sh, name, ARCH)?.display());
    }
    Ok(())
}

/// The Python of this name, such as `3.14t`, for this processor. It is installed if it is missing.
pub fn python(sh: &Shell, name: &str, architecture: &str) -> Result<PathBuf> {
    let folder = gpulog_cpython_tests::pythons().context("HOME is not set")?;
    let prefix = folder.join(if architecture == ARCH { name.to_owned() } else { format!("{architecture}-{name}") });
    let python = prefix.join("bin/python");
    if !python.exists() {
        let version = name.trim_end_matches('t');
        // A build's name ends in its ABI, as in `cp314t`.
        let abi = format!("python_abi={version}=*_cp{}", name.replace('.', ""));
        sh.remove_path(&prefix)?;
        let _platform = sh.push_env("CONDA_SUBDIR", conda_platform(architecture));
        conda_create(sh, &prefix, &[&format!("python={version}"), &abi])?;
    }
    Ok(python)
}

/// Conda's name for Linux on this processor.
pub fn conda_platform(architecture: &str) -> String {
    format!("linux-{}", architecture.replace("x86_64", "64"))
}

pub fn conda_create(sh: &Shell, prefix: &Path, packages: &[&str]) -> Result<()> {
    let conda = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find(|conda| cmd!(sh, "{conda} --version").read().is_ok())
        .context("installing from conda-forge needs micromamba, mamba or conda on the PATH")?;
    Ok(cmd!(sh, "{conda} create --yes --quiet --prefix {prefix} --override-channels -c conda-forge {packages...}")
        .run()?)
}

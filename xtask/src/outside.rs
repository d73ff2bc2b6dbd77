//! Builds the projects of `tests/outside` away from the checkout, with gpulog obtained as users obtain it.

use std::env;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{setup, workspace};

/// What tells cudarc not to ask nvcc.
const CUDA_VERSION: &str = "CUDARC_CUDA_VERSION";

pub fn run(sh: &Shell, _: &[String]) -> Result<()> {
    setup::rust_src(sh)?;
    let scratch = tempfile::Builder::new().prefix("gpulog outside ").tempdir()?;
    let scratch = scratch.path();
    let patch = unpack_packages(sh, scratch)?;
    let url = format!("file://{}", sh.current_dir().display());
    let commit = cmd!(sh, "git rev-parse HEAD").read()?;
    let from_git =
        |manifest: String| manifest.replace("= \"0.2\"", &format!("= {{ git = {url:?}, rev = {commit:?} }}"));
    let from_packages = |manifest: String| if manifest.contains("[workspace]") { manifest + &patch } else { manifest };

    run_program(&project(sh, "program", &scratch.join("packages"), from_packages)?, None)?;
    let git = project(sh, "program", &scratch.join("git"), from_git)?;
    git.set_var("PATH", path_with_a_future_nvcc(sh, scratch)?);
    let pinned = env::var(CUDA_VERSION).context("the checkout's own commands need `.cargo/config.toml` to set it")?;
    run_program(&git, Some(&pinned))?;
    let tree = cmd!(sh, "cargo tree --package gpulog-cli --package gpulog-capi --edges normal,build").read()?;
    ensure!(!tree.contains("cudarc"), "the command and the library for C must build whatever nvcc is there");

    install_command(sh, scratch, &url, &commit)?;

    // Linking would need the driver's library, which is this project's own choice.
    let own_cudarc = project(sh, "own-cudarc", &scratch.join("cudarc"), from_packages)?;
    let folders = env::var_os("PATH").unwrap_or_default();
    let no_cuda = env::join_paths(env::split_paths(&folders).filter(|folder| !folder.join("nvcc").exists()))?;
    let flags = format!("--sysroot={}", sysroot_without_source(sh, scratch)?.display());
    let check = cmd!(own_cudarc, "cargo check --quiet").env("PATH", no_cuda).env("CARGO_ENCODED_RUSTFLAGS", flags);
    check.env_remove(CUDA_VERSION).run()?;
    println!("gpulog builds from git, from its packages, and beside another cudarc with neither rust-src nor CUDA");
    Ok(())
}

/// `cargo install` copies one file, so that has to bring the shim.
fn install_command(sh: &Shell, scratch: &Path, url: &str, commit: &str) -> Result<()> {
    // The workspace's own folder has most of the command's dependencies already.
    let (root, target) = (sh.create_dir(scratch.join("installed"))?, workspace::target_dir(sh)?);
    let install =
        cmd!(sh, "cargo install --quiet --locked --debug --git {url} --rev {commit} --root {root} gpulog-cli");
    // Cargo would give the commit's crates the file names of the working tree's, and later take them for up to date. A
    // wrapper changes those names, and no dependency's.
    let install = install.env("RUSTC_WORKSPACE_WRAPPER", "env");
    install.env("CARGO_TARGET_DIR", target).env("CARGO_PROFILE_DEV_DEBUG", "false").run()?;
    cmd!(sh, "cc -shared -xc - -o {root}/libcuda.so.1")
        .stdin("int cuDriverGetVersion(void) { return 0; }")
        .quiet()
        .run()?;
    let run = cmd!(sh, "{root}/bin/gpulog run cat /proc/self/maps").env("LD_LIBRARY_PATH", &root);
    // The scratch folder's name has spaces, which LD_PRELOAD can't take.
    let cache = tempfile::tempdir()?;
    let maps = run.env("XDG_CACHE_HOME", cache.path()).read()?;
    ensure!(maps.contains("/gpulog/run/"), "the installed command preloads no shim");
    Ok(())
}

/// Unpacks what `cargo package` makes, and returns the lines of a manifest that put it in the registry's place.
fn unpack_packages(sh: &Shell, scratch: &Path) -> Result<String> {
    let mut patch = "\n[patch.crates-io]\n".to_owned();
    for archive in workspace::package(sh, &["--no-verify", "--allow-dirty"])? {
        cmd!(sh, "tar --touch -xzf {archive} -C {scratch}").quiet().run()?;
        let stem = archive.file_stem().and_then(|stem| stem.to_str()).context("a package has no name")?;
        let (name, _version) = stem.rsplit_once('-').context("a package has no version")?;
        patch += &format!("{name}.path = {:?}\n", scratch.join(stem));
    }
    Ok(patch)
}

/// Copies a project to `folder`, passes its manifests through `edit`, and returns a shell there.
fn project(sh: &Shell, name: &str, folder: &Path, edit: impl Fn(String) -> String) -> Result<Shell> {
    cmd!(sh, "cp -R tests/outside/{name} {folder}").quiet().run()?;
    // The workspace's versions of all other dependencies, which are downloaded already.
    sh.copy_file("Cargo.lock", folder)?;
    for manifest in ["Cargo.toml", "kernels/Cargo.toml"].map(|file| folder.join(file)).iter().filter(|f| f.exists()) {
        sh.write_file(manifest, edit(sh.read_file(manifest)?))?;
    }
    let there = Shell::new()?;
    there.change_dir(folder);
    there.set_var("CARGO_TARGET_DIR", workspace::target_dir(sh)?.join("outside"));
    there.set_var("CARGO_PROFILE_DEV_DEBUG", "false");
    Ok(there)
}

/// The search path, behind an nvcc whose release cudarc does not know.
fn path_with_a_future_nvcc(sh: &Shell, scratch: &Path) -> Result<OsString> {
    let folder = sh.create_dir(scratch.join("future"))?;
    sh.write_file(
        folder.join("nvcc"),
        "#!/bin/sh\nprintf '\\n\\n\\nCuda compilation tools, release 99.0, V99.0.0\\n'\n",
    )?;
    fs::set_permissions(folder.join("nvcc"), Permissions::from_mode(0o755))?;
    Ok(env::join_paths([folder].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())))?)
}

fn run_program(sh: &Shell, cuda_version: Option<&str>) -> Result<()> {
    let run = cmd!(sh, "cargo run --quiet").env("GPULOG_FORMAT", "plain").env_remove(CUDA_VERSION);
    let output = run.envs(cuda_version.map(|version| (CUDA_VERSION, version))).read()?;
    let mut lines: Vec<_> = output.lines().collect();
    lines.sort_unstable();
    ensure!(lines == ["x[0] = 0.000", "x[1] = 0.500", "x[2] = 1.000"], "the program printed:\n{output}");
    Ok(())
}

/// A sysroot with the host's libraries and nothing else.
fn sysroot_without_source(sh: &Shell, scratch: &Path) -> Result<PathBuf> {
    let host = cmd!(sh, "rustc --print host-tuple").read()?;
    let real = Path::new(&cmd!(sh, "rustc --print sysroot").read()?).join("lib/rustlib").join(&host);
    symlink(real, sh.create_dir(scratch.join("sysroot/lib/rustlib"))?.join(host))?;
    Ok(scratch.join("sysroot"))
}

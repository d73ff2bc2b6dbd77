//! Runs a second cargo, for the GPU.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::arch::Arch;
use crate::lines::{self, Sources};
use crate::package::Package;
use crate::report::Report;
use crate::switches::Switches;
use crate::{Error, inputs, toolchain};

const TARGET: &str = "nvptx64-nvidia-cuda";

/// The crates that read the switches. Only they get them, so that variants share `core` and other dependencies.
const SWITCHED: [&str; 2] = ["gpulog", "gpulog-device"];

/// The crates that never have debug assertions: `core` would be built twice, and the writer must not panic.
const UNCHECKED: [&str; 4] = ["core", "compiler_builtins", "gpulog-device", "gpulog-protocol"];

/// The crates that always have line information, so that they are built once.
const STANDARD: [&str; 2] = ["core", "compiler_builtins"];

/// Everything that changes the PTX, besides the source.
#[derive(Hash)]
pub(crate) struct Settings<'a> {
    pub arch: Arch,
    pub features: &'a [String],
    pub default_features: bool,
    pub debug_assertions: bool,
    pub line_info: bool,
    pub switches: Switches,
}

pub(crate) struct Built {
    pub ptx: String,
    pub inputs: BTreeSet<PathBuf>,
    pub warnings: String,
}

pub(crate) fn compile(package: &Package, settings: &Settings, out_dir: &Path) -> Result<Built, Error> {
    let target_dir = target_dir(out_dir);
    // Cargo's own lock ends with cargo, and the next build of this crate would replace the list of its inputs.
    let _lock = lock(&target_dir)?;

    // Cargo skips a build that is fresh, so each variant keeps its PTX beside cargo's record of that build.
    let variant = BuildHasherDefault::<DefaultHasher>::new().hash_one((&package.manifest, settings));
    let outputs = target_dir.join(TARGET).join("release");
    let ptx = outputs.join(format!("{}-{variant:016x}.ptx", package.library));

    let printed = toolchain::output(&mut command(package, settings, &target_dir, &ptx))?;
    let report = Report::read(&printed.stdout, package);
    if !printed.status.success() {
        return Err(report.failure(package, settings.switches.panics, &String::from_utf8_lossy(&printed.stderr)));
    }

    let mut inputs = inputs::sources(&outputs.join(format!("lib{}.d", package.library)))?;
    let ptx = fs::read_to_string(&ptx).map_err(Error::io("read", &ptx))?;
    let ptx = if settings.line_info {
        let is_own = |file: &&Path| !report.gpulog_folders.iter().any(|folder| file.starts_with(folder));
        let own_files = inputs.iter().map(PathBuf::as_path).filter(is_own).collect();
        lines::at_users_lines(&ptx, &Sources { workspace: &package.workspace, own_files })
    } else {
        lines::without_lines(&ptx)
    };

    inputs.extend(report.manifests);
    inputs.extend(["Cargo.toml", "Cargo.lock"].map(|file| package.workspace.join(file)));
    // A file that is missing, or that the build itself writes, would rerun the script every time.
    inputs.retain(|input| input.exists() && !input.starts_with(&target_dir));
    Ok(Built { ptx, inputs, warnings: report.warnings })
}

/// Where the second cargo works. The outer one holds the locks of its own folders, so this is a new one. All builds
/// under one target folder share it, and so compile `core` once for each architecture.
fn target_dir(out_dir: &Path) -> PathBuf {
    let is_target_dir = |folder: &&Path| {
        folder.join(".rustc_info.json").exists()
            || fs::read_to_string(folder.join("CACHEDIR.TAG")).is_ok_and(|tag| tag.contains("created by cargo"))
    };
    out_dir.ancestors().filter(is_target_dir).last().unwrap_or(out_dir).join("gpulog-kernels")
}

fn lock(target_dir: &Path) -> Result<File, Error> {
    let path = target_dir.join("lock");
    let file = fs::create_dir_all(target_dir).and_then(|()| File::create(&path)).map_err(Error::io("create", &path))?;
    // Some network file systems have no locks. Cargo goes on without them there too.
    let _ = file.lock();
    Ok(file)
}

fn command(package: &Package, settings: &Settings, target_dir: &Path, ptx: &Path) -> Command {
    let mut cargo = toolchain::cargo();
    cargo
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", [settings.arch.flags(), lines::marking_flags()].concat().join("\x1f"))
        .env("CARGO_BUILD_BUILD_DIR", target_dir)
        .args(["rustc", "--lib", "--release", "--crate-type=staticlib", "--target", TARGET])
        .args(["-Zbuild-std=core", "-Zprofile-rustflags", "--message-format=json", "--color=never", "--quiet"])
        .args(["--manifest-path".as_ref(), package.manifest.as_path(), "--target-dir".as_ref(), target_dir])
        .args(["--features", &settings.features.join(",")])
        .args((!settings.default_features).then_some("--no-default-features"))
        .args(profile(settings).iter().map(|setting| format!("--config=profile.release.{setting}")))
        .args(["--", &format!("--emit=asm={}", ptx.display())])
        // For the comments that `lines` reads.
        .args(settings.line_info.then_some("-Zverbose-asm"))
        .args(settings.switches.flags());
    cargo
}

/// There is no linker: fat LTO into one unit is what joins the crates into one module.
fn profile(settings: &Settings) -> Vec<String> {
    let fixed = ["opt-level=3", "lto='fat'", "codegen-units=1", "panic='abort'", "incremental=false", "strip=false"];
    let mut profile = fixed.map(String::from).to_vec();
    // Any other kind of debug information marks the PTX as `debug`, which ptxas does not optimize.
    let lines = "'line-directives-only'";
    profile.push(format!("debug={}", if settings.line_info { lines } else { "false" }));
    profile.extend(STANDARD.map(|name| format!("package.{name}.debug={lines}")));
    profile.push("build-override.debug=false".to_owned());
    for check in ["debug-assertions", "overflow-checks"] {
        profile.push(format!("{check}={}", settings.debug_assertions));
        profile.push(format!("build-override.{check}=false"));
        profile.extend(UNCHECKED.map(|name| format!("package.{name}.{check}=false")));
    }
    profile.push("build-override.codegen-units=256".to_owned());
    profile.extend(SWITCHED.map(|name| format!("package.{name}.rustflags={}", json!(settings.switches.flags()))));
    profile
}

//! Builds the command and the libraries for the machines that will run them.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{cpp, setup, workspace};

/// The oldest glibc that Rust's standard library supports.
const OLDEST_GLIBC: (u32, u32) = (2, 17);

/// The processors that a release is built for.
pub const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

#[derive(Clone, Copy)]
pub enum Platform {
    /// Linked against this machine's glibc. This needs only cargo.
    ThisMachine,
    /// Linked against conda-forge's copy of the oldest glibc.
    Portable { architecture: &'static str },
}

/// [`Platform::Portable`] for this machine's processor.
pub const PORTABLE: Platform = Platform::Portable { architecture: ARCH };

impl Platform {
    /// The processor, if it is not this machine's.
    fn foreign_architecture(self) -> Option<&'static str> {
        match self {
            Platform::Portable { architecture } if architecture != ARCH => Some(architecture),
            _ => None,
        }
    }

    /// The name of `gcc` or of one of the binutils, as Debian installs it for this platform.
    pub fn tool(self, name: &str) -> String {
        self.foreign_architecture().map_or(name.to_owned(), |architecture| format!("{architecture}-linux-gnu-{name}"))
    }

    /// What a wheel's name says of the platform. No package index accepts plain `linux`.
    pub fn wheel_tag(self) -> String {
        match self {
            Platform::ThisMachine => "linux".to_owned(),
            Platform::Portable { .. } => format!("manylinux_{}_{}", OLDEST_GLIBC.0, OLDEST_GLIBC.1),
        }
    }

    /// A shell in which cargo builds for this platform.
    pub fn shell(self, sh: &Shell) -> Result<Shell> {
        let sh = sh.clone();
        let Platform::Portable { architecture } = self else { return Ok(sh) };
        let sysroot = sysroot(&sh, architecture)?;
        let libraries = sysroot.join("usr/lib64").display().to_string();
        let use_sysroot = format!("--sysroot={}", sysroot.display());
        // This machine's libgcc_s needs a newer glibc. A user's machine has its own.
        let allow_libgcc = "-Wl,--allow-shlib-undefined";
        let flags = [&use_sysroot, &format!("-B{libraries}"), &format!("-L{libraries}"), allow_libgcc];
        let mut rust_flags = Vec::from(flags.map(|flag| format!("-Clink-arg={flag}")));
        let triple = format!("{architecture}-unknown-linux-gnu");
        if self.foreign_architecture().is_some() {
            let gcc = self.tool("gcc");
            cmd!(sh, "{gcc} --version").read().with_context(|| format!("install the cross-compiler {gcc}"))?;
            cmd!(sh, "rustup --quiet target add {triple}").run()?;
            rust_flags.push(format!("-Clinker={gcc}"));
            sh.set_var("CARGO_BUILD_TARGET", &triple);
        }
        // A folder of its own, since other flags would rebuild everything in the usual folder.
        sh.set_var("CARGO_TARGET_DIR", workspace::target_dir(&sh)?.join("portable"));
        sh.set_var("CARGO_ENCODED_RUSTFLAGS", rust_flags.join("\x1f"));
        sh.set_var(format!("CFLAGS_{triple}"), use_sysroot);
        Ok(sh)
    }

    /// Builds the command and the libraries in the release profile, and returns the command. The libraries are beside
    /// it.
    pub fn build(self, sh: &Shell) -> Result<PathBuf> {
        // With the extension, the dependencies get the features that maturin asks for, and are built only once.
        let command = build(&self.shell(sh)?, "release", &["gpulog-python"])?;
        if let Platform::Portable { .. } = self {
            for file in ["gpulog", cpp::LIBRARY, "deps/libgpulog_shim.so"] {
                check_glibc(sh, &command.with_file_name(file))?;
            }
        }
        Ok(command)
    }
}

/// Builds the command, the libraries and the packages in `others`, and returns the command.
pub fn build(sh: &Shell, profile: &str, others: &[&str]) -> Result<PathBuf> {
    let packages = ["gpulog-capi", "gpulog-cli"].iter().chain(others).map(|name| format!("--package={name}"));
    let build = cmd!(sh, "cargo build --profile {profile} {packages...}");
    workspace::built(build, "/executable")?.pop().context("cargo built no command")
}

/// The headers and libraries of the oldest glibc.
fn sysroot(sh: &Shell, architecture: &str) -> Result<PathBuf> {
    let (major, minor) = OLDEST_GLIBC;
    let prefix = setup::cache()?.join(format!("sysroot-{architecture}"));
    let sysroot = prefix.join(format!("{architecture}-conda-linux-gnu/sysroot"));
    if !sysroot.exists() {
        sh.remove_path(&prefix)?;
        let package = format!("sysroot_{}={major}.{minor}", setup::conda_platform(architecture));
        setup::conda_create(sh, &prefix, &[&package])?;
    }
    Ok(sysroot)
}

/// maturin checks only the extension.
fn check_glibc(sh: &Shell, binary: &Path) -> Result<()> {
    let versions = cmd!(sh, "readelf --version-info {binary}").read()?;
    let minor = |rest: &str| rest.split(|character: char| !character.is_ascii_digit()).next()?.parse::<u32>().ok();
    let newest = versions.split("GLIBC_2.").skip(1).filter_map(minor).max().unwrap_or(0);
    ensure!(newest <= OLDEST_GLIBC.1, "{} needs glibc 2.{newest}", binary.display());
    Ok(())
}

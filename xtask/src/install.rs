//! Installs what C and C++ programs need: the headers, the library, the command, and files for CMake and pkg-config.

use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use gpulog_headers::SONAME;
use xshell::{Shell, cmd};

use crate::{cpp, workspace};

const USAGE: &str = "usage: cargo xtask install --prefix DIR [--debug]";

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    let (debug, rest): (Vec<&str>, Vec<&str>) = arguments.iter().map(String::as_str).partition(|&one| one == "--debug");
    let prefix = match rest[..] {
        ["--prefix", prefix] => prefix,
        [one] => one.strip_prefix("--prefix=").context(USAGE)?,
        _ => bail!(USAGE),
    };
    // Against the caller's folder, and made before the build so that a bad one fails at once.
    let prefix = sh.create_dir(path::absolute(prefix).context(USAGE)?)?;
    let command = build(sh, if debug.is_empty() { "release" } else { "dev" }, &[])?;
    sh.copy_file(&command, fresh(sh, &prefix, "bin/gpulog")?)?;
    add_library_and_headers(sh, &command, &prefix)?;
    symlink(SONAME, fresh(sh, &prefix, "lib/libgpulog.so")?)?;
    for (folder, name) in [
        ("pkgconfig", "gpulog.pc"),
        ("cmake/gpulog", "gpulog-config.cmake"),
        ("cmake/gpulog", "gpulog-config-version.cmake"),
    ] {
        let text = sh
            .read_file(Path::new("xtask/install").join(name))?
            .replace("@PREFIX@", &prefix.to_string_lossy().replace(' ', "\\ "))
            .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
            .replace("@SONAME@", SONAME);
        sh.write_file(prefix.join("lib").join(folder).join(name), text)?;
    }
    println!(
        "Installed in {0}. Give CMake -DCMAKE_PREFIX_PATH={0}, or pkg-config PKG_CONFIG_PATH={0}/lib/pkgconfig.",
        prefix.display()
    );
    Ok(())
}

/// Builds the command, the library and the `others`, and returns the command.
pub fn build(sh: &Shell, profile: &str, others: &[&str]) -> Result<PathBuf> {
    let packages = ["gpulog-capi", "gpulog-cli"].iter().chain(others).map(|name| format!("--package={name}"));
    let build = cmd!(sh, "cargo build --profile {profile} {packages...}");
    workspace::built(build, "executable")?.pop().context("cargo built no command")
}

/// Fills `lib` and `include`. The library lies beside the command.
pub fn add_library_and_headers(sh: &Shell, command: &Path, prefix: &Path) -> Result<()> {
    sh.copy_file(command.with_file_name(cpp::LIBRARY), fresh(sh, prefix, &format!("lib/{SONAME}"))?)?;
    let headers = fresh(sh, prefix, "include/gpulog")?;
    cmd!(sh, "cp -R cpp/include/gpulog {headers}").quiet().run()?;
    Ok(sh.write_file(headers.join("device.hpp"), gpulog_headers::DEVICE_HEADER)?)
}

/// A place with nothing in it. Writing over a library would crash the programs that are running it.
fn fresh(sh: &Shell, prefix: &Path, name: &str) -> Result<PathBuf> {
    let path = prefix.join(name);
    sh.create_dir(path.parent().context("a file needs a folder")?)?;
    if path.is_symlink() {
        std::fs::remove_file(&path)?
    } else {
        sh.remove_path(&path)?
    }
    Ok(path)
}

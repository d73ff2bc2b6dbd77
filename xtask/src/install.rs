//! Installs what C and C++ programs need: the headers, the libraries, the command with its man pages, and files for
//! CMake and pkg-config.

use std::os::unix::fs::symlink;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use gpulog_headers::SONAME;
use xshell::{Shell, cmd};

use crate::{cpp, platform};

const USAGE: &str = "usage: cargo xtask install --prefix DIR [--debug]";

/// The files of `xtask/install`, each with its folder in `lib`.
const BUILD_SYSTEM_FILES: [(&str, &str); 5] = [
    ("pkgconfig", "gpulog.pc"),
    ("pkgconfig", "gpulog-static.pc"),
    ("cmake/gpulog", "gpulog-config.cmake"),
    ("cmake/gpulog", "gpulog-config-version.cmake"),
    ("gpulog", "exports.list"),
];

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    let (debug, rest): (Vec<&str>, Vec<&str>) = arguments.iter().map(String::as_str).partition(|&one| one == "--debug");
    let prefix = match rest[..] {
        ["--prefix", prefix] => prefix,
        [one] => one.strip_prefix("--prefix=").context(USAGE)?,
        _ => bail!(USAGE),
    };
    // Against the caller's folder, and made before the build so that a bad one fails at once.
    let prefix = sh.create_dir(path::absolute(prefix).context(USAGE)?)?;
    fill(sh, &platform::build(sh, if debug.is_empty() { "release" } else { "dev" }, &[])?, &prefix)?;
    println!(
        "Installed in {0}. Give CMake -DCMAKE_PREFIX_PATH={0}, or pkg-config PKG_CONFIG_PATH={0}/lib/pkgconfig.",
        prefix.display()
    );
    Ok(())
}

/// Installs `command`, and the libraries beside it. No file names the prefix, so the prefix can be moved.
pub fn fill(sh: &Shell, command: &Path, prefix: &Path) -> Result<()> {
    sh.copy_file(command, fresh(sh, prefix, "bin/gpulog")?)?;
    add_library_and_headers(sh, command, prefix)?;
    symlink(SONAME, fresh(sh, prefix, "lib/libgpulog.so")?)?;
    add_static_library(sh, command, prefix)?;
    for (folder, name) in BUILD_SYSTEM_FILES {
        let text = sh
            .read_file(Path::new("xtask/install").join(name))?
            .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
            .replace("@SONAME@", SONAME);
        sh.write_file(prefix.join("lib").join(folder).join(name), text)?;
    }
    let man_pages = sh.create_dir(prefix.join("share/man/man1"))?;
    cmd!(sh, "{command} write-man-pages {man_pages}").quiet().run()?;
    let documents = sh.create_dir(prefix.join("share/doc/gpulog"))?;
    Ok(["LICENSE-APACHE", "LICENSE-MIT"].iter().try_for_each(|file| sh.copy_file(file, &documents))?)
}

/// Cargo's static library exports all of Rust's standard library and of every crate, which would clash with another
/// Rust library in the same program. This one is a single object that exports only what the shared library does.
fn add_static_library(sh: &Shell, command: &Path, prefix: &Path) -> Result<()> {
    let (shared, from_cargo) = (command.with_file_name(cpp::LIBRARY), command.with_file_name("libgpulog_capi.a"));
    let symbols = cmd!(sh, "nm --dynamic --defined-only --portability {shared}").read()?;
    let exported: Vec<_> = symbols.lines().filter_map(|line| line.split(' ').next()).collect();
    let scratch = tempfile::tempdir()?;
    let object = scratch.path().join("gpulog.o");
    cmd!(sh, "ld --relocatable --gc-sections --force-group-allocation --strip-debug -o {object} {from_cargo}")
        .args(exported.iter().map(|symbol| format!("--undefined={symbol}")))
        .quiet()
        .run()?;
    cmd!(sh, "objcopy --remove-section=.llvmbc --remove-section=.llvmcmd {object}")
        .args(exported.iter().map(|symbol| format!("--keep-global-symbol={symbol}")))
        .quiet()
        .run()?;
    let library = fresh(sh, prefix, "lib/libgpulog.a")?;
    Ok(cmd!(sh, "ar rcsD {library} {object}").quiet().run()?)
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

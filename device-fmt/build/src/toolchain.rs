//! The cargo and rustc that build the kernels: those that build the host.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::Error;

/// Cargo, without the settings that the outer build meant for the host.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // Under clippy this names its driver, which writes no code.
    cargo.env("RUSTC_WORKSPACE_WRAPPER", "");
    // The build scripts of the kernels' dependencies would take these for their own.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_FEATURE_") || name.starts_with("CARGO_CFG_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Runs a command to its end.
pub(crate) fn output(command: &mut Command) -> Result<Output, Error> {
    command.output().map_err(Error::io("run", command.get_program().as_ref()))
}

/// Checks that the source of `core` is installed.
pub(crate) fn require_rust_src() -> Result<(), Error> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    let printed = output(rustc.args(["--print", "sysroot"]))?;
    if !printed.status.success() {
        return Err(Error::new(format!("rustc does not run:\n{}", String::from_utf8_lossy(&printed.stderr))));
    }
    require_rust_src_in(&PathBuf::from(String::from_utf8_lossy(&printed.stdout).trim_end()))
}

fn require_rust_src_in(sysroot: &Path) -> Result<(), Error> {
    let library = sysroot.join("lib/rustlib/src/rust/library");
    if library.join("core/Cargo.toml").exists() {
        return Ok(());
    }
    Err(Error::new(format!(
        "building kernels needs the source of Rust's `core`, which is not in {}.\n\
         Install it with `rustup component add rust-src`, or your system's `rust-src` package.",
        library.display()
    )))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_toolchain_without_rust_src_is_told_how_to_get_it() {
        let sysroot = tempfile::tempdir().unwrap();
        let text = super::require_rust_src_in(sysroot.path()).unwrap_err().to_string();
        assert!(text.contains("rustup component add rust-src"), "{text}");
    }
}

//! Reads the messages of the second cargo, and explains those whose cause is an option of the build.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::package::Package;
use crate::{Error, Panics, paths};

/// The libraries whose code a kernel gets from gpulog.
const GPULOG_CRATES: [&str; 3] = ["gpulog", "gpulog_device", "gpulog_protocol"];

#[derive(Default)]
pub(crate) struct Report {
    /// The manifests of the crates that were built from a path.
    pub manifests: Vec<PathBuf>,
    /// The folders of gpulog's own device code, if that was built from a path.
    pub gpulog_folders: Vec<PathBuf>,
    /// The kernel crate's warnings, as rustc shows them.
    pub warnings: String,
    errors: String,
}

impl Report {
    pub fn read(stdout: &[u8], package: &Package) -> Self {
        let mut report = Self::default();
        for line in String::from_utf8_lossy(stdout).lines() {
            // A procedural macro may print lines of its own.
            let Ok(line) = serde_json::from_str::<Value>(line) else { continue };
            let text = |pointer| line.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            let manifest = Path::new(text("/manifest_path"));
            // Cargo runs rustc in the workspace's folder, and names files outside it by their whole paths.
            let rendered = || paths::made_whole(text("/message/rendered"), &package.workspace);
            match (text("/reason"), text("/message/level")) {
                ("compiler-artifact", _) if text("/package_id").starts_with("path+") => {
                    report.manifests.push(manifest.to_owned());
                    if GPULOG_CRATES.contains(&text("/target/name")) {
                        report.gpulog_folders.extend(Path::new(text("/target/src_path")).parent().map(Path::to_owned));
                    }
                }
                // A warning with no place in the source is about the helper's own flags.
                ("compiler-message", "warning")
                    if manifest == package.manifest && line.pointer("/message/spans/0").is_some() =>
                {
                    report.warnings += &rendered();
                }
                ("compiler-message", level) if level.starts_with("error") => report.errors += &rendered(),
                // When a constant in generic code fails, only a separate note names the user's line.
                ("compiler-message", "note") => report.errors += &rendered(),
                _ => {}
            }
        }
        report
    }

    pub fn failure(&self, package: &Package, panics: Panics, stderr: &str) -> Error {
        let from_cargo = paths::in_cargos_message(&without_noise(stderr));
        let said = format!("{}{}", self.errors, from_cargo.trim());
        let help = help(&said, panics).map(|help| format!("\n\nhelp: {help}")).unwrap_or_default();
        Error::new(format!(
            "the kernel crate {} does not build for the GPU:\n\n{said}{help}\n",
            package.manifest.display()
        ))
    }
}

/// What cargo wrote, which includes the last words of a compiler that crashed, without two things that hide those:
/// rustc's command line, and the warnings that the helper's profile names crates which the build does not have.
fn without_noise(stderr: &str) -> String {
    let (mut kept, mut is_in_profile_warning) = (String::new(), false);
    for line in stderr.lines() {
        let is_continued = line.is_empty() || line.starts_with("help: a package with a similar name");
        is_in_profile_warning =
            line.starts_with("warning: profile package spec") || is_in_profile_warning && is_continued;
        if is_in_profile_warning {
            continue;
        }
        match (line.split_once(": `"), line.rsplit_once("` (")) {
            (Some((start, command)), Some((_, status))) if command.contains(" --crate-name ") => {
                kept += &format!("{start}: rustc ({status}\n");
            }
            _ => kept.extend([line, "\n"]),
        }
    }
    kept
}

fn help(said: &str, panics: Panics) -> Option<&'static str> {
    if said.contains("can't find crate for `std`") {
        Some(
            "the GPU has no `std`. Start the kernel crate with `#![no_std]`, turn off its dependencies' `std` \
             features, and list host-only ones under `[target.'cfg(not(target_arch = \"nvptx64\"))'.dependencies]`.",
        )
    } else if said.contains("unsupported library call operation") || said.contains("no libcall available") {
        Some(
            "LLVM has no GPU code for an operation in the kernels. The usual cause is a cast between a 128-bit integer \
             and a float: go through `u64` or `i64`. For maths such as `exp`, use the crate `libm`.",
        )
    } else if said.contains("duplicate lang item") && said.contains("panic_impl") {
        Some("the crate has a panic handler of its own. Turn gpulog's off with `.panics(Panics::Off)` in build.rs.")
    } else if !said.contains("`#[panic_handler]` function required") {
        None
    } else if panics == Panics::Off {
        Some("`.panics(Panics::Off)` turned gpulog's panic handler off. Remove that call, or give the crate a handler.")
    } else {
        Some(
            "gpulog's panic handler is linked only if the kernel crate names gpulog: depend on it and add \
             `use gpulog as _;`. Or give the crate a handler, and call `.panics(Panics::Off)` in build.rs.",
        )
    }
}

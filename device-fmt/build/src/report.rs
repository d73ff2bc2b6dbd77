//! Reads the messages of the second cargo, and explains those whose cause is an option of the build.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::package::Package;
use crate::{Error, Panics};

#[derive(Default)]
pub(crate) struct Report {
    /// The manifests of the crates that were built from a path.
    pub manifests: Vec<PathBuf>,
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
            match (text("/reason"), text("/message/level")) {
                ("compiler-artifact", _) if text("/package_id").starts_with("path+") => {
                    report.manifests.push(manifest.to_owned());
                }
                // A warning with no place in the source is about the helper's own flags.
                ("compiler-message", "warning")
                    if manifest == package.manifest && line.pointer("/message/spans/0").is_some() =>
                {
                    report.warnings += text("/message/rendered");
                }
                ("compiler-message", level) if level.starts_with("error") => report.errors += text("/message/rendered"),
                _ => {}
            }
        }
        report
    }

    pub fn failure(&self, package: &Package, panics: Panics, stderr: &str) -> Error {
        // The profile names crates that a build may not have, and cargo warns of each.
        let from_cargo =
            if stderr.starts_with("error") { stderr } else { &stderr[stderr.find("\nerror").unwrap_or(0)..] };
        let said = format!("{}{}", self.errors, from_cargo.trim());
        let help = help(&said, panics).map(|help| format!("\n\nhelp: {help}")).unwrap_or_default();
        Error::new(format!(
            "the kernel crate {} does not build for the GPU:\n\n{said}{help}\n",
            package.manifest.display()
        ))
    }
}

fn help(said: &str, panics: Panics) -> Option<&'static str> {
    if said.contains("can't find crate for `std`") {
        Some(
            "the GPU has no `std`. Start the kernel crate with `#![no_std]`, turn off its dependencies' `std` \
             features, and list host-only ones under `[target.'cfg(not(target_arch = \"nvptx64\"))'.dependencies]`.",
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

//! Finds the kernel crate.

use std::path::{self, Path, PathBuf};

use serde_json::Value;

use crate::{Error, paths, toolchain};

pub(crate) struct Package {
    pub manifest: PathBuf,
    /// The name of its library, as code spells it.
    pub library: String,
    /// The folder of its workspace: its own, if it is in none.
    pub workspace: PathBuf,
}

impl Package {
    /// `path` is the crate's folder, or its manifest.
    pub fn find(path: &Path) -> Result<Self, Error> {
        let manifest = if path.ends_with("Cargo.toml") { path.to_owned() } else { path.join("Cargo.toml") };
        let manifest = manifest.canonicalize().map_err(|cause| {
            Error::new(format!(
                "no kernel crate at {path:?}: {}: {cause}.\n\
                 In a build script, a relative path starts at the folder of the script's own Cargo.toml.",
                path::absolute(&manifest).unwrap_or(manifest.clone()).display()
            ))
        })?;

        let arguments = ["metadata", "--no-deps", "--format-version=1", "--manifest-path"];
        let printed = toolchain::output(toolchain::cargo().args(arguments).arg(&manifest))?;
        let metadata: Value = serde_json::from_slice(&printed.stdout).map_err(|_| {
            let said = paths::in_cargos_message(&String::from_utf8_lossy(&printed.stderr));
            Error::new(format!("cargo cannot read the kernel crate {}:\n\n{said}", manifest.display()))
        })?;

        let library = items(&metadata["packages"])
            .filter(|package| package["manifest_path"].as_str().map(Path::new) == Some(&manifest))
            .flat_map(|package| items(&package["targets"]))
            .find(|target| items(&target["kind"]).filter_map(Value::as_str).any(|kind| kind.ends_with("lib")))
            .and_then(|target| target["name"].as_str());
        match (library, metadata["workspace_root"].as_str()) {
            (Some(library), Some(workspace)) => {
                Ok(Self { library: library.replace('-', "_"), workspace: workspace.into(), manifest })
            }
            _ => Err(Error::new(format!(
                "{} has no library. Kernels go in the `src/lib.rs` of a `#![no_std]` package.",
                manifest.display()
            ))),
        }
    }
}

/// The items of a JSON array.
fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

//! What cargo and git know about the workspace.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

/// A shell at the workspace's root.
pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    let manifest = PathBuf::from(cmd!(sh, "cargo locate-project --workspace --message-format=plain").read()?);
    sh.change_dir(manifest.parent().context("the workspace has no folder")?);
    Ok(sh)
}

fn metadata(sh: &Shell) -> Result<Value> {
    Ok(serde_json::from_str(&cmd!(sh, "cargo metadata --no-deps --format-version=1").read()?)?)
}

pub fn target_dir(sh: &Shell) -> Result<PathBuf> {
    path(&metadata(sh)?["target_directory"]).context("cargo named no target folder")
}

/// The members that `keep` accepts, as arguments for cargo.
pub fn packages(sh: &Shell, keep: impl Fn(&str, &Value) -> bool) -> Result<Vec<String>> {
    let metadata = metadata(sh)?;
    let members = metadata["packages"].as_array().context("cargo named no packages")?;
    let names = members.iter().filter_map(|package| package["name"].as_str().filter(|name| keep(name, package)));
    Ok(names.map(|name| format!("--package={name}")).collect())
}

/// Runs `cargo package` with these flags for the members that are published, and returns their `.crate` files.
pub fn package(sh: &Shell, flags: &[&str]) -> Result<Vec<PathBuf>> {
    let published = packages(sh, |_, package| package["publish"].is_null())?;
    let folder = target_dir(sh)?.join("package");
    sh.remove_path(&folder)?;
    cmd!(sh, "cargo package --quiet {flags...} {published...}").run()?;
    Ok(sh.read_dir(folder)?.into_iter().filter(|file| file.extension().is_some_and(|kind| kind == "crate")).collect())
}

/// The first file of each library, program, test and build script, from the workspace's root.
pub fn crate_roots(sh: &Shell) -> Result<Vec<PathBuf>> {
    let metadata = metadata(sh)?;
    let members = metadata["packages"].as_array().context("cargo named no packages")?;
    let targets = members.iter().filter_map(|package| package["targets"].as_array()).flatten();
    let roots = targets.filter_map(|target| path(&target["src_path"]));
    roots.map(|root| Ok(root.strip_prefix(sh.current_dir())?.to_owned())).collect()
}

/// The names of the packages that `package` is built from, with every feature on.
pub fn all_dependencies(sh: &Shell, package: &str) -> Result<HashSet<String>> {
    let tree = cmd!(sh, "cargo tree --package {package} --all-features --edges=normal --prefix=none").read()?;
    Ok(tree.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect())
}

/// Runs a cargo command that builds, and returns the paths that its messages give at a JSON pointer, such as
/// `/executable`.
pub fn built(cargo: Cmd, pointer: &str) -> Result<Vec<PathBuf>> {
    let messages = cargo.arg("--message-format=json-render-diagnostics").read()?;
    Ok(messages.lines().filter_map(|line| path(serde_json::from_str::<Value>(line).ok()?.pointer(pointer)?)).collect())
}

/// The full hash of the commit, followed by `-dirty` if the tree differs from it.
pub fn commit(sh: &Shell) -> Result<String> {
    let hash = cmd!(sh, "git rev-parse HEAD").read()?;
    let clean = cmd!(sh, "git status --porcelain").read()?.is_empty();
    Ok(if clean { hash } else { hash + "-dirty" })
}

fn path(value: &Value) -> Option<PathBuf> {
    value.as_str().map(PathBuf::from)
}

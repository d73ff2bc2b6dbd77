//! Holds the host crate's imports to one direction, and keeps hidden items off the stable types.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use regex_lite::Regex;
use xshell::Shell;

const HOST: &str = "host-drain/src";
/// Where nothing may be `#[doc(hidden)]`. Only what the macros expand to needs that.
const NOTHING_HIDDEN: [&str; 3] = [HOST, "log/decode/src", "protocol/src"];

pub fn check(sh: &Shell) -> Result<()> {
    let root = sh.read_file(Path::new(HOST).join("lib.rs"))?;
    let declared = Regex::new(r"(?m)^(?:pub )?mod (\w+);")?;
    let layers: Vec<&str> = declared.captures_iter(&root).filter_map(|found| Some(found.get(1)?.as_str())).collect();
    let mut faults = Vec::new();
    for folder in NOTHING_HIDDEN.map(|folder| sh.current_dir().join(folder)) {
        for file in sources(sh, &folder)? {
            let text = sh.read_file(&file)?;
            let mut found = hidden_items(&text);
            if folder.ends_with(HOST) {
                found.extend(wrong_imports(&layers, file.strip_prefix(&folder)?, &text)?);
            }
            let file = file.strip_prefix(sh.current_dir())?.display();
            faults.extend(found.into_iter().map(|(line, why)| format!("{file}:{line}: {why}")));
        }
    }
    ensure!(faults.is_empty(), "{}\nThe layers, in {HOST}/lib.rs: {}", faults.join("\n"), layers.join(", "));
    Ok(())
}

fn sources(sh: &Shell, path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    Ok(sh.read_dir(path)?.iter().map(|entry| sources(sh, entry)).collect::<Result<Vec<_>>>()?.concat())
}

/// Each line that is not a comment, with its number.
fn code(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines()).filter(|(_, line)| !line.trim_start().starts_with("//"))
}

fn hidden_items(text: &str) -> Vec<(usize, String)> {
    let why = "a hidden item can still be called: make it a function that `gpulog` does not re-export";
    code(text).filter(|(_, line)| line.contains("doc(hidden)")).map(|(number, _)| (number, why.to_owned())).collect()
}

/// `file` is below the crate's source folder, and `layers` are in their order.
fn wrong_imports(layers: &[&str], file: &Path, text: &str) -> Result<Vec<(usize, String)>> {
    let module = file.with_extension("");
    let names: Vec<_> = module.iter().filter_map(|name| name.to_str()).filter(|&name| name != "mod").collect();
    // The root has no layer, and may name them all.
    let Some(own) = layers.iter().position(|layer| names.first() == Some(layer)) else { return Ok(Vec::new()) };
    let path = Regex::new(r"\b(?:crate::|((?:super::)+))(\w+|[{*])")?;
    let mut faults = Vec::new();
    for (number, line) in code(text) {
        for found in path.captures_iter(line) {
            let reaches_root = found.get(1).is_none_or(|supers| supers.len() / "super::".len() >= names.len());
            let name = &found[2];
            match layers.iter().position(|&layer| layer == name) {
                _ if !reaches_root => {}
                Some(layer) if layer <= own => {}
                Some(_) => {
                    faults.push((number, format!("`{}` may not import `{name}`, which is below it", layers[own])))
                }
                None => faults.push((number, format!("name the layer that `{name}` comes from"))),
            }
        }
    }
    Ok(faults)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn faults(file: &str, text: &str) -> Vec<String> {
        let found = wrong_imports(&["model", "ring", "drain"], Path::new(file), text).unwrap();
        found.into_iter().map(|(line, why)| format!("{line}: {why}")).collect()
    }

    #[test]
    fn imports_from_above_and_beside_pass() {
        let text = "use crate::model::Event;\nuse crate::ring::walk;\nuse super::Reader;\n/// [`crate::Logger`]";
        assert_eq!(faults("ring/file.rs", text), [""; 0]);
        assert_eq!(faults("lib.rs", "use crate::drain::Drain;"), [""; 0]);
    }

    #[test]
    fn every_way_down_is_refused() {
        let below = ["2: `ring` may not import `drain`, which is below it"];
        assert_eq!(faults("ring/file.rs", "\nlet step = crate::drain::step();"), below);
        assert_eq!(faults("ring/file.rs", "\nuse super::super::drain::Drain;"), below);
        assert_eq!(faults("ring/mod.rs", "\nuse super::drain::Drain;"), below);
        assert_eq!(faults("ring/file.rs", "use crate::Logger;"), ["1: name the layer that `Logger` comes from"]);
        assert_eq!(faults("ring/file.rs", "use crate::{drain, model};").len(), 1);
    }

    #[test]
    fn a_hidden_item_is_refused() {
        assert_eq!(hidden_items("// doc(hidden)\n#[doc(hidden)]\npub fn f() {}")[0].0, 2);
    }
}

//! Holds every crate's imports to one direction, and keeps hidden items off the stable types.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::Shell;

use crate::imports::{self, Graph};
use crate::workspace;

/// Where nothing may be `#[doc(hidden)]`. Only what the macros expand to needs that.
const NOTHING_HIDDEN: [&str; 3] = ["host-drain", "log", "protocol"];

/// A crate, and the crates that it may not depend on, even through others.
const MAY_NOT_KNOW: &[(&str, &[&str])] = &[
    ("gpulog-log", &["gpulog-cuda", "cudarc", "gpulog-host"]),
    ("gpulog-export", &["gpulog-cuda", "cudarc", "gpulog-host"]),
    ("gpulog-cuda", &["gpulog-log"]),
    ("gpulog-host", &["gpulog-capture", "gpulog-cubin", "gpulog-trail"]),
];

pub fn run(sh: &Shell, _: &[String]) -> Result<()> {
    let mut faults = BTreeSet::new();
    let read = |file: &Path| fs::read_to_string(sh.current_dir().join(file)).ok();
    for root in workspace::crate_roots(sh)? {
        let graph = imports::graph(&root, &read)?;
        for circle in circles(&graph) {
            let files: Vec<_> = circle.iter().map(|file| file.to_string_lossy()).collect();
            faults.insert(format!("these files use each other in a circle: {}", files.join(" -> ")));
        }
        for file in graph.keys().filter(|file| NOTHING_HIDDEN.iter().any(|folder| file.starts_with(folder))) {
            let why = "a hidden item can still be called: make it a function that `gpulog` does not re-export";
            let lines = hidden_items(&sh.read_file(file)?);
            faults.extend(lines.iter().map(|line| format!("{}:{line}: {why}", file.display())));
        }
    }
    for &(package, forbidden) in MAY_NOT_KNOW {
        let dependencies = workspace::all_dependencies(sh, package)?;
        let found = forbidden.iter().filter(|&&name| dependencies.contains(name));
        faults.extend(found.map(|name| format!("{package} may not depend on {name}")));
    }
    ensure!(faults.is_empty(), "{}", Vec::from_iter(faults).join("\n"));
    Ok(())
}

/// The numbers of the lines that hide an item.
fn hidden_items(text: &str) -> Vec<usize> {
    let hides = |line: &str| line.contains("doc(hidden)") && !line.trim_start().starts_with("//");
    (1..).zip(text.lines()).filter(|(_, line)| hides(line)).map(|(number, _)| number).collect()
}

/// The shortest circle through each file that is in one. Each starts at its first file by name.
fn circles(graph: &Graph) -> BTreeSet<Vec<&PathBuf>> {
    let mut circles = BTreeSet::new();
    for mut circle in graph.keys().filter_map(|file| shortest_circle(graph, file)) {
        let first = (0..circle.len()).min_by_key(|&index| circle[index]).unwrap_or(0);
        circle.rotate_left(first);
        circles.insert(circle);
    }
    circles
}

/// A breadth-first search from `start` back to itself.
fn shortest_circle<'a>(graph: &'a Graph, start: &'a PathBuf) -> Option<Vec<&'a PathBuf>> {
    let mut route_to = HashMap::from([(start, vec![start])]);
    let mut queue = VecDeque::from([start]);
    while let Some(file) = queue.pop_front() {
        for used in &graph[file] {
            if used == start {
                return route_to.remove(file);
            }
            if !route_to.contains_key(used) {
                route_to.insert(used, [route_to[file].as_slice(), &[used]].concat());
                queue.push_back(used);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file is one letter, followed by those that it uses.
    fn circles_of(files: &[&str]) -> Vec<String> {
        let name = |letter: char| PathBuf::from(letter.to_string());
        let graph: Graph =
            files.iter().map(|file| (PathBuf::from(&file[..1]), file[1..].chars().map(name).collect())).collect();
        circles(&graph).iter().map(|circle| circle.iter().map(|file| file.to_string_lossy()).collect()).collect()
    }

    #[test]
    fn each_circle_is_found_once() {
        assert_eq!(circles_of(&["abc", "bd", "cd", "d"]), [""; 0]);
        assert_eq!(circles_of(&["ab", "bc", "cad", "de", "ed"]), ["abc", "de"]);
    }

    #[test]
    fn a_hidden_item_is_refused() {
        assert_eq!(hidden_items("// doc(hidden)\n#[doc(hidden)]\npub fn f() {}"), [2]);
    }
}

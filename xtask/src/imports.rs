//! Which files of a crate use which others.
//!
//! A file uses another if it names an item that the other defines. A `pub use` only passes a name on, so a use of that
//! name counts for the file that defines it. Unit tests may use anything.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Attribute, Expr, ExprLit, Item, ItemMod, Lit, UseTree, Visibility};

/// Each file, with the other files that it uses.
pub type Graph = BTreeMap<PathBuf, BTreeSet<PathBuf>>;

/// A path as the code writes it, such as `crate::ring::Walk`.
type Segments = Vec<String>;

/// An index into [`Crate::modules`].
type ModuleId = usize;

const ROOT: ModuleId = 0;
/// A name that is passed on more often than this is imported in a loop, as `use anyhow::anyhow` seems to be.
const MOST_HOPS: u32 = 16;

#[derive(Default)]
struct Module {
    file: PathBuf,
    parent: ModuleId,
    children: HashMap<String, ModuleId>,
    /// The path behind each name that a `use` brings in.
    imports: HashMap<String, Segments>,
    /// Every path that its code names.
    paths: Vec<Segments>,
}

struct Crate<'a> {
    read: &'a dyn Fn(&Path) -> Option<String>,
    modules: Vec<Module>,
}

/// The graph of the crate that starts at `root`. `read` gives a file's text, or `None` if there is no such file.
pub fn graph(root: &Path, read: &dyn Fn(&Path) -> Option<String>) -> Result<Graph> {
    let mut tree = Crate { read, modules: Vec::new() };
    tree.add_file(root, folder_of(root), ROOT)?;
    let mut graph = Graph::new();
    for (id, module) in tree.modules.iter().enumerate() {
        let used = module.paths.iter().map(|path| &tree.modules[tree.defining_module(id, path, 0)].file);
        graph.entry(module.file.clone()).or_default().extend(used.filter(|&file| *file != module.file).cloned());
    }
    Ok(graph)
}

impl Crate<'_> {
    /// `folder` holds the files of the module's children.
    fn add_file(&mut self, file: &Path, folder: &Path, parent: ModuleId) -> Result<ModuleId> {
        let text = (self.read)(file).with_context(|| format!("{} can't be read", file.display()))?;
        let items = syn::parse_file(&text).with_context(|| file.display().to_string())?.items;
        self.add_module(file, folder, parent, &items)
    }

    fn add_module(&mut self, file: &Path, folder: &Path, parent: ModuleId, items: &[Item]) -> Result<ModuleId> {
        let id = self.modules.len();
        self.modules.push(Module { file: file.to_owned(), parent, ..Module::default() });
        for item in items {
            match item {
                Item::Mod(child) if is_for_tests(&child.attrs) => {}
                Item::Mod(child) => {
                    let child_id = self.add_child(child, file, folder, id)?;
                    self.modules[id].children.insert(child.ident.to_string(), child_id);
                }
                Item::Use(import) => {
                    let is_used_here = matches!(import.vis, Visibility::Inherited) && !is_for_tests(&import.attrs);
                    for (name, path) in imported_names(&import.tree, Vec::new()) {
                        self.modules[id].paths.extend(is_used_here.then(|| path.clone()));
                        self.modules[id].imports.insert(name, path);
                    }
                }
                other => find_paths(other.to_token_stream(), &mut self.modules[id].paths),
            }
        }
        Ok(id)
    }

    fn add_child(&mut self, child: &ItemMod, file: &Path, folder: &Path, parent: ModuleId) -> Result<ModuleId> {
        let own_folder = folder.join(child.ident.to_string());
        if let Some((_, items)) = &child.content {
            return self.add_module(file, &own_folder, parent, items);
        }
        if let Some(path) = path_attribute(&child.attrs) {
            let child_file = folder_of(file).join(path);
            return self.add_file(&child_file, folder_of(&child_file), parent);
        }
        let beside = own_folder.with_extension("rs");
        let child_file = if (self.read)(&beside).is_some() { beside } else { own_folder.join("mod.rs") };
        self.add_file(&child_file, &own_folder, parent)
    }

    /// Follows `path` from the module `start`. A path into another crate stays where it last was in this one.
    fn defining_module(&self, start: ModuleId, path: &[String], hops: u32) -> ModuleId {
        let Some((first, rest)) = path.split_first() else { return start };
        let module = &self.modules[start];
        match first.as_str() {
            "crate" => self.defining_module(ROOT, rest, hops),
            "super" => self.defining_module(module.parent, rest, hops),
            "self" => self.defining_module(start, rest, hops),
            name => match (module.children.get(name), module.imports.get(name)) {
                (Some(&child), _) => self.defining_module(child, rest, hops),
                (None, Some(import)) if hops < MOST_HOPS => {
                    self.defining_module(start, &[import, rest].concat(), hops + 1)
                }
                _ => start,
            },
        }
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.meta.to_token_stream().to_string().replace(' ', "") == "cfg(test)")
}

fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

/// Each name that a `use` brings in, with its path.
fn imported_names(tree: &UseTree, prefix: Segments) -> Vec<(String, Segments)> {
    let with = |segment: &syn::Ident| [prefix.as_slice(), &[segment.to_string()]].concat();
    match tree {
        UseTree::Path(path) => imported_names(&path.tree, with(&path.ident)),
        UseTree::Name(name) if name.ident == "self" => vec![(prefix.last().cloned().unwrap_or_default(), prefix)],
        UseTree::Name(name) => vec![(name.ident.to_string(), with(&name.ident))],
        UseTree::Rename(rename) => vec![(rename.rename.to_string(), with(&rename.ident))],
        UseTree::Glob(_) => vec![("*".to_owned(), prefix)],
        UseTree::Group(group) => group.items.iter().flat_map(|tree| imported_names(tree, prefix.clone())).collect(),
    }
}

/// Adds each run of two or more names with `::` between them. Unlike a syntax tree, tokens include macros' arguments.
fn find_paths(tokens: TokenStream, paths: &mut Vec<Segments>) {
    let (mut path, mut colons) = (Segments::new(), 0);
    let mut follows_dollar = false;
    let end = |path: &mut Segments, paths: &mut Vec<Segments>| {
        paths.extend(Some(std::mem::take(path)).filter(|path| path.len() > 1));
    };
    for token in tokens {
        match &token {
            TokenTree::Punct(punct) if punct.as_char() == ':' => {
                colons += 1;
                continue;
            }
            TokenTree::Ident(name) if colons == 2 && !path.is_empty() => path.push(name.to_string()),
            TokenTree::Ident(name) => {
                end(&mut path, paths);
                // `$crate::` is used by the macro's caller.
                path.push(if follows_dollar { format!("${name}") } else { name.to_string() });
            }
            TokenTree::Group(group) => {
                end(&mut path, paths);
                find_paths(group.stream(), paths);
            }
            _ => end(&mut path, paths),
        }
        colons = 0;
        follows_dollar = matches!(&token, TokenTree::Punct(punct) if punct.as_char() == '$');
    }
    end(&mut path, paths);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The edges of a crate whose first file is its root.
    fn edges(files: &[(&str, &str)]) -> Vec<String> {
        let read = |path: &Path| files.iter().find(|(name, _)| Path::new(name) == path).map(|(_, text)| (*text).into());
        let graph = graph(Path::new(files[0].0), &read).unwrap();
        let edges = graph.iter().flat_map(|(user, used)| used.iter().map(move |used| (user, used)));
        edges.map(|(user, used)| format!("{} > {}", user.display(), used.display())).collect()
    }

    #[test]
    fn every_way_to_name_another_file_is_an_edge() {
        for code in [
            "use crate::ring::walk::Walk;",
            "use crate::{ring::{walk::{self as w}}};",
            "use super::ring::walk::*;",
            "fn f() { println!(\"{}\", crate::ring::walk::step()); }",
            "mod inner { type T = super::super::ring::walk::Walk; }",
            "use crate::Walk;",
        ] {
            let root = "mod drain; mod ring; pub use ring::walk::Walk;";
            let files = [("lib.rs", root), ("drain.rs", code), ("ring/mod.rs", "pub mod walk;"), ("ring/walk.rs", "")];
            assert_eq!(edges(&files), ["drain.rs > ring/walk.rs"], "{code}");
        }
    }

    #[test]
    fn a_parent_and_its_child_can_use_each_other() {
        let files = [("lib.rs", "mod a; fn f() { a::g() }"), ("a.rs", "use super::f;")];
        assert_eq!(edges(&files), ["a.rs > lib.rs", "lib.rs > a.rs"]);
    }

    #[test]
    fn tests_comments_macro_bodies_and_other_crates_are_no_edges() {
        let code = "//! [`crate::b::B`]\nuse anyhow::anyhow; macro_rules! m { () => { $crate::b::B } }
                    #[cfg(test)] mod tests { use crate::b::B; }";
        assert_eq!(edges(&[("lib.rs", "mod a; mod b;"), ("a.rs", code), ("b.rs", "")]), [""; 0]);
    }
}

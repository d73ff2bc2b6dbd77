//! Embeds the shim library in the `gpulog` executable, so that `cargo install` needs to copy only one file.
//!
//! Stable cargo builds a dependency's `cdylib` next to its `rlib`, with the same name, but passes the location only to
//! rustc. So this procedural macro reads the location from rustc's arguments. A build script could run cargo again
//! instead, but that would compile all of the host code a second time.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

use proc_macro::TokenStream;
use std::path::Path;

/// The bytes of the shared library of the dependency that is named. Where nothing is linked, as under `cargo check`,
/// there are none.
#[proc_macro]
pub fn shared_library(name: TokenStream) -> TokenStream {
    let start = format!("{name}=");
    let arguments = std::env::args_os().filter_map(|argument| argument.into_string().ok());
    let mut given = arguments.filter_map(|argument| argument.strip_prefix(&start).map(str::to_owned));
    let code = match given.find(|path| path.ends_with(".rlib")).and_then(|path| Path::new(&path).canonicalize().ok()) {
        Some(path) => format!("include_bytes!({:?})", path.with_extension("so").to_string_lossy()),
        None => "&[]".to_owned(),
    };
    code.parse().unwrap_or_default()
}

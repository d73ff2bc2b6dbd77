//! The C++ header under every compiler.
//!
//! - `suites`: the programs that test themselves.
//! - `compiling`: what must compile, link or be refused.
//! - `types`: the types that braces take, against `std::format` and fmt.
//! - `formats`: random formats, against `-Wformat` and `snprintf`.
//! - `differential`: random calls of the C++ writer, against the Rust writer.

mod compiling;
mod differential;
mod formats;
mod suites;
mod types;

use std::env;
use std::path::Path;

use anyhow::Result;
use gpulog_cpp_tests::{Folder, on_path};

/// An empty folder for one test, or `None` if it has to be skipped for want of one of `tools`.
fn folder(test: &str, tools: &[&str]) -> Result<Option<Folder>> {
    if let Some(tool) = ["g++", "strip"].iter().chain(tools).find(|tool| on_path(tool).is_none()) {
        println!("SKIPPED {test}: {tool} is not on the PATH");
        return Ok(None);
    }
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cpp").join(test);
    xshell::Shell::new()?.remove_path(&root)?;
    // Cargo builds the shared library beside the tests that depend on its package.
    let library = env::current_exe()?.with_file_name("libgpulog_capi.so");
    Folder::new(&root, &root.join("objects"), &library, Path::new("nvcc")).map(Some)
}

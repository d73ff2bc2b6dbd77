//! `cargo xtask`: every job of the project's developers and of CI.
//!
//! Each verb in [`VERBS`] has the module of its name. They share `workspace`, which asks cargo about the packages.
//! `tally` counts for `test`, `imports` reads code for `layers`, `cpp` builds C++ for several, `python` has its tools,
//! and `platform` builds what users install.

mod archive;
mod bench;
mod cpp;
mod demo;
mod footprint;
mod gpu_bundle;
mod imports;
mod install;
mod layers;
mod lint;
mod outside;
mod platform;
mod ptxas;
mod python;
mod release;
mod released;
mod setup;
mod tally;
mod test;
mod wheel;
mod workspace;

use std::env;
use std::process::ExitCode;

use anyhow::Result;
use xshell::Shell;

/// A name, its line of help, and its job, which gets a shell at the workspace's root and the remaining arguments.
type Verb = (&'static str, &'static str, fn(&Shell, &[String]) -> Result<()>);

const VERBS: &[Verb] = &[
    ("demo", "Run the trap example, on the GPU if there is one", demo::run),
    ("test", "Run every test, or those that match a name, and list those skipped", test::run),
    ("lint", "Check the layers, and run rustfmt, ruff, mypy, clippy for the host and the GPU, and rustdoc", lint::run),
    ("layers", "Check only that imports and dependencies run one way", layers::run),
    ("ptxas", "Assemble every kernel of the workspace", ptxas::run),
    ("footprint", "Check the registers and code that sites and assertions take", footprint::run),
    ("outside", "Build projects outside the checkout, from git and from packages", outside::run),
    ("released", "Check that the releases' files and examples still work", released::run),
    ("bench", "Run the benchmark on this machine's GPU: [--json FILE] [ROW...]", bench::run),
    ("gpu-bundle", "Write target/gpu-bundle, which runs on a GPU machine with no Rust", gpu_bundle::run),
    ("install", "Install the C++ headers, the libraries and the command: --prefix DIR [--debug]", install::run),
    ("archive", "Write the archive for C and C++ users to target/archive", archive::run),
    ("wheel", "Write the Python package's wheel to target/wheels", wheel::run),
    (
        "release",
        "Build and test the wheels, the source distribution and the archive in target/release-files",
        release::run,
    ),
    ("setup", "Install rust-src; with `cuda`, also ptxas, nvcc and NVRTC; with `pythons`, those to test", setup::run),
];

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let asked = arguments.first().map_or("help", String::as_str);
    let Some((_, _, job)) = VERBS.iter().find(|(name, ..)| *name == asked) else {
        println!("Usage: cargo xtask VERB\n");
        VERBS.iter().for_each(|(name, help, _)| println!("  {name:<12}{help}"));
        return if matches!(asked, "help" | "--help" | "-h") { ExitCode::SUCCESS } else { ExitCode::from(2) };
    };
    match workspace::shell().and_then(|sh| job(&sh, &arguments[1..])) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

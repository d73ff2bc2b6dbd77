//! Holds today's code to what the releases have promised, by their own files from git's history: their fixtures stay as
//! they are, and their examples work when they are rebuilt.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gpulog_cpp_tests::Folder;
use xshell::{Shell, cmd};

use crate::{cpp, platform, setup, workspace};

/// The commits that were released, oldest first.
const RELEASES: [&str; 2] = ["80502c9", "76f449d"];
/// Files that releases wrote. Today's tests read each of them whole.
const FIXTURES: &str = "host-drain/cli/tests/fixtures";

pub fn run(sh: &Shell, _: &[String]) -> Result<()> {
    for release in RELEASES {
        let found = cmd!(sh, "git cat-file -e {release}").quiet().run();
        found.context("this needs git's history: in a shallow clone, run `git fetch --unshallow`")?;
        check_fixtures(sh, release)?;
    }
    setup::rust_src(sh)?;
    let mut trees_built = BTreeSet::new();
    for release in RELEASES {
        // Releases with the same examples have the same hash for that folder.
        if trees_built.insert(cmd!(sh, "git rev-parse {release}:examples").read()?) {
            check_examples(sh, release).with_context(|| format!("the examples of {release} no longer work"))?;
        }
    }
    println!("The fixtures of {} are unchanged, and their examples work with today's gpulog", RELEASES.join(" and "));
    Ok(())
}

/// Fails if a fixture of the release was changed, renamed or deleted. New ones are welcome.
fn check_fixtures(sh: &Shell, release: &str) -> Result<()> {
    let released = cmd!(sh, "git ls-tree --name-only {release} {FIXTURES}/").read()?;
    ensure!(!released.is_empty(), "{release} has no fixtures in {FIXTURES}");
    let changed = cmd!(sh, "git diff --name-only --no-renames --diff-filter=a {release} -- {FIXTURES}").read()?;
    ensure!(changed.is_empty(), "the fixtures of {release} must stay as they are, and these differ:\n{changed}");
    Ok(())
}

fn check_examples(sh: &Shell, release: &str) -> Result<()> {
    let target = workspace::target_dir(sh)?;
    let folder = target.join("released").join(release);
    sh.remove_path(&folder)?;
    sh.create_dir(&folder)?;
    let archive = cmd!(sh, "git archive {release} examples").quiet().output()?;
    cmd!(sh, "tar -x -C {folder}").stdin(archive.stdout).quiet().run()?;
    check_rust_examples(sh, &folder, &target)?;
    check_cpp_example(sh, &folder)
}

/// Builds and tests the examples in `folder`, in a workspace of their own whose gpulog is today's.
fn check_rust_examples(sh: &Shell, folder: &Path, target: &Path) -> Result<()> {
    let today = sh.current_dir();
    let manifest = format!(
        r#"
        [workspace]
        resolver = "3"
        members = ["examples", "examples/kernels"]
        package = {{ edition = "2024", license = "MIT OR Apache-2.0" }}
        lints = {{}}

        [workspace.dependencies]
        gpulog = {{ path = {today:?}, default-features = false }}
        gpulog-build = {{ path = {:?} }}
        tempfile = "3"

        [profile.dev]
        debug = false
        "#,
        today.join("device-fmt/build")
    );
    sh.write_file(folder.join("Cargo.toml"), manifest)?;
    sh.copy_file("Cargo.lock", folder)?;
    let _there = sh.push_dir(folder);
    // `outside` has built the same dependencies there.
    Ok(cmd!(sh, "cargo test --quiet --test examples").env("CARGO_TARGET_DIR", target.join("outside")).run()?)
}

/// Builds the C++ example in `folder` with today's headers and library, and runs it on the CPU.
fn check_cpp_example(sh: &Shell, folder: &Path) -> Result<()> {
    // As `install --debug` builds it, whose test then finds the work done.
    let library = platform::build(sh, "dev", &[])?.with_file_name(cpp::LIBRARY);
    let built = Folder::new(folder, &folder.join("objects"), &library, Path::new("nvcc"))?;
    let (source, program) = (folder.join("examples/cpp/density.cu"), built.path("bin/density")?);
    built.compiler("g++").arg("-xc++").arg(source).arg("-o").arg(&program).args(built.linking()).run()?;
    let run = cmd!(sh, "{program}").env("GPULOG_DIR", &built.objects).env_remove("GPULOG");
    let output = run.ignore_status().output()?;
    ensure!(output.status.success(), "the C++ example failed: {output:?}");
    let output = String::from_utf8_lossy(&output.stdout);
    for line in ["from the host: pressure -1 in cell 0", "cell 1 has density 10.80", "kernel: pressure -0.5 in cell 3"]
    {
        ensure!(output.contains(line), "the C++ example did not print {line:?}, but:\n{output}");
    }
    Ok(())
}

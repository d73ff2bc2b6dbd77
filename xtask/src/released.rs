//! Holds today's code to what a release has promised, by that release's own files from git's history. Its C and C++
//! programs are among the tests, in `tests/cpp`.

use anyhow::{Result, ensure};
use gpulog_cpp_tests::{FIRST_RELEASE, unpack_release};
use xshell::{Shell, cmd};

use crate::{setup, workspace};

pub fn run(sh: &Shell, _: &[String]) -> Result<()> {
    setup::rust_src(sh)?;
    // Today's tests read these, whole.
    let fixtures = "host-drain/cli/tests/fixtures";
    let changed = cmd!(sh, "git diff --name-only --diff-filter=a {FIRST_RELEASE} -- {fixtures}").read()?;
    ensure!(changed.is_empty(), "a released fixture must stay as it is:\n{changed}");
    examples(sh)?;
    println!("The fixtures of {FIRST_RELEASE} are unchanged, and its examples build and pass against today's gpulog");
    Ok(())
}

/// Builds and tests the release's examples, in a workspace of their own whose gpulog is today's.
fn examples(sh: &Shell) -> Result<()> {
    let (today, target) = (sh.current_dir(), workspace::target_dir(sh)?);
    let folder = target.join("released");
    unpack_release(&folder, &["examples"])?;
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
    sh.copy_file("Cargo.lock", &folder)?;
    let _there = sh.push_dir(&folder);
    Ok(cmd!(sh, "cargo test --quiet --test examples").env("CARGO_TARGET_DIR", target.join("outside")).run()?)
}

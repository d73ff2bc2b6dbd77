//! The helper in a build script, whose kernel crate is also a dependency of the host and a member of its workspace.

use std::process::Command;

use crate::project::{PANIC_HANDLER, Project, checkout};

/// Runs cargo, and returns its stdout and stderr.
fn cargo(project: &Project, arguments: &[&str]) -> (String, String) {
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .args(["--verbose", "--color=never"])
        .current_dir(&project.0)
        .env("CARGO_TARGET_DIR", project.0.with_extension("target"))
        // Flags that suit only the host must not reach the kernels.
        .env("RUSTFLAGS", "--cfg=host_only -Cdebuginfo=0")
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{stderr}");
    (stdout, stderr)
}

/// The number that the PTX holds, and whether the script ran to make it.
fn run(project: &Project, arguments: &[&str]) -> (u32, bool) {
    let (ptx, log) = cargo(project, &[&["run"], arguments].concat());
    let number = ptx.split("[func_retval0], ").nth(1).and_then(|rest| rest.split(';').next()?.parse().ok());
    (number.expect(&ptx), log.lines().any(|line| line.contains("/host-") && line.ends_with("/build-script-build`")))
}

fn workspace() -> Project {
    let project = Project::new("script").lock_as_the_workspace();
    let helper = checkout().join("device-fmt/build");
    let manifest = "[workspace]\n[dependencies]\nkernels.path = 'my kernels'\n[build-dependencies]\ngpulog-build.path";
    project.package(".", "host", &format!("{manifest} = {helper:?}"));
    project.write("build.rs", r#"fn main() { gpulog_build::Kernels::new("my kernels").build().unwrap(); }"#);
    project
        .write("src/main.rs", r#"fn main() { print!("{}", include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"))) }"#);
    project.package("my kernels", "kernels", "[dependencies]\nconstants.path = '../constants'");
    let source = format!(
        r#"#![no_std]
        #![allow(unexpected_cfgs)]
        #[cfg(target_arch = "nvptx64")] {PANIC_HANDLER}
        #[cfg(target_arch = "nvptx64")] fn forgotten() {{}}
        #[unsafe(no_mangle)]
        extern "C" fn number() -> u32 {{
            constants::N + 10 * cfg!(feature = "ten") as u32 + 100 * cfg!(debug_assertions) as u32
                + 1000 * cfg!(host_only) as u32
        }}"#
    );
    project.write("my kernels/src/lib.rs", &source);
    project.package("constants", "constants", "");
    project.write("constants/src/lib.rs", "#![no_std]\npub const N: u32 = 1;");
    project
}

#[test]
fn the_ptx_is_rebuilt_when_its_inputs_change_and_only_then() {
    let project = workspace();
    assert_eq!(run(&project, &[]), (101, true));
    assert_eq!(run(&project, &[]), (101, false));

    project.write("my kernels/notes.txt", "no part of the build");
    project.write("src/main.rs", &(std::fs::read_to_string(project.0.join("src/main.rs")).unwrap() + "\n"));
    assert_eq!(run(&project, &[]), (101, false));

    project.write("constants/src/lib.rs", "#![no_std]\npub const N: u32 = 2;");
    assert_eq!(run(&project, &[]), (102, true));

    let manifest = "[dependencies]\nconstants.path = '../constants'\n[features]\ndefault = ['ten']\nten = []";
    project.package("my kernels", "kernels", manifest);
    assert_eq!(run(&project, &[]), (112, true));
    assert_eq!(run(&project, &["--config=profile.dev.package.host.debug-assertions=false"]), (12, true));

    let (_, log) = cargo(&project, &["clippy"]);
    assert!(log.contains("function `forgotten` is never used") && !log.contains("unstable feature"), "{log}");
    let file = project.0.canonicalize().unwrap().join("my kernels/src/lib.rs");
    assert!(log.contains(&format!("--> {}:4:", file.display())), "{log}");
}

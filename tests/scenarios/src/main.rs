//! gpulog from end to end. One set of scenarios serves the CPU and the GPU.
//!
//! `scenarios` holds them. Each gets a `rig`, which runs a `launch` on either back end (`gpu` is the part that knows
//! CUDA), and checks what was `seen`. Those that watch a whole process from outside start one of the `programs`.
//!
//! This program takes the arguments of any Rust test program, and names its tests `cpu::NAME` and `gpu::NAME`. Each
//! runs in a process of its own, since a trap ends a process's use of the GPU: with `--exact NAME` in this one, and
//! otherwise in a child that is started so.

mod gpu;
mod launch;
mod programs;
mod rig;
mod scenarios;
mod seen;

use std::env;
use std::process::{Command, ExitCode, Output};
use std::sync::LazyLock;

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use rig::Rig;

/// With this variable set, a missing GPU fails the tests that need one. Otherwise they are ignored.
const EXPECT_GPU: &str = "EXPECT_GPU";

/// A child finds out, so that a scenario starts in a process that has not used the driver.
static HAS_GPU: LazyLock<bool> = LazyLock::new(|| {
    env::var_os(EXPECT_GPU).is_some() || child(&["program", "open_gpu", "gpu"]).output().unwrap().status.success()
});

fn main() -> ExitCode {
    if let [verb, name, back_end] = &env::args().skip(1).collect::<Vec<_>>()[..]
        && verb == "program"
    {
        return programs::run(name, back_end == "gpu");
    }
    forget_settings();
    let mut arguments = Arguments::from_args();
    let is_alone = arguments.exact && arguments.filter.is_some();
    if is_alone {
        // The scenario then has the main thread.
        arguments.test_threads = Some(1);
    }
    let mut trials = Vec::new();
    for (back_end, on_gpu) in [("cpu", false), ("gpu", true)] {
        for (name, scenario) in scenarios::all(on_gpu) {
            let name = format!("{back_end}::{name}");
            trials.push(Trial::ignorable_test(name.clone(), move || {
                if on_gpu && !*HAS_GPU {
                    return Ok(Completion::ignored_with("no GPU"));
                }
                if is_alone {
                    run_here(scenario, on_gpu);
                } else {
                    run_in_a_child(&name)?;
                }
                Ok(Completion::Completed)
            }));
        }
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn run_here(scenario: fn(&Rig), on_gpu: bool) {
    let folder = tempfile::Builder::new().prefix("gpulog-test-").tempdir_in("/dev/shm").unwrap();
    let rig = Rig::new(on_gpu, folder.path());
    scenario(&rig);
    rig.finish();
}

fn run_in_a_child(name: &str) -> Result<(), Failed> {
    let Output { status, stdout, stderr } = child(&["--exact", name]).env(EXPECT_GPU, "1").output()?;
    let output = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    if status.success() && output.contains(" 1 passed;") {
        return Ok(());
    }
    // Indented, so that `cargo xtask test` does not count the child's result too.
    Err(format!("{status}\n{output}").replace('\n', "\n    ").into())
}

/// This program again. A hung kernel ignores gentler signals.
fn child(arguments: &[&str]) -> Command {
    let mut command = Command::new("timeout");
    command.args(["-s", "KILL", "120"]).arg(env::current_exe().unwrap()).args(arguments);
    command
}

/// Scenarios count on the defaults, whatever the caller's shell has set.
fn forget_settings() {
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GPULOG")) {
        // SAFETY: no other thread has started.
        unsafe { env::remove_var(name) };
    }
}

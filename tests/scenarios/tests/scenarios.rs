//! Runs each scenario in a process of its own: on the CPU, and on the GPU if there is one.

use std::process::{Command, ExitCode, Output};

use libtest_mimic::{Arguments, Completion, Failed, Trial};

fn scenarios(arguments: &[&str]) -> Output {
    let program = env!("CARGO_BIN_EXE_gpulog-scenarios");
    Command::new("timeout").args(["-s", "KILL", "120", program]).args(arguments).output().expect("`timeout` runs")
}

fn run(name: &str, back_end: &str) -> Result<Completion, Failed> {
    let Output { status, stdout, stderr } = scenarios(&["run", name, back_end]);
    let output = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    if status.success() { Ok(Completion::Completed) } else { Err(format!("{status}\n{output}").into()) }
}

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for (back_end, present) in [("cpu", true), ("gpu", scenarios(&["gpu"]).status.success())] {
        let list = scenarios(&["list", back_end]);
        assert!(list.status.success(), "{list:?}");
        for name in String::from_utf8_lossy(&list.stdout).lines().map(str::to_owned) {
            trials.push(Trial::ignorable_test(format!("{back_end}::{name}"), move || {
                if present { run(&name, back_end) } else { Ok(Completion::ignored_with("no GPU")) }
            }));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

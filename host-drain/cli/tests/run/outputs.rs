//! Readers that are gone, and a `stdout` that the program has changed.

use crate::machine;
use crate::machine::{Machine, Ran, assert_says};
use std::fs;
use std::os::unix::process::ExitStatusExt;

/// Runs a scenario of `tests/capture/programs/outputs.cpp`.
fn run(machine: &Machine, scenario: &str) -> Ran {
    let program = machine.shared.join("outputs");
    Ran::of(machine.gpulog(&["run"]).arg(program).arg(scenario).arg(machine.shared.join("kernels.cubin")))
}

/// What the scenario has left in its file.
fn file(machine: &Machine) -> String {
    fs::read_to_string(machine.own.path().join("file")).unwrap()
}

#[test]
fn a_closed_pipe_raises_sigpipe_as_the_program_has_set_it() {
    let machine = machine!();
    let ended = run(&machine, "sigpipe");
    assert_eq!((ended.status.signal(), &*ended.stderr), (Some(libc::SIGPIPE), ""));
    assert!(machine.files("GPULOG_DIR").is_empty());
    assert_eq!(run(&machine, "sigpipe_handled").status.code(), Some(4));
    let ignored = run(&machine, "sigpipe_ignored");
    assert_eq!(ignored.status.code(), Some(3));
    assert_says(&ignored.stderr, &["lines are being lost"]);
}

#[test]
fn lines_go_to_the_stream_that_is_assigned_to_stdout() {
    let machine = machine!();
    let (outside, inside) = ("hello 1:0\nhello 3:0\n", "before\nhello 2:0\nafter\n");
    let ran = run(&machine, "fopen");
    assert_eq!((&*ran.stdout, &*file(&machine), &*ran.stderr), (outside, inside, ""));
    let ran = run(&machine, "memstream");
    assert_eq!((&*ran.stdout, &*ran.stderr), (outside, inside));
}

#[test]
fn an_assigned_stream_is_only_used_within_a_wait() {
    let machine = machine!();
    let ran = run(&machine, "assign_after_the_launch");
    assert_eq!((&*ran.stdout, file(&machine).lines().count(), &*ran.stderr), ("", 100 * 256, ""));
}

#[test]
fn stdout_may_be_reopened_or_closed() {
    let machine = machine!();
    let ran = run(&machine, "fclose");
    assert_eq!((ran.status.code(), &*file(&machine)), (Some(0), ""));
    assert_says(&ran.stderr, &["lost 1 message"]);
    let ran = run(&machine, "freopen");
    assert_eq!((&*ran.stdout, &*file(&machine)), ("hello 1:0\n", "hello 2:0\n"));
}

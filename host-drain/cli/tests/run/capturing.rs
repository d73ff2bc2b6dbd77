//! What a program's loads, launches and waits come to.

use crate::machine;
use crate::machine::{Ran, said};
use std::process::Command;

#[test]
fn every_image_by_every_load_call() {
    let machine = machine!().with_own_cache();
    assert_eq!(Ran::of(machine.command("sh").args(["-c", &machine.scenario("loads")])).lines(), said("vendor", 0..24));
    for _ in 0..2 {
        assert_eq!(machine.run_cleanly(&[], "loads").lines(), said("hello", 0..24));
    }
    // The load call's option reaches the compiler, and its cubin is kept.
    assert_eq!((machine.compilations("--maxrregcount=32"), machine.self_tests()), (1, 1));
}

#[test]
fn addresses_and_contexts_come_and_go() {
    let machine = machine!();
    for (scenario, numbers) in [("reloads", 0..20), ("contexts", 0..6), ("no_wait", 1..2)] {
        assert_eq!(machine.run_cleanly(&[], scenario).lines(), said("hello", numbers), "{scenario}");
    }
}

#[test]
fn the_driver_is_the_shim_by_either_name_and_by_address() {
    assert_eq!(machine!().run_cleanly(&[], "by_address").lines(), said("hello", [1, 1]));
}

#[test]
fn a_library_gets_a_writer_for_each_architecture() {
    let mut machine = machine!().with_own_cache();
    assert_eq!(machine.set("MOCK_CUDA_MIXED", "1").run_cleanly(&[], "contexts").lines(), said("hello", 0..6));
    assert_eq!((machine.self_tests(), machine.compilations("sm_80 -maxrregcount=24")), (2, 1));
}

#[test]
fn a_message_comes_after_stdio_and_before_its_wait_returns() {
    let expected: String = (0..100).map(|round| format!("before {round}\nhello {round}:0\nafter {round}\n")).collect();
    assert_eq!(machine!().run_cleanly(&[], "order").stdout, expected);
}

#[test]
fn a_wait_outlasts_a_reader_that_has_stalled() {
    let machine = machine!();
    let ran = machine
        .run_shell(&format!("{} | (read first; echo $first; sleep 3; cat)", machine.scenario("overfill_a_pipe")));
    assert_eq!((ran.stdout.lines().position(|line| line == "after"), &*ran.stderr), (Some(100 * 256), ""));
}

#[test]
fn fork_exec_and_a_quick_exit_are_clean() {
    let machine = machine!();
    assert_eq!(machine.run_cleanly(&[], "fork_and_exec").lines(), said("hello", [1, 2, 1]));
    assert_eq!(machine.run_cleanly(&[], "quick_exit").lines(), said("hello", [1]));
}

#[test]
fn a_program_with_the_address_sanitizer_starts() {
    let machine = machine!();
    let mut run = machine.gpulog(&["run"]);
    // The mock leaks.
    let ran = Ran::of(
        run.arg(machine.shared.join("sanitized"))
            .arg("hello")
            .arg(machine.shared)
            .env("ASAN_OPTIONS", "detect_leaks=0"),
    );
    assert!(ran.lines() == said("hello", [1]) && ran.stderr.is_empty(), "{ran:?}");
}

#[test]
fn an_assertion_gives_one_report_and_the_programs_error() {
    let machine = machine!();
    let ran = machine.run(&[], "assert");
    assert!(ran.status.code() == Some(1) && ran.stdout.ends_with("the wait gave 710\n"), "{ran:?}");
    assert_eq!(ran.stderr.matches("failed an assertion").count(), 1, "{ran:?}");
    assert!(ran.stderr.contains("last messages:") && ran.stderr.contains(", GPU 0: faulted at "), "{ran:?}");
}

#[test]
fn a_module_with_the_macros_is_attached_if_it_has_this_wire_version() {
    let machine = machine!();
    let mut nvcc = Command::new("nvcc");
    nvcc.args(["-std=c++17", "-I../../cpp/include", "-cubin", "-arch=sm_90", "../../tests/cpp/compile/footprint.cu"]);
    assert!(nvcc.arg("-o").arg(machine.own.path().join("kernels.cubin")).status().unwrap().success());
    let script = format!("'{}/driver' hello .", machine.shared.display());
    assert_eq!(Ran::of(machine.command("sh").args(["-c", &script])).stdout, "");
    assert_eq!(machine.run_shell(&script).lines(), said("hello", [1]));

    let stale = machine.run_shell(&format!("export MOCK_CUDA_WIRE_VERSION=2; {script} && {script}"));
    assert!(stale.status.success() && stale.stdout.is_empty() && stale.stderr.lines().count() == 1, "{stale:?}");
    for part in ["some kernels run unchanged", "wire version 2,", "rebuild the kernels"] {
        assert!(stale.stderr.contains(part), "{stale:?}");
    }
}

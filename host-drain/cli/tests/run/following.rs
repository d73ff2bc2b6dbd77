//! Contexts, callbacks, copies and ends that the shim has to keep up with.

use crate::machine;
use crate::machine::{Machine, Ran, assert_says};

const HANG_FLAGS: &[&str] = &["--hang-after=1500ms", "--kill"];

/// A scenario of `tests/capture/programs/following.cpp`, for a shell.
fn scenario(machine: &Machine, name: &str) -> String {
    let program = machine.shared.join("following");
    format!("'{}' {name} '{}'", program.display(), machine.shared.display())
}

fn run_script(machine: &Machine, flags: &[&str], script: &str) -> Ran {
    Ran::of(machine.gpulog(&["run"]).args(flags).args(["sh", "-c", script]))
}

fn run(machine: &Machine, flags: &[&str], name: &str) -> Ran {
    run_script(machine, flags, &format!("exec {}", scenario(machine, name)))
}

/// Returns stdout.
#[track_caller]
fn assert_clean(machine: &Machine, ran: Ran) -> String {
    assert!(ran.status.success() && ran.stderr.is_empty() && machine.files("GPULOG_DIR").is_empty(), "{ran:?}");
    ran.stdout
}

#[track_caller]
fn assert_names_no_kernel(report: &str, parts: &[&str]) {
    assert!(!report.contains("` faulted") && !report.contains("faulted in"), "{report}");
    assert_says(report, parts);
}

#[test]
fn a_context_is_used_until_its_last_detach() {
    let machine = machine!();
    let expected: String = (0..6).map(|number| format!("hello {number}:0\n")).collect();
    assert_eq!(assert_clean(&machine, run(&machine, &[], "detach")), expected);
}

#[test]
fn a_kernel_is_captured_in_the_context_of_its_stream() {
    let machine = machine!();
    assert_eq!(assert_clean(&machine, run(&machine, &[], "stream_of_another_context")), "hello 1:0\n");
}

#[test]
fn lines_are_out_before_a_callback() {
    let machine = machine!();
    let expected: String = (0..50).map(|round| format!("hello {round}:0\ncallback {round}\n")).collect();
    assert_eq!(assert_clean(&machine, run(&machine, &[], "callbacks")), expected);
}

#[test]
fn lines_are_out_when_a_blocking_launch_returns() {
    let mut machine = machine!();
    machine.set("CUDA_LAUNCH_BLOCKING", "1");
    let expected: String = (0..50).map(|round| format!("hello {round}:0\nhost {round}\n")).collect();
    assert_eq!(assert_clean(&machine, run(&machine, &[], "blocking_launches")), expected + "hello 50:0\n");
}

#[test]
fn the_newest_graph_nodes_are_captured_and_copies_are_no_kernels() {
    let ran = run(&machine!(), &[], "newest_graph_nodes");
    assert_eq!(ran.stdout, "hello 1:0\na call gave 700\n");
    assert_says(&ran.stderr, &["1 of 4: `hello`", "2 of 4: a copy", "3 of 4: a copy", "4 of 4: `stray`"]);
    assert!(!ran.stderr.contains("kernels that are unknown"), "{ran:?}");
}

#[test]
fn a_copy_that_faults_is_not_blamed_on_a_kernel() {
    let machine = machine!();
    let ran = run(&machine, &["--record=run.rec"], "fault_in_a_copy");
    for report in [ran.stderr, machine.dump(&[]), machine.dump(&["run.rec"])] {
        assert_names_no_kernel(&report, &["a copy faulted", "> #2 a copy", "and 1 queued behind"]);
    }
    let beside = run(&machine, &[], "fault_in_a_copy_beside_a_kernel");
    assert_names_no_kernel(&beside.stderr, &["a kernel or a copy faulted", "> #1 `stall`", "> #2 a copy"]);
}

#[test]
fn a_copy_that_waits_for_a_fault_is_no_candidate() {
    assert_says(&run(&machine!(), &[], "fault_before_a_copy").stderr, &["kernel `stray` faulted"]);
}

#[test]
fn a_fault_in_another_context_names_no_kernel() {
    let report = run(&machine!(), &[], "fault_in_another_context").stderr;
    assert_names_no_kernel(&report, &["> #1 `stall`", "> `stray` in another context", "> `stall` in another context"]);
}

#[test]
fn a_fault_comes_with_no_other_notice() {
    let report = run(&machine!(), &[], "attach_after_a_fault").stderr;
    assert!(report.contains("faulted") && !report.contains("unchanged") && !report.contains("followed"), "{report}");
}

#[test]
fn a_launch_that_meets_a_fault_while_its_module_loads_casts_no_doubt() {
    let mut machine = machine!();
    let report = run(machine.set("MOCK_CUDA_LOADS_WAIT", "1"), &[], "load_during_a_fault").stderr;
    for report in [report, machine.dump(&[])] {
        assert_says(&report, &["kernel `stray` faulted"]);
    }
}

#[test]
fn a_launch_that_faults_before_its_event_is_recorded_is_named_and_nothing_hangs() {
    let mut machine = machine!();
    machine.set("MOCK_CUDA_RECORDS_WAIT", "1");
    for scenario in ["destroy_after_a_first_fault", "destroy_after_a_later_fault"] {
        let ran = run(&machine, &[], scenario);
        assert!(ran.status.success() && ran.stdout == "the wait gave 700\n", "{scenario}: {ran:?}");
        assert_says(&ran.stderr, &["kernel `stray` faulted"]);
    }
}

#[test]
fn no_wait_succeeds_before_the_core_dump() {
    let mut machine = machine!();
    let core = machine.own.path().join("core");
    std::fs::write(&core, "").unwrap();
    let ran = run(machine.set("MOCK_CUDA_CORE", &core), &["--cores"], "past_a_fault");
    assert!(ran.stdout.is_empty() && ran.stderr.contains("SIGABRT"), "{ran:?}");
}

#[test]
fn a_fault_that_the_program_has_not_seen_is_reported_and_is_no_hang() {
    let ran = run(&machine!(), HANG_FLAGS, "unseen_fault");
    assert!(ran.status.code() == Some(1) && !ran.stderr.contains("has finished none"), "{ran:?}");
    assert_says(&ran.stderr, &["kernel `stray` faulted"]);
}

#[test]
fn a_process_that_is_stopped_or_gone_is_no_hang() {
    let machine = machine!();
    assert_clean(&machine, run(&machine, HANG_FLAGS, "stopped"));
    assert_clean(&machine, run_script(&machine, HANG_FLAGS, &format!("{}; sleep 3", scenario(&machine, "orphan"))));
}

#[test]
fn the_ring_of_a_process_that_has_ended_goes_though_its_lock_is_still_held() {
    let machine = machine!();
    let hold = "flock \"$GPULOG_DIR\"/*.ring sleep 5 & sleep 1";
    assert_clean(&machine, run_script(&machine, &[], &format!("{}; {hold}", scenario(&machine, "orphan"))));
}

#[test]
fn an_exit_says_only_that_a_kernel_which_prints_is_left_behind() {
    let machine = machine!();
    assert_clean(&machine, run(&machine, &[], "leave_silent_kernels"));
    let ran = run(&machine, &[], "leave_a_printer");
    assert_eq!(
        ran.stderr,
        "gpulog: the process exits while a kernel may still run, so later messages may be missing\n"
    );
    assert!(ran.status.success() && machine.files("GPULOG_DIR").is_empty());
}

/// The driver tells the number of a kernel's parameters only by a refusal, which compute-sanitizer would report.
#[test]
fn the_shim_makes_no_call_that_fails_but_one_that_it_spares_the_sanitizer() {
    let mut machine = machine!();
    let ran = run(machine.set("MOCK_CUDA_SHOW_ERRORS", "1"), &[], "no_call_fails");
    assert!(ran.status.success() && ran.stdout == "hello 1:0\nhello 2:0\n", "{ran:?}");
    assert_eq!(ran.stderr, "mock: cuFuncGetParamInfo gave 1\n".repeat(4));

    // gpulog knows the tool by its library's name.
    let tool = machine.own.path().join("libsanitizer-collection.so");
    assert!(machine.command("cc").args(["-shared", "-xc", "/dev/null", "-o"]).arg(&tool).status().unwrap().success());
    let script = format!("LD_PRELOAD=\"$LD_PRELOAD {}\" exec {}", tool.display(), scenario(&machine, "no_call_fails"));
    assert_eq!(assert_clean(&machine, run_script(&machine, &[], &script)), "hello 1:0\nhello 2:0\n");
}

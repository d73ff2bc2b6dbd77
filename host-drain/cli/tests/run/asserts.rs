//! `--on-assert exit`: failed threads exit, one wait returns the error, and the context lives.

use crate::machine;
use crate::machine::{Machine, Ran, assert_says, events};
use gpulog_cpp_tests::on_path;
use serde_json::Value;
use std::sync::Once;

const PARTIAL: &str = "this kernel and those queued behind it ran on partial results";
const STICKY: &str = "can't use the GPU again";

/// A scenario of `tests/capture/programs/asserts.cpp`. Unless a test asks for stacks it has none, since a debug build
/// is slow to name their frames.
fn run(machine: &Machine, flags: &[&str], scenario: &str) -> Ran {
    static BUILT: Once = Once::new();
    let build = || gpulog_capture_tests::add_with_image(&on_path("nvcc").unwrap(), "asserts", machine.shared).unwrap();
    BUILT.call_once(build);
    let mut command = machine.gpulog(&["run", "--on-assert", "exit"]);
    if machine.variables.iter().all(|(name, _)| *name != "GPULOG_STACKS") {
        command.env("GPULOG_STACKS", "off");
    }
    Ran::of(command.args(flags).arg("--").arg(machine.shared.join("asserts")).arg(scenario).arg(machine.shared))
}

/// For a scenario that ends well: the program's own lines, and the errors.
fn go_on(machine: &Machine, scenario: &str) -> (Vec<String>, Vec<Value>) {
    let ran = run(machine, &["--format", "json"], scenario);
    let errors = events(&ran.stdout, "error");
    assert!(ran.status.success() && errors.iter().all(|error| error["sticky"] == false), "{ran:?}");
    (ran.stdout.lines().filter(|line| !line.starts_with('{')).map(str::to_owned).collect(), errors)
}

/// Each error's kernel, and its count if that is exact.
fn counts(errors: &[Value]) -> Vec<(&str, u64)> {
    let count = |error: &Value| error["count"].as_u64().filter(|_| error["exact"] == true).unwrap_or(0);
    errors.iter().map(|error| (error["kernel"].as_str().unwrap_or_default(), count(error))).collect()
}

#[test]
fn every_kind_of_wait_returns_the_error_once() {
    let mut machine = machine!();
    let (lines, errors) = go_on(machine.set("GPULOG_STACKS", "on"), "every_wait");
    let waits = ["context", "stream", "stream query", "event", "event query", "copy"];
    let expected = waits.iter().map(|wait| format!("{wait}: 710 0")).chain(["healthy: 0 0".to_owned()]);
    assert_eq!(lines, expected.collect::<Vec<_>>());
    assert_eq!(counts(&errors), (1..=6).map(|count| ("check_all", count)).collect::<Vec<_>>());
    assert!(errors.iter().all(|error| error["caller"].as_str().unwrap().contains("asserts.cpp:")), "{errors:?}");

    let dumped = events(&machine.dump(&["--format", "json"]), "error");
    assert_eq!(counts(&dumped), counts(&errors));
    assert!(dumped.iter().all(|error| error["sticky"] == false && error["text"] == "index < length"), "{dumped:?}");
}

#[test]
fn the_report_and_the_verdict_say_that_the_process_went_on() {
    let machine = machine!();
    let ran = run(&machine, &["--record", "r.rec"], "queued");
    assert!(ran.status.success() && ran.stdout == "queued: 710 0\n", "{ran:?}");
    let first = "kernel `check_then_sync` failed an assertion in 182 threads\n";
    let second = "kernel `check_all` failed an assertion in 28 threads\n";
    assert_says(&ran.stderr, &[first, second, "exited; went on after 2 failed assertions, the last at asserts.cu:7"]);
    assert_eq!(ran.stderr.matches(PARTIAL).count(), 2, "{ran:?}");
    let ring = machine.files("GPULOG_DIR").remove(0);
    for text in [ran.stderr, machine.dump(&[ring.to_str().unwrap()]), machine.dump(&["r.rec"])] {
        assert_says(&text, &[first, second, "exited"]);
        assert!(!text.contains(STICKY) && !text.contains("faulted"), "{text}");
    }
}

#[test]
fn a_free_and_an_earlier_wait_succeed() {
    assert_eq!(go_on(&machine!(), "other_calls").0, ["after a free: 710 0"]);
}

#[test]
fn each_replay_of_a_graph_has_its_own_report() {
    let (lines, errors) = go_on(&machine!(), "graph");
    assert_eq!(lines, ["replays: 710 0"; 2]);
    assert_eq!(counts(&errors), [("check_all", 118); 4]);
    assert!(errors.iter().all(|error| error["node"]["number"] == 2), "{errors:?}");
}

#[test]
fn each_report_has_what_its_own_launch_has_printed() {
    for (scenario, limits) in [("prints", (1..=20).collect()), ("graph_with_prints", vec![10; 4])] {
        let machine = machine!();
        let ran = run(&machine, &["--format", "json"], scenario);
        let errors = events(&ran.stdout, "error");
        assert_eq!(errors.len(), limits.len(), "{ran:?}");
        for (error, limit) in errors.iter().zip(&limits) {
            assert_eq!(error["text"], format!("0\nfinal: index {limit} final: is not below {limit}"), "{ran:?}");
        }
        assert!(events(&ran.stdout, "message").len() <= 4 * limits.len(), "{ran:?}");
        assert!(!machine.dump(&[]).contains("trapped") && !ran.stderr.contains("not written out"), "{ran:?}");
    }
}

#[test]
fn more_launches_may_fail_than_a_ring_has_slots() {
    let (lines, errors) = go_on(&machine!(), "many");
    assert_eq!((lines, counts(&errors)), (vec!["many: 710 0".to_owned()], vec![("check_all", 1); 300]));
}

#[test]
fn a_later_fault_is_not_taken_for_the_assertion() {
    let machine = machine!();
    let ran = run(&machine, &[], "then_fault");
    assert_eq!((ran.status.code(), &*ran.stdout), (Some(1), "assertion: 710 0\na call gave 700\n"), "{ran:?}");
    assert_says(&ran.stderr, &[PARTIAL, STICKY, "faulted in `stray`", "; went on after 1 failed assertion at"]);
    let dumped = events(&machine.dump(&["--format", "json"]), "error");
    let facts: Vec<_> = dumped.iter().map(|error| (error["kind"].as_str(), error["sticky"].as_bool())).collect();
    assert_eq!(facts, [(Some("assertion"), Some(false)), (Some("fault"), Some(true))]);
}

#[test]
fn a_launch_that_needs_its_failed_threads_is_ended() {
    is_ended(&machine!(), "stuck: 719 719\n");
}

#[test]
fn a_graph_that_has_passed_its_failed_node_may_take_its_time() {
    let ran = run(&machine!(), &["--hang-after", "500ms"], "long_graph");
    assert!(ran.stdout == "long graph: 710 0\n" && !ran.stderr.contains(STICKY), "{ran:?}");
}

#[test]
fn where_a_stream_can_not_end_it_another_context_does() {
    is_ended(machine!().set("MOCK_CUDA_FAIL", "cuStreamWriteValue32_v2=801"), "stuck: 700 700\n");
}

fn is_ended(machine: &Machine, results: &str) {
    let ran = run(machine, &["--hang-after", "500ms"], "stuck_at_a_barrier");
    assert_eq!((ran.status.code(), &*ran.stdout), (Some(1), results), "{ran:?}");
    assert_says(&ran.stderr, &["has not finished 500ms after its failed threads exited", STICKY]);
    for text in [ran.stderr, machine.dump(&[])] {
        assert_says(&text, &["kernel `check_then_count` failed an assertion in 32 threads or more"]);
        assert!(!text.contains(PARTIAL) && !text.contains("went on") && !text.contains("` faulted"), "{text}");
    }
}

#[test]
fn without_markers_an_assertion_traps_and_says_why() {
    let ran = run(&machine!(), &["--no-markers"], "large");
    assert_eq!(ran.stdout, "large: 710 710\n", "{ran:?}");
    assert_says(&ran.stderr, &["traps in spite of --on-assert exit", "failed an assertion", STICKY]);
}

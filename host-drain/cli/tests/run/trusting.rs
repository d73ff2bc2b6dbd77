//! The self-test, and what runs unchanged.

use crate::machine;
use crate::machine::{Machine, Ran, said};

/// Runs four ranks at once, and expects one notice in all.
fn expect_unchanged(machine: &Machine, why: &str) {
    let ran = machine.run_shell(&format!("for rank in 1 2 3 4; do {} & done; wait", machine.scenario("reloads")));
    assert!(ran.status.success() && ran.lines() == said("vendor", (0..80).map(|round| round % 20)), "{ran:?}");
    assert!(ran.stderr.lines().count() == 1 && ran.stderr.contains("unchanged") && ran.stderr.contains(why), "{ran:?}");
}

#[test]
fn ranks_share_one_self_test() {
    let machine = machine!().with_own_cache();
    let ran = machine.run_shell(&format!("for rank in 1 2 3 4; do {} & done; wait", machine.scenario("hello")));
    assert!(ran.lines() == said("hello", [1; 4]) && machine.self_tests() == 1, "{ran:?}");
}

#[test]
fn a_failure_is_remembered_until_the_doctor_tries_again() {
    for (failure, why) in [("cuLinkComplete=200", "would not link"), ("cuLinkComplete=crash", "crashed")] {
        let mut machine = machine!().with_own_cache();
        expect_unchanged(machine.set("MOCK_CUDA_FAIL", failure), why);
        let doctor = Ran::of(&mut machine.gpulog(&["doctor"]));
        assert!(
            doctor.status.code() == Some(1) && doctor.stdout.contains("NO  GPU 3") && doctor.stdout.contains(why),
            "{doctor:?}"
        );

        let before = machine.self_tests();
        expect_unchanged(machine.set("MOCK_CUDA_FAIL", ""), why);
        assert_eq!(machine.self_tests(), before);
        assert!(
            Ran::of(&mut machine.gpulog(&["doctor"])).stdout.contains("ok  GPU 0   Mock, sm_90: printf and assert")
        );
        assert_eq!(machine.run_cleanly(&[], "hello").lines(), said("hello", [1]));
    }
}

#[test]
fn a_full_gpu_is_tried_once_a_run() {
    let mut machine = machine!().with_own_cache();
    expect_unchanged(machine.set("MOCK_CUDA_FAIL", "cuLinkComplete=2"), "could not run");
    assert_eq!(machine.self_tests(), 1);
    assert_eq!(machine.set("MOCK_CUDA_FAIL", "").run_cleanly(&[], "hello").lines(), said("hello", [1]));
}

#[test]
fn an_exclusive_gpu_is_left_to_the_doctor() {
    let mut machine = machine!().with_own_cache();
    expect_unchanged(machine.set("MOCK_CUDA_EXCLUSIVE", "1"), "run `gpulog doctor` once");
    assert_eq!(machine.self_tests(), 0);
    Ran::of(&mut machine.gpulog(&["doctor"]));
    assert_eq!(machine.run_cleanly(&[], "hello").lines(), said("hello", [1]));
}

#[test]
fn what_the_driver_refuses_runs_unchanged() {
    let mut machine = machine!();
    machine.run_cleanly(&[], "hello");
    expect_unchanged(machine.set("MOCK_CUDA_FAIL", "loading the writer=200"), "would not load");
    expect_unchanged(machine.set("MOCK_CUDA_FAIL", "cuMemHostRegister_v2=2"), "could not map its ring");
    expect_unchanged(machine.set("MOCK_CUDA_FAIL", "cuMemAlloc_v2=2"), "could not allocate");
    assert!(machine.files("GPULOG_DIR").is_empty());
}

#[test]
fn an_odd_image_gets_the_drivers_own_answer() {
    let answers = "the load gave 200\n".repeat(3) + "the load gave 301\n";
    assert!(machine!().run_cleanly(&[], "odd_images").stdout.starts_with(&answers));
}

#[test]
fn a_concatenated_fatbin_is_captured_if_the_driver_reads_such_fatbins() {
    let mut machine = machine!();
    // The scenario loads the file of this name.
    std::fs::copy("../../tests/capture/fixtures/concatenated.fatbin", machine.own.path().join("kernels.cubin"))
        .unwrap();
    let script = format!("'{}/driver' hello .", machine.shared.display());
    let ran = machine.set("MOCK_CUDA_VERSION", "13030").run_shell(&script);
    assert!(ran.lines() == said("vendor", [1]) && ran.stderr.contains("concatenated entries"), "{ran:?}");
    let ran = machine.set("MOCK_CUDA_VERSION", "13040").run_shell(&script);
    assert!(ran.lines() == said("hello", [1]) && ran.stderr.is_empty(), "{ran:?}");
    assert_eq!(machine.compilations("-maxrregcount=40"), 0, "its PTX was compiled");
}

#[test]
fn loads_that_pass_the_shim_by_get_a_notice() {
    let ran = machine!().run(&[], "loaded_privately");
    assert!(
        ran.lines() == said("vendor", [1]) && ran.stderr.contains("loaded without passing through gpulog"),
        "{ran:?}"
    );
}

#[test]
fn with_no_driver_the_program_runs_all_the_same() {
    let mut machine = machine!();
    if Ran::of(&mut machine.set("LD_LIBRARY_PATH", "").gpulog(&["doctor"])).stdout.starts_with("ok") {
        return println!("SKIPPED with_no_driver_the_program_runs_all_the_same: this machine has one");
    }
    let ran = machine.run_shell("echo ran $LD_PRELOAD; exit 3");
    assert!(ran.status.code() == Some(3) && ran.stdout == "ran\n", "{ran:?}");
    assert!(ran.stderr.lines().count() == 1 && ran.stderr.contains("NVIDIA's GPUs only"), "{ran:?}");
}

#[test]
fn a_cache_that_cannot_be_preloaded_from_is_passed_over() {
    let mut machine = machine!();
    let spaced = machine.own.path().join("my cache");
    let ran = machine.set("XDG_CACHE_HOME", spaced).run(&[], "hello");
    assert!(
        ran.lines() == said("hello", [1]) && ran.stderr.is_empty() && machine.files("TMPDIR").len() == 1,
        "{ran:?}"
    );
}

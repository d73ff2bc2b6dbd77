//! The replays of a graph's node share a launch number, and that is no order in time.

use crate::bench::{Bench, assert_says, count};
use gpulog::{Logger, OnThrow, Postmortem, dassert, dprint, kernel, thread};
use gpulog_device::cpu::Launch;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const BLOCKS: u32 = 8;
const NO_BLOCK: u32 = u32::MAX;

/// A block that hangs before its message is one that never prints. As on a GPU, none is far ahead of the first.
#[kernel]
fn step(number: u32, silent_block: u32, begun: *const AtomicBool) {
    // SAFETY: the test keeps it.
    let (begun, block) = (unsafe { &*begun }, thread::global_index() as u32);
    begun.fetch_or(block == 0, SeqCst);
    while !begun.load(SeqCst) {
        std::thread::yield_now();
    }
    if block != silent_block {
        dprint!("step {number} done");
    }
}

#[kernel]
fn check(index: u32) {
    dassert!(index < 100, "index {index}");
}

fn launch(log: &Logger, number: u64, blocks: u32, kernel: &(dyn Fn() + Sync)) {
    let launch = Launch {
        control: gpulog_host::logger::core_of(log).control_address(),
        level: 5,
        number,
        grid: [blocks, 1, 1],
        block: [1; 3],
    };
    // SAFETY: the `Logger` outlives the launch.
    unsafe { launch.run(kernel) }.unwrap();
}

fn launch_step(log: &Logger, launch_number: u64, number: u32, silent_block: u32) {
    let begun = AtomicBool::new(false);
    launch(log, launch_number, BLOCKS, &|| step(number, silent_block, &begun));
}

/// The report of the ring, which must be that of its saved copy too.
fn whereabouts(bench: &Bench, log: &Logger) -> String {
    let ring = Postmortem::open(log.path().unwrap()).unwrap();
    ring.save(bench.path("copy")).unwrap();
    let report = ring.whereabouts().unwrap().to_string();
    assert_eq!(report, Postmortem::open(bench.path("copy")).unwrap().whereabouts().unwrap().to_string());
    report
}

#[test]
fn a_block_that_hangs_in_a_later_replay_stands_out() {
    for plain_launches_between in [false, true] {
        let bench = Bench::new();
        let log = bench.builder().cpu().unwrap();
        for replay in 0..3 {
            if plain_launches_between {
                launch_step(&log, 10 + u64::from(replay), 99, NO_BLOCK);
            }
            launch_step(&log, 1, replay, if replay == 2 { 5 } else { NO_BLOCK });
        }
        let report = whereabouts(&bench, &log);
        let lines: Vec<&str> = report.lines().collect();
        assert!(lines[0].ends_with("launch 1:") && lines[1].starts_with("  1 warp at "), "{report}");
        assert!(lines[1].ends_with("in an earlier replay, and silent in the latest"), "{report}");
        assert!(lines[2] == "    block (5,0,0), warp 0: step 1 done" && lines[3].starts_with("  7 warps"), "{report}");
    }
}

#[test]
fn a_block_that_never_printed_is_named() {
    let bench = Bench::new();
    let log = bench.builder().cpu().unwrap();
    launch_step(&log, 1, 0, 5);
    let report = whereabouts(&bench, &log);
    assert!(
        report.ends_with("1 block or more with no message: (5,0,0)") && !report.contains("earlier replay"),
        "{report}"
    );
}

#[kernel]
fn all_but_one_go_on(stopping_block: u32, rounds: u32) {
    dprint!("block {} starts", thread::global_index());
    let rounds = if thread::global_index() as u32 == stopping_block { 0 } else { rounds };
    (0..rounds).for_each(|round| dprint!("round {round}"));
}

#[test]
fn a_warp_that_fell_silent_is_found_after_the_ring_has_lapped() {
    for other_launches in [0, 300] {
        let bench = Bench::new();
        let log = bench.builder().cpu().unwrap();
        launch(&log, 1, BLOCKS, &|| all_but_one_go_on(2, 1_000));
        (0..other_launches).for_each(|number| launch(&log, 2 + number % 8, 1, &|| count(0, 10)));
        log.flush().unwrap();
        let report = whereabouts(&bench, &log);
        assert_says(&report, &["  1 warp at ", "block (2,0,0), warp 0: block 2 starts", "  7 warps at ", "round 999"]);
        assert!(report.matches(" starts").count() == 1 && report.contains("overwritten"), "{report}");
    }
}

#[test]
fn one_error_for_several_replays_says_so() {
    let bench = Bench::new();
    let log = bench.builder().on_throw(OnThrow::Exit).cpu().unwrap();
    launch(&log, 1, 3, &|| check(444));
    assert!(!log.check().unwrap_err().to_string().contains("several replays"));
    [555, 666, 777].into_iter().for_each(|index| launch(&log, 2, 1, &|| check(index)));
    let ring = Postmortem::open(log.path().unwrap()).unwrap();
    for report in [log.check().unwrap_err().to_string(), ring.to_string()] {
        assert_says(report, &["index 555", "may be of several replays of a graph"]);
    }
}

//! The kernel behind a fault, a hang or a message.

use crate::machine;
use crate::machine::{Ran, assert_says, events};
use serde_json::json;

const STRAY: [&str; 4] = [
    "the first unfinished launch is `stray`:",
    "  #200 `idle<float>`, grid (3,1,1), block (2,1,1), stream ",
    "> #201 `stray`, grid (3,1,1)",
    "and 100 queued behind",
];

#[test]
fn a_fault_names_its_launch_in_the_report_the_ring_and_recordings() {
    let machine = machine!();
    let ran = machine.run_failing(&["--record=run.rec", "--save=saved"], "fault");
    assert_eq!((ran.status.code(), &*ran.stdout), (Some(1), "a call gave 700\n"));
    assert_says(&ran.stderr, &STRAY);
    assert_says(&ran.stderr, &["kernel `stray` faulted: error 700", "GPU 0: faulted in `stray`"]);
    machine.dump(&["--save=copy.rec"]);
    for file in [&[][..], &["run.rec"], &["saved"], &["copy.rec"]] {
        assert_says(&machine.dump(file), &STRAY);
        let json = machine.dump(&[file, &["--format=json"]].concat());
        let (error, summary) = (events(&json, "error").remove(0), events(&json, "summary").remove(0));
        assert_eq!((&error["kernel"], &error["launches"]), (&json!("stray"), &summary["launches"]));
        let last = &error["launches"]["list"][4];
        assert_eq!(
            (&last["number"], &last["state"], &last["kernels"]),
            (&json!(201), &json!("candidate"), &json!(["stray"]))
        );
    }
}

#[test]
fn a_launch_that_blocks_is_named_by_its_own_error() {
    let mut machine = machine!();
    assert_says(&machine.set("CUDA_LAUNCH_BLOCKING", "1").run_failing(&[], "fault").stderr, &STRAY[..3]);
}

#[test]
fn the_last_launch_of_another_stream_is_no_candidate_once_it_has_ended() {
    let report = machine!().run_failing(&[], "fault_after_other_streams").stderr;
    assert_says(&report, &["kernel `stray` faulted", "> #4 `stray`"]);
}

#[test]
fn a_stream_that_was_not_seen_standing_has_every_unfinished_launch_for_a_candidate() {
    let mut machine = machine!();
    let ran = machine.set("MOCK_CUDA_FAIL", "cuEventQuery=801").run_failing(&["--record=run.rec"], "fault");
    for report in [ran.stderr, machine.dump(&[]), machine.dump(&["run.rec"])] {
        assert_says(&report, &["which kernel is unknown", "did not see how far the GPU had come, so 301 launches"]);
    }
}

#[test]
fn with_two_streams_it_lists_the_candidates() {
    let parts = ["which kernel is unknown", "2 streams have unfinished launches", "> #1 `stall`", "> #12 `stray`"];
    assert_says(&machine!().run_failing(&[], "fault_beside_a_kernel").stderr, &parts);
}

#[test]
fn a_graph_has_the_kernels_of_its_last_update() {
    for (refused, part) in [("none", "> node 2 of 3: `stray`"), ("cuGraphClone=801", "3 nodes are candidates")] {
        let report = machine!().set("MOCK_CUDA_FAIL", refused).run_failing(&[], "fault_in_a_graph").stderr;
        assert_says(&report, &["> #2 a graph", "`stray`", part]);
        let (launches, _) = report.split_once("last messages:").unwrap_or((&report, ""));
        assert!(!launches.contains("`hello`"), "{report}");
    }
}

#[test]
fn without_markers_it_lists_launches_and_blames_none() {
    let mut machine = machine!();
    let unasked = machine.run_failing(&["--no-markers"], "fault").stderr;
    let refused = machine.set("MOCK_CUDA_FAIL", "cuEventRecord=801").run_failing(&[], "fault").stderr;
    for report in [&unasked, &refused] {
        assert_says(report, &["which kernel is unknown", "without markers", "  #301 `idle<float>`"]);
    }
    assert_eq!([&unasked, &refused].map(|report| report.matches("are not followed").count()), [0, 1], "{refused}");
}

#[test]
fn an_assertion_names_the_only_candidate_that_has_one() {
    let machine = machine!();
    let ran = machine.run_failing(&[], "assertion_beside_a_kernel");
    [ran.stderr, machine.dump(&[])]
        .iter()
        .for_each(|text| assert_says(text, &["kernel `check_index` failed an assertion"]));
}

#[test]
fn no_question_about_an_unfinished_launch_meets_the_drivers_exit() {
    let ran = machine!().set("MOCK_CUDA_SLOW_EXIT", "1").run_failing(&[], "assertion_beside_a_kernel");
    assert_eq!(ran.status.code(), Some(1), "{ran:?}");
}

#[test]
fn a_message_names_its_kernel_or_none_and_never_another() {
    let machine = machine!();
    let kernels = |json: &str| {
        let named = |message: serde_json::Value| {
            let kernel = message["kernel"].as_str()?;
            assert!(message["text"].as_str().unwrap().starts_with(kernel), "{message}");
            Some(())
        };
        let messages = events(json, "message");
        (messages.len(), messages.into_iter().filter_map(named).count())
    };
    let run = |scenario| machine.run_failing(&["--format=json", "--record", scenario], scenario).stdout;
    assert_eq!(kernels(&run("speak_in_turns")), (120, 120));
    assert_eq!(kernels(&machine.dump(&["--format=json", "speak_in_turns"])), (120, 120));
    assert_eq!(kernels(&run("speak_at_once")).0, 1_800);
}

#[test]
fn the_trail_knows_the_grid_of_blocks_that_said_nothing() {
    let machine = machine!();
    machine.run_failing(&["--filter=block=0", "--record=run.rec"], "speak_in_turns");
    assert_says(
        &machine.dump(&["--where", "run.rec"]),
        &["in kernel `goodbye`", "  2 blocks with no message: (1,0,0), (2,0,0)"],
    );
}

#[test]
fn a_kill_leaves_the_hung_launch_however_many_follow() {
    let machine = machine!();
    let ran = machine.run_failing(&[], "killed_behind_a_busy_stream");
    [ran.stderr, machine.dump(&[])]
        .iter()
        .for_each(|text| assert_says(text, &["first unfinished launch is `stall`", "> #1 `stall`"]));
}

#[test]
fn a_hang_is_reported_once_and_the_program_runs_on() {
    let machine = machine!();
    let ran = machine.run_failing(&["--hang-after", " 0.5 "], "short_hang");
    assert!(ran.status.success() && ran.stderr.matches("has finished none for 500ms").count() == 1, "{ran:?}");
    assert_says(&ran.stderr, &["> #201 `stall`", "the program is still running"]);
    assert!(machine.files("GPULOG_DIR").is_empty());
}

#[test]
fn a_stream_that_moves_or_has_ended_is_no_hang() {
    for scenario in ["slow_but_moving", "idle_with_no_wait"] {
        let ran = machine!().run_failing(&["--hang-after=2S", "--kill"], scenario);
        assert!(ran.status.success() && ran.stderr.is_empty(), "{ran:?}");
    }
}

#[test]
fn kill_ends_every_rank_and_the_odd_one_comes_first() {
    let machine = machine!();
    let rank = format!("'{0}/failing' hang_by_rank '{0}'", machine.shared.display());
    // They outlive their launcher, and take no `SIGTERM`.
    let script = format!("for rank in 0 1 2 3 4 6; do (trap '' TERM; RANK=$rank exec {rank}) & done; wait");
    machine.run_cleanly(&[], "hello");
    let ran = Ran::of(&mut machine.gpulog(&["run", "--hang-after=3s", "--kill", "sh", "-c", &script]));
    assert_eq!(ran.status.code(), Some(124), "{ran:?}");
    assert!(ran.stderr.starts_with("gpulog: rank 3 waits in `stray`, launched from\n"), "{ran:?}");
    assert_says(&ran.stderr, &["ranks 0-2, 4 and 6 wait in `stall`", "> #6 `stray`", "sh was ended, since it hung"]);
    let expected = "6 logs in 2 places, the rarest first:\n  rank 3: in `stray` (killed), at launch #6\n  \
                    ranks 0-2, 4, 6: in `stall` (killed), at launch #7\n  no log was found for rank 5\n";
    let report = machine.dump(&["GPULOG_DIR", "--where"]);
    let without_stacks: String = report.split_inclusive('\n').filter(|line| !line.starts_with("    ")).collect();
    assert_says(&report, &["at launch #6\n    launched from\n      `launch` in failing\n"]);
    assert!(without_stacks.starts_with(expected) && report.find("rank 3\n") < report.find("rank 0\n"), "{report}");
    let json = machine.dump(&["GPULOG_DIR", "--where", "--format=json"]);
    assert_eq!(
        (events(&json, "where").len(), &events(&json, "ranks")[0]["groups"][0]["files"][0]["rank"]),
        (6, &json!(3))
    );
}

#[test]
fn settings_that_make_no_sense_are_refused() {
    let machine = machine!();
    for (flags, words) in [
        (&["--kill"][..], "--kill needs --hang-after"),
        (&["--hang-after=soon"], "--hang-after \"soon\": write a time above zero"),
        (&["--hang-after=0s"], "above zero"),
        (&["--hang-after=1s", "--no-markers"], "needs the markers"),
        (&["--cores", "--save=100%"], "because the path contains a %"),
    ] {
        let ran = machine.run(flags, "hello");
        assert!(ran.status.code() == Some(125) && ran.stderr.contains(words), "{ran:?}");
    }
}

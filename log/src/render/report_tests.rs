//! Each layout of a report, and its JSON.

use super::json;
use super::report::{SCREEN_LINES, VERDICT_LINES};
use super::summary::{reminder, summary_with_place};
use crate::model::error::{Error, ErrorExt};
use crate::model::graph::{Node, NodeKind};
use crate::model::kernel_log::{Access, Xid};
use crate::model::memory::{Allocation, Pointee};
use crate::model::samples::*;
use crate::model::stack::Language;
use crate::model::trail::{Basis, Progress, Trail};
use serde_json::{Value, json};

const LAST_LINE: &str = "the log is kept: gpulog dump /dev/shm/a.ring";

/// Returns the report, which has to have these parts in this order, and the form that every report has.
#[track_caller]
pub(super) fn assert_reads(error: &Error, parts: &[&str]) -> String {
    let report = error.to_string();
    assert!(report.starts_with(parts[0]) && report.ends_with(LAST_LINE), "{report}");
    assert!(report.lines().count() + VERDICT_LINES <= SCREEN_LINES, "{report}");
    parts.iter().fold(&*report, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is not in its place in:\n{report}")).1
    });
    report
}

pub(super) fn json_of(error: &Error) -> Value {
    let mut line = Vec::new();
    json::error(error, &mut line);
    serde_json::from_slice(&line).unwrap()
}

fn use_after_free(depth: u32) -> Trail {
    let call = call(stack(88, depth), vec![pointer_to(allocation(true, depth)), integer(4096)]);
    let trail = Trail::default().with("relax", 13, Progress::Finished).with_candidate("scatter", 13, call);
    trail.with("relax", 13, Progress::Queued)
}

fn from_line(line: u32, value: i64) -> crate::model::call::Call {
    call(stack(line, 2), vec![integer(value)])
}

fn access_past_the_end() -> Xid {
    let (page, pointee) = (ADDRESS + (64 << 20) + 4096, Pointee::Near(allocation(false, 2)));
    Xid { number: 31, access: Some(Access { page, is_write: Some(true), pointee }), ..Xid::default() }
}

#[test]
fn a_fault_has_its_launch_its_arguments_and_who_freed_their_memory() {
    let expected = "\
kernel `scatter` faulted: an illegal address
  on GPU 0
the first unfinished launch is `scatter`:
  #1 `relax`, grid (128,1,1), block (64,1,1), stream 13
> #2 `scatter`, grid (128,1,1), block (64,1,1), stream 13, and 1 queued behind
    with the arguments
      float* 0x7f3a3c000000  the start of 64 MiB that were freed at solver.cu:71 in `step71`
      long 4096
    launched from
      solver.cu:88 in `step88`
      solver.cu:89 in `step89`
the memory at 0x7f3a3c000000 was freed from
  solver.cu:71 in `step71`
  solver.cu:72 in `step72`
this process can't use the GPU again; for the line in the kernel, run it under `gpulog run --cores`
the log is kept: gpulog dump /dev/shm/a.ring";
    let error = fault(use_after_free(2));
    assert_eq!(error.to_string(), expected);
    assert!(summary_with_place(&error).ends_with("GPU 0\n  launched from solver.cu:88 in `step88`"));
    assert_eq!(reminder(&error), "what failed on the GPU was launched from solver.cu:88 in `step88`");
}

#[test]
fn the_faulting_address_is_placed_and_only_the_dump_has_the_allocations_whole_stack() {
    let error =
        fault(Trail { xid: Some(access_past_the_end()), ..Trail::default().with_candidate("k", 1, from_line(8, 1)) });
    let access = "the faulting access was a write to the page at 0x7f3a40001000, 4 KiB past the end of the 64 MiB";
    assert!(!assert_reads(&error, &["kernel `k` faulted", access]).contains("step41"));
    let full = error.details().trail.as_ref().unwrap().to_string();
    assert!(full.ends_with("was allocated from\n  solver.cu:40 in `step40`\n  solver.cu:41 in `step41`"), "{full}");
    assert_eq!(json_of(&error)["xid"]["access"]["page"], "0x7f3a40001000");
}

#[test]
fn a_hardware_error_comes_first_and_no_kernel_is_blamed() {
    let xid = Xid { number: 48, hardware_error: Some("an ECC error".to_owned()), ..Xid::default() };
    let logged = fault(Trail { xid: Some(xid), ..use_after_free(2) });
    let by_the_driver = fault_with("bad memory (CUDA_ERROR_ECC_UNCORRECTABLE)", use_after_free(2));
    for (error, cause) in [(logged, "an ECC error (Xid 48)"), (by_the_driver, "bad memory")] {
        let first = format!("GPU 0 has a hardware error: {cause}");
        let report = assert_reads(&error, &[&first, "no kernel is blamed", "GPU again; have the GPU checked"]);
        assert!(!report.contains("scatter") && !report.contains("--cores"), "{report}");
        let json = json_of(&error);
        assert_eq!([&json["hardware"], &json["sticky"]], [true; 2]);
        assert!(["kernel", "caller", "stack", "arguments"].iter().all(|field| json[field].is_null()), "{json}");
    }
}

#[test]
fn two_candidates_have_their_arguments_and_neither_is_blamed() {
    let trail = Trail::default().with_candidate("a", 1, from_line(10, 111)).with_candidate("b", 2, from_line(20, 222));
    let error = fault(trail);
    let parts = ["a kernel faulted", "> #1 `a`", "long 111", "solver.cu:10", "> #2 `b`", "long 222", "solver.cu:20"];
    assert_reads(&error, &[&parts[..], &["`gpulog run --cores` would decide"]].concat());
    let json = json_of(&error);
    assert!(["kernel", "caller", "stack", "arguments"].iter().all(|field| json[field].is_null()), "{json}");
    assert_eq!(json["launches"]["list"][1]["arguments"][0]["value"], "222");
}

#[test]
fn a_run_with_core_dumps_on_is_not_told_to_turn_them_on() {
    let two = || Trail::default().with_candidate("a", 1, from_line(10, 1)).with_candidate("b", 2, from_line(20, 2));
    for dumps_core in [false, true] {
        for trail in [use_after_free(2), two()] {
            let report = fault(Trail { dumps_core, ..trail }).to_string();
            assert!(report.contains("can't use the GPU again"), "{report}");
            assert_eq!(report.contains("--cores"), !dumps_core, "{report}");
        }
    }
}

fn one_kernel_from(lines: [u32; 3]) -> Trail {
    let add = |trail: Trail, (stream, line)| trail.with_candidate("k", stream, from_line(line, stream.into()));
    (1..).zip(lines).fold(Trail::default(), add)
}

#[test]
fn candidates_of_one_kernel_name_it_and_their_line_if_they_share_that() {
    let error = fault(one_kernel_from([8, 8, 8]));
    let parts = ["kernel `k` faulted", "3 launches are candidates, all of `k` from one line:", "long 1", "long 3"];
    let report = assert_reads(&error, &[&parts[..], &["each launched from\n    solver.cu:8 "]].concat());
    assert_eq!(report.matches("solver.cu:8 ").count(), 1, "{report}");
    let json = json_of(&error);
    assert_eq!((&json["caller"], &json["arguments"]), (&json!("solver.cu:8"), &Value::Null));

    let error = fault(one_kernel_from([8, 8, 30]));
    assert_reads(&error, &["kernel `k` faulted", "all of `k`:", "solver.cu:8 ", "solver.cu:30 "]);
    assert!(json_of(&error)["caller"].is_null());
}

#[test]
fn one_kernel_is_not_named_if_the_cause_may_be_another() {
    let mut launches_others = one_kernel_from([8; 3]);
    launches_others.launches[1].traits.launches_others = true;
    let unlisted = Trail::default().with_graph(1, vec![node(5, "k", from_line(8, 1))], 1);
    let copy = Node { kind: NodeKind::Copy, ..node(5, "", from_line(8, 1)) };
    for trail in [
        Trail { has_gaps: true, ..one_kernel_from([8; 3]) },
        launches_others,
        unlisted,
        one_kernel_from([8; 3]).with("", 4, Progress::Candidate),
        one_kernel_from([8; 3]).with_graph(4, vec![copy], 0),
    ] {
        let error = fault(trail);
        assert!(error.kernel().is_none() && !assert_reads(&error, &["a kernel "]).contains("all of"), "{error}");
    }
}

#[test]
fn a_graphs_node_has_the_stack_that_captured_it() {
    let error = fault(Trail::default().with_graph(1, vec![node(203, "attend", from_line(24, 7))], 0));
    let node = "\n  > node 203 of 320: `attend`, grid (8,1,1), block (32,1,1)\n      with the arguments long 7";
    let stacks = ["captured from\n        solver.cu:24", "launched from", "solver.cu:9 "];
    assert_reads(&error, &[&["kernel `attend` faulted", "at its node `attend`:", node], &stacks[..]].concat());
    let json = json_of(&error);
    assert_eq!((&json["node"]["number"], &json["caller"]), (&json!(203), &json!("solver.cu:24")));
    assert_eq!(json["launches"]["list"][0]["nodes"]["candidates"][0], json["node"]);
}

#[test]
fn a_graph_that_is_known_not_to_run_is_no_suspect_beside_another() {
    let idle = || Trail::default().with_graph(1, Vec::new(), 0);
    assert_eq!(fault(idle().with_candidate("k", 2, from_line(8, 1))).kernel(), Some("k"));
    assert_reads(&fault(idle()), &["a kernel faulted", "whose kernels are the candidates", "with `other`"]);
}

#[test]
fn an_assertion_has_the_details_of_the_only_launch_or_node_that_can_fail() {
    let beside =
        Trail::default().with_candidate("spin", 1, from_line(10, 1)).with_candidate("check", 2, from_line(20, 2));
    let checking = Node { can_fail: true, ..node(6, "check", from_line(20, 2)) };
    let in_graph = Trail::default().with_graph(1, vec![node(5, "spin", from_line(10, 1)), checking], 0);
    for trail in [beside, in_graph] {
        let parts = ["kernel `check` failed an assertion", "long 2", "solver.cu:20", "can't use the GPU again\n"];
        assert!(!assert_reads(&assertion(trail), &parts).contains("spin"));
    }
}

#[test]
fn an_assertion_is_not_of_a_launch_that_has_no_such_thread() {
    // The failed thread is in block 3, which has 32 threads.
    let named_beside = |grid, block| {
        let mut trail = Trail::default().with("check", 1, Progress::Candidate).with("check_2", 2, Progress::Candidate);
        trail.launches[0].block = [32, 1, 1];
        (trail.launches[1].grid, trail.launches[1].block) = ([grid, 1, 1], block);
        assertion(trail).kernel().map(str::to_owned)
    };
    for (grid, block) in [(128, [64, 1, 1]), (128, [32, 2, 1]), (3, [32, 1, 1])] {
        assert_eq!(named_beside(grid, block).as_deref(), Some("check"), "{grid} blocks of {block:?}");
    }
    // The last two leave the size of their blocks to the kernel, and to an earlier call.
    for (grid, block) in [(4, [32, 1, 1]), (4, [32, 1, 2]), (1, [1, 1, 1]), (1, [0, 0, 0])] {
        assert_eq!(named_beside(grid, block), None, "{grid} blocks of {block:?}");
    }
}

#[test]
fn last_messages_are_the_failing_blocks_or_else_say_whose_they_are() {
    let others = [message("a", Some("k"), 5, 3), message("b", None, 6, 3), message("c", None, 7, 2)];
    let mut error = assertion(Trail::default().with_candidate("check", 1, from_line(8, 1)));
    error.details_mut().last_messages = others.to_vec();
    let labelled =
        ["last messages:\n  kernel `k`: [block 3", "\n  another launch: [block 3", "\n  another block: [block 2"];
    assert_reads(&error, &[&["kernel `check`"], &labelled[..]].concat());

    error.details_mut().last_messages.insert(1, message("d", None, 7, 3));
    assert_reads(
        &error,
        &["kernel", "last messages:\n  the failing block: [block 3,0,0 thread 0,0,0] d\nthis process"],
    );

    let mut error = fault(Trail::default());
    error.details_mut().last_messages = others.to_vec();
    assert_reads(&error, &["a kernel faulted", "kernel `k`: [block 3", "an unknown kernel: [block 3"]);
}

#[test]
fn any_number_of_candidates_frames_arguments_and_messages_fits_the_screen() {
    let large = |line| {
        let freed = |index: u64| pointer_to(Allocation { address: ADDRESS + (index << 30), ..allocation(true, 30) });
        call(stack(line, 30), (0..6).map(freed).chain((0..20).map(integer)).collect())
    };
    for (count, nodes) in [1, 2, 3, 8, 40].into_iter().flat_map(|count| [0, 1, 3].map(|nodes| (count, nodes))) {
        let add = |trail: Trail, stream: u32| {
            let node = |number| Node { can_fail: true, ..node(number, &format!("check{number}"), large(100)) };
            let trail = trail.with("before", stream, Progress::Finished);
            match nodes {
                0 => trail.with_candidate(&format!("check{stream}"), stream, large(100 * stream)),
                _ => trail.with_graph(stream, (1..=nodes).map(node).collect(), 0),
            }
        };
        let trail = || Trail { xid: Some(access_past_the_end()), ..(1..=count).fold(Trail::default(), add) };
        for mut error in [fault(trail()), assertion(trail())] {
            error.details_mut().last_messages = vec![message("x", None, 7, 3); 8];
            let report = assert_reads(&error, &["", "> #2 ", "can't use the GPU again"]);
            let suspects = (count * nodes.max(1)) as usize;
            assert!(suspects > 3 || report.matches("with the arguments").count() == suspects, "{report}");
            assert!(suspects > 1 || report.contains("solver.cu:103 "), "{report}");
        }
        let full = trail().to_string();
        assert_eq!(full.matches("long 19").count() as u32, count * nodes.max(1), "{full}");
        assert!(full.contains("solver.cu:129 ") && trail().report(17).lines().count() <= 17, "{full}");
    }
}

#[test]
fn a_report_of_python_leaves_a_line_for_its_traceback() {
    let lines = |language| {
        let mut call = call(stack(1, 30), vec![pointer_to(allocation(true, 30)); 20]);
        call.stack.iter_mut().flat_map(|stack| &mut stack.frames).for_each(|frame| frame.language = language);
        fault(Trail::default().with_candidate("k", 1, call)).to_string().lines().count()
    };
    assert_eq!([Language::Native, Language::Python].map(lines), [21, 20]);
}

#[test]
fn a_hang_has_stacks_and_nodes() {
    let trail = Trail::default().with_graph(1, vec![node(4, "a", from_line(24, 1)), node(5, "b", from_line(30, 2))], 0);
    let report = Trail { basis: Basis::SeenAt(0), ..trail }.report(17);
    for part in ["in which 2 nodes are candidates", "> node 5 of 320: `b`", "solver.cu:31", "as last seen at 1970"] {
        assert!(report.contains(part), "{report}");
    }
}

#[test]
fn the_caller_of_an_old_file_still_shows() {
    let mut trail = Trail::default().with("k", 1, Progress::Candidate);
    trail.launches[0].caller = "train.py:5".into();
    let error = fault(trail);
    assert_reads(&error, &["kernel `k` faulted", "\n    launched from train.py:5\n"]);
    let json = json_of(&error);
    assert_eq!([&json["caller"], &json["launches"]["list"][0]["caller"]], ["train.py:5"; 2]);
}

#[test]
fn users_text_stays_text_and_wide_values_survive_json() {
    const EVIL: &str = "a\x1b[2J\nb";
    let mut stack = stack(8, 1);
    let frame = &mut stack.frames[0];
    [frame.function, frame.file, frame.source] = [EVIL; 3].map(|text| Some(text.to_owned()));
    stack.missing = Some(EVIL.to_owned());
    let mut argument = integer(i64::MAX);
    argument.type_name = Some(EVIL.to_owned());
    let trail = |hardware_error| {
        let trail = Trail::default().with_graph(1, vec![node(1, EVIL, call(stack.clone(), vec![argument.clone()]))], 0);
        Trail { xid: Some(Xid { hardware_error, ..Xid::default() }), ..trail }
    };
    let error = fault(trail(None));
    let broken = fault(trail(Some(EVIL.to_owned())));
    for text in [error.to_string(), summary_with_place(&error), broken.to_string(), trail(None).to_string()] {
        assert!(text.contains("a\\u{1b}[2J\\nb") && !text.contains('\x1b') && !text.contains("\nb"), "{text}");
    }
    let json = json_of(&error);
    assert_eq!(json["stack"]["frames"][0]["source"], EVIL);
    assert_eq!(
        [&json["arguments"][0]["value"], &json["arguments"][0]["bytes"]],
        ["9223372036854775807", "ffffffffffffff7f"]
    );
}

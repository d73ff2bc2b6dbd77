//! A print followed by a trap, a refused launch, and the kernel log's entry for a fault.

use crate::machine;
use crate::machine::{Machine, Ran, assert_says, events};
use gpulog_cpp_tests::on_path;
use std::fs;
use std::sync::Once;

const UNSUPPORTED: &str = "final: 5 bits are unsupported in thread";
const MMU_FAULT: &str = "Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted @ {page}. \
                         Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_WRITE";

/// A scenario of `tests/capture/programs/causes.cpp`.
pub fn run(machine: &Machine, flags: &[&str], scenario: &str) -> Ran {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        gpulog_capture_tests::add_with_image(&on_path("nvcc").unwrap(), "causes", machine.shared).unwrap()
    });
    let program = machine.shared.join("causes");
    Ran::of(machine.gpulog(&["run"]).args(flags).arg("--").arg(program).arg(scenario).arg(machine.shared))
}

#[test]
fn a_report_starts_on_a_line_of_its_own() {
    let machine = machine!();
    let apart = run(&machine, &[], "give_up_mid_line");
    assert!(
        apart.stdout.starts_with("final: with 0 bits and no newline") && apart.stderr.starts_with("gpulog: "),
        "{apart:?}"
    );
    let merged = machine.run_shell(&format!("{0}/causes give_up_mid_line {0} 2>&1", machine.shared.display()));
    assert!(
        merged.stdout.starts_with("final: with 0 bits and no newline\ngpulog: kernel `give_up_mid_line`"),
        "{merged:?}"
    );
}

#[test]
fn a_print_and_its_trap_are_one_error() {
    let machine = machine!();
    let ran = run(&machine, &["--record", "r.rec"], "give_up");
    let printed: Vec<&str> = ran.stdout.lines().filter(|line| line.starts_with(UNSUPPORTED)).collect();
    assert!(ran.status.code() == Some(1) && printed.len() == 1, "{ran:?}");
    assert_eq!(ran.stderr.matches("printed an error and trapped").count(), 1, "{ran:?}");
    assert!(!ran.stderr.contains("last messages") && !ran.stderr.contains("not written out"), "{ran:?}");

    let live = events(&machine.dump(&["--format", "json", "r.rec"]), "error");
    let ring = machine.files("GPULOG_DIR").remove(0);
    let in_ring = events(&machine.dump(&["--format", "json", ring.to_str().unwrap()]), "error");
    assert_eq!((live.len(), in_ring.len()), (1, 1));
    for field in ["text", "kind", "kernel", "count", "args", "block", "thread"] {
        assert_eq!(live[0][field], in_ring[0][field], "{field}");
    }
    assert_eq!((&live[0]["text"], &live[0]["kind"]), (&printed[0].into(), &"assertion".into()));
    assert_eq!(live[0]["args"].as_array().unwrap().len(), 2);
    // Each block that has started has printed.
    let count = live[0]["count"].as_u64().unwrap();
    assert!(count >= 64 && count.is_multiple_of(64), "{count}");
    assert_says(
        &ran.stderr,
        &[&format!("kernel `give_up` printed an error and trapped in {count} threads"), printed[0]],
    );
}

#[test]
fn an_assertion_has_what_its_own_thread_has_printed() {
    let machine = machine!();
    let ran = run(&machine, &["--format", "json", "--record", "r.rec"], "check_values");
    let (errors, messages) = (events(&ran.stdout, "error"), events(&ran.stdout, "message"));
    assert!(errors.len() == 1 && messages.len() == 2, "{ran:?}");
    let text = format!("final: index {} final: is not below 10", errors[0]["thread"][0]);
    assert!(errors[0]["text"].as_str().unwrap().ends_with(&format!("index < limit\n{text}")), "{ran:?}");
    // Python gets its errors as a recording's frames too.
    let recorded = events(&machine.dump(&["--format", "json", "r.rec"]), "error").remove(0);
    assert_eq!((&recorded["text"], &recorded["args"]), (&errors[0]["text"], &errors[0]["args"]));
    assert_says(&machine.dump(&[]), &["failed an assertion", &format!("  {text}\n")]);
}

#[test]
fn a_process_that_a_core_dump_ends_still_gets_that_error() {
    let mut machine = machine!();
    let core = machine.own.path().join("core");
    fs::write(&core, "").unwrap();
    let ran = run(machine.set("MOCK_CUDA_CORE", core), &["--cores"], "give_up");
    assert_eq!([&ran.stdout, &ran.stderr].map(|text| text.matches(UNSUPPORTED).count()), [1, 1], "{ran:?}");
    assert_says(&ran.stderr, &["kernel `give_up` printed an error and trapped", "SIGABRT"]);
}

#[test]
fn a_print_that_only_comes_last_is_no_cause() {
    let ran = run(&machine!(), &[], "chat_then_trap");
    assert_eq!(ran.stdout.matches("at step 7\n").count(), 32, "{ran:?}");
    assert!(ran.stderr.contains("faulted") && !ran.stderr.contains("printed an error"), "{ran:?}");
}

#[test]
fn copies_that_no_report_stands_for_go_out() {
    let machine = machine!();
    let ran = run(&machine, &[], "final_format_and_no_trap");
    assert!(ran.status.success() && ran.stderr.is_empty() && machine.files("GPULOG_DIR").is_empty(), "{ran:?}");
    assert_eq!(ran.stdout.matches(UNSUPPORTED).count(), 64, "{ran:?}");

    let ran = run(&machine, &[], "final_format_and_a_fault");
    assert_eq!(ran.stdout.matches(UNSUPPORTED).count(), 64, "{ran:?}");
    assert!(!(ran.stderr + &machine.dump(&[])).contains("printed an error"));
}

#[test]
fn a_limit_chooses_how_many_copies_go_out() {
    let ran = run(&machine!(), &["--filter", "limit=40"], "give_up");
    assert_eq!(ran.stdout.matches(UNSUPPORTED).count(), 40, "{ran:?}");
    assert_says(&ran.stderr, &["printed an error and trapped in 40 threads or more"]);
}

#[test]
fn a_refused_launch_is_explained_once_for_each_cause() {
    let machine = machine!();
    let ran = run(&machine, &[], "refused");
    assert!(ran.status.success() && ran.stdout == "1\n".repeat(5) && machine.files("GPULOG_DIR").is_empty(), "{ran:?}");
    let notices: Vec<&str> = ran.stderr.lines().filter(|line| line.contains("was refused")).collect();
    assert_eq!(
        notices,
        [
            "gpulog: a launch of `bounded` was refused: too large a block: 256 threads, and this kernel allows at most 128",
            "gpulog: a launch of `bounded` was refused: too large a grid: 70,000 in y, and the device allows at most 65,535",
        ]
    );
    assert_says(&ran.stderr, &["grid (1,70000,1), block (32,1,1)", "launched from", "causes.cpp:", "refused`"]);
}

#[test]
fn the_notices_of_refused_launches_are_bounded() {
    let ran = run(&machine!(), &[], "refused_often");
    assert!(ran.status.success() && ran.stderr.matches(" was refused: ").count() == 8, "{ran:?}");
    assert!(ran.stderr.ends_with("more launches were refused, and only the first few are explained\n"), "{ran:?}");
}

/// The program faults after it has added `entry` to a kernel log that had `earlier`. Returns the error's `xid`, and the
/// page that the program has written to.
fn xid_after(machine: &mut Machine, earlier: &str, entry: &str) -> (serde_json::Value, String) {
    let log = machine.own.path().join("kmsg");
    fs::write(&log, earlier).unwrap();
    let ran = run(machine.set("GPULOG_KMSG", log).set("ENTRY", entry), &["--format", "json"], "write_to_freed_memory");
    let errors = events(&ran.stdout, "error");
    assert_eq!(errors.len(), 1, "{ran:?}");
    let page = ran.stdout.lines().find_map(|line| line.strip_prefix("page ")).unwrap();
    (errors[0]["xid"].clone(), page.to_owned())
}

#[test]
fn the_faulting_page_is_placed_among_the_allocations() {
    let mut machine = machine!();
    let (xid, page) = xid_after(&mut machine, "", &format!("({{gpu}}): 31, pid={{pid}}, name=causes, {MMU_FAULT}"));
    assert_eq!((&xid["access"]["page"], &xid["access"]["kind"]), (&page.as_str().into(), &"write".into()), "{xid}");
    assert_eq!(xid["access"]["pointee"]["allocation"]["freed"], true, "{xid}");
    assert_says(&machine.dump(&[]), &[&format!("a write to the page at {page}")]);
}

#[test]
fn a_hardware_error_blames_no_kernel() {
    let mut machine = machine!();
    let (xid, _) = xid_after(&mut machine, "", "({gpu}): 79, GPU has fallen off the bus.");
    assert_eq!(xid["number"], 79);
    let dump = machine.dump(&[]);
    assert!(dump.contains("fallen off the bus") && !dump.contains("`write_to` faulted"), "{dump}");
}

#[test]
fn a_lost_gpu_that_gives_an_unknown_error_gets_a_notice() {
    let mut machine = machine!();
    let log = machine.own.path().join("kmsg");
    fs::write(&log, "").unwrap();
    machine.set("GPULOG_KMSG", log).set("ENTRY", "({gpu}): 79, GPU has fallen off the bus.");
    // While its calls succeed, the program is told nothing.
    assert_eq!(run(&machine, &[], "harmless").stderr, "");
    let ran = run(machine.set("MOCK_CUDA_FAIL", "cuCtxSynchronize=999"), &[], "harmless");
    assert!(
        ran.stderr.starts_with("gpulog: GPU 0 has a hardware error: it has fallen off the bus (Xid 79)\n"),
        "{ran:?}"
    );
}

#[test]
fn entries_of_another_process_gpu_or_time_are_not_used() {
    let mut machine = machine!();
    let earlier = "4,1,1,-;NVRM: Xid (PCI:0000:00:00): 79, GPU has fallen off the bus.\n";
    for entry in [
        format!("({{gpu}}): 31, pid=4194304, name=another, {MMU_FAULT}"),
        format!("(PCI:0000:3b:00): 31, pid={{pid}}, name=causes, {MMU_FAULT}"),
        "({gpu}): 48, An uncorrectable double bit error (DBE) has been detected on GPU".to_owned(),
    ] {
        assert!(xid_after(&mut machine, earlier, &entry).0.is_null(), "{entry}");
    }
}

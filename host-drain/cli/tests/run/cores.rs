//! A fault or a hang to its line.

use crate::core_file::{self, Module, Warp};
use crate::machine;
use crate::machine::{Machine, Ran, assert_says, events};
use gpulog_coredump::Core;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::fs;
use std::io::Cursor;
use std::os::unix::process::ExitStatusExt;

const WITH_LINES: &[&str] = &["-arch=sm_90", "-lineinfo"];
const SECOND: &str = "_Z6secondILi2EEvPfPVi";
const ILLEGAL_ADDRESS: u32 = 14;

/// Warp 1 of block 2 faults in a function that is not inlined.
fn fault(module: &Module) -> Vec<u8> {
    let (store, call) = (module.find("_Z5storePfm", "STG"), module.find(SECOND, "CALL"));
    let mut blocks = vec![vec![Warp { pc: module.find(SECOND, "BAR"), ..Warp::default() }; 2]; 3];
    blocks[2][1] =
        Warp { pc: store + 16, returns_to: Some(call + 16), fault: Some((ILLEGAL_ADDRESS, store)), ..Warp::default() };
    core_file::write(module, module.functions[SECOND], &blocks, None)
}

/// One lane of warp 2 of block 5 spins, and all others wait for it.
fn hang(module: &Module) -> Vec<u8> {
    let mut blocks = vec![vec![Warp { pc: module.find(SECOND, "BAR"), ..Warp::default() }; 8]; 100];
    blocks[5][2].first_pc = Some(module.find(SECOND, "LDG"));
    core_file::write(module, module.functions[SECOND], &blocks, None)
}

/// With the source's folder left out.
fn dump(machine: &Machine, core: &[u8]) -> String {
    fs::write(machine.own.path().join("core"), core).unwrap();
    let report = machine.dump(&["core"]);
    report.split(' ').map(|word| word.rsplit('/').next().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_instruction_has_the_lines_that_nvdisasm_gives_it() {
    let machine = machine!();
    for arch in ["-arch=sm_75", "-arch=sm_90", "-arch=sm_120"] {
        let module = Module::build(machine.own.path(), &[arch, "-lineinfo"]);
        assert!(module.instructions.iter().any(|(.., lines)| lines.len() == 3));
        for (pc, text, expected) in &module.instructions {
            let core =
                Core::read(Cursor::new(core_file::write(&module, 0, &[], Some((ILLEGAL_ADDRESS, *pc))))).unwrap();
            let lines: Vec<u64> =
                core.faults.first[0].frames.iter().map(|frame| frame.line.as_ref().unwrap().1).collect();
            let compared = if expected.len() == 1 { &lines[..1] } else { &lines };
            assert_eq!(compared, expected, "{arch} {pc:x} {text}");
        }
    }
}

#[test]
fn a_fault_has_its_kind_kernel_callers_and_warp() {
    let machine = machine!();
    let module = Module::build(machine.own.path(), WITH_LINES);
    let expected = "core\nkernel `second<2>` faulted on GPU 0: an illegal address\n  in `put` at lines.cu:4\n  \
                    inlined in `store` at lines.cu:13\n  called by `second<2>` at lines.cu:26\n  block (2,0,0), warp 1\n\n";
    assert_eq!(dump(&machine, &fault(&module)), expected);
    let json = events(&machine.dump(&["core", "--format=json"]), "core").remove(0);
    assert_eq!((&json["faults"][0]["frames"][1]["line"], &json["warps"]), (&13.into(), &6.into()));
    let left = core_file::write(&module, 0, &[], Some((6, module.find("_Z5firstPf", "STG"))));
    assert_says(
        &dump(&machine, &left),
        &["kernel `first` faulted on GPU 0: a misaligned address", "inlined in `first` at lines.cu:17", "had left"],
    );
}

#[test]
fn with_no_lineinfo_it_names_the_function_and_says_what_would_do() {
    let machine = machine!();
    let report = dump(&machine, &fault(&Module::build(machine.own.path(), &["-arch=sm_90"])));
    assert_says(&report, &["in `store`, 0x", "called by `second<2>`, 0x", "build the kernel with -lineinfo"]);
}

#[test]
fn a_hang_has_its_warps_by_line_and_the_smallest_group_first() {
    let machine = machine!();
    let expected = "core\n800 warps on the GPU, by where their threads stand:\n  \
                    1 warp of kernel `second<2>` on GPU 0, in `second<2>` at lines.cu:22\n    block (5,0,0), warp 2\n  \
                    800 warps of kernel `second<2>` on GPU 0, in `second<2>` at lines.cu:24\n    block (0,0,0), warp 0\n";
    let report = dump(&machine, &hang(&Module::build(machine.own.path(), WITH_LINES)));
    assert!(report.starts_with(expected), "{report}");
}

#[test]
fn a_cut_or_damaged_one_gets_an_error_and_no_panic() {
    let machine = machine!();
    let whole = fault(&Module::build(machine.own.path(), WITH_LINES));
    fs::write(machine.own.path().join("cut"), &whole[..whole.len() / 2]).unwrap();
    let ran = Ran::of(&mut machine.gpulog(&["dump", "cut"]));
    assert!(
        ran.status.code() == Some(1) && ran.stderr.starts_with("gpulog: cut: this core dump is cut short"),
        "{ran:?}"
    );
    assert!((0..whole.len()).step_by(61).all(|length| Core::read(Cursor::new(&whole[..length])).is_err()));

    let byte = prop_oneof![any::<u8>(), Just(0), Just(0xff)];
    let damage = proptest::collection::vec((0..whole.len(), byte, 1..9usize), 1..40);
    let config = Config { cases: 3_000, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(config).run(&damage, |damage| {
        let mut bytes = whole.clone();
        damage.into_iter().for_each(|(at, byte, count)| bytes[at..].iter_mut().take(count).for_each(|old| *old = byte));
        match Core::read(Cursor::new(bytes)) {
            Ok(core) => prop_assert!(core.places.first.len() <= 32),
            Err(error) => prop_assert!(error.to_string().contains("core dump"), "{error}"),
        }
        Ok(())
    });
    result.unwrap();
}

#[test]
fn run_reports_the_dump_of_a_fault_or_a_hang_and_keeps_only_those() {
    let mut machine = machine!();
    let (module, path) = (Module::build(machine.own.path(), WITH_LINES), machine.own.path().join("core"));
    machine.set("MOCK_CUDA_CORE", &path).set("CUDA_COREDUMP_GENERATION_FLAGS", "skip_abort");
    machine.run_cleanly(&["--cores", "--hang-after=1min"], "hello");

    fs::write(&path, fault(&module)).unwrap();
    let ran = machine.run_failing(&["--cores", "--save=saved"], "fault");
    assert_eq!(ran.status.signal(), Some(libc::SIGABRT));
    assert_says(&ran.stderr, &["> #201 `stray`", "gpulog:   kernel `second<2>` faulted", "/saved/gpulog-cores-"]);

    fs::write(&path, hang(&module)).unwrap();
    let ran = machine.run_failing(&["--cores", "--hang-after=1s", "--kill"], "long_hang");
    assert_eq!(ran.status.code(), Some(124));
    assert_says(&ran.stderr, &["> #201 `stall`", "gpulog:     1 warp of kernel `second<2>`"]);
    assert_eq!(fs::read_dir(&machine.files("TMPDIR")[0]).unwrap().count(), 1);
}

//! A fault or a hang to its line.

use crate::core_file::{self, Module, STACK, Warp};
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
const ASSERTION: u32 = 12;
const ILLEGAL_ADDRESS: u32 = 14;

/// Warp 1 of block 2 faults in a function that is not inlined.
fn fault(module: &Module) -> Vec<u8> {
    let (store, call) = (module.find("_Z5storePfm", "STG"), module.find(SECOND, "CALL"));
    let mut blocks = vec![vec![Warp { pc: module.find(SECOND, "BAR"), ..Warp::default() }; 2]; 3];
    // Its callers are for the unwinder to find.
    blocks[0][0] = Warp { pc: store, registers: vec![0; 8], stack: vec![0; 2], ..Warp::default() };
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
    machine!();
    for arch in ["-arch=sm_75", "-arch=sm_90", "-arch=sm_120"] {
        let module = Module::build(&[arch, "-lineinfo"]);
        assert!(module.instructions.iter().any(|(.., lines)| lines.len() == 3));
        for (pc, text, expected) in &module.instructions {
            let core = Core::read(Cursor::new(core_file::write(module, 0, &[], Some((ILLEGAL_ADDRESS, *pc))))).unwrap();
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
    let module = Module::build(WITH_LINES);
    let expected = "core\nkernel `second<2>` faulted on GPU 0: an illegal address\n  in `put` at lines.cu:4\n  \
                    inlined in `store` at lines.cu:13\n  called by `second<2>` at lines.cu:26\n  block (2,0,0), warp 1\n\n";
    assert_eq!(dump(&machine, &fault(module)), expected);
    let json = events(&machine.dump(&["core", "--format=json"]), "core").remove(0);
    assert_eq!((&json["faults"][0]["frames"][1]["line"], &json["warps"]), (&13.into(), &6.into()));
    let left = core_file::write(module, 0, &[], Some((6, module.find("_Z5firstPf", "STG"))));
    assert_says(
        &dump(&machine, &left),
        &["kernel `first` faulted on GPU 0: a misaligned address", "inlined in `first` at lines.cu:17", "had left"],
    );
}

#[test]
fn with_no_lineinfo_it_names_the_function_and_says_what_would_do() {
    let machine = machine!();
    let report = dump(&machine, &fault(Module::build(&["-arch=sm_90"])));
    assert_says(&report, &["in `store`, 0x", "called by `second<2>`, 0x", "build the kernel with -lineinfo"]);
}

#[test]
fn a_hang_has_its_warps_by_line_and_the_smallest_group_first() {
    let machine = machine!();
    let expected = "core\n800 warps on the GPU, grouped by where their threads are:\n  \
                    1 warp of kernel `second<2>` on GPU 0, in `second<2>` at lines.cu:22\n    block (5,0,0), warp 2\n  \
                    800 warps of kernel `second<2>` on GPU 0, in `second<2>` at lines.cu:24\n    block (0,0,0), warp 0\n";
    let report = dump(&machine, &hang(Module::build(WITH_LINES)));
    assert!(report.starts_with(expected), "{report}");
}

/// The address behind the `n`th call from a function's start on.
fn return_address(module: &Module, function: &str, n: usize) -> u64 {
    let first = module.find(function, "CALL");
    let calls = module.instructions.iter().filter(|(address, text, _)| *address >= first && text.contains("CALL"));
    calls.map(|(address, ..)| address + 16).nth(n).unwrap()
}

/// The number behind `before` in a function's first instruction that has `text`.
fn operand(module: &Module, function: &str, text: &str, before: &str, radix: u32) -> usize {
    let at = module.find(function, text);
    let (_, instruction, _) = module.instructions.iter().find(|(address, ..)| *address == at).unwrap();
    let rest = instruction.split_once(before).map_or("0", |(_, rest)| rest);
    usize::from_str_radix(rest.split(|c: char| !c.is_digit(radix)).next().unwrap(), radix).unwrap()
}

/// As the driver leaves it: behind the call of `__assertfail`, with no table of calls.
fn failed_assertion(module: &Module, registers: &[u32], stack: &[u32]) -> Vec<u8> {
    let (pc, fault) = (return_address(module, "_Z7checkedi", 0), Some((ASSERTION, 0)));
    let warp = Warp { pc, fault, registers: registers.to_vec(), stack: stack.to_vec(), ..Warp::default() };
    core_file::write(module, module.functions["looks_up"], &[vec![warp]], None)
}

const ASSERTED: &str =
    "core\nkernel `looks_up` faulted on GPU 0: a failed assertion\n  in `checked` at callers.cu:11\n";
const IN_BOTH: &str = "  called by `both` at callers.cu:17\n";
const IN_KERNEL: &str = "  called by `looks_up` at callers.cu:22\n";
const THE_WARP: &str = "  block (0,0,0), warp 0\n\n";

#[test]
fn an_assertion_has_its_line_and_the_callers_that_its_registers_give() {
    let machine = machine!();
    let module = Module::of_program("callers.cu", WITH_LINES);
    let mut registers = [0; 64];
    let [_, in_both] = ["_Z4bothi", "looks_up"].map(|caller| {
        // The caller moves the offset of its return address to a register.
        let offset = return_address(module, caller, 1) - module.functions["looks_up"];
        let register = operand(module, caller, &format!(", {offset:#x} ;"), "MOV R", 10);
        registers[register] = offset as u32;
        register
    });
    let report = |registers: &[u32]| dump(&machine, &failed_assertion(module, registers, &[]));
    assert_eq!(report(&registers), [ASSERTED, IN_BOTH, IN_KERNEL, THE_WARP].concat());
    // No call stands in front of this address.
    registers[in_both] += 16;
    assert_eq!(report(&registers), [ASSERTED, IN_BOTH, THE_WARP].concat());
}

#[test]
fn a_caller_that_the_driver_takes_from_an_overwritten_register_is_left_out() {
    let machine = machine!();
    let module = Module::of_program("callers.cu", WITH_LINES);
    let (kernel, pc) = (module.functions["looks_up"], return_address(module, "_Z7checkedi", 0));
    let warp = Warp { pc, fault: Some((ASSERTION, 0)), returns_to: Some(kernel), ..Warp::default() };
    assert_eq!(dump(&machine, &core_file::write(module, kernel, &[vec![warp]], None)), [ASSERTED, THE_WARP].concat());
}

#[test]
fn a_captured_assertion_that_traps_has_its_line_and_its_caller() {
    let machine = machine!();
    let module = Module::of_program("callers.cu", &[WITH_LINES, &["-rdc=true"]].concat());
    let mut registers = vec![0; 64];
    for (half, register) in ["R20", "R21"].into_iter().enumerate() {
        let word = |caller, nth| (return_address(module, caller, nth) >> (32 * half)) as u32;
        registers[20 + half] = word("_Z7checkedi", 0);
        registers[operand(module, "_Z7checkedi", &format!(", {register} ;"), " R", 10)] = word("_Z4bothi", 1);
    }
    let pc = module.find("gpulog_assertfail_exit", "BPT") + 16;
    let warp = Warp { pc, has_trapped: true, registers, ..Warp::default() };
    let report = dump(&machine, &core_file::write(module, module.functions["looks_up"], &[vec![warp]], None));
    assert_says(&report, &["a failed assertion\n  in `checked` at callers.cu:11", IN_BOTH]);
}

#[test]
fn a_return_address_on_the_stack_is_followed_if_the_dump_has_the_stack() {
    let machine = machine!();
    let module = Module::of_program("callers.cu", &[WITH_LINES, &["-rdc=true"]].concat());
    let (mut registers, mut stack) = ([0; 64], [0; 16]);
    registers[1] = STACK;
    for (half, register) in ["R20", "R21"].into_iter().enumerate() {
        let word = |caller| (return_address(module, caller, 1) >> (32 * half)) as u32;
        registers[operand(module, "_Z7checkedi", &format!(", {register} ;"), " R", 10)] = word("_Z4bothi");
        stack[operand(module, "_Z4bothi", &format!("], {register} ;"), "+0x", 16) / 4] = word("looks_up");
    }
    let report = |stack: &[u32]| dump(&machine, &failed_assertion(module, &registers, stack));
    assert_eq!(report(&stack), [ASSERTED, IN_BOTH, IN_KERNEL, THE_WARP].concat());
    assert_eq!(report(&[]), [ASSERTED, IN_BOTH, THE_WARP].concat());
}

#[test]
fn a_trap_is_a_fault_and_a_warp_in_the_writer_is_shown_at_its_call() {
    let machine = machine!();
    let module = Module::of_program("callers.cu", &[WITH_LINES, &["-rdc=true"]].concat());
    let report = |kernel: &str, warps: Vec<Warp>| {
        let core = core_file::write(module, module.functions[kernel], &[warps], None);
        fs::write(machine.own.path().join("core"), core).unwrap();
        machine.dump(&["core", "--where"])
    };
    let mut printing = Warp { pc: module.functions["gpulog_writer_1"], ..Warp::default() };
    let trapped = Warp { pc: module.find("prints_once", "BPT") + 16, has_trapped: true, ..Warp::default() };
    let once = report("prints_once", vec![printing.clone(), trapped]);
    assert_says(&once, &["faulted on GPU 0: a trap", "callers.cu:27\n  block (0,0,0), warp 1\n"]);
    assert_says(&once, &["callers.cu:26, within a call that prints or asserts\n    block (0,0,0), warp 0\n"]);
    assert!(!once.contains("gpulog_writer") && !once.contains("-lineinfo"), "{once}");

    assert_says(&report("prints_twice", vec![printing.clone()]), &["the dump does not show which"]);
    let second = return_address(module, "prints_twice", 1);
    printing.registers = [&[0; 20][..], &[second as u32, (second >> 32) as u32]].concat();
    assert_says(&report("prints_twice", vec![printing]), &["callers.cu:32, within a call"]);
}

#[test]
fn a_cut_or_damaged_one_gets_an_error_and_no_panic() {
    let machine = machine!();
    let whole = fault(Module::build(WITH_LINES));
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
    let (module, path) = (Module::build(WITH_LINES), machine.own.path().join("core"));
    machine.set("MOCK_CUDA_CORE", &path).set("CUDA_COREDUMP_GENERATION_FLAGS", "skip_abort");
    machine.run_cleanly(&["--cores", "--hang-after=1min"], "hello");

    fs::write(&path, fault(module)).unwrap();
    let ran = machine.run_failing(&["--cores", "--save=saved"], "fault");
    assert_eq!(ran.status.signal(), Some(libc::SIGABRT));
    assert_says(&ran.stderr, &["gpulog:   kernel `second<2>` faulted", "/saved/gpulog-cores-"]);
    assert_says(&machine.dump(&[]), &["only the core dump can name the kernel"]);

    // The launch at fault has finished, and the GPU stands in front of the next.
    let stray = Module::build(&["-arch=sm_90", "-Dfirst=stray"]);
    fs::write(&path, core_file::write(stray, 0, &[], Some((ILLEGAL_ADDRESS, stray.find("_Z5strayPf", "STG")))))
        .unwrap();
    let ran = machine.run_failing(&["--cores", "--save=saved"], "fault");
    for report in [ran.stderr, machine.dump(&[])] {
        assert_says(&report, &["the core dump names `stray`", "> #201 `stray`"]);
        assert_eq!(report.matches("> #").count(), 1, "{report}");
    }

    fs::write(&path, hang(module)).unwrap();
    let ran = machine.run_failing(&["--cores", "--hang-after=1s", "--kill"], "long_hang");
    assert_eq!(ran.status.code(), Some(124));
    assert_says(&ran.stderr, &["> #201 `stall`", "gpulog:     1 warp of kernel `second<2>`"]);
    assert_eq!(fs::read_dir(&machine.files("TMPDIR")[0]).unwrap().count(), 1);
}

#[test]
fn the_verdict_says_when_the_driver_has_left_no_dump() {
    const NO_DUMP: &str = "core dumps were on, but the driver wrote none";
    let mut machine = machine!();
    let ran = machine.run_failing(&["--cores", "--record", "r.rec"], "fault");
    assert_says(&ran.stderr, &["kernel `stray` faulted", NO_DUMP]);
    assert!(ran.stderr.contains("can't use the GPU again") && !ran.stderr.contains("--cores"), "{ran:?}");
    let recorded = gpulog::Postmortem::open(machine.own.path().join("r.rec")).unwrap().errors()[0].to_string();
    assert!(recorded.contains("can't use the GPU again") && !recorded.contains("--cores"), "{recorded}");

    let ran = machine.run_failing(&[], "fault");
    assert!(ran.stderr.contains("kernel `stray` faulted") && !ran.stderr.contains(NO_DUMP), "{ran:?}");

    let path = machine.own.path().join("core");
    fs::write(&path, fault(Module::build(WITH_LINES))).unwrap();
    machine.set("MOCK_CUDA_CORE", &path);
    for scenario in ["fault", "assertion_beside_a_kernel"] {
        let ran = machine.run_failing(&["--cores"], scenario);
        assert!(ran.stderr.contains("the core dump of process") && !ran.stderr.contains(NO_DUMP), "{ran:?}");
    }
}

//! Checks what sites and assertions cost a kernel, by ptxas for sm_90.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use gpulog_build::{Kernels, MaxLevel};
use object::{Object, ObjectSection};
use regex_lite::Regex;
use xshell::Shell;

use crate::{cpp, ptxas, setup, workspace};

const MAX_REGISTERS: u64 = 32;
/// A kind of site, and how many more registers a kernel with fifty may take than one with one.
type Kind = (&'static str, u64);
const SITE: Kind = ("site", 4);
const ASSERTION: Kind = ("assertion", 4);
/// ptxas keeps what their lists have in common.
const WIDE_SITE: Kind = ("wide_site", 8);
const MAX_CODE_OF_A_SITE: u64 = 600;
/// Files, with the most bytes of stack that each of their kernels may take under -G. The driver reserves 1,024 for
/// every thread in any case.
const DEBUG_STACKS: [(&str, &[(&str, u64)]); 2] = [
    ("bounded.cu", &[("pair", 1024), ("three_words", 1024), ("assertion_with_a_string", 1024), ("list", 1536)]),
    ("footprint.cu", &[("fifty_sites", 1024), ("fifty_wide_sites", 1152), ("fifty_assertions", 1536)]),
];
/// Kernels of `waiting.cu`, and how many more registers each may take under -rdc than with the vendor's `printf`.
const RELOCATABLE_REGISTERS: [(&str, u64); 2] = [("site_and_trap", 1), ("throwing", 1)];

/// In ptxas's report, in front of each kernel's name.
const KERNEL_HEADING: &str = "Compiling entry function '";

struct Footprint {
    registers: u64,
    spilled: u64,
    stack: u64,
    code: u64,
}

pub fn run(sh: &Shell, _: &[String]) -> Result<()> {
    setup::rust_src(sh)?;
    let folder = workspace::target_dir(sh)?.join("footprint");
    let kernels = Kernels::new(sh.current_dir().join("tests/footprint")).out_dir(&folder).debug_assertions(false);
    let mut faults = check(sh, "Rust", &kernels.clone().name("footprint").build()?, &[SITE, ASSERTION])?;
    faults.extend(check(sh, "C++", &cpp::footprint_kernels(sh, &folder)?, &[SITE, WIDE_SITE, ASSERTION])?);
    let cubin = folder.join("flags.cubin");
    for flags in [&["-rdc=true"][..], &["-G"], &["-rdc=true", "-G"], &["-G", "-dopt=on"]] {
        cpp::assemble(sh, "bounded.cu", &cubin, flags)?;
        println!("C++ builds with {} under bounds that leave {MAX_REGISTERS} registers", flags.join(" "));
    }
    faults.extend(check_debug_stacks(sh, &cubin)?);
    faults.extend(check_relocatable_registers(sh, &cubin)?);

    let kernels = kernels.max_level(MaxLevel::Warn);
    let [without, with] =
        [kernels.clone().name("without").build()?, kernels.name("with").features(["detail"]).build()?];
    if without_hashes(&sh.read_file(&without)?)? == without_hashes(&sh.read_file(&with)?)? {
        println!("a site above the maximum level leaves the PTX as it is");
    } else {
        faults.push(format!(
            "a site above the maximum level makes {} differ from {}",
            with.display(),
            without.display()
        ));
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

/// Prints a table of the kernels in `ptx`, and returns the bounds that they break.
fn check(sh: &Shell, language: &str, ptx: &Path, kinds: &[Kind]) -> Result<Vec<String>> {
    let cubin = ptx.with_extension("cubin");
    let (report, mut faults) = (ptxas::assemble(sh, ptx, &cubin)?, Vec::new());
    println!("{:<18}{:>10}{:>14}{:>14}{:>14}", language, "registers", "spilled bytes", "stack bytes", "code bytes");
    for (what, more) in kinds {
        let names = [format!("one_{what}"), format!("fifty_{what}s")];
        let [one, fifty] = [measure(&names[0], &report, &cubin)?, measure(&names[1], &report, &cubin)?];
        let limits = [MAX_REGISTERS, one.registers + more];
        for ((name, footprint), limit) in names.iter().zip([&one, &fifty]).zip(limits) {
            let Footprint { registers, spilled, stack, code } = *footprint;
            println!("{name:<18}{registers:>10}{spilled:>14}{stack:>14}{code:>14}");
            if registers > limit || spilled > 0 {
                faults.push(format!("{language}: {name} must take at most {limit} registers, and spill nothing"));
            }
        }
        let further = fifty.code.saturating_sub(one.code) / 49;
        println!("each further {what}: {further} bytes of code");
        if further > MAX_CODE_OF_A_SITE {
            faults.push(format!("{language}: a {what} must take at most {MAX_CODE_OF_A_SITE} bytes of code"));
        }
    }
    Ok(faults)
}

/// Prints the stack that C++ kernels take under -G, with all that they call, and returns the bounds that they break.
fn check_debug_stacks(sh: &Shell, cubin: &Path) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    for (file, kernels) in DEBUG_STACKS {
        let report = cpp::assemble(sh, file, cubin, &["-G"])?;
        for &(kernel, limit) in kernels {
            let stack = largest(kernel, &report, "bytes cumulative stack size")?;
            println!("with -G, {kernel} takes {stack} bytes of stack");
            if stack > limit {
                faults.push(format!("C++: with -G, {kernel} must take at most {limit} bytes of stack"));
            }
        }
    }
    Ok(faults)
}

/// Prints the registers that busy C++ kernels take under -rdc, and returns the bounds that they break.
fn check_relocatable_registers(sh: &Shell, cubin: &Path) -> Result<Vec<String>> {
    let (report, mut faults) = (cpp::assemble(sh, "waiting.cu", cubin, &["-rdc=true"])?, Vec::new());
    let vendors = largest("printf_and_trap", &report, "registers")?;
    for (kernel, more) in RELOCATABLE_REGISTERS {
        let registers = largest(kernel, &report, "registers")?;
        println!("with -rdc, {kernel} takes {registers} registers, and printf_and_trap takes {vendors}");
        if registers > vendors + more {
            faults.push(format!("C++: with -rdc, {kernel} must take at most {} registers", vendors + more));
        }
    }
    if report.matches(KERNEL_HEADING).count() != 1 + RELOCATABLE_REGISTERS.len() {
        faults.push(format!("C++: gpulog must add no kernel to a file:\n{report}"));
    }
    Ok(faults)
}

/// The largest number of `unit` in ptxas's report on a kernel, which has a line for each function that it calls.
fn largest(kernel: &str, report: &str, unit: &str) -> Result<u64> {
    let mut entries = report.split(KERNEL_HEADING);
    let entry = entries.find(|entry| entry.starts_with(&format!("{kernel}'"))).context("ptxas left a kernel out")?;
    let pattern = Regex::new(&format!(r"(\d+) {unit}"))?;
    let numbers = pattern.captures_iter(entry).filter_map(|found| found[1].parse().ok());
    numbers.max().with_context(|| format!("ptxas gave no {unit} for {kernel}"))
}

fn measure(kernel: &str, report: &str, cubin: &Path) -> Result<Footprint> {
    let most = |unit| largest(kernel, report, unit);
    let cubin = std::fs::read(cubin)?;
    let cubin = object::File::parse(&*cubin)?;
    Ok(Footprint {
        registers: most("registers")?,
        spilled: most("bytes spill stores")?,
        stack: most("bytes stack frame")?,
        code: cubin.section_by_name(&format!(".text.{kernel}")).context("the cubin lacks a kernel")?.size(),
    })
}

/// Symbols hold a hash of the crate's features.
fn without_hashes(ptx: &str) -> Result<String> {
    Ok(Regex::new("Cs[0-9A-Za-z]{1,11}_|17h[0-9a-f]{16}E|[0-9a-f]{32}")?.replace_all(ptx, "HASH").into_owned())
}

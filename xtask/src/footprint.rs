//! Checks what sites and assertions cost a kernel, by ptxas for sm_90.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use gpulog_build::{Kernels, MaxLevel};
use object::{Object, ObjectSection};
use regex_lite::Regex;
use xshell::Shell;

use crate::{cpp, ptxas, setup, workspace};

const MAX_REGISTERS: u64 = 32;
const MAX_MORE_FOR_FIFTY: u64 = 4;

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
    let mut faults = check(sh, "Rust", &kernels.clone().name("footprint").build()?)?;
    faults.extend(check(sh, "C++", &cpp::footprint_kernels(sh, &folder)?)?);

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
fn check(sh: &Shell, language: &str, ptx: &Path) -> Result<Vec<String>> {
    let cubin = ptx.with_extension("cubin");
    let (report, mut faults) = (ptxas::assemble(sh, ptx, &cubin)?, Vec::new());
    println!("{:<18}{:>10}{:>14}{:>14}{:>14}", language, "registers", "spilled bytes", "stack bytes", "code bytes");
    for what in ["site", "assertion"] {
        let names = [format!("one_{what}"), format!("fifty_{what}s")];
        let [one, fifty] = [measure(&names[0], &report, &cubin)?, measure(&names[1], &report, &cubin)?];
        let limits = [MAX_REGISTERS, one.registers + MAX_MORE_FOR_FIFTY];
        for ((name, footprint), limit) in names.iter().zip([&one, &fifty]).zip(limits) {
            let Footprint { registers, spilled, stack, code } = *footprint;
            println!("{name:<18}{registers:>10}{spilled:>14}{stack:>14}{code:>14}");
            if registers > limit || spilled > 0 {
                faults.push(format!("{language}: {name} must take at most {limit} registers, and spill nothing"));
            }
        }
        println!("each further {what}: {} bytes of code", fifty.code.saturating_sub(one.code) / 49);
    }
    Ok(faults)
}

fn measure(kernel: &str, report: &str, cubin: &Path) -> Result<Footprint> {
    let mut entries = report.split("Compiling entry function '");
    let entry = entries.find(|entry| entry.starts_with(&format!("{kernel}'"))).context("ptxas left a kernel out")?;
    // An entry's report covers the functions that it calls, a line each.
    let most = |unit: &str| -> Result<u64> {
        let pattern = Regex::new(&format!(r"(\d+) {unit}"))?;
        let numbers = pattern.captures_iter(entry).filter_map(|found| found[1].parse().ok());
        numbers.max().with_context(|| format!("ptxas gave no {unit} for {kernel}"))
    };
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

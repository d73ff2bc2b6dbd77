//! Which formats a cubin prints only on the way to a trap, for each way in which compilers name a symbol.

use crate::Tools;
use anyhow::Result;
use gpulog_cubin::literals;
use xshell::cmd;

/// The last two are no formats, but arguments that only a final print takes.
const FINAL: [&str; 11] = [
    "final.py:6: tile block: [%d, %d, %d], position: [%d]: too large\n",
    "final.py:9: tile block: [%d, %d, %d], position: []: too large\n",
    "final: %s has %u bits\n",
    "final: %u bits are unsupported in thread %u\n",
    "final: from one lane\n",
    "final: index %u ",
    "final: is not below %u\n",
    "final: three at %d\n",
    "final: with %u bits and no newline",
    "the byte",
    "the word",
];
const ORDINARY: [&str; 6] =
    ["at step %u\n", "four at %d\n", "before a check\n", "before a call\n", "before a barrier\n", "both ways %d\n"];

fn texts(cubin: &[u8], are_final: bool) -> Result<Vec<String>> {
    let found = literals(cubin)?.into_iter().filter(|literal| literal.is_final == are_final);
    let mut texts: Vec<String> = found.map(|literal| String::from_utf8_lossy(&literal.text).into_owned()).collect();
    texts.sort();
    Ok(texts)
}

#[test]
fn only_a_print_that_a_failure_always_follows_is_final() -> Result<()> {
    let Some(tools) = Tools::for_test("only_a_print_that_a_failure_always_follows_is_final")? else { return Ok(()) };
    let [ptx, cubin] = ["causes.ptx", "causes.cubin"].map(|name| tools.folder.path().join(name));
    cmd!(tools.sh, "nvcc -ptx -arch=compute_75 programs/causes.cu -o {ptx}").quiet().run()?;
    for arch in [75, 80, 89, 90, 100, 120] {
        let flag = format!("-arch=sm_{arch}");
        cmd!(tools.sh, "ptxas {flag} {ptx} -o {cubin}").quiet().run()?;
        let linked = tools.relocatable(&tools.sh.read_binary_file(&ptx)?, arch, &[])?;
        for (cubin, how) in [(tools.sh.read_binary_file(&cubin)?, "whole"), (linked, "linked")] {
            assert_eq!(texts(&cubin, true)?, FINAL, "sm_{arch}, {how}");
            let ordinary = texts(&cubin, false)?;
            assert!(ORDINARY.iter().all(|text| ordinary.iter().any(|found| found == text)), "sm_{arch}: {ordinary:?}");
        }
    }
    Ok(())
}

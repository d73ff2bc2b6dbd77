//! Assembles PTX, which finds without a GPU what a driver would refuse to load.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpulog_build::Kernels;
use object::{Object, ObjectSection};
use regex_lite::Regex;
use xshell::{Shell, cmd};

use crate::{setup, workspace};

/// Assembles every `.ptx` file that a build script of the workspace writes, and checks Rust's line information.
pub fn run(sh: &Shell, _: &[String]) -> Result<()> {
    setup::rust_src(sh)?;
    // With these options, `test` reuses all that is built.
    let build = cmd!(sh, "cargo test --no-run --workspace --all-features --quiet");
    let folders = workspace::built(build, "/out_dir")?;
    let mut modules = Vec::new();
    for folder in folders {
        modules.extend(sh.read_dir(folder)?.into_iter().filter(|file| file.extension().is_some_and(|e| e == "ptx")));
    }
    ensure!(!modules.is_empty(), "no build script wrote any PTX");

    let scratch = tempfile::tempdir()?;
    for module in modules {
        let report = assemble(sh, &module, &scratch.path().join("module.cubin"))?;
        let name = module.file_name().unwrap_or_default().display();
        println!("{name}: {} kernels assemble for sm_90", report.matches("Compiling entry function").count());
    }
    check_line_info(sh)
}

/// Checks that the machine code of Rust kernels is the same with line information as without.
fn check_line_info(sh: &Shell) -> Result<()> {
    let folder = workspace::target_dir(sh)?.join("line-info");
    let kernels = Kernels::new(sh.current_dir().join("tests/footprint")).out_dir(&folder).debug_assertions(false);
    let machine_code = |name: &str, has_lines: bool| -> Result<Vec<Vec<u8>>> {
        let ptx = kernels.clone().name(name).line_info(has_lines).build()?;
        // ptxas lays functions out in the order of their names, which hold a hash of the crate's build options.
        sh.write_file(&ptx, Regex::new("Cs[0-9A-Za-z]{1,11}_")?.replace_all(&sh.read_file(&ptx)?, "Cs_").as_bytes())?;
        let cubin = ptx.with_extension("cubin");
        assemble(sh, &ptx, &cubin)?;
        let cubin = sh.read_binary_file(cubin)?;
        let cubin = object::File::parse(&*cubin)?;
        // ptxas was not asked for lines, and neither is the driver by a plain load.
        ensure!(
            cubin.section_by_name(".debug_line").is_some() == has_lines,
            "{name}: the cubin must have lines exactly if the PTX has"
        );
        let functions = cubin.sections().filter(|section| section.name().is_ok_and(|name| name.starts_with(".text.")));
        functions.map(|function| Ok(function.data()?.to_vec())).collect()
    };
    let (with, without) = (machine_code("with", true)?, machine_code("without", false)?);
    ensure!(!with.is_empty() && with == without, "line information changes the machine code: see {}", folder.display());
    println!("line information leaves the machine code of {} functions as it is", with.len());
    Ok(())
}

/// Assembles `ptx` for sm_90 with no register cap, and returns what ptxas says of each function.
pub fn assemble(sh: &Shell, ptx: &Path, cubin: &Path) -> Result<String> {
    let ptxas = tool(sh, "ptxas")?;
    let output =
        cmd!(sh, "{ptxas} --gpu-name=sm_90 --verbose --warning-as-error {ptx} -o {cubin}").ignore_status().output()?;
    let report = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(output.status.success(), "ptxas refuses {}:\n{report}", ptx.display());
    Ok(report)
}

/// A tool: the one on the PATH, or else the one that `setup cuda` installed.
pub fn tool(sh: &Shell, name: &str) -> Result<PathBuf> {
    [name.into(), setup::cuda_prefix()?.join("bin").join(name)]
        .into_iter()
        .find(|tool: &PathBuf| cmd!(sh, "{tool} --version").read().is_ok())
        .with_context(|| format!("{name} is not on the PATH: install it, or run `cargo xtask setup cuda`"))
}

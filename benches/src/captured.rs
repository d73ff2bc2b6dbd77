//! The rows of `gpulog run`: each is one unchanged program, with and without it.

use crate::gpu::Gpu;
use crate::report::{Floor, Row, Samples};
use anyhow::{Context, Result, ensure};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Instant;

const PROCESSES: usize = 3;
/// A launch's time differs by a fifth from one process to the next.
const LAUNCHING_PROCESSES: usize = 15;
const SAMPLES: &str = "3";
const STARTS: usize = 3;

/// A first pass forward and back, which loads kernels of PyTorch's own, of cuBLAS and of cuDNN.
const TRAINING: &str = "
import torch
from torch import nn
layers = nn.Embedding(50, 32), nn.TransformerEncoderLayer(32, 4, batch_first=True), nn.Conv1d(16, 4, 3), nn.Flatten()
model, tokens = nn.Sequential(*layers).cuda(), torch.randint(50, (8, 16), device='cuda')
nn.functional.cross_entropy(model(tokens), tokens[:, 0]).backward()
torch.cuda.synchronize()
";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Captured,
    /// With this flag of `gpulog run`.
    CapturedWith(&'static str),
    /// Without gpulog, and with `CUDA_LAUNCH_BLOCKING=1`.
    Blocking,
    /// Without gpulog, and under compute-sanitizer's memcheck.
    Memcheck,
    Vendor,
}

pub fn command(side: Side, program: impl AsRef<OsStr>) -> Result<Command> {
    let gpulog = std::env::current_exe()?.with_file_name("gpulog");
    let (launcher, arguments): (PathBuf, &[&str]) = match side {
        Side::Captured => (gpulog, &["run", "--"]),
        Side::CapturedWith(flag) => (gpulog, &["run", flag, "--"]),
        Side::Blocking => ("env".into(), &["CUDA_LAUNCH_BLOCKING=1"]),
        // It would otherwise write to the program's stdout.
        Side::Memcheck => ("compute-sanitizer".into(), &["--tool=memcheck", "--quiet", "--report-api-errors=no"]),
        Side::Vendor => return Ok(Command::new(program)),
    };
    let mut command = Command::new(launcher);
    command.args(arguments).arg(program);
    Ok(command)
}

/// A notice would mean that some kernel ran unchanged, or lost lines.
pub fn expect_no_notice(output: &Output) -> Result<()> {
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success() && !errors.contains("gpulog:"), "it ended with {}: {errors}", output.status);
    Ok(())
}

fn run(side: Side, program: impl AsRef<OsStr>, arguments: &[&str], stdout: Stdio) -> Result<Output> {
    let output = command(side, program)?.args(arguments).stdout(stdout).output()?;
    expect_no_notice(&output)?;
    Ok(output)
}

/// `None`, and a line that says so, if the row has to be skipped.
fn unchanged_program(row: &str) -> Result<Option<PathBuf>> {
    let program = std::env::current_exe()?.with_file_name("unchanged");
    if !program.exists() {
        println!("SKIPPED {row}: there is no {}, which takes nvcc to build", program.display());
    }
    Ok(Some(program).filter(|program| program.exists()))
}

/// Whether Python has this module. If not, it says that the row is skipped.
pub fn has_module(row: &str, module: &str) -> bool {
    let look = format!("import importlib.util; exit(not importlib.util.find_spec('{module}'))");
    let found = run(Side::Vendor, "python3", &["-c", &look], Stdio::null());
    found.inspect_err(|_| println!("SKIPPED {row}: python3 has no {module}")).is_ok()
}

fn numbers(output: &Output) -> Result<Vec<f64>> {
    str::from_utf8(&output.stderr)?.lines().map(|line| Ok(line.parse()?)).collect()
}

/// Processes with and without `gpulog run` take turns.
pub fn launch(_: &Gpu) -> Result<Vec<Row>> {
    let Some(program) = unchanged_program("run_launch")? else { return Ok(Vec::new()) };
    let (mut with, mut without) = (Vec::new(), Vec::new());
    for _ in 0..LAUNCHING_PROCESSES {
        for (side, samples) in [(Side::Captured, &mut with), (Side::Vendor, &mut without)] {
            samples.extend(numbers(&run(side, &program, &["run_launch", SAMPLES], Stdio::null())?)?);
        }
    }
    let [with, without] = [with, without].map(Samples::from_iter);
    Ok(vec![Row::new("run_launch", "microseconds", with, Some(without), Floor::AtMostTimes(1.2))])
}

fn measure(name: &'static str, unit: &'static str, floor: Floor) -> Result<Vec<Row>> {
    let Some(program) = unchanged_program(name)? else { return Ok(Vec::new()) };
    measure_program(&program, &[], name, unit, floor)
}

/// The program gets `arguments`, the row's name, and a number of samples.
fn measure_program(
    program: &Path,
    arguments: &[&str],
    name: &'static str,
    unit: &'static str,
    floor: Floor,
) -> Result<Vec<Row>> {
    let run_with = |side, samples, stdout| run(side, program, &[arguments, &[name, samples]].concat(), stdout);
    let samples = |side| -> Result<Samples> {
        let counted = run_with(side, "0", Stdio::piped())?;
        let lines = counted.stdout.iter().filter(|&&byte| byte == b'\n').count() as f64;
        ensure!(numbers(&counted)? == [lines], "only {lines} lines arrived");
        let mut all = Vec::new();
        for _ in 0..PROCESSES {
            all.extend(numbers(&run_with(side, SAMPLES, Stdio::null())?)?.get(1..).context("no samples")?);
        }
        Ok(all.into_iter().collect())
    };
    Ok(vec![Row::new(name, unit, samples(Side::Captured)?, Some(samples(Side::Vendor)?), floor)])
}

pub fn call(_: &Gpu) -> Result<Vec<Row>> {
    measure("captured_call", "cycles", Floor::TimesFewer(30.0))
}

pub fn burst(_: &Gpu) -> Result<Vec<Row>> {
    measure("captured_burst", "messages/s", Floor::TimesMore(300.0))
}

pub fn text(_: &Gpu) -> Result<Vec<Row>> {
    measure("captured_text", "lines/s", Floor::TimesMore(90.0))
}

pub fn wide_text(_: &Gpu) -> Result<Vec<Row>> {
    measure("captured_wide_text", "lines/s", Floor::TimesMore(40.0))
}

pub fn triton_text(_: &Gpu) -> Result<Vec<Row>> {
    let name = "captured_triton_text";
    if !has_module(name, "torch") || !has_module(name, "triton") {
        return Ok(Vec::new());
    }
    // Triton reads a kernel's source from its file.
    let script = tempfile::NamedTempFile::with_suffix(".py")?;
    std::fs::write(&script, include_str!("../python/device_print.py"))?;
    let arguments = ["-W", "ignore", script.path().to_str().context("the temporary folder's name is not UTF-8")?];
    measure_program(Path::new("python3"), &arguments, name, "lines/s", Floor::TimesMore(40.0))
}

pub fn start(_: &Gpu) -> Result<Vec<Row>> {
    if !has_module("run_start", "torch") {
        return Ok(Vec::new());
    }
    let seconds = |side| {
        let began = Instant::now();
        run(side, "python3", &["-c", TRAINING], Stdio::null()).map(|_| began.elapsed().as_secs_f64())
    };
    // With the self-test, and with the files not yet in memory.
    seconds(Side::Captured)?;
    let pairs =
        (0..STARTS).map(|_| Ok((seconds(Side::Captured)?, seconds(Side::Vendor)?))).collect::<Result<Vec<_>>>()?;
    let (captured, vendor) = (pairs.iter().map(|pair| pair.0).collect(), pairs.iter().map(|pair| pair.1).collect());
    Ok(vec![Row::new("run_start", "seconds", captured, Some(vendor), Floor::AtMostMore(1.0))])
}

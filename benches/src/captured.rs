//! The rows of `gpulog run`: each is one unchanged program, with and without it.

use crate::gpu::Gpu;
use crate::report::{Floor, Row, Samples};
use anyhow::{Context, Result, ensure};
use std::ffi::OsStr;
use std::process::{Command, Output, Stdio};
use std::time::Instant;

const PROCESSES: usize = 3;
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

#[derive(Clone, Copy)]
enum Side {
    Captured,
    Vendor,
}

fn run(side: Side, program: impl AsRef<OsStr>, arguments: &[&str], stdout: Stdio) -> Result<Output> {
    let mut command = match side {
        Side::Captured => Command::new(std::env::current_exe()?.with_file_name("gpulog")),
        Side::Vendor => Command::new(&program),
    };
    if let Side::Captured = side {
        command.args(["run", "--"]).arg(&program);
    }
    let output = command.args(arguments).stdout(stdout).output()?;
    // A notice would mean that some kernel ran unchanged, or lost lines.
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success() && !errors.contains("gpulog:"), "it ended with {}: {errors}", output.status);
    Ok(output)
}

fn measure(name: &'static str, unit: &'static str, floor: Floor) -> Result<Vec<Row>> {
    let program = std::env::current_exe()?.with_file_name("unchanged");
    if !program.exists() {
        println!("SKIPPED {name}: there is no {}, which takes nvcc to build", program.display());
        return Ok(Vec::new());
    }
    let numbers = |output: &Output| {
        str::from_utf8(&output.stderr)?.lines().map(|line| Ok(line.parse()?)).collect::<Result<Vec<f64>>>()
    };
    let samples = |side| -> Result<Samples> {
        let counted = run(side, &program, &[name, "0"], Stdio::piped())?;
        let lines = counted.stdout.iter().filter(|&&byte| byte == b'\n').count() as f64;
        ensure!(numbers(&counted)? == [lines], "only {lines} lines arrived");
        let mut all = Vec::new();
        for _ in 0..PROCESSES {
            all.extend(
                numbers(&run(side, &program, &[name, SAMPLES], Stdio::null())?)?.get(1..).context("no samples")?,
            );
        }
        Ok(all.into_iter().collect())
    };
    Ok(vec![Row::new(name, unit, samples(Side::Captured)?, Some(samples(Side::Vendor)?), floor)])
}

pub fn call(_: &Gpu) -> Result<Vec<Row>> {
    measure("captured_call", "cycles", Floor::TimesFewer(15.0))
}

pub fn burst(_: &Gpu) -> Result<Vec<Row>> {
    measure("captured_burst", "messages/s", Floor::TimesMore(300.0))
}

pub fn text(_: &Gpu) -> Result<Vec<Row>> {
    measure("captured_text", "lines/s", Floor::TimesMore(15.0))
}

pub fn start(_: &Gpu) -> Result<Vec<Row>> {
    if run(
        Side::Vendor,
        "python3",
        &["-c", "import importlib.util; exit(not importlib.util.find_spec('torch'))"],
        Stdio::null(),
    )
    .is_err()
    {
        println!("SKIPPED run_start: python3 has no PyTorch");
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

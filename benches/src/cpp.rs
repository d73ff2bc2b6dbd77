//! The rows that the C++ program beside this one measures.

use crate::gpu::Gpu;
use crate::report::{Floor, Row, Samples};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::process::{Command, Stdio};

fn measure(name: &'static str, unit: &'static str, floor: Floor) -> Result<Vec<Row>> {
    let program = std::env::current_exe()?.with_file_name("cpp-bench");
    if !program.exists() {
        println!("SKIPPED {name}: there is no {}, which takes nvcc to build", program.display());
        return Ok(Vec::new());
    }
    let output = Command::new(&program).arg(name).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{} ended with {}", program.display(), output.status);
    let result: Value = serde_json::from_slice(&output.stdout)?;
    let samples = |side: &str| -> Result<Samples> {
        let samples = result[side].as_array().filter(|samples| !samples.is_empty());
        samples.and_then(|samples| samples.iter().map(Value::as_f64).collect()).context("its output has no samples")
    };
    Ok(vec![Row::new(name, unit, samples("gpulog")?, Some(samples("baseline")?), floor)])
}

pub fn call(_: &Gpu) -> Result<Vec<Row>> {
    measure("cpp_call", "cycles", Floor::TimesFewer(30.0))
}

pub fn burst(_: &Gpu) -> Result<Vec<Row>> {
    measure("cpp_burst", "messages/s", Floor::TimesMore(800.0))
}

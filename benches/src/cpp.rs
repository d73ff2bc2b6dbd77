//! The rows that the C++ programs beside this one measure.

use crate::gpu::Gpu;
use crate::report::{Floor, Row, Samples};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::process::{Command, Stdio};

/// What a program prints about a row. `None`, and a line that says so, if the row has to be skipped.
fn run(program: &str, row: &str) -> Result<Option<Value>> {
    let program = std::env::current_exe()?.with_file_name(program);
    if !program.exists() {
        println!("SKIPPED {row}: there is no {}, which takes nvcc to build", program.display());
        return Ok(None);
    }
    let output = Command::new(&program).arg(row).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{} ended with {}", program.display(), output.status);
    Ok(Some(serde_json::from_slice(&output.stdout)?))
}

fn row(result: &Value, name: &'static str, unit: &'static str, baseline: &str, floor: Floor) -> Result<Row> {
    let samples = |side: &str| -> Result<Samples> {
        let samples = result[side].as_array().filter(|samples| !samples.is_empty());
        samples.and_then(|samples| samples.iter().map(Value::as_f64).collect()).context("its output has no samples")
    };
    Ok(Row::new(name, unit, samples("gpulog")?, Some(samples(baseline)?), floor))
}

fn measure(name: &'static str, unit: &'static str, floor: Floor) -> Result<Vec<Row>> {
    run("cpp-bench", name)?.iter().map(|result| row(result, name, unit, "baseline", floor)).collect()
}

pub fn call(_: &Gpu) -> Result<Vec<Row>> {
    measure("cpp_call", "cycles", Floor::TimesFewer(50.0))
}

pub fn burst(_: &Gpu) -> Result<Vec<Row>> {
    measure("cpp_burst", "messages/s", Floor::TimesMore(800.0))
}

pub fn text(_: &Gpu) -> Result<Vec<Row>> {
    measure("cpp_text", "lines/s", Floor::TimesMore(60.0))
}

pub fn wide_burst(_: &Gpu) -> Result<Vec<Row>> {
    measure("wide_burst", "messages/s", Floor::TimesMore(200.0))
}

pub fn wide_text(_: &Gpu) -> Result<Vec<Row>> {
    measure("wide_text", "lines/s", Floor::TimesMore(30.0))
}

/// The first row is against the vendor's `printf`, and the second against a kernel with no sites.
fn euler(program: &str, [name, against_none]: [&'static str; 2]) -> Result<Vec<Row>> {
    let Some(result) = run(program, name)? else { return Ok(Vec::new()) };
    Ok(vec![
        row(&result, name, "microseconds", "baseline", Floor::AtMostTimes(1.01))?,
        row(&result, against_none, "microseconds", "no_sites", Floor::None)?,
    ])
}

pub fn unfired(_: &Gpu) -> Result<Vec<Row>> {
    euler("euler", ["unfired", "unfired_vs_none"])
}

pub fn unfired_rdc(_: &Gpu) -> Result<Vec<Row>> {
    euler("euler-rdc", ["unfired_rdc", "unfired_rdc_vs_none"])
}

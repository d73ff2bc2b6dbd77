//! gpulog beside its baselines, in one run on a real GPU. `docs/reference/performance.md` gives each row's method.
//!
//! - `gpu` and `vendor`: the kernels, and the vendor's `printf` at its best.
//! - `tally` and `heap`: checking that every message arrived, and what memory that took.
//! - `writing`, `draining`, `waiting`, `overhead`, `cpp`, `captured` and `models`: the rows.
//! - `report` and `chart`: the table, the JSON and the image.

mod captured;
mod chart;
mod cpp;
mod draining;
mod gpu;
mod heap;
mod models;
mod overhead;
mod report;
mod tally;
mod vendor;
mod waiting;
mod writing;

use anyhow::{Context, Result, bail};
use gpu::Gpu;
use report::Row;
use std::path::{Path, PathBuf};

type Measure = fn(&Gpu) -> Result<Vec<Row>>;

/// What can be asked for by name. Some give further rows beside their own.
const MEASURES: &[(&str, Measure)] = &[
    ("call", writing::call),
    ("burst", writing::burst),
    ("sparse", writing::sparse),
    ("sustained", draining::sustained),
    ("memory", draining::memory),
    ("text", draining::text),
    ("text_one_core", draining::text_one_core),
    ("dump", draining::dump),
    ("latency", waiting::latency),
    ("latency_spin", waiting::latency_spin),
    ("idle", waiting::idle),
    ("filtered", overhead::filtered),
    ("assert", overhead::assert),
    ("mark", overhead::mark),
    ("cpp_call", cpp::call),
    ("cpp_burst", cpp::burst),
    ("cpp_text", cpp::text),
    ("wide_burst", cpp::wide_burst),
    ("wide_text", cpp::wide_text),
    ("unfired", cpp::unfired),
    ("unfired_rdc", cpp::unfired_rdc),
    ("captured_call", captured::call),
    ("captured_burst", captured::burst),
    ("captured_text", captured::text),
    ("captured_wide_text", captured::wide_text),
    ("captured_triton_text", captured::triton_text),
    ("run_launch", captured::launch),
    ("run_train", models::train),
    ("run_decode", models::decode),
    ("run_operators", models::operators),
    ("alternatives", models::alternatives),
    ("run_start", captured::start),
];

fn main() -> Result<()> {
    let names: Vec<&str> = MEASURES.iter().map(|&(name, _)| name).collect();
    let usage = format!("Usage: bench [--json FILE] [--chart FILE.svg] [ROW...]\nRows: {}", names.join(", "));
    let mut arguments = pico_args::Arguments::from_env();
    if arguments.contains(["-h", "--help"]) {
        println!("{usage}");
        return Ok(());
    }
    let json: Option<PathBuf> = arguments.opt_value_from_str("--json")?;
    let chart: Option<PathBuf> = arguments.opt_value_from_str("--chart")?;
    let commit: Option<String> = arguments.opt_value_from_str("--commit")?;
    let mut wanted: Vec<String> = Vec::new();
    for argument in arguments.finish() {
        match argument.to_string_lossy().trim().to_lowercase().as_str() {
            "link" => wanted.push("burst".to_owned()),
            "run_graph" => wanted.push("run_decode".to_owned()),
            "run_nans" => wanted.push("run_operators".to_owned()),
            name if names.contains(&name) => wanted.push(name.to_owned()),
            _ => bail!("there is no row or option {argument:?}\n{usage}"),
        }
    }

    let gpu = Gpu::open()?;
    let device = gpu.context.name()?;
    println!("{device}; medians, with the least and the most\n");
    let mut rows: Vec<Row> = Vec::new();
    for (name, measure) in MEASURES.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|row| row == name))
    {
        for row in measure(&gpu).with_context(|| format!("in the row {name}"))? {
            println!("{row}");
            rows.push(row);
        }
        // Each time, so that a run that fails or is cut short keeps what it has measured.
        save(json.as_deref(), &report::json(commit.as_deref(), &device, &rows))?;
        save(chart.as_deref(), &chart::svg(&rows))?;
    }
    Ok(())
}

fn save(path: Option<&Path>, text: &str) -> Result<()> {
    path.map_or(Ok(()), |path| std::fs::write(path, text).with_context(|| format!("writing {}", path.display())))
}

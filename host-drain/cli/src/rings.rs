//! `gpulog list` and `gpulog clean`.

use crate::files;
use anyhow::Result;
use gpulog_log::render::wording::{Count, Grouped, escaped};
use gpulog_log::stderr::say;
use gpulog_log::{Postmortem, State, postmortem};
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

pub fn list(folder: Option<PathBuf>) -> Result<bool> {
    let folder = files::ring_folder(folder);
    let (paths, mut out) = (files::rings(&folder)?, io::stdout());
    let mut logs = files::open(&paths);
    logs.sort_by_key(Postmortem::started);
    let mut rows = vec![["STARTED", "STATE", "PID", "RANK", "DEVICE", "MESSAGES", "PROGRAM", "FILE"].map(String::from)];
    rows.extend(logs.iter().map(|log| {
        let origin = log.origin();
        [
            humantime::format_rfc3339_seconds(log.started()).to_string(),
            log.state().as_str().to_owned(),
            origin.pid.to_string(),
            origin.rank.map_or("-".to_owned(), |rank| rank.to_string()),
            origin.device.map_or("CPU".to_owned(), |gpu| format!("GPU {gpu}")),
            Grouped(log.messages()).to_string(),
            escaped(&origin.program),
            escaped(&log.path().to_string_lossy()),
        ]
    }));
    if paths.is_empty() {
        writeln!(out, "no ring files in {}", escaped(&folder.to_string_lossy()))?;
        return Ok(true);
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; 7] = std::array::from_fn(width);
    for row in &rows {
        row.iter().zip(widths).try_for_each(|(cell, width)| write!(out, "{cell:<width$}  "))?;
        writeln!(out, "{}", row[7])?;
    }
    Ok(logs.len() == paths.len())
}

/// What can't be read is left alone: it may be another user's, another version's, or just being made.
pub fn clean(folder: Option<PathBuf>, dry_run: bool) -> Result<bool> {
    let (paths, mut out) = (files::rings(&files::ring_folder(folder))?, io::stdout());
    let (logs, verb) = (files::open(&paths), if dry_run { "would remove" } else { "removed" });
    let is_dead =
        |log: &&Postmortem| !postmortem::is_in_use(log) && !matches!(log.state(), State::Running | State::Unknown);
    let (mut removed, mut all_done) = (0, logs.len() == paths.len());
    for log in logs.iter().filter(|log| postmortem::is_ring(log)).filter(is_dead) {
        let name = escaped(&log.path().to_string_lossy());
        if let Err(error) = if dry_run { Ok(()) } else { fs::remove_file(log.path()) } {
            say(format!("{name}: {error}"));
            all_done = false;
        } else {
            removed += 1;
            writeln!(out, "{verb} {name} ({}, {})", escaped(&log.origin().program), log.state().as_str())?;
        }
    }
    writeln!(out, "{verb} {}, and kept {}", Count(removed, "ring file"), paths.len() as u64 - removed)?;
    Ok(all_done)
}

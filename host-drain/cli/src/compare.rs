//! `gpulog dump --where` of several files: which rank stands apart, and then each one's own report.

use crate::arguments::Dump;
use crate::{files, printer};
use anyhow::Result;
use gpulog_log::postmortem::ranks::{Comparison, Position};
use gpulog_log::postmortem::threads::{self, Unanswered};
use gpulog_log::render::wording::Count;
use gpulog_log::stderr::say;
use gpulog_log::{Error, LineFormat, Postmortem};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;

/// Of more files than this, text has the reports of only the first few of each group.
const ALL_SHOWN: usize = 16;
const SHOWN_OF_A_GROUP: usize = 2;
/// Each may hold a copy of a live ring.
const MAX_THREADS: usize = 8;

/// A file is closed once it is read, so that memory grows only by its report.
fn read(path: &Path, dump: &Dump, unanswered: &Unanswered) -> Result<(Position, Vec<u8>), Error> {
    let (log, mut report) = (Postmortem::open(path)?, Vec::new());
    let whereabouts = dump.filters.selection().whereabouts(&log)?;
    printer::write_verdict(dump.look, &log, Some(&whereabouts), &mut report);
    Ok((Position::of(&log, Some(&whereabouts)).unless_unanswered(&log, unanswered.get(path)), report))
}

fn read_all(paths: &[PathBuf], dump: &Dump, unanswered: &Unanswered) -> Vec<(Position, Vec<u8>)> {
    let bar = files::progress("reading", paths.len() as u64, files::are_long(paths));
    let read_some = |some: &[PathBuf]| {
        let read = some.iter().map(|path| read(path, dump, unanswered)).inspect(|_| bar.inc(1));
        read.filter_map(|read| read.map_err(|error| bar.suspend(|| say(error))).ok()).collect::<Vec<_>>()
    };
    let share = paths.len().div_ceil(thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));
    thread::scope(|scope| {
        let threads: Vec<_> = paths.chunks(share).map(|some| scope.spawn(|| read_some(some))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_default()).collect()
    })
}

/// Returns whether every file was read.
pub fn run(paths: &[PathBuf], dump: &Dump) -> Result<bool> {
    let (positions, reports): (Vec<_>, Vec<_>) = read_all(paths, dump, &threads::refresh(paths)).into_iter().unzip();
    let (comparison, mut out) = (Comparison::of(&positions), Vec::new());
    if dump.look.format == LineFormat::Json {
        out = reports.concat();
        comparison.write_json(&mut out);
    } else if !positions.is_empty() {
        writeln!(out, "{comparison}\n")?;
        let most = if positions.len() <= ALL_SHOWN { ALL_SHOWN } else { SHOWN_OF_A_GROUP };
        let shown: Vec<usize> = comparison.groups().iter().flat_map(|group| group.iter().take(most)).copied().collect();
        out.extend(shown.iter().flat_map(|&index| &reports[index]));
        if shown.len() < reports.len() {
            writeln!(
                out,
                "and {} like these: pass one of those files to see its report",
                Count((reports.len() - shown.len()) as u64, "more log")
            )?;
        }
    }
    io::stdout().write_all(&out)?;
    Ok(positions.len() == paths.len())
}

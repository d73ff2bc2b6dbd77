//! Finding logs, and opening them.

use anyhow::{Context, Result, ensure};
use gpulog_log::select::excerpt::Excerpt;
use gpulog_log::stderr::say;
use gpulog_log::{Postmortem, postmortem};
use gpulog_settings::{DEFAULT_DIR, DIR};
use indicatif::{ProgressBar, ProgressStyle};
use std::fs;
use std::path::{Path, PathBuf};

/// Files smaller than this are read before a bar could be seen.
const LONG: u64 = 64 << 20;
/// Fewer messages than this are converted before a bar could be seen.
const MANY_TO_CONVERT: u64 = 200_000;

pub fn ring_folder(given: Option<PathBuf>) -> PathBuf {
    given.or_else(|| DIR.from_env().map(PathBuf::from)).unwrap_or_else(|| DEFAULT_DIR.into())
}

fn entries(folder: &Path, wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.with_context(|| folder.display().to_string())?;
    paths.retain(|path| wanted(path));
    paths.sort();
    Ok(paths)
}

fn is_ring_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("gpulog-") && name.ends_with(".ring")
}

/// The files that are named as a `Logger` names its ring.
pub fn rings(folder: &Path) -> Result<Vec<PathBuf>> {
    entries(folder, is_ring_name)
}

/// By the time in its header: stores through a mapping leave a file's own times alone.
pub fn newest_ring() -> Result<PathBuf> {
    let folder = ring_folder(None);
    let dated = rings(&folder)?.into_iter().filter_map(|path| Some((postmortem::ring_started(&path)?, path)));
    let hint = "a clean exit removes the ring file; name a file, or set GPULOG_DIR";
    Ok(dated.max().with_context(|| format!("there is no ring file of yours in {}: {hint}", folder.display()))?.1)
}

/// The logs that `names` stand for, each once.
pub fn expand(names: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = if names.is_empty() { vec![newest_ring()?] } else { Vec::new() };
    for name in names {
        if name.is_dir() {
            let logs = entries(name, |path| postmortem::is_log(path) || gpulog_coredump::is_core(path))?;
            ensure!(!logs.is_empty(), "{}: this is a folder with no ring file or recording in it", name.display());
            paths.extend(logs);
        } else {
            paths.push(name.clone());
        }
    }
    let mut seen = std::collections::HashSet::new();
    paths.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    Ok(paths)
}

/// A bar on stderr, if that is a terminal and the work is `long`.
pub fn progress(what: &'static str, total: u64, long: bool) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left");
    let bar = if long { ProgressBar::new(total) } else { ProgressBar::hidden() };
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())).with_message(what)
}

/// A bar for so many passes over the messages of some files.
pub fn conversion_progress(what: &'static str, excerpts: &[Excerpt], passes: u64) -> ProgressBar {
    let total: u64 = excerpts.iter().map(|excerpt| excerpt.log.messages()).sum();
    progress(what, total * passes, total >= MANY_TO_CONVERT)
}

fn size(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

pub fn are_long(paths: &[PathBuf]) -> bool {
    paths.iter().map(|path| size(path)).sum::<u64>() >= LONG
}

/// Opens those that can be read, and says why the others can't.
pub fn open(paths: &[PathBuf]) -> Vec<Postmortem> {
    // A large job has more ranks than the usual 1,024 descriptors. If this fails, so do the files past the limit.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let (bar, mut done) = (progress("reading", paths.iter().map(|path| size(path)).sum(), are_long(paths)), 0);
    let open = |path: &PathBuf| {
        let log = postmortem::open_with_progress(path, &mut |bytes| bar.set_position(done + bytes));
        done += size(path);
        log.map_err(|error| bar.suspend(|| say(error))).ok()
    };
    paths.iter().filter_map(open).collect()
}

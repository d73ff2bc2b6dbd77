//! Implements `gpulog dump --timeline`, which converts log files to one trace for Perfetto.
//!
//! `choice` selects the warps that get a track. `device` then draws each file, using `launches` and `warps` for the
//! tracks. `labels` provides the names and notes on the tracks, and `perfetto` defines the trace format.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod choice;
mod device;
mod labels;
mod launches;
mod perfetto;
mod warps;

use anyhow::{Context, Result, ensure};
pub use device::Tally;
use gpulog_log::Origin;
use gpulog_log::select::excerpt::{Excerpt, Progress};
use perfetto::{Trace, Track};
use std::collections::{HashMap, HashSet};
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// The warps that get a track, which the files share equally, and the least that each file gets.
const MOST_WARPS: usize = 4096;
const LEAST_WARPS: usize = 8;

#[derive(Default)]
struct Processes {
    /// By host and process ID.
    tracks: HashMap<(String, u32), Track>,
    pids: HashSet<u32>,
}

impl Processes {
    fn track(&mut self, origin: &Origin, trace: &mut Trace) -> io::Result<Track> {
        let Origin { program, host, pid, rank, .. } = origin;
        if let Some(&track) = self.tracks.get(&(host.clone(), *pid)) {
            return Ok(track);
        }
        let rank = rank.map_or(String::new(), |rank| format!("rank {rank}: "));
        // Perfetto would join two machines' processes of one ID. No real one is past 22 bits.
        let unique = if self.pids.insert(*pid) { *pid } else { (1 << 22) + self.tracks.len() as u32 };
        let track = trace.process(unique, format!("{rank}{program}, process {pid} on {host}"))?;
        self.tracks.insert((host.clone(), *pid), track);
        Ok(track)
    }
}

/// Only a timeline is replaced, since `--timeline logs/*` names a log.
pub fn check_path(path: &Path) -> Result<()> {
    let (opening, mut start) = (perfetto::opening(), Vec::new());
    if path.is_file() {
        let read = File::open(path).and_then(|file| file.take(opening.len() as u64).read_to_end(&mut start));
        read.with_context(|| path.display().to_string())?;
    }
    ensure!(
        opening.starts_with(&start),
        "{}: this file exists and is not a timeline: choose another name",
        path.display()
    );
    Ok(())
}

/// Only its owner can read it, as with a ring: it holds the same messages.
fn create_private(path: &Path) -> io::Result<File> {
    const PRIVATE: u32 = 0o600;
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(PRIVATE).open(path)?;
    let metadata = file.metadata()?;
    // A file that was there already has kept its mode. A pipe or a device is left as it is.
    if metadata.is_file() && metadata.permissions().mode() & 0o077 != 0 {
        // A file system with no modes refuses this, and a ring on it would not be private either.
        let _ = file.set_permissions(Permissions::from_mode(PRIVATE));
    }
    Ok(file)
}

fn draw(excerpts: &[Excerpt], file: File, progress: Progress) -> Result<Tally> {
    let (mut trace, mut processes, mut all) = (Trace::start(file)?, Processes::default(), Tally::default());
    let room = warps_for_each(excerpts.len());
    for excerpt in excerpts {
        let process = processes.track(excerpt.log.origin(), &mut trace)?;
        let tally = device::draw(excerpt, choice::choose(excerpt, room, progress)?, process, &mut trace, progress)?;
        all = Tally { shown: all.shown + tally.shown, left_out: all.left_out + tally.left_out };
    }
    trace.finish()?;
    Ok(all)
}

/// How many warps get a track in each of so many files.
pub fn warps_for_each(files: usize) -> usize {
    (MOST_WARPS / files).max(LEAST_WARPS)
}

/// Writes the trace. Each file is read twice: once to choose its warps, and once to draw them.
///
/// # Errors
/// A file can't be read or written. The trace is then left empty.
pub fn write(excerpts: &[Excerpt], path: &Path, progress: Progress) -> Result<Tally> {
    let file = create_private(path).with_context(|| path.display().to_string())?;
    let drawn = draw(excerpts, file, progress).with_context(|| format!("{} was not written", path.display()));
    // A trace that is cut short would open, and show its warps as stuck.
    if drawn.is_err() && path.is_file() {
        fs::write(path, "")?;
    }
    drawn
}

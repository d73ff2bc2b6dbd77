//! The ring of a process that may have ended: its state, whether it is worth keeping, and shrinking it.

use gpulog_log::model::trail::{Launch, Progress};
use gpulog_log::postmortem::{hosts, pulse};
use gpulog_log::{Error, Postmortem, State, postmortem};
use gpulog_process::files::punch_hole;
use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

const PAGE_BYTES: usize = 4_096;

/// A ring's lock goes with its process's memory, which a GPU's driver can hold on to for a moment after its end.
pub fn open_once_released(ring: &Path, deadline: Instant) -> Result<Postmortem, Error> {
    loop {
        let log = Postmortem::open(ring)?;
        let has_ended = has_ended(log.origin().pid);
        if !(postmortem::is_in_use(&log) && has_ended && Instant::now() < deadline) {
            return Ok(log);
        }
        thread::sleep(Duration::from_millis(10));
    }
}

/// The lock of a process that has ended can outlast that wait too, as while a forked child has the driver open.
pub fn state_of(log: &Postmortem) -> State {
    match log.state() {
        State::Running if has_ended(log.origin().pid) => State::Killed,
        state => state,
    }
}

/// A process that ends by `_exit` or `exec` reads as killed, and is clean all the same if everything was written.
pub fn has_more_to_say(log: &Postmortem) -> bool {
    // A kernel that neither prints nor asserts had nothing to say.
    let was_cut_off =
        |launch: &Launch| launch.traits.can_fail && matches!(launch.progress, Progress::Candidate | Progress::Queued);
    let was_busy = postmortem::trail(log).is_some_and(|trail| trail.launches.iter().any(was_cut_off));
    // Its stacks were asked for, and it has launched nothing since.
    let stood_still = || hosts::current_snapshot(log).is_some();
    let may_be_untold = state_of(log) == State::Killed && (was_busy || !log.losses().is_empty() || stood_still());
    let has_report = !log.errors().is_empty() || postmortem::has_nan(log);
    has_report || log.state() == State::Abandoned || postmortem::unwritten(log) != 0 || may_be_untold
}

/// Whether a process has ended. A zombie has.
pub fn has_ended(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Gives back a ring's pages that hold only zeros, unless its `Logger` lives. The file reads the same afterwards.
pub fn shrink(log: &Postmortem) {
    if !postmortem::is_in_use(log) && pulse::owner(log.path()).is_none() {
        // If it fails, the zeros stay where they are.
        let _ = OpenOptions::new().read(true).write(true).open(log.path()).and_then(|file| punch_zero_pages(&file));
    }
}

fn punch_zero_pages(file: &File) -> io::Result<()> {
    let (mut chunk, mut offset, mut zeros_from) = (vec![0; 64 * PAGE_BYTES], 0, 0);
    loop {
        let length = file.read_at(&mut chunk, offset)?;
        if length == 0 {
            return punch_hole(file, zeros_from..offset);
        }
        for page in chunk[..length].chunks(PAGE_BYTES) {
            let end = offset + page.len() as u64;
            if *page != [0; PAGE_BYTES][..page.len()] {
                punch_hole(file, zeros_from..offset)?;
                zeros_from = end;
            }
            offset = end;
        }
    }
}

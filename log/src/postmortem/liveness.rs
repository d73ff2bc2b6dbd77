//! Whether the process that wrote a file still lives.

use crate::ring::lock::Lock;
use gpulog_protocol::file;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

/// Whether the `Logger` that started at `created` lives. A copy of its file has no lock, so the process is asked too.
pub(crate) fn is_alive(log: &File, pid: u32, created: u64) -> Option<bool> {
    let locked = Lock::is_held(log);
    if locked != Some(true) && maps_ring(pid, created) { Some(true) } else { locked }
}

pub(super) fn maps_ring(pid: u32, created: u64) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let is_it = |path: &str| {
        let mut word = [0; 8];
        File::open(path).and_then(|ring| ring.read_exact_at(&mut word, file::CREATED)).is_ok()
            && u64::from_le_bytes(word) == created
    };
    let maps = String::from_utf8_lossy(&maps);
    maps.lines().filter(|line| line.ends_with(".ring")).filter_map(|line| Some(&line[line.find('/')?..])).any(is_it)
}

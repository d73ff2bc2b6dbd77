//! Opening a core dump's file, which may be compressed.

use crate::dump::Core;
use crate::sections::{self, HEADER_BYTES};
use gpulog_log::postmortem::gzip;
use std::fs::File;
use std::io;
use std::path::Path;

/// Whether a file starts as a core dump does.
pub fn is_core(path: &Path) -> bool {
    // First, since opening a named pipe would wait for its writer.
    if !path.is_file() {
        return false;
    }
    let start = File::open(path).and_then(|file| gzip::start_of(&file, HEADER_BYTES));
    start.is_ok_and(|start| sections::is_core(&start))
}

/// # Errors
/// Those of [`Core::read`], behind the file's name.
pub fn open(path: &Path) -> io::Result<Core> {
    let read = || Core::read(gzip::contents_of(File::open(path)?)?.file);
    read().map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

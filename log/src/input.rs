//! Reading a log that may be cut short, or be of another version.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Reads until `bytes` is full or the file ends, and returns how much that was.
pub(crate) fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < bytes.len() {
        match file.read_at(&mut bytes[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

pub(crate) fn cut_in_header() -> io::Error {
    io::Error::other("the file is incomplete: it ends within its header")
}

/// Versions start at one, and every one up to `newest` can be read.
pub(crate) fn check_version(what: &str, found: u64, newest: u32) -> io::Result<()> {
    let why = match found {
        0 => format!("the header is damaged: no {what} has version 0"),
        _ if found <= newest.into() => return Ok(()),
        _ => format!(
            "this {what} has a newer format, version {found}, and this gpulog reads up to version {newest}: \
             use a newer gpulog"
        ),
    };
    Err(io::Error::other(why))
}

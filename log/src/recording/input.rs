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

pub(crate) fn other_version(what: &str, found: u64, known: u32) -> io::Error {
    let age = if found > known.into() { "a newer" } else { "an older" };
    io::Error::other(format!(
        "this {what} has {age} format, version {found}, and this gpulog reads up to version {known}: use {age} gpulog"
    ))
}

//! Files that gzip has compressed. Their readers seek, so each is unpacked into a temporary file that has no name.

use flate2::read::MultiGzDecoder;
use gpulog_process::files;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;

const MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The bytes that are unpacked at once.
const CHUNK: usize = 64 << 10;

/// A file's contents, with no compression.
#[derive(Debug)]
pub struct Contents {
    /// The file itself, if it was not compressed.
    pub file: File,
    /// Whether the compressed data ends early. `file` then has all that came before the cut.
    pub is_cut: bool,
}

fn is_compressed(file: &File) -> bool {
    let mut start = [0; MAGIC.len()];
    file.read_exact_at(&mut start, 0).is_ok() && start == MAGIC
}

/// Replaces `chunk` by up to `count` more bytes. Returns whether the compressed data is cut there.
fn read_chunk(from: impl Read, count: usize, chunk: &mut Vec<u8>) -> io::Result<bool> {
    chunk.clear();
    match from.take(count as u64).read_to_end(chunk) {
        Ok(_) => Ok(false),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(true),
        Err(error) if error.raw_os_error().is_some() => Err(error),
        Err(error) => Err(io::Error::other(format!("its gzip data is damaged: {error}"))),
    }
}

/// The first `count` bytes of a file's contents, or as many as there are. It unpacks no more than that.
pub fn start_of(mut file: &File, count: usize) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.rewind()?;
    if is_compressed(file) {
        read_chunk(MultiGzDecoder::new(file), count, &mut start)?;
    } else {
        read_chunk(file, count, &mut start)?;
    }
    Ok(start)
}

/// Unpacks a file if it is compressed.
pub fn contents_of(mut file: File) -> io::Result<Contents> {
    if !is_compressed(&file) {
        return Ok(Contents { file, is_cut: false });
    }
    file.rewind()?;
    files::without_sigxfsz(|| unpack(file))
}

fn unpack(file: File) -> io::Result<Contents> {
    let unpacked = files::open_with(tempfile::tempfile).map_err(no_room)?;
    let (mut decoder, mut chunk, mut length) = (MultiGzDecoder::new(file), Vec::with_capacity(CHUNK), 0);
    loop {
        let is_cut = read_chunk(&mut decoder, CHUNK, &mut chunk)?;
        // Most of a ring is zeros, which a hole stands for.
        if chunk != [0; CHUNK] {
            unpacked.write_all_at(&chunk, length).map_err(no_room)?;
        }
        length += chunk.len() as u64;
        if is_cut || chunk.len() < CHUNK {
            unpacked.set_len(length).map_err(no_room)?;
            return Ok(Contents { file: unpacked, is_cut });
        }
    }
}

fn no_room(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    io::Error::other(format!("it can't be unpacked in {}, which TMPDIR chooses: {error}", folder.display()))
}

//! Naming and creating a recording's file.

use crate::model::origin::Origin;
use gpulog_process::files::{self, KeptFile};
use gpulog_process::rank;
use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Replaces `%p` by the process ID, `%r` by the rank, `%h` by the host and `%%` by `%`.
pub fn expand(pattern: &Path, origin: &Origin) -> Result<PathBuf, String> {
    let (mut bytes, mut path) = (pattern.as_os_str().as_bytes().iter(), Vec::new());
    while let Some(&byte) = bytes.next() {
        if byte != b'%' {
            path.push(byte);
            continue;
        }
        path.extend(match bytes.next().map(u8::to_ascii_lowercase) {
            Some(b'p') => origin.pid.to_string().into_bytes(),
            Some(b'r') => rank::for_file_names().into_bytes(),
            Some(b'h') => origin.host.replace('/', "_").into_bytes(),
            Some(b'%') => vec![b'%'],
            _ => return Err("a % must begin %p (process), %r (rank), %h (host) or %%".to_owned()),
        });
    }
    Ok(OsString::from_vec(path).into())
}

/// Creates a file that only its owner can read, as a ring file is.
pub fn create(path: &Path) -> io::Result<KeptFile> {
    match files::open(path, OpenOptions::new().write(true).create_new(true).mode(0o600)) {
        Ok(file) => KeptFile::new(file, Some(path)),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            Err(io::Error::new(error.kind(), "it exists, and gpulog never overwrites a recording"))
        }
        Err(error) => Err(error),
    }
}

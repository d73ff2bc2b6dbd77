//! Temporary files for bytes that are written once, and read back once in the same order.
//!
//! The files have no name, so only this process can read them and no kill leaves them behind. Each is a *segment*,
//! whose space is given back when the last of its extents is dropped.

use gpulog_process::files::{self, KeptFile};
use gpulog_process::fork;
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// The most that one consumer keeps on a disk.
const LIMIT_ON_DISK: u64 = 4 << 30;
/// The same in a tmpfs, whose files take memory.
const LIMIT_IN_TMPFS: u64 = 1 << 30;
/// A segment takes no more extents once it is this long.
const SEGMENT_BYTES: u64 = 128 << 20;
/// Where the files go if `TMPDIR` is unset or unusable.
const USUAL_FOLDERS: [&str; 2] = ["/tmp", "/var/tmp"];

#[derive(Debug)]
struct Segment {
    file: KeptFile,
    folder: PathBuf,
    is_in_tmpfs: bool,
    owner: u32,
}

fn is_in_tmpfs(file: &File) -> bool {
    // SAFETY: a system call on an open descriptor, which writes to a local that may be all zeros.
    unsafe {
        let mut found: libc::statfs = std::mem::zeroed();
        libc::fstatfs(file.as_raw_fd(), &raw mut found) == 0 && found.f_type == libc::TMPFS_MAGIC
    }
}

fn create_unnamed(folder: &Path) -> io::Result<File> {
    let mut name = CString::new(folder.join("gpulog-XXXXXX").into_os_string().into_vec())?.into_bytes_with_nul();
    // SAFETY: the template ends with a zero, and the call replaces only its last six characters.
    let descriptor = unsafe { libc::mkostemp(name.as_mut_ptr().cast(), libc::O_CLOEXEC) };
    if descriptor == -1 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    fs::remove_file(OsStr::from_bytes(&name[..name.len() - 1]))?;
    Ok(file)
}

impl Segment {
    fn create(folder: &Path) -> io::Result<Segment> {
        let file = files::open_with(|| create_unnamed(folder))?;
        let is_in_tmpfs = is_in_tmpfs(&file);
        Ok(Segment { file: KeptFile::new(file, None)?, folder: folder.to_owned(), is_in_tmpfs, owner: fork::pid() })
    }

    /// Fails if the store may not grow to `total` bytes.
    fn check_room(&self, total: u64) -> io::Result<()> {
        let limit = if self.is_in_tmpfs { LIMIT_IN_TMPFS } else { LIMIT_ON_DISK };
        if total > limit {
            return Err(io::Error::other(format!("the limit of {} GiB is reached", limit >> 30)));
        }
        // The program may need that folder too.
        if self.file.with(|file| Ok(files::free_bytes(file)))?.is_some_and(|free| total > free) {
            return Err(io::Error::other("half of the free space is taken"));
        }
        Ok(())
    }

    fn explain(&self, error: &io::Error) -> String {
        format!("in {}, {error}", self.folder.display())
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // Closing would not give the space back while a forked child has the descriptor.
        if self.owner == fork::pid() {
            let _ = self.file.with(|file| file.set_len(0));
        }
    }
}

/// Bytes in a store.
#[derive(Debug)]
pub struct Extent {
    segment: Arc<Segment>,
    offset: u64,
    length: usize,
    stored_bytes: Arc<AtomicU64>,
}

impl Extent {
    /// The error is a phrase for a notice.
    pub fn read(&self) -> Result<Vec<u8>, String> {
        let mut bytes = vec![0; self.length];
        let read = self.segment.file.with(|file| file.read_exact_at(&mut bytes, self.offset));
        read.map(|()| bytes).map_err(|error| self.segment.explain(&error))
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        self.stored_bytes.fetch_sub(self.length as u64, Relaxed);
    }
}

/// One consumer's files. It creates none until it is written to.
#[derive(Clone, Debug)]
pub struct Store {
    tmpdir: Option<PathBuf>,
    /// The segment that takes new extents, and its length.
    newest: Weak<Segment>,
    end: u64,
    /// The bytes of all extents that exist.
    stored_bytes: Arc<AtomicU64>,
}

impl Store {
    /// It reads `TMPDIR` now, since on another thread that could race with the program's `setenv`.
    pub fn from_env() -> Store {
        let tmpdir = std::env::var_os("TMPDIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        Store { tmpdir, newest: Weak::new(), end: 0, stored_bytes: Arc::default() }
    }

    fn create_segment(&self) -> Result<Segment, String> {
        if let Some(segment) = self.tmpdir.as_ref().and_then(|folder| Segment::create(folder).ok()) {
            return Ok(segment);
        }
        let usable = USUAL_FOLDERS.iter().filter_map(|folder| Segment::create(Path::new(folder)).ok());
        let on_disk_if_possible = usable.min_by_key(|segment| segment.is_in_tmpfs);
        on_disk_if_possible.ok_or_else(|| "no file can be created in TMPDIR, /tmp or /var/tmp".to_owned())
    }

    fn open_segment(&mut self) -> Result<Arc<Segment>, String> {
        let has_room = self.end < SEGMENT_BYTES;
        if let Some(segment) = self.newest.upgrade().filter(|segment| has_room && segment.file.is_open()) {
            return Ok(segment);
        }
        let segment = Arc::new(self.create_segment()?);
        (self.newest, self.end) = (Arc::downgrade(&segment), 0);
        Ok(segment)
    }

    /// The error is a phrase for a notice.
    pub fn write(&mut self, bytes: &[u8]) -> Result<Extent, String> {
        let (segment, offset, length) = (self.open_segment()?, self.end, bytes.len() as u64);
        segment.check_room(self.stored_bytes.load(Relaxed) + length).map_err(|error| segment.explain(&error))?;
        segment.file.write_all_at(bytes, offset).map_err(|error| segment.explain(&error))?;
        self.end += length;
        self.stored_bytes.fetch_add(length, Relaxed);
        Ok(Extent { segment, offset, length: bytes.len(), stored_bytes: Arc::clone(&self.stored_bytes) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::MetadataExt;

    fn store_in(folder: &Path) -> Store {
        Store { tmpdir: Some(folder.to_owned()), ..Store::from_env() }
    }

    #[test]
    fn a_file_is_private_has_no_name_and_goes_with_its_last_extent() {
        let folder = tempfile::tempdir().unwrap();
        let mut store = store_in(folder.path());
        let (first, second) = (store.write(b"one").unwrap(), store.write(b"two").unwrap());
        let metadata = first.segment.file.with(File::metadata).unwrap();
        assert_eq!((metadata.mode() & 0o777, folder.path().read_dir().unwrap().count()), (0o600, 0));
        drop(first);
        assert_eq!((second.read().unwrap(), store.stored_bytes.load(Relaxed)), (b"two".to_vec(), 3));
        drop(second);
        assert!(store.newest.upgrade().is_none());
    }

    #[test]
    fn a_missing_tmpdir_is_passed_over() {
        let extent = store_in(Path::new("/no/such/folder")).write(b"one").unwrap();
        assert!(USUAL_FOLDERS.map(Path::new).contains(&&*extent.segment.folder));
    }

    #[test]
    fn a_tmpfs_has_the_lower_limit() {
        let mut store = store_in(Path::new("/dev/shm"));
        store.stored_bytes.store(LIMIT_IN_TMPFS, Relaxed);
        assert_eq!(store.write(b"one").unwrap_err(), "in /dev/shm, the limit of 1 GiB is reached");
    }
}

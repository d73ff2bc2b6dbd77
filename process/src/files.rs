//! Opening and writing gpulog's own files inside someone else's process.
//!
//! - The program may have closed stdin, stdout or stderr. A new file would then get that descriptor, and with it
//!   whatever is printed. [`open`] and [`sparing_stdio`] prevent that.
//! - The program may close descriptors that it did not open, and reuse their numbers. So a file that stays open while
//!   the program runs is a [`KeptFile`].
//! - A write past `ulimit -f` raises `SIGXFSZ`, which kills the program. Under [`without_sigxfsz`] it only fails.

pub use super::signals::without_sigxfsz;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::SystemTime;

const FIRST_AFTER_STDIO: RawFd = libc::STDERR_FILENO + 1;
/// Where kept files go. A new file gets the lowest free number, so a program would have to open hundreds of files to
/// reuse one of these between gpulog's check and its write.
const FIRST_KEPT: RawFd = 512;

/// Occupies a standard descriptor that is closed. It has `O_PATH`, so reads and writes still fail with `EBADF`.
struct Placeholder(RawFd);

impl Placeholder {
    /// `None` once descriptors 0 to 2 are all open.
    fn next() -> Option<Placeholder> {
        if (0..FIRST_AFTER_STDIO).all(|descriptor| status_flags(descriptor).is_some()) {
            return None;
        }
        let root = OpenOptions::new().read(true).custom_flags(libc::O_PATH).open("/").ok()?;
        (root.as_raw_fd() < FIRST_AFTER_STDIO).then(|| Placeholder(root.into_raw_fd()))
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        // The program may have put a file of its own there meanwhile, with `dup2`.
        if status_flags(self.0).is_some_and(|flags| flags & libc::O_PATH != 0) {
            // SAFETY: the descriptor is still the placeholder, which nothing else uses.
            unsafe { libc::close(self.0) };
        }
    }
}

/// `None` if the descriptor is closed.
fn status_flags(descriptor: RawFd) -> Option<libc::c_int> {
    // SAFETY: `F_GETFL` changes nothing, and takes any number.
    let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFL) };
    (flags != -1).then_some(flags)
}

/// Runs `body` so that no file or socket that it opens gets descriptor 0, 1 or 2, even through a library.
pub fn sparing_stdio<R>(body: impl FnOnce() -> R) -> R {
    let _placeholders = [(); 3].map(|()| Placeholder::next());
    body()
}

/// Gives `file` the lowest free descriptor from `lowest` on.
fn moved_up(file: &File, lowest: RawFd) -> io::Result<File> {
    // SAFETY: `file` is open, and the call only makes a second descriptor for it.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

/// Calls `open`, and returns its file with a descriptor above 2.
///
/// # Errors
/// Those of `open`, or the process has no descriptor left.
pub fn open_with(open: impl FnOnce() -> io::Result<File>) -> io::Result<File> {
    let file = sparing_stdio(open)?;
    // Another thread may have closed a standard descriptor just now.
    if file.as_raw_fd() < FIRST_AFTER_STDIO { moved_up(&file, FIRST_AFTER_STDIO) } else { Ok(file) }
}

/// Opens a file that is closed again before the program goes on.
///
/// # Errors
/// Those of [`OpenOptions::open`].
pub fn open(path: impl AsRef<Path>, options: &OpenOptions) -> io::Result<File> {
    open_with(|| options.open(path))
}

/// Reads a whole file.
///
/// # Errors
/// Those of [`std::fs::read`].
pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_with(|| File::open(path))?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The free space of the file system that holds `file`; `None` if it names no size.
pub fn free_bytes(file: &File) -> Option<u64> {
    // SAFETY: a system call on an open descriptor, which writes to a local that may be all zeros.
    let (status, found) = unsafe {
        let mut found: libc::statvfs = std::mem::zeroed();
        (libc::fstatvfs(file.as_raw_fd(), &raw mut found), found)
    };
    (status == 0 && found.f_blocks != 0).then(|| found.f_bavail.saturating_mul(found.f_frsize))
}

/// Gives back the storage of a range of a file, which then reads as zeros. The file's size stays the same.
///
/// # Errors
/// The file system can't do that.
pub fn punch_hole(file: &File, bytes: Range<u64>) -> io::Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    let (start, length) = (bytes.start as libc::off_t, (bytes.end - bytes.start) as libc::off_t);
    // SAFETY: the descriptor is open, and the call touches no memory of this process.
    match unsafe { libc::fallocate(file.as_raw_fd(), mode, start, length) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// What tells one file from all others, whatever its descriptor or its name is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    device: u64,
    inode: u64,
    /// A deleted file's inode number is used again.
    created: Option<SystemTime>,
}

impl Identity {
    /// That of an open file.
    pub fn of(file: &File) -> io::Result<Identity> {
        let metadata = file.metadata()?;
        Ok(Identity { device: metadata.dev(), inode: metadata.ino(), created: metadata.created().ok() })
    }

    /// Opens `path` for reading and writing, if it still names this file.
    pub fn reopen(self, path: &Path) -> io::Result<File> {
        let file = open(path, OpenOptions::new().read(true).write(true))?;
        if Identity::of(&file)? != self {
            return Err(io::Error::other("another file has taken its name"));
        }
        Ok(file)
    }
}

/// A file that stays open while the program runs. Before each use, and before it is closed, it checks that its
/// descriptor still leads to it.
#[derive(Debug)]
pub struct KeptFile {
    descriptor: AtomicI32,
    identity: Identity,
    /// Where to open it again if the program closes it.
    path: Option<PathBuf>,
}

/// Under a low `ulimit -n` the file stays where it is.
fn out_of_the_way(file: File) -> RawFd {
    moved_up(&file, FIRST_KEPT).unwrap_or(file).into_raw_fd()
}

impl KeptFile {
    /// Takes over a file from [`open`]. With a `path`, the file outlasts a program that closes its descriptor.
    ///
    /// # Errors
    /// The system can't say which file it is.
    pub fn new(file: File, path: Option<&Path>) -> io::Result<KeptFile> {
        let identity = Identity::of(&file)?;
        let path = path.map(std::path::absolute).transpose()?;
        Ok(KeptFile { descriptor: AtomicI32::new(out_of_the_way(file)), identity, path })
    }

    /// `None` if the program has closed the descriptor.
    fn still_open(&self) -> Option<ManuallyDrop<File>> {
        // SAFETY: the descriptor is only asked for its identity, and is not used or closed unless that is this file's.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(self.descriptor.load(Relaxed)) });
        Identity::of(&file).is_ok_and(|found| found == self.identity).then_some(file)
    }

    /// Whether the descriptor still leads to this file.
    pub fn is_open(&self) -> bool {
        self.still_open().is_some()
    }

    /// Calls `action` with the file, under [`without_sigxfsz`]. Its offset is not kept from one call to the next.
    ///
    /// # Errors
    /// Those of `action`, or the program has closed the file and it can't be opened again.
    pub fn with<R>(&self, mut action: impl FnMut(&File) -> io::Result<R>) -> io::Result<R> {
        if let Some(file) = self.still_open() {
            match without_sigxfsz(|| action(&file)) {
                // It was closed after the check.
                Err(error) if error.raw_os_error() == Some(libc::EBADF) => {}
                result => return result,
            }
        }
        let Some(path) = &self.path else { return Err(io::Error::other("the program closed the file's descriptor")) };
        let file = self.identity.reopen(path)?;
        let result = without_sigxfsz(|| action(&file));
        self.descriptor.store(out_of_the_way(file), Relaxed);
        result
    }

    /// As [`FileExt::write_all_at`].
    ///
    /// # Errors
    /// As for [`with`](Self::with).
    pub fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.with(|file| file.write_all_at(bytes, offset))
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        drop(self.still_open().map(ManuallyDrop::into_inner));
    }
}

//! Keeping the console's lines in order with those that the program gives C's `stdout`.
//!
//! To a pipe or a file, stdio writes only when its buffer is full, and then in the middle of a line. So the console's
//! thread writes that buffer out before its own lines. It only ever tries stdio's lock, for a bounded time.
//!
//! A program may assign another stream to `stdout`, and may free that stream at any time. The console's thread never
//! touches such a stream.

use gpulog_process::sigpipe;
use libc::{FILE, c_int};
use std::io;
use std::time::Duration;

/// How often, and how far apart, it looks for a moment between two of the program's lines.
const TRIES: u32 = 200;
const PAUSE: Duration = Duration::from_micros(50);
/// `FSETLOCKING_QUERY`, and its answer for a stream that stdio does not lock.
const QUERY_LOCKING: c_int = 0;
const LOCKED_BY_CALLER: c_int = 2;

/// The start of glibc's `FILE`. Its macro `putc_unlocked` compiles these offsets into programs, so they can't change.
#[repr(C)]
struct Buffer {
    flags: c_int,
    reading: [*const u8; 3],
    write_start: *const u8,
    write_end: *const u8,
}

unsafe extern "C" {
    static mut stdout: *mut FILE;
    fn ftrylockfile(stream: *mut FILE) -> c_int;
    fn funlockfile(stream: *mut FILE);
    fn __fbufsize(stream: *mut FILE) -> usize;
    fn __fsetlocking(stream: *mut FILE, kind: c_int) -> c_int;
}

/// The stream that `stdout` is at the start, which is never freed. `None` if the C library is not glibc.
fn original_stdout() -> Option<*mut FILE> {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            static mut _IO_2_1_stdout_: Buffer;
        }
        Some((&raw mut _IO_2_1_stdout_).cast())
    }
    #[cfg(not(target_env = "gnu"))]
    None
}

/// Whether C's `stdout` no longer leads to descriptor 1: it is another stream, is closed, or was reopened elsewhere.
pub(super) fn is_redirected() -> bool {
    let Some(original) = original_stdout() else { return false };
    // SAFETY: the variable is only compared, and `fileno` reads a field of a stream that is never freed.
    unsafe { (&raw const stdout).read_volatile() != original || libc::fileno(original) != libc::STDOUT_FILENO }
}

/// Writes as the vendor's `printf` does. It is for a thread of the program's, within a call that waits for kernels.
pub(super) fn write_to_current_stdout(lines: &[u8]) -> io::Result<()> {
    // SAFETY: the vendor uses the stream within such a call too, so the program keeps it valid meanwhile.
    unsafe {
        let stream = stdout;
        if stream.is_null() {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        if libc::fwrite(lines.as_ptr().cast(), 1, lines.len(), stream) != lines.len() || libc::fflush(stream) != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// The original `stdout`, with its lock held.
struct Locked(*mut FILE);

impl Locked {
    /// Whether the program has written to the stream, and lets another thread flush it.
    fn is_in_use(stream: *mut FILE) -> bool {
        // SAFETY: both only read fields of the original stream, which is never freed.
        unsafe { __fbufsize(stream) != 0 && __fsetlocking(stream, QUERY_LOCKING) != LOCKED_BY_CALLER }
    }

    fn try_now(stream: *mut FILE) -> Option<Locked> {
        // SAFETY: the original stream is never freed, and `drop` releases the lock on this thread.
        (unsafe { ftrylockfile(stream) } == 0).then(|| Locked(stream))
    }

    /// The last byte that is buffered, if any.
    fn last_byte(&self) -> Option<u8> {
        // SAFETY: the C library is glibc, and under the lock the bytes between these two pointers stay as they are.
        unsafe {
            let Buffer { write_start, write_end, .. } = *self.0.cast::<Buffer>();
            (write_end > write_start).then(|| *write_end.sub(1))
        }
    }

    fn flush(&self) {
        // SAFETY: the lock can be taken again by the thread that holds it. An error stays with the stream.
        let has_failed = unsafe { libc::fflush(self.0) } != 0;
        if has_failed && io::Error::last_os_error().kind() == io::ErrorKind::BrokenPipe {
            sigpipe::owe();
        }
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        // SAFETY: this thread holds the lock.
        unsafe { funlockfile(self.0) };
    }
}

/// Whether a write would end at once, well or not.
fn has_room(descriptor: c_int, timeout_ms: c_int) -> bool {
    let mut wanted = libc::pollfd { fd: descriptor, events: libc::POLLOUT, revents: 0 };
    // SAFETY: one valid `pollfd`.
    unsafe { libc::poll(&raw mut wanted, 1, timeout_ms) != 0 }
}

pub(super) fn await_room(descriptor: c_int) {
    const FOR_EVER: c_int = -1;
    has_room(descriptor, FOR_EVER);
}

/// See the module.
#[derive(Debug, Default)]
pub(super) struct HostLines {
    /// The program has kept the lock through all tries, so each write gets only one until it lets go.
    lock_is_kept: bool,
}

impl HostLines {
    /// Calls `write`, for `descriptor`, behind what the program has printed so far.
    pub(super) fn behind<R>(&mut self, descriptor: c_int, write: impl FnOnce() -> R) -> R {
        // Held during the write, or stdio could put half a line in front of it.
        let stream = original_stdout().filter(|&stream| Locked::is_in_use(stream));
        let _locked = stream.map(|stream| self.lock_and_flush(stream, descriptor));
        write()
    }

    fn lock_and_flush(&mut self, stream: *mut FILE, descriptor: c_int) -> Option<Locked> {
        let mut tries_left = if self.lock_is_kept { 0 } else { TRIES };
        loop {
            // With no lock held: the program's `printf` and `exit` must not wait for a reader on gpulog's account.
            await_room(descriptor);
            let locked = Locked::try_now(stream);
            self.lock_is_kept = locked.is_none();
            let is_between_lines = |locked: &Locked| locked.last_byte().is_none_or(|last| last == b'\n');
            if tries_left != 0 && !locked.as_ref().is_some_and(is_between_lines) {
                drop(locked);
                tries_left -= 1;
                std::thread::sleep(PAUSE);
                continue;
            }
            let locked = locked?;
            if locked.last_byte().is_none() || !has_room(libc::STDOUT_FILENO, 0) {
                return Some(locked);
            }
            locked.flush();
            if has_room(descriptor, 0) {
                return Some(locked);
            }
        }
    }
}

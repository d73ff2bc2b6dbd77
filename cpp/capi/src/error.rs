//! Errors as C structs.

use crate::boundary::{infallible, to_c};
use crate::event::{Storage, gpulog_event, gpulog_thread};
use crate::exceptions::{self, gpulog_raise};
use crate::ordering;
use gpulog_log::{Error, ErrorExt, ErrorKind, MessageExt};
use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

/// The category of an error.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum gpulog_error_kind {
    /// A kernel threw an exception, for example with `GPULOG_THROW`.
    GPULOG_ERROR_THROW,
    /// A kernel failed an assertion.
    GPULOG_ERROR_ASSERTION,
    /// A kernel written in Rust panicked.
    GPULOG_ERROR_PANIC,
    /// The hardware stopped a kernel, for example at an illegal address or at a trap with no message.
    GPULOG_ERROR_FAULT,
    /// A launch was rejected, or a check found that it would be rejected.
    GPULOG_ERROR_LAUNCH,
    /// A time limit expired.
    GPULOG_ERROR_TIMEOUT,
    /// A setting or an argument is not valid.
    GPULOG_ERROR_SETTING,
    /// A module cannot be attached to the logger.
    GPULOG_ERROR_MODULE,
    /// No driver is installed, or a driver call failed.
    GPULOG_ERROR_DRIVER,
    /// A file or a system resource is not available.
    GPULOG_ERROR_IO,
}

/// A failure in a kernel, or an error in a gpulog operation. Free it with `gpulog_error_free`.
#[repr(C)]
pub struct gpulog_error {
    kind: gpulog_error_kind,
    /// The full report, as a few lines of text.
    pub(crate) report: *const c_char,
    /// The error's message, source location and count of failed threads, with the arguments of the first thread that
    /// failed.
    event: *const gpulog_event,
    /// The name of the C++ type that was thrown, or an empty string.
    exception: *const c_char,
    /// A function that throws that C++ type when it is passed this error. Null unless the program has registered the
    /// type. Only C++ code may call it.
    raise: gpulog_raise,
    /// The threads that failed, in grid order. If many failed, the array covers only the first 32 warps that failed.
    threads: *const gpulog_thread,
    thread_count: usize,
    /// The path of the log file that was kept for `gpulog dump`, or an empty string.
    kept_file: *const c_char,
    /// The next error, or null. Freeing this error also frees the next.
    next: *mut gpulog_error,
}

/// An error, then all that it points into.
#[repr(C)]
struct Owned {
    error: gpulog_error,
    parts: (Error, Storage, Box<gpulog_event>, [CString; 3], Vec<gpulog_thread>),
}

fn kind(kind: ErrorKind) -> gpulog_error_kind {
    use gpulog_error_kind::*;
    match kind {
        ErrorKind::Throw => GPULOG_ERROR_THROW,
        ErrorKind::Assertion => GPULOG_ERROR_ASSERTION,
        ErrorKind::Panic => GPULOG_ERROR_PANIC,
        ErrorKind::Fault => GPULOG_ERROR_FAULT,
        ErrorKind::Launch => GPULOG_ERROR_LAUNCH,
        ErrorKind::Timeout => GPULOG_ERROR_TIMEOUT,
        ErrorKind::Setting => GPULOG_ERROR_SETTING,
        ErrorKind::Module => GPULOG_ERROR_MODULE,
        ErrorKind::Driver => GPULOG_ERROR_DRIVER,
        _ => GPULOG_ERROR_IO,
    }
}

impl gpulog_error {
    pub(crate) fn new(error: &Error) -> *mut gpulog_error {
        Self::one(error.clone(), Self::list(error.others()))
    }

    /// Null for none.
    pub(crate) fn list(errors: &[Error]) -> *mut gpulog_error {
        errors.iter().rev().fold(null_mut(), |next, error| Self::one(error.clone(), next))
    }

    fn one(source: Error, next: *mut gpulog_error) -> *mut gpulog_error {
        let exception = source.message().and_then(|message| message.site()?.exception());
        let kept_file = source.kept_file().map(|path| path.as_os_str().as_bytes());
        let texts =
            [to_c(source.to_string()), to_c(exception.unwrap_or_default()), to_c(kept_file.unwrap_or_default())];
        let threads: Vec<_> =
            source.threads().iter().map(|one| gpulog_thread { block: one.block, thread: one.thread }).collect();
        let mut storage = Storage::default();
        let event = Box::new(storage.error(&source));
        let error = gpulog_error {
            kind: kind(source.kind()),
            report: texts[0].as_ptr(),
            event: &raw const *event,
            exception: texts[1].as_ptr(),
            raise: exception.zip(source.file()).and_then(|(name, file)| exceptions::find(name, file)),
            threads: threads.as_ptr(),
            thread_count: threads.len(),
            kept_file: texts[2].as_ptr(),
            next,
        };
        Box::into_raw(Box::new(Owned { error, parts: (source, storage, event, texts, threads) })).cast()
    }
}

/// Runs the body of a function that can fail, and makes an error of a panic.
pub(crate) fn fallible(body: impl FnOnce() -> Result<(), Error>) -> *mut gpulog_error {
    ordering::in_call(|| {
        let run = || body().err().map_or(null_mut(), |error| gpulog_error::new(&error));
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|payload| {
            let why = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
            let text = format!("gpulog panicked, which is a bug in it: {}", why.unwrap_or("no text"));
            gpulog_error::new(&Error::new(ErrorKind::Io, text))
        })
    })
}

/// Frees `error` and all errors in its `next` chain. Does nothing if `error` is null.
///
/// # Safety
/// `error` must have been returned by a function of this library, and must not be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_error_free(mut error: *mut gpulog_error) {
    infallible(|| {
        while !error.is_null() {
            // SAFETY: `one` made each error as the start of a boxed `Owned`, and the caller gives it up.
            error = unsafe { Box::from_raw(error.cast::<Owned>()) }.error.next;
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::boundary::from_c;

    #[test]
    fn a_panic_comes_back_as_an_error() {
        let error = fallible(|| panic!("at {}", std::hint::black_box(7)));
        // SAFETY: the error is alive until it is freed.
        unsafe {
            assert_eq!(from_c((*error).report), Some(c"gpulog panicked, which is a bug in it: at 7"));
            gpulog_error_free(error);
        }
        assert!(!infallible::<bool>(|| panic!()));
    }
}

//! Telling ThreadSanitizer what it can't see, in a program that was built with it. In any other, nothing here does
//! anything.
//!
//! The sanitizer sees none of the locks and atomics of gpulog, which is built without it, but it does see gpulog's
//! calls of `memcpy` and `free`. So it is told to [`ignore`] what gpulog's code touches, and to [`watch`] the program's
//! callbacks. Where gpulog orders the program's own accesses, [`release`] and [`acquire`] say so.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null;

/// The sanitizer's functions, each of which is null without it. Those for ignoring take a file and a line.
#[repr(C)]
struct Functions {
    begin_ignoring: Option<unsafe extern "C" fn(*const c_char, c_int)>,
    end_ignoring: Option<unsafe extern "C" fn(*const c_char, c_int)>,
    release: Option<unsafe extern "C" fn(*const c_void)>,
    acquire: Option<unsafe extern "C" fn(*const c_void)>,
}

// Stable Rust has no weak references. `dlsym` would take the loader's lock, whose holder may be waiting for gpulog.
std::arch::global_asm!(
    ".pushsection .data.rel.ro.gpulog_sanitizer_functions, \"aw\"",
    ".weak gpulog_sanitizer_functions",
    ".hidden gpulog_sanitizer_functions",
    ".weak AnnotateIgnoreWritesBegin, AnnotateIgnoreWritesEnd, __tsan_release, __tsan_acquire",
    ".balign 8",
    "gpulog_sanitizer_functions:",
    ".8byte AnnotateIgnoreWritesBegin, AnnotateIgnoreWritesEnd, __tsan_release, __tsan_acquire",
    ".popsection",
);

unsafe extern "C" {
    #[link_name = "gpulog_sanitizer_functions"]
    safe static FUNCTIONS: Functions;
}

thread_local! {
    static IS_IGNORED: Cell<bool> = const { Cell::new(false) };
    /// The sanitizer aborts the process if a thread ends while it is ignored.
    static WATCH_AT_THE_END: Scope = const { Scope { was_ignored: false } };
}

/// Puts back what held for this thread before [`ignore`] or [`watch`], when it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Scope {
    was_ignored: bool,
}

impl Drop for Scope {
    fn drop(&mut self) {
        set_ignored(self.was_ignored);
    }
}

/// Returns whether this thread was ignored before.
fn set_ignored(is_ignored: bool) -> bool {
    let function = if is_ignored { FUNCTIONS.begin_ignoring } else { FUNCTIONS.end_ignoring };
    let Some(function) = function else { return false };
    let was_ignored = IS_IGNORED.replace(is_ignored);
    if was_ignored != is_ignored {
        // SAFETY: the sanitizer takes a null file, and `IS_IGNORED` pairs each beginning with one end. Despite their
        // names, these functions concern reads too.
        unsafe { function(null(), 0) };
    }
    was_ignored
}

/// The sanitizer ignores this thread's reads and writes while the result lives.
pub fn ignore() -> Scope {
    Scope { was_ignored: set_ignored(true) }
}

/// The sanitizer checks this thread's reads and writes while the result lives.
pub fn watch() -> Scope {
    Scope { was_ignored: set_ignored(false) }
}

/// As [`ignore`], until this thread ends. It is for threads that gpulog has started.
pub fn ignore_this_thread() {
    if FUNCTIONS.begin_ignoring.is_some() && WATCH_AT_THE_END.try_with(|_| ()).is_ok() {
        set_ignored(true);
    }
}

/// What this thread has done so far happens before whatever follows a later [`acquire`] of the same byte.
pub fn release(byte: &u8) {
    if let Some(release) = FUNCTIONS.release {
        // SAFETY: the sanitizer uses the address only as a key.
        unsafe { release(std::ptr::from_ref(byte).cast()) };
    }
}

/// See [`release`].
pub fn acquire(byte: &u8) {
    if let Some(acquire) = FUNCTIONS.acquire {
        // SAFETY: the sanitizer uses the address only as a key.
        unsafe { acquire(std::ptr::from_ref(byte).cast()) };
    }
}

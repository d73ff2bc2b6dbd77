//! The line of a script that each thread is at. Python tells the shim, since a launch is made with the GIL released and
//! a framework's locks held, and taking the GIL then could deadlock.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    /// With the address of its file's name.
    Line(usize, u32),
    NoFrame,
    /// No thread has ever noted a line.
    NoPython,
}

static HAS_PYTHON: AtomicBool = AtomicBool::new(false);

thread_local! {
    static CURRENT: Cell<Caller> = const { Cell::new(Caller::NoFrame) };
}

/// # Safety
/// The file must be null, or a text that stays for good.
pub unsafe extern "C" fn note_line(file: *const c_char, line: u32) {
    if !HAS_PYTHON.load(Relaxed) {
        HAS_PYTHON.store(true, Relaxed);
    }
    CURRENT.set(if file.is_null() { Caller::NoFrame } else { Caller::Line(file.expose_provenance(), line) });
}

impl Caller {
    /// This thread's.
    pub fn current() -> Caller {
        if HAS_PYTHON.load(Relaxed) { CURRENT.get() } else { Caller::NoPython }
    }

    /// What follows "launched from".
    pub fn words(self) -> String {
        match self {
            Caller::Line(file, line) => {
                // SAFETY: the address is from `note_line`, whose caller keeps the text for good.
                let file = unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(file)) };
                format!("{}:{line}", file.to_string_lossy())
            }
            Caller::NoFrame => "a thread with no Python frame of yours, as in a backward pass".to_owned(),
            Caller::NoPython => "an unknown line: --stacks needs a Python that has the gpulog package".to_owned(),
        }
    }
}

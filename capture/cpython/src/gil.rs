//! Work that needs the GIL, for a caller that must not wait for the GIL itself. Such a caller may hold a lock of its
//! framework's that the GIL's holder waits for.

use crate::api::Api;
use crate::interpreter::{Interpreter, Python};
use gpulog_process::signals;
use std::ffi::c_void;
use std::ptr::{null, null_mut};

struct Job {
    interpreter: &'static Interpreter,
    api: &'static Api,
    work: Box<dyn FnOnce() + Send>,
}

/// Whether the calling thread holds the GIL.
pub fn is_held(python: &Python, api: &Api) -> bool {
    // SAFETY: it only reads a variable. That is this thread's state exactly if this thread holds the GIL.
    python.this_thread() == Some(unsafe { (api.gil_holder)() })
}

/// Starts a thread that takes the GIL and does `work`, unless Python ends first. Returns whether it has started.
///
/// The thread is a bare one: if Python finalizes while the thread waits for the GIL, Python ends it with `pthread_exit`,
/// and a thread of Rust's would then abort the process.
pub fn start_with(interpreter: &'static Interpreter, api: &'static Api, work: impl FnOnce() + Send + 'static) -> bool {
    extern "C-unwind" fn run(job: *mut c_void) -> *mut c_void {
        let job = job.cast::<Job>();
        // SAFETY: the job is this thread's own. It stays a raw pointer until the GIL is held, so that `pthread_exit`
        // finds nothing to drop in this frame.
        unsafe {
            let api = (*job).api;
            if !(*job).interpreter.is_finalizing() {
                let before = (api.take_gil)();
                (Box::from_raw(job).work)();
                (api.release_gil)(before);
            }
        }
        null_mut()
    }
    type Run = extern "C-unwind" fn(*mut c_void) -> *mut c_void;
    let job = Box::into_raw(Box::new(Job { interpreter, api, work: Box::new(work) }));
    // SAFETY: the two types differ only in whether a call may unwind, which the C library allows a thread's function.
    // The thread is detached only if it was made, and the job is freed here only if it was not.
    signals::with_signals_blocked(|| unsafe {
        let (run, mut thread) = (std::mem::transmute::<Run, extern "C" fn(*mut c_void) -> *mut c_void>(run), 0);
        if libc::pthread_create(&raw mut thread, null(), run, job.cast()) != 0 {
            drop(Box::from_raw(job));
            return false;
        }
        libc::pthread_detach(thread);
        true
    })
}

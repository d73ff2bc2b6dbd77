//! A ring file or a recording, from C.

use crate::boundary::{from_c, infallible, required, to_c};
use crate::error::{fallible, gpulog_error, gpulog_error_free};
use crate::event::device_number;
use crate::events::{Source, gpulog_events};
use gpulog_log::{Postmortem, State};
use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

/// The state of the process that wrote a ring file or a recording: still running, or how it ended.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum gpulog_state {
    /// The file does not show the state.
    GPULOG_STATE_UNKNOWN,
    /// The process's logger is still running.
    GPULOG_STATE_RUNNING,
    /// The process freed its logger, or called `exit`.
    GPULOG_STATE_EXITED,
    /// A kernel trapped or faulted.
    GPULOG_STATE_FAULTED,
    /// The process ended without closing its log.
    GPULOG_STATE_KILLED,
    /// The process's logger ended while a kernel may still have been running.
    GPULOG_STATE_ABANDONED,
}

/// A summary of a ring file or a recording. `gpulog_postmortem_open` creates it.
#[repr(C)]
pub struct gpulog_postmortem {
    state: gpulog_state,
    /// The few lines at the start of `gpulog dump`, which say how the process ended.
    verdict: *const c_char,
    /// The report of `gpulog dump --where`, which shows where each warp last printed. Null until
    /// `gpulog_postmortem_where` is called.
    whereabouts: *const c_char,
    pid: u32,
    /// The GPU's ordinal, or `GPULOG_NO_DEVICE`.
    device: i32,
    /// The number of messages in the file.
    messages: u64,
    /// The number of messages that were lost. This is a lower bound.
    lost: u64,
    /// The oldest kernel error, or null. Later errors follow in its `next` chain. `gpulog_postmortem_free` frees them.
    errors: *mut gpulog_error,
}

/// A post-mortem, then all that it points into.
#[repr(C)]
struct Owned {
    public: gpulog_postmortem,
    log: Postmortem,
    texts: Vec<CString>,
}

fn state(state: State) -> gpulog_state {
    match state {
        State::Running => gpulog_state::GPULOG_STATE_RUNNING,
        State::Exited => gpulog_state::GPULOG_STATE_EXITED,
        State::Faulted => gpulog_state::GPULOG_STATE_FAULTED,
        State::Killed => gpulog_state::GPULOG_STATE_KILLED,
        State::Abandoned => gpulog_state::GPULOG_STATE_ABANDONED,
        _ => gpulog_state::GPULOG_STATE_UNKNOWN,
    }
}

/// Reads the ring file or recording at `path`, and stores its summary in `*postmortem`. Free the summary with
/// `gpulog_postmortem_free`.
///
/// This function needs no GPU and never writes to the file. The process that wrote the file may still be running.
///
/// # Safety
/// `path` must be a valid string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_postmortem_open(
    path: *const c_char,
    postmortem: Option<&mut *mut gpulog_postmortem>,
) -> *mut gpulog_error {
    fallible(|| {
        // SAFETY: the caller keeps the text valid during the call.
        let (path, postmortem) = (required(unsafe { from_c(path) }, "path")?, required(postmortem, "postmortem")?);
        let log = Postmortem::open(OsStr::from_bytes(path.to_bytes()))?;
        let verdict = to_c(log.to_string());
        let public = gpulog_postmortem {
            state: state(log.state()),
            verdict: verdict.as_ptr(),
            whereabouts: std::ptr::null(),
            pid: log.origin().pid,
            device: device_number(log.origin().device),
            messages: log.messages(),
            lost: log.losses().iter().fold(0, |sum, lost| sum.saturating_add(lost.count)),
            errors: gpulog_error::list(log.errors()),
        };
        *postmortem = Box::into_raw(Box::new(Owned { public, log, texts: vec![verdict] })).cast();
        Ok(())
    })
}

/// Reads the file again to find where each warp last printed, and sets `postmortem->whereabouts`.
///
/// # Safety
/// `postmortem` must come from `gpulog_postmortem_open`, and no other thread may be using it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_postmortem_where(postmortem: *mut gpulog_postmortem) -> *mut gpulog_error {
    fallible(|| {
        // SAFETY: `gpulog_postmortem_open` made it as the start of an `Owned`, and no other thread is using it.
        let owned = required(unsafe { postmortem.cast::<Owned>().as_mut() }, "postmortem")?;
        let text = to_c(owned.log.whereabouts()?.to_string());
        owned.public.whereabouts = text.as_ptr();
        owned.texts.push(text);
        Ok(())
    })
}

/// Stores an iterator over all of the file's events in `*events`. Free the iterator with `gpulog_events_free`. It may
/// outlive `postmortem`.
///
/// # Safety
/// `postmortem` must come from `gpulog_postmortem_open`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_postmortem_events(
    postmortem: *const gpulog_postmortem,
    events: Option<&mut *mut gpulog_events>,
) -> *mut gpulog_error {
    fallible(|| {
        // SAFETY: `gpulog_postmortem_open` made it as the start of an `Owned`.
        let log = &required(unsafe { postmortem.cast::<Owned>().as_ref() }, "postmortem")?.log;
        let events = required(events, "events")?;
        *events = gpulog_events::new(Source::File(Box::new(log.events())), log.origin().device);
        Ok(())
    })
}

/// Frees `postmortem`. Does nothing if `postmortem` is null.
///
/// # Safety
/// `postmortem` must not be in use, and must not be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_postmortem_free(postmortem: *mut gpulog_postmortem) {
    if !postmortem.is_null() {
        // SAFETY: `gpulog_postmortem_open` made it as the start of a boxed `Owned`, and the caller gives it up.
        infallible(|| unsafe { gpulog_error_free(Box::from_raw(postmortem.cast::<Owned>()).public.errors) });
    }
}

//! A ring file or a recording, from C.

use crate::boundary::{from_c, infallible, required, to_c};
use crate::error::{fallible, gpulog_error, gpulog_error_free};
use crate::event::device_number;
use crate::events::{Source, gpulog_events};
use gpulog_log::{Postmortem, State};
use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

/// What became of the process that wrote a file.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum gpulog_state {
    /// The file can't tell.
    GPULOG_STATE_UNKNOWN,
    /// Its logger is alive.
    GPULOG_STATE_RUNNING,
    /// It ended its logger, or called `exit`.
    GPULOG_STATE_EXITED,
    /// A kernel trapped or faulted.
    GPULOG_STATE_FAULTED,
    /// It ended without closing its log.
    GPULOG_STATE_KILLED,
    /// Its logger ended while a kernel may still have been running.
    GPULOG_STATE_ABANDONED,
}

/// What a ring file or a recording says about its process.
#[repr(C)]
pub struct gpulog_postmortem {
    state: gpulog_state,
    /// What `gpulog dump` opens with, in a few lines.
    verdict: *const c_char,
    /// What `gpulog dump --where` adds, or null until `gpulog_postmortem_where` is called.
    whereabouts: *const c_char,
    pid: u32,
    /// The GPU's ordinal, or `GPULOG_NO_DEVICE`.
    device: i32,
    /// The messages that the file holds.
    messages: u64,
    /// The messages that were lost: a lower bound.
    lost: u64,
    /// The oldest of the kernels' errors, with the rest as its `next`; or null. They are freed with this.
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

/// Reads a ring file, dead or live, or a recording. It needs no GPU, and never writes to the file.
///
/// # Safety
/// The text must be valid.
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

/// Reads the file again for where each warp was last heard from, and sets the field `whereabouts`.
///
/// # Safety
/// `gpulog_postmortem_open` must have made it, and no other thread may be using it.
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

/// The file's events from its start, for `gpulog_events_free`. They may outlive the post-mortem.
///
/// # Safety
/// `gpulog_postmortem_open` must have made it.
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

/// Frees it. Null is allowed.
///
/// # Safety
/// It must not be in use, or be used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_postmortem_free(postmortem: *mut gpulog_postmortem) {
    if !postmortem.is_null() {
        // SAFETY: `gpulog_postmortem_open` made it as the start of a boxed `Owned`, and the caller gives it up.
        infallible(|| unsafe { gpulog_error_free(Box::from_raw(postmortem.cast::<Owned>()).public.errors) });
    }
}

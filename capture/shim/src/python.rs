//! What the shim offers the Python package. None of it starts the driver.

use crate::contexts::LastError;
use crate::{follower, settings, state};
use gpulog_capture::interface::{self, Interface, OVERRULED, REFUSED, Reply, SET};
use gpulog_capture::plan;
use gpulog_capture::tap::{self, Role};
use gpulog_log::render::json;
use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

#[unsafe(export_name = "gpulog_shim_2")]
static INTERFACE: Interface =
    Interface { set, get, listen, wait, take, stop, flush, synchronize, last_error, before_first_launch };

fn change(flag: &CStr, value: &OsStr) -> (u32, String) {
    let (Some(plan), Some(name)) = (state::plan(), gpulog_settings::named(&flag.to_string_lossy())) else {
        return (REFUSED, "the gpulog command that runs this process has no such setting".to_owned());
    };
    let is_new = settings::flags(plan).text(name).is_none_or(|old| old != value);
    if is_new && plan.has_parent && plan.flags.get(name).is_some() {
        return (OVERRULED, String::new());
    }
    // Not even the filter: the modules that are attached may have been unloaded, and can't be given a new gate.
    if is_new && state::if_started(|_| ()).is_some() {
        return (REFUSED, "CUDA has started in this process".to_owned());
    }
    settings::change(plan, name, value.to_owned());
    (SET, plan::variable(name))
}

unsafe extern "C" fn set(flag: *const c_char, value: *const c_char, reply: Reply) -> u32 {
    // SAFETY: the interface promises texts that end with a zero, and this is the call that was given `reply`.
    unsafe {
        let (outcome, text) = change(CStr::from_ptr(flag), OsStr::from_bytes(CStr::from_ptr(value).to_bytes()));
        reply.give(0, text.as_bytes());
        outcome
    }
}

unsafe extern "C" fn get(flag: *const c_char, reply: Reply) {
    // SAFETY: the interface promises a text that ends with a zero, and this is the call that was given `reply`.
    unsafe {
        let name = gpulog_settings::named(&CStr::from_ptr(flag).to_string_lossy());
        let value = state::plan().zip(name).and_then(|(plan, name)| settings::flags(plan).text(name));
        value.inspect(|value| reply.give(0, value.as_bytes()));
    }
}

extern "C" fn listen(role: u32) -> u64 {
    tap::listen(match role {
        interface::COLLECTOR => Role::Collector,
        interface::PRINTER => Role::Printer,
        _ => Role::Watcher,
    })
}

extern "C" fn wait(listener: u64, milliseconds: u32) {
    tap::wait(listener, Duration::from_millis(milliseconds.into()));
}

unsafe extern "C" fn take(listener: u64, reply: Reply) {
    // SAFETY: this is the call that was given `reply`.
    tap::take(listener).iter().for_each(|(logger, frames)| unsafe { reply.give(*logger, frames) });
}

unsafe extern "C" fn stop(listener: u64, reply: Reply) {
    // SAFETY: this is the call that was given `reply`.
    tap::stop(listener).iter().for_each(|(logger, frames)| unsafe { reply.give(*logger, frames) });
}

extern "C" fn before_first_launch(prepare: extern "C" fn(c_int)) {
    follower::BEFORE_FIRST_LAUNCH.get_or_init(|| prepare);
}

extern "C" fn flush() {
    state::if_started(|state| {
        state.collect_nans();
        state.contexts.flush();
    });
}

extern "C" fn synchronize() {
    state::if_started(|state| {
        state.contexts.synchronize();
        state.collect_nans();
    });
}

unsafe extern "C" fn last_error(take: bool, reply: Reply) {
    let found = state::if_started(|state| {
        let LastError { error, is_pending } = state.contexts.last_error()?;
        if take {
            state.contexts.note_error_raised();
        }
        let mut event = Vec::new();
        json::error_with_report(&error, &mut event);
        Some((is_pending, event))
    });
    // SAFETY: this is the call that was given `reply`.
    found.flatten().inspect(|(is_pending, event)| unsafe { reply.give((*is_pending).into(), event) });
}

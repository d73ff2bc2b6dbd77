//! The settings of this process: those of its plan, with what the Python package has changed.

use gpulog_capture::options::{Flags, Name};
use gpulog_capture::plan::Plan;
use gpulog_process::fork::Inherited;
use std::ffi::OsString;

/// `None` until any is changed.
static CHANGED: Inherited<Option<Flags>> = Inherited::new(None);

pub fn flags(plan: &Plan) -> Flags {
    CHANGED.with(|changed| changed.clone()).unwrap_or_else(|| plan.flags.clone())
}

/// Before the program has reached the driver.
pub fn change(plan: &Plan, name: Name, value: OsString) {
    CHANGED.with(|changed| changed.get_or_insert_with(|| plan.flags.clone()).set(name, value));
}

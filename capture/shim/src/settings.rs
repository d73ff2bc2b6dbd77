//! The settings of this process: those of its plan, with what the Python package has changed.

use gpulog_capture::plan::Plan;
use gpulog_process::fork::Inherited;
use gpulog_settings::{Flags, Setting};
use std::ffi::OsString;

/// `None` until any is changed.
static CHANGED: Inherited<Option<Flags>> = Inherited::new(None);

pub fn flags(plan: &Plan) -> Flags {
    CHANGED.with(|changed| changed.clone()).unwrap_or_else(|| plan.flags.clone())
}

/// Before the program has reached the driver.
pub fn change(plan: &Plan, setting: &'static Setting, value: OsString) {
    CHANGED.with(|changed| changed.get_or_insert_with(|| plan.flags.clone()).set(setting, value));
}

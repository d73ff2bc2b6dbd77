//! Handing a failure's report to Python, whose exceptions then carry it.

use gpulog_capture::plan::Plan;
use gpulog_cpython::Note;
use gpulog_log::render::summary::{reminder, summary_with_place};
use gpulog_log::{Error, ErrorExt};
use gpulog_process::fork::PerProcess;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How often a wait has returned the error of an assertion whose threads have exited.
static EXITS: PerProcess<AtomicU64> = PerProcess::new();

/// For a failure that may have ended its context. Every later call then raises an exception.
pub fn offer(error: &Error, plan: &Plan) {
    if error.details().is_sticky {
        note(error, plan, EXITS.get().load(Relaxed));
    }
}

/// For an assertion whose threads have exited, and whose error a wait is about to return.
pub fn offer_exited(error: &Error, plan: &Plan) {
    note(error, plan, EXITS.get().fetch_add(1, Relaxed));
}

fn note(error: &Error, plan: &Plan, earlier: u64) {
    // The verdict of `gpulog run` follows an uncaught exception, and names the failure already.
    let shorten = if plan.has_parent { reminder } else { summary_with_place };
    // An exception gets its note when that is first read, which may be after the next failure.
    let heading = match earlier {
        0 => String::new(),
        _ => format!("the latest of this process's {} failures on the GPU:\n", earlier + 1),
    };
    gpulog_cpython::note_exceptions(|| Note {
        report: format!("{heading}{error}"),
        summary: format!("{heading}{}", shorten(error)),
        is_sticky: error.details().is_sticky,
    });
}

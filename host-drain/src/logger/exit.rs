//! A process that calls `exit`, which drops no `Logger`. Two hooks serve it.
//!
//! The first runs among the static destructors, while the vendor's runtime still works. It waits for the kernels and
//! delivers, but leaves each `Logger` at work, since a later destructor may launch more. The second runs after all of
//! them, and closes those that were not dropped.

use super::closing::Closer;
use super::core::Core;
use super::life::{HUNG_KERNEL_TIMEOUT, KERNEL_TIMEOUT};
use crate::delivery::queue::Goal;
use crate::delivery::waiting;
use crate::drain::failures::Then;
use gpulog_process::fork::PerProcess;
use gpulog_process::signals::sleep_is_interrupted;
use gpulog_process::stopwatch::TICK;
use gpulog_process::sync::Mutex;
use gpulog_protocol::file;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};

/// Every `Logger`. The hooks do nothing to one that has been closed.
static WATCHED: PerProcess<Mutex<Vec<Weak<Core>>>> = PerProcess::new();

#[used]
#[unsafe(link_section = ".fini_array")]
static AFTER_DESTRUCTORS: extern "C" fn() = after_destructors;

pub(super) fn watch(core: &Arc<Core>) {
    let mut watched = WATCHED.get().lock();
    watched.retain(|other| other.strong_count() != 0);
    watched.push(Arc::downgrade(core));
    drop(watched);
    // For each `Logger`: hooks run in reverse, and this one's runtime may have registered its own since the last.
    // SAFETY: the hook takes nothing and does not unwind. If there is no room for it, the second hook remains.
    unsafe { libc::atexit(among_destructors) };
}

fn for_each(end: fn(&Arc<Core>)) {
    let watched = WATCHED.get().lock().clone();
    for core in watched.iter().filter_map(Weak::upgrade) {
        let _ = catch_unwind(AssertUnwindSafe(|| {
            end(&core);
            // Or the process would be gone in the middle of that.
            while core.life.lock().is_closing_on_another_thread() && !sleep_is_interrupted(TICK) {}
        }));
    }
}

extern "C" fn among_destructors() {
    for_each(|core| core.begin_exiting());
}

extern "C" fn after_destructors() {
    for_each(|core| core.close(Closer::Process));
}

impl Core {
    fn begin_exiting(&self) {
        if !self.life.lock().begin_exiting() {
            return;
        }
        let is_known_to_run = self.evidence.names_the_ring() || gpulog_device::cpu::is_in_launch();
        let kernels = match &self.tracker {
            Some(tracker) => self.await_followed_kernels(&**tracker),
            None => self.await_kernels(if is_known_to_run { HUNG_KERNEL_TIMEOUT } else { KERNEL_TIMEOUT }),
        };
        let reading = self.deliver_last(&kernels);
        self.collect_errors(self.findings(&reading, None), Then::StayPending);
        if kernels.may_run() {
            self.life.lock().note_running_kernel();
        }
        if kernels.may_run() && self.kernel_may_print() {
            let kept = self.where_kept();
            self.notice(format!(
                "the process exits while a kernel may still run, so later messages may be missing{kept}"
            ));
        }
        // Now, in case a later destructor ends the process by force.
        if !self.drain.lock().has_stopped() {
            self.memory.region.set(file::STATE, file::STATE_EXITED);
        }
        waiting::finish(&self.outputs(), Goal::Idle);
    }
}

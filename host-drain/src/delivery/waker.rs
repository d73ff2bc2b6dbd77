//! Waking a subscriber's task. A waker is the executor's code and may block or panic, so each subscription that is
//! polled has a thread to call it on, with no lock held.

use super::outlet::Outlet;
use gpulog_process::sync::Mutex;
use gpulog_process::threads;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;

/// The thread, which ends when it is asked to wake an outlet that is abandoned.
#[derive(Debug)]
pub(super) struct WakerThread(Arc<Mutex<Option<Waker>>>);

impl WakerThread {
    pub(super) fn start(outlet: &Arc<Outlet>) -> io::Result<WakerThread> {
        let slot = Arc::<Mutex<Option<Waker>>>::default();
        let (outlet, shared) = (Arc::clone(outlet), Arc::clone(&slot));
        let wake_each = move || {
            while outlet.await_waking() {
                let waker = shared.lock().take();
                let _ = catch_unwind(AssertUnwindSafe(|| waker.map(Waker::wake)));
            }
        };
        threads::spawn("gpulog-waker", wake_each).map(|_| WakerThread(slot))
    }

    /// Has `waker` woken once `outlet` has something queued.
    pub(super) fn register(&self, waker: &Waker, outlet: &Outlet) {
        // Cloning and dropping a waker run the executor's code too.
        let waker = waker.clone();
        let replaced = self.0.lock().replace(waker);
        drop(replaced);
        outlet.ask_waking();
    }
}

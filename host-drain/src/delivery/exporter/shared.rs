//! The exporter's state.

use super::backlog::Backlog;
use gpulog_export::otlp::client::Client;
use gpulog_process::sync::{Condvar, Mutex};

/// What the output, the senders and the `Logger`'s end share.
pub(crate) struct Exporter {
    pub(super) client: Client,
    pub(super) backlog: Mutex<Backlog>,
    pub(super) changed: Condvar,
}

impl Exporter {
    /// Changes the backlog, and wakes whoever waits for that.
    pub(super) fn change<R>(&self, change: impl FnOnce(&mut Backlog) -> R) -> R {
        let result = change(&mut self.backlog.lock());
        self.changed.notify_all();
        result
    }
}

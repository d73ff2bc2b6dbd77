//! What the C interface needs of a `Logger` that several owners share, and whose modules come and go.

use super::shutdown::PATIENCE;
use super::{Logger, no_thread};
use crate::error::Error;
use crate::output::fanout::wait_for_each;
use crate::output::outlet::Outlet;
use crate::output::sink::{Sink, SinkOutput};
use crate::output::worker;
use crate::ring::header::FileHeader;
use std::sync::Arc;

/// A sink that was added to a running `Logger`.
#[derive(Debug)]
pub struct AddedSink(Arc<Outlet>);

#[doc(hidden)]
impl Logger {
    /// The settings that it ended up with.
    pub fn file_header(&self) -> &FileHeader {
        &self.core.file
    }

    /// Sends a notice to every output.
    pub fn notice(&self, notice: String) {
        if !self.core.is_forked() {
            self.core.drain.lock().notice(notice);
        }
    }

    /// Gives `sink` every event from now on, behind the notices given so far.
    pub fn add_sink(&self, sink: impl Sink) -> Result<AddedSink, Error> {
        self.core.usable()?;
        let outlet = worker::start("a sink", Box::new(SinkOutput(sink))).map_err(no_thread)?;
        self.core.drain.lock().fanout.add(Arc::clone(&outlet));
        Ok(AddedSink(outlet))
    }

    /// Lets the sink take what is queued for it, and drops it. One that is stuck is not waited for.
    pub fn remove_sink(&self, AddedSink(outlet): AddedSink) {
        if !self.core.is_forked() {
            outlet.close();
            wait_for_each(vec![(Arc::clone(&outlet), ())], PATIENCE, |outlet, (), deadline| {
                outlet.wait_ended(deadline)
            });
            outlet.abandon();
        }
    }

    /// Waits for the kernels as long as a drop would, and then flushes.
    pub fn settle(&self) {
        if !self.core.is_forked() && self.core.ask_idle().recv_timeout(PATIENCE).is_ok() {
            let _ = self.flush();
        }
    }

    /// Leaves the ring and the control block in place for ever, for a module that could not be detached.
    pub fn keep_memory(&self) {
        std::mem::forget(Arc::clone(&self.core));
    }
}

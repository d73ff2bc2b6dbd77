//! The output to an OpenTelemetry collector. Unlike a sink it never holds the ring, so it never slows a kernel.
//!
//! It moves each batch to its `backlog` at once. A `sender` for each of two lanes takes them from there: one for
//! messages, and one for errors and other events, which go first.

mod backlog;
mod sender;
mod shared;

use super::outlet::Outlet;
use super::output::{Output, Straggler};
use super::pieces::Text;
use super::waiting::LAST_SINK_TIMEOUT;
use backlog::{Backlog, Lane};
use gpulog_export::otlp::client::Client;
use gpulog_export::otlp::settings::Settings;
use gpulog_log::model::batch::{Batch, BatchExt};
use gpulog_log::model::event::Event;
use gpulog_process::signals::sleep_is_interrupted;
use gpulog_process::stopwatch::Stopwatch;
use gpulog_process::sync::{Condvar, Mutex};
use gpulog_process::threads;
pub(crate) use shared::Exporter;
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// How long a flush waits for an error and what came before it to arrive, since the process may end right after. It
/// is less than the time after which an output counts as stuck.
const ERROR_TIMEOUT: Duration = Duration::from_millis(800);
/// How long an end waits for a collector that can't be reached.
const UNREACHABLE_TIMEOUT: Duration = Duration::from_secs(1);
/// How often an end looks.
const LOOK_EVERY: Duration = Duration::from_millis(2);

/// The end at the outlet.
struct Intake {
    exporter: Arc<Exporter>,
    /// Whether an error has come since the last flush.
    has_new_error: bool,
}

impl Exporter {
    /// Starts the senders. They end once the output that is returned has been dropped.
    pub(crate) fn start(settings: Settings, outlet: &Arc<Outlet>) -> io::Result<(Arc<Exporter>, Box<dyn Output>)> {
        let backlog = Mutex::new(Backlog::new(Arc::clone(outlet), settings.collector()));
        let exporter = Arc::new(Exporter { client: Client::new(settings), backlog, changed: Condvar::default() });
        let intake = Intake { exporter: Arc::clone(&exporter), has_new_error: false };
        for lane in [Lane::Urgent, Lane::Messages] {
            let exporter = Arc::clone(&exporter);
            threads::spawn("gpulog-otlp", move || sender::run(&exporter, lane))?;
        }
        Ok((exporter, Box::new(intake)))
    }
}

impl Straggler for Exporter {
    /// Waits while the collector takes records, and in all for no longer than one request may take.
    fn finish(&self) -> Option<String> {
        let mut answers = self.change(Backlog::hurry);
        let (mut in_all, mut idle) = (Stopwatch::start(), Stopwatch::start());
        loop {
            let backlog = self.backlog.lock();
            if backlog.answers() != answers {
                answers = backlog.answers();
                idle = Stopwatch::start();
            }
            let patience = if backlog.is_unreachable() { UNREACHABLE_TIMEOUT } else { LAST_SINK_TIMEOUT };
            let is_over =
                backlog.is_empty() || idle.elapsed() >= patience || in_all.elapsed() >= self.client.settings.timeout;
            drop(backlog);
            if is_over || sleep_is_interrupted(LOOK_EVERY) {
                return self.change(Backlog::close);
            }
        }
    }
}

impl Output for Intake {
    fn write(&mut self, batch: &Batch, _: Option<&mut Text>, _: &Outlet) -> io::Result<()> {
        self.has_new_error |= matches!(batch.first(), Event::Error(_));
        self.exporter.change(|backlog| backlog.push(batch));
        Ok(())
    }

    fn flush(&mut self, _: &Outlet) -> io::Result<()> {
        if std::mem::take(&mut self.has_new_error) {
            let Exporter { backlog, changed, .. } = &*self.exporter;
            drop(changed.wait_while_for(backlog.lock(), ERROR_TIMEOUT, |backlog| backlog.is_sending()));
        }
        Ok(())
    }
}

impl Drop for Intake {
    fn drop(&mut self) {
        self.exporter.change(Backlog::close);
    }
}

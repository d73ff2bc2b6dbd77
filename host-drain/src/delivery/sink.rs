//! Users' own outputs.

use super::outlet::Outlet;
use super::output::Output;
use super::pieces::Text;
use gpulog_log::MessageExt;
use gpulog_log::model::batch::Batch;
use gpulog_log::model::event::Event;
use std::io;
use std::time::{Duration, Instant};

/// A custom output that receives every event of a `Logger`, in order, on its own thread.
///
/// A closure that accepts `&Event` is a sink.
///
/// The ring keeps a message until every sink has received and flushed it, so kernels wait for a sink that is slightly
/// behind. For a slow sink, gpulog stores the waiting events in a temporary file, up to 4 GiB. Beyond that limit, the
/// sink receives an [`Event::Lost`] for the messages that it misses.
///
/// If a sink returns an error or panics, gpulog reports that once and sends the sink no more events.
pub trait Sink: Send + 'static {
    /// Handles one event.
    ///
    /// # Errors
    /// After any error, the sink receives no more events.
    fn event(&mut self, event: &Event) -> io::Result<()>;

    /// Writes out any buffered output. gpulog calls this method after each batch of events.
    ///
    /// # Errors
    /// After any error, the sink receives no more events.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<F: FnMut(&Event) + Send + 'static> Sink for F {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        self(event);
        Ok(())
    }
}

/// How often a slow sink is flushed within a batch, so that the ring moves.
const FLUSH_EVERY: Duration = Duration::from_millis(50);

pub(crate) struct SinkOutput<S>(pub(crate) S);

impl<S: Sink> SinkOutput<S> {
    /// `taken` are the messages since the last flush, which a failure leaves in the sink's buffer.
    fn flush_taken(&mut self, taken: u64, outlet: &Outlet) -> io::Result<()> {
        self.0.flush().inspect_err(|_| outlet.unwrote(taken))
    }
}

impl<S: Sink> Output for SinkOutput<S> {
    fn write(&mut self, batch: &Batch, _: Option<&mut Text>, outlet: &Outlet) -> io::Result<()> {
        let (mut flushed_at, mut taken, mut position) = (Instant::now(), 0, 0);
        batch.try_for_each(|event| {
            self.0.event(event)?;
            match event {
                Event::Message(message) => {
                    outlet.wrote(1);
                    (taken, position) = (taken + 1, message.passed());
                }
                Event::Lost(lost) => outlet.told_of(lost),
                _ => {}
            }
            if flushed_at.elapsed() >= FLUSH_EVERY {
                self.flush_taken(std::mem::take(&mut taken), outlet)?;
                outlet.reached(position);
                flushed_at = Instant::now();
            }
            io::Result::Ok(())
        })?;
        self.flush_taken(taken, outlet)
    }
}

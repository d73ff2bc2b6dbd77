//! Users' own outputs.

use super::text::Text;
use super::worker::{Output, Progress};
use crate::batch::Batch;
use crate::event::Event;
use std::io;
use std::time::{Duration, Instant};

/// Gets every event of a `Logger`, in order, on a thread of its own.
///
/// The ring keeps a message until every sink has taken it and flushed, so a slow sink slows kernels down. One that
/// makes no progress for a second is not waited for, and gets an [`Event::Lost`] for what it missed. One that fails
/// or panics is reported once and gets nothing more.
///
/// A closure that takes `&Event` is a sink.
pub trait Sink: Send + 'static {
    /// Takes one event.
    ///
    /// # Errors
    /// Any error ends this sink.
    fn event(&mut self, event: &Event) -> io::Result<()>;

    /// Writes out what is buffered. Called after each batch of events.
    ///
    /// # Errors
    /// Any error ends this sink.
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

/// How often a slow sink is flushed within a batch, so that the ring moves and the sink is seen to.
const FLUSH_EVERY: Duration = Duration::from_millis(50);

pub(crate) struct SinkOutput<S>(pub(crate) S);

impl<S: Sink> Output for SinkOutput<S> {
    fn write(&mut self, batch: &Batch, _: Option<&mut Text>, progress: &mut Progress<'_>) -> io::Result<()> {
        let (mut flushed_at, mut position) = (Instant::now(), 0);
        batch.try_for_each(|event| {
            self.0.event(event)?;
            if let Event::Message(message) = event {
                progress.took_one();
                position = message.passed();
            }
            if flushed_at.elapsed() >= FLUSH_EVERY {
                self.0.flush()?;
                progress.reached(position, 0);
                flushed_at = Instant::now();
            }
            io::Result::Ok(())
        })?;
        self.0.flush()
    }
}

//! The stream of events that a program reads.

use super::doorbell::Doorbell;
use super::outlet::Outlet;
use super::waker::WakerThread;
use futures_core::Stream;
use gpulog_log::model::batch::{Batch, BatchExt};
use gpulog_log::model::event::Event;
use gpulog_process::fork;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

/// A stream of the events of a `Logger`, starting at the call of [`subscribe`](crate::Logger::subscribe).
///
/// A `Subscription` is a [`Stream`] for any executor, and has blocking methods for programs without an executor. When
/// the `Logger` is dropped, the stream delivers its remaining events and then ends.
///
/// The queue holds up to 32 MiB of events in memory. When the queue is full and the reader is fast, kernels wait for
/// the reader. For a slow reader, gpulog stores the waiting events in a temporary file, up to 4 GiB. Beyond that limit,
/// the reader receives an [`Event::Lost`] for the messages that it misses.
#[derive(Debug)]
pub struct Subscription {
    outlet: Arc<Outlet>,
    doorbell: Arc<Doorbell>,
    /// Started by the first poll that finds nothing.
    waker: Option<WakerThread>,
    /// What is left of the batch whose events are being taken one by one.
    rest: Option<Batch>,
}

/// The next event if one comes within `limit`; `None` at the end.
pub fn recv_within(events: &mut Subscription, limit: Duration) -> Poll<Option<Event>> {
    events.doorbell.ring();
    events.next_batch(Some(limit)).map(|batch| batch.map(|batch| events.first_of(batch)))
}

impl Subscription {
    pub(crate) fn new(outlet: Arc<Outlet>, doorbell: Arc<Doorbell>) -> Subscription {
        Subscription { outlet, doorbell, waker: None, rest: None }
    }

    fn first_of(&mut self, batch: Batch) -> Event {
        let event;
        (event, self.rest) = batch.split_first();
        event
    }

    /// In a forked child nothing feeds the queue, and its lock may never open.
    fn is_forked(&self) -> bool {
        self.outlet.origin.pid != fork::pid()
    }

    fn next_batch(&mut self, limit: Option<Duration>) -> Poll<Option<Batch>> {
        match self.rest.take() {
            None if !self.is_forked() => self.outlet.receive(limit),
            rest => Poll::Ready(rest),
        }
    }

    fn poll_batch(&mut self, waker: &Waker) -> Poll<Option<Batch>> {
        let batch = self.next_batch(Some(Duration::ZERO));
        if batch.is_pending() {
            self.waker = self.waker.take().or_else(|| WakerThread::start(&self.outlet).ok());
            match &self.waker {
                Some(thread) => thread.register(waker, &self.outlet),
                // With no thread to be had, the task has to spin.
                None => waker.wake_by_ref(),
            }
        }
        batch
    }

    /// Blocks until the next event arrives, and returns it. Returns `None` at the end of the stream.
    pub fn recv(&mut self) -> Option<Event> {
        self.recv_batch().map(|batch| self.first_of(batch))
    }

    /// Returns the next event without blocking, or `None` if no event is queued.
    ///
    /// While a program calls this method in a loop, gpulog's background thread also polls the ring without sleeping.
    /// This gives the lowest latency.
    pub fn try_recv(&mut self) -> Option<Event> {
        self.try_recv_batch().map(|batch| self.first_of(batch))
    }

    /// Waits for the next event, and returns it. Returns `None` at the end of the stream. Cancelling the future loses
    /// no event.
    pub async fn recv_async(&mut self) -> Option<Event> {
        self.recv_batch_async().await.map(|batch| self.first_of(batch))
    }

    /// Blocks until the next batch of events arrives, and returns it. Returns `None` at the end of the stream.
    ///
    /// Batches are the fastest way to read events.
    pub fn recv_batch(&mut self) -> Option<Batch> {
        if let Poll::Ready(batch) = self.next_batch(None) { batch } else { None }
    }

    /// Returns the next batch of events without blocking, or `None` if no batch is queued.
    pub fn try_recv_batch(&mut self) -> Option<Batch> {
        if (self.rest.is_some() || self.outlet.seems_ready())
            && let Poll::Ready(batch) = self.next_batch(Some(Duration::ZERO))
        {
            return batch;
        }
        self.doorbell.ring();
        None
    }

    /// Waits for the next batch of events, and returns it. Returns `None` at the end of the stream. Cancelling the
    /// future loses no event.
    pub async fn recv_batch_async(&mut self) -> Option<Batch> {
        std::future::poll_fn(|context| self.poll_batch(context.waker())).await
    }
}

impl Stream for Subscription {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let batch = ready!(self.poll_batch(context.waker()));
        Poll::Ready(batch.map(|batch| self.first_of(batch)))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.outlet.abandon();
        if self.waker.is_some() && !self.is_forked() {
            self.outlet.ask_waking();
        }
    }
}

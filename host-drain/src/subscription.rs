//! The stream of events that a program reads.

use crate::batch::{self, Batch};
use crate::drain::pace::Pace;
use crate::event::Event;
use crate::output::outlet::Outlet;
use futures_core::Stream;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

/// The events of a `Logger` from the moment of [`subscribe`](crate::Logger::subscribe) on. It ends, behind the last
/// event, when the `Logger` is dropped.
///
/// It is a [`Stream`] for any executor, and has blocking forms for programs with none. Its queue holds 32 MiB. When
/// that is full, kernels wait for it; if it then takes nothing for a second, it gets an [`Event::Lost`] for what it
/// misses until it has caught up.
#[derive(Debug)]
pub struct Subscription {
    outlet: Arc<Outlet>,
    pace: Arc<Pace>,
    /// What is left of the batch whose events are being taken one by one.
    rest: Option<Batch>,
}

impl Subscription {
    pub(crate) fn new(outlet: Arc<Outlet>, pace: Arc<Pace>) -> Subscription {
        Subscription { outlet, pace, rest: None }
    }

    fn first_of(&mut self, mut batch: Batch) -> Event {
        let event = batch.first.clone();
        self.rest = batch::advance(&mut batch.first).then_some(batch);
        event
    }

    fn poll_batch(&mut self, waker: Option<&Waker>) -> Poll<Option<Batch>> {
        self.rest.take().map_or_else(|| self.outlet.poll(waker), |rest| Poll::Ready(Some(rest)))
    }

    /// Blocks until the next event; `None` at the end.
    pub fn recv(&mut self) -> Option<Event> {
        self.recv_batch().map(|batch| self.first_of(batch))
    }

    /// The next event if one is queued. While a program spins on this, the drain does too, for the lowest latency.
    pub fn try_recv(&mut self) -> Option<Event> {
        self.try_recv_batch().map(|batch| self.first_of(batch))
    }

    /// Waits for the next event; `None` at the end. Cancelling it loses nothing.
    pub async fn recv_async(&mut self) -> Option<Event> {
        self.recv_batch_async().await.map(|batch| self.first_of(batch))
    }

    /// Blocks until the next batch, which is the quickest way to read; `None` at the end.
    pub fn recv_batch(&mut self) -> Option<Batch> {
        self.rest.take().or_else(|| self.outlet.take())
    }

    /// The next batch if one is queued.
    pub fn try_recv_batch(&mut self) -> Option<Batch> {
        let Poll::Ready(batch) = self.poll_batch(None) else {
            self.pace.hurry();
            return None;
        };
        batch
    }

    /// Waits for the next batch; `None` at the end. Cancelling it loses nothing.
    pub async fn recv_batch_async(&mut self) -> Option<Batch> {
        std::future::poll_fn(|context| self.poll_batch(Some(context.waker()))).await
    }
}

impl Stream for Subscription {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let batch = ready!(self.poll_batch(Some(context.waker())));
        Poll::Ready(batch.map(|batch| self.first_of(batch)))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.outlet.abandon();
    }
}

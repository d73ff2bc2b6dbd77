//! Events in bulk.

use super::event::{Event, Lost};
use super::message::{Message, MessageExt};
use super::records::Records;
use std::convert::Infallible;
use std::sync::Arc;

/// A run of consecutive events. Visiting the events needs no allocation or reference counting per event.
///
/// A `Batch` is `Send`, so a program can process batches on several threads.
#[derive(Clone, Debug)]
pub struct Batch {
    /// For a message, the rest of its records follow.
    pub(crate) first: Event,
}

impl Batch {
    /// Returns the number of messages in the batch. Other kinds of event are not counted.
    pub fn messages(&self) -> usize {
        if let Event::Message(first) = &self.first { first.left() } else { 0 }
    }

    /// Calls `visit` with each event, in order.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(&Event)) {
        let Ok(()) = self.try_for_each(|event| {
            visit(event);
            Ok::<(), Infallible>(())
        });
    }

    /// Calls `visit` with each event, in order, and stops if `visit` returns an error.
    ///
    /// # Errors
    /// Returns the first error that `visit` returns.
    #[inline]
    pub fn try_for_each<E>(&self, mut visit: impl FnMut(&Event) -> Result<(), E>) -> Result<(), E> {
        let mut event = self.first.clone();
        loop {
            visit(&event)?;
            if !advance(&mut event) {
                return Ok(());
            }
        }
    }
}

/// What gpulog's other crates need of a [`Batch`]. `gpulog` does not re-export it.
pub trait BatchExt {
    /// The batch that starts with `first`. A message brings the rest of its records along.
    fn starting_with(first: Event) -> Batch;

    /// Its first event.
    fn first(&self) -> &Event;

    /// The loss that it reports, if it is no other event.
    fn lost_mut(&mut self) -> Option<&mut Lost>;

    /// The messages of `records`, which has some.
    fn of_records(records: Arc<Records>) -> Batch;

    /// The memory that its messages keep alive.
    fn weight(&self) -> usize;

    /// Its first event, and what follows that.
    fn split_first(self) -> (Event, Option<Batch>);
}

impl BatchExt for Batch {
    fn starting_with(first: Event) -> Batch {
        Batch { first }
    }

    #[inline]
    fn first(&self) -> &Event {
        &self.first
    }

    fn lost_mut(&mut self) -> Option<&mut Lost> {
        if let Event::Lost(lost) = &mut self.first { Some(lost) } else { None }
    }

    fn of_records(records: Arc<Records>) -> Batch {
        Batch { first: Event::Message(Message::first_of(records, 0)) }
    }

    fn weight(&self) -> usize {
        if let Event::Message(first) = &self.first { first.batch_weight() } else { 0 }
    }

    fn split_first(mut self) -> (Event, Option<Batch>) {
        (self.first.clone(), advance(&mut self.first).then_some(self))
    }
}

/// Turns `event` into the next of its batch, if there is one.
#[inline]
fn advance(event: &mut Event) -> bool {
    if let Event::Message(message) = event { message.advance() } else { false }
}

//! The events that a subscriber got, by kind.

use std::collections::HashMap;

use gpulog::{Error, Event, LossCause, Lost, Message, Subscription};

#[derive(Default)]
pub struct Seen {
    pub messages: Vec<Message>,
    pub lost: Vec<Lost>,
    pub errors: Vec<Error>,
    pub notices: Vec<String>,
}

impl Seen {
    /// The events that are queued now.
    pub fn queued(events: &mut Subscription) -> Seen {
        let mut seen = Seen::default();
        seen.take(events);
        seen
    }

    pub fn take(&mut self, events: &mut Subscription) {
        while let Some(event) = events.try_recv() {
            self.add(event);
        }
    }

    pub fn add(&mut self, event: Event) {
        match event {
            Event::Message(message) => self.messages.push(message),
            Event::Lost(lost) => self.lost.push(lost),
            Event::Error(error) => self.errors.push(error),
            Event::Notice(notice) => self.notices.push(notice),
            other => panic!("an unknown event: {other:?}"),
        }
    }

    /// In the order of arrival.
    pub fn texts(&self) -> Vec<String> {
        self.messages.iter().map(Message::text).collect()
    }

    /// The texts of the thread at these coordinates, in the order of arrival.
    pub fn texts_of(&self, block: [u32; 3], thread: [u32; 3]) -> Vec<String> {
        let own = self.messages.iter().filter(|message| (message.block(), message.thread()) == (block, thread));
        own.map(Message::text).collect()
    }

    /// The messages lost, all of which must be counted exactly and have this cause.
    #[track_caller]
    pub fn lost_to(&self, cause: LossCause) -> u64 {
        assert!(self.lost.iter().all(|lost| lost.exact && lost.cause == cause), "{:?}", self.lost);
        self.lost.iter().map(|lost| lost.count).sum()
    }

    /// For messages of an index in the grid and a counter: each thread's counters, which must rise.
    pub fn counters(&self, block_size: u32) -> HashMap<u32, Vec<u32>> {
        let mut counters = HashMap::<_, Vec<_>>::new();
        for message in &self.messages {
            let numbers: Vec<_> = message.args().map(|arg| arg.value().as_u64().unwrap() as u32).collect();
            let index = message.block()[0] * block_size + message.thread()[0];
            let counter = match numbers[..] {
                [said, counter] if said == index => counter,
                _ => panic!("not this thread's: {message:?}"),
            };
            let own = counters.entry(index).or_default();
            assert!(own.last().is_none_or(|&last| last < counter), "repeated or out of order: {message:?}");
            own.push(counter);
        }
        counters
    }
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort();
    items
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

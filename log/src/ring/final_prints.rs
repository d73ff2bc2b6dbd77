//! The section that holds what threads have printed on their way to a trap or a failed assertion, and how that becomes
//! part of their error. The ring may lap these messages, and only the running process knows which formats are final.

use super::directory::Section;
use super::last_words;
use super::region::Region;
use crate::model::batch::{Batch, BatchExt};
use crate::model::error::{Error, ErrorExt, MAX_PRINTED, Thread};
use crate::model::event::Event;
use crate::model::message::{Message, MessageExt};
use crate::model::origin::Origin;
use crate::recording::decoder::Decoder;
use crate::recording::encoder::Encoder;
use gpulog_protocol::capture::MAX_ASSERTION_TEXTS;

/// The number of threads, and then two halves like those of the last words.
const THREADS: u64 = 0;
const HALVES: u64 = 16;

fn halves(section: &Region) -> Region {
    section.part(HALVES, Section::FINAL_PRINTS.bytes - HALVES)
}

/// Replaces the section's messages by as many of these as fit, and returns how many that is.
pub fn write_messages(section: &Region, origin: &Origin, messages: &[Message]) -> usize {
    let (halves, mut encoder) = (halves(section), Encoder::new(origin, 0));
    let (mut count, mut bytes) = (0, 0);
    for message in messages.iter().take(MAX_PRINTED) {
        encoder.write(&Batch::starting_with(Event::Message(message.detached())));
        if encoder.pending_bytes() > last_words::room_in(&halves) {
            break;
        }
        (count, bytes) = (count + 1, encoder.pending_bytes());
    }
    last_words::write(&halves, &encoder.pending_frames()[..bytes]);
    count
}

/// Says how many threads of the first message's launch have made a final print.
pub fn write_count(section: &Region, threads: u64) {
    section.set(THREADS, threads);
}

/// What the section holds. Each thread's messages are in their order.
#[derive(Debug, Default)]
pub(crate) struct FinalPrints {
    messages: Vec<Message>,
    threads: u64,
}

impl FinalPrints {
    pub(super) fn read(section: &Region) -> FinalPrints {
        let mut events = Vec::new();
        // What comes before any damage is still true.
        let _ = Decoder::default().decode_all(&last_words::read(&halves(section)), &mut events);
        let messages = events.into_iter().filter_map(|event| match event {
            Event::Message(message) => Some(message.detached()),
            _ => None,
        });
        FinalPrints { messages: messages.take(MAX_PRINTED).collect(), threads: section.get(THREADS) }
    }

    /// Whether there are any, other than those of one of these assertions whose threads have exited.
    pub(crate) fn lead_to_a_trap(&self, failures: &[Error]) -> bool {
        let exited = |launch| failures.iter().any(|error| error.has_exited() && error.launch() == Some(launch));
        self.messages.first().is_some_and(|first| !exited(first.launch()))
    }

    /// Those of the thread and launch that `message` has.
    pub(super) fn of_thread(&self, message: &Message) -> Vec<Message> {
        self.messages.iter().filter(|other| other.is_of_thread(message)).cloned().collect()
    }

    /// The error of a trap that has followed these. It has the first thread's text, and beside it those that other
    /// threads of its launch have printed with other formats.
    pub(super) fn to_error(&self) -> Option<Error> {
        let first = self.messages.first()?;
        let thread = Thread { block: first.block(), thread: first.thread() };
        let mut error = Error::failure(first.clone(), vec![thread], self.threads.max(1));
        let others =
            self.messages.iter().filter(|other| other.launch() == first.launch() && !other.is_of_thread(first));
        let texts = others.map(|other| other.text().trim_matches('\n').to_owned());
        error.details_mut().other_texts = texts.take(MAX_ASSERTION_TEXTS as usize).collect();
        error.set_printed(self.of_thread(first));
        Some(error)
    }
}

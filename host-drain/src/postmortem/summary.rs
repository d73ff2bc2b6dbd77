//! What one pass over a file's events finds.

use super::state::State;
use crate::error::Error;
use crate::event::{Event, Lost, Message};
use crate::origin::Origin;
use crate::recording::frame::{Ending, few};
use std::sync::Arc;

pub(crate) const LAST_KERNELS: usize = 4;
/// The errors that are kept, and the bytes of descriptors and arguments in those before the last.
const MAX_ERRORS: usize = 256;
const MAX_ERROR_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub(crate) struct Summary {
    pub(crate) origin: Arc<Origin>,
    pub(crate) created: u64,
    pub(crate) state: State,
    pub(crate) in_use: bool,
    /// Whether it is a ring that was saved, so that `state` is of that moment.
    pub(crate) saved: bool,
    /// Whether the file's end is missing.
    pub(crate) incomplete: bool,
    pub(crate) errors: Vec<Error>,
    /// With those that were not kept.
    pub(crate) error_count: u64,
    error_bytes: usize,
    pub(crate) last_kernels: Vec<String>,
    pub(crate) last_launch: Option<u64>,
    pub(crate) messages: u64,
    /// Those of them that the program may not have written out.
    pub(crate) unwritten: u64,
    pub(crate) overwritten: u64,
    pub(crate) losses: Vec<Lost>,
    /// For a ring, the events that come from its header, and so behind all others.
    pub(crate) closing: Vec<Event>,
}

fn weight(error: &Error) -> usize {
    let details = error.details();
    let of =
        |message: &Message| size_of_val(message.words()) + message.site().map_or(0, |site| site.descriptor().len());
    details.text.len() + details.message.iter().chain(&details.last_messages).map(of).sum::<usize>()
}

impl Summary {
    pub(crate) fn new(origin: Arc<Origin>, created: u64) -> Summary {
        Summary {
            origin,
            created,
            state: State::Unknown,
            in_use: false,
            saved: false,
            incomplete: false,
            errors: Vec::new(),
            error_count: 0,
            error_bytes: 0,
            last_kernels: Vec::new(),
            last_launch: None,
            messages: 0,
            unwritten: 0,
            overwritten: 0,
            losses: Vec::new(),
            closing: Vec::new(),
        }
    }

    /// Counts an event; for a message, its whole batch.
    pub(crate) fn note(&mut self, event: &Event) {
        match event {
            Event::Message(first) => {
                self.messages += first.left() as u64;
                first.batch_kernels().for_each(|kernel| self.note_kernel(kernel));
            }
            Event::Lost(lost) => match self.losses.iter_mut().find(|total| total.cause == lost.cause) {
                Some(total) => {
                    (total.count, total.exact) = (total.count.saturating_add(lost.count), total.exact && lost.exact);
                    total.place = total.place.take().filter(|place| Some(place) == lost.place.as_ref());
                }
                None => self.losses.push(lost.clone()),
            },
            Event::Error(error) => {
                while self.errors.len() == MAX_ERRORS || self.error_bytes > MAX_ERROR_BYTES {
                    self.error_bytes -= weight(&self.errors.remove(0));
                }
                self.error_count += 1;
                self.error_bytes += weight(error);
                self.errors.push(error.clone());
                error.kernel().into_iter().for_each(|kernel| self.note_kernel(kernel));
            }
            Event::Notice(_) => {}
        }
    }

    /// The marks know better, but a recording that was cut short has only the kernels that printed.
    fn note_kernel(&mut self, kernel: &str) {
        if self.last_kernels.first().is_none_or(|newest| newest != kernel) {
            self.last_kernels.retain(|other| other != kernel);
            self.last_kernels.insert(0, kernel.to_owned());
            self.last_kernels.truncate(LAST_KERNELS);
        }
    }

    /// What a recording's events don't tell.
    pub(crate) fn ending(&self) -> Ending {
        Ending {
            saved: self.saved || self.in_use,
            incomplete: self.incomplete,
            last_kernels: few(self.last_kernels.iter().cloned()),
            last_launch: self.last_launch,
            unwritten: self.unwritten,
            overwritten: self.overwritten,
        }
    }

    pub(crate) fn end_with(&mut self, ending: Ending) {
        let kernels;
        Ending {
            saved: self.saved,
            incomplete: self.incomplete,
            last_kernels: kernels,
            last_launch: self.last_launch,
            unwritten: self.unwritten,
            overwritten: self.overwritten,
        } = ending;
        self.last_kernels = kernels.into_iter().flatten().collect();
    }
}

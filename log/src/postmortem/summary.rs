//! What one pass over a file's events finds.

use super::liveness;
use super::whereabouts::tracker::{Starts, shows_replay};
use crate::model::error::{Error, ErrorExt, MAX_LAST_KERNELS};
use crate::model::event::{Event, Lost, LostExt};
use crate::model::message::{Message, MessageExt};
use crate::model::nan::FirstNan;
use crate::model::origin::Origin;
use crate::model::skipped::Skipped;
use crate::model::state::{self, State};
use crate::model::trail::Trail;
use crate::recording::decoder::Decoder;
use crate::recording::frame::Ending;
use crate::recording::layout::Stage;
use crate::recording::reader::{self, Opening, Reader};
use crate::ring::lock::Lock;
use std::fs::File;
use std::io;
use std::sync::Arc;

/// The errors that are kept, and the bytes of descriptors and arguments in those before the last.
const MAX_ERRORS: usize = 256;
const MAX_ERROR_BYTES: usize = 8 << 20;

#[derive(Debug)]
pub(crate) struct Summary {
    pub(crate) origin: Arc<Origin>,
    pub(crate) created: u64,
    pub(crate) state: State,
    pub(crate) in_use: bool,
    /// Whether a ring holds a failure that its `Logger` did not live to see.
    pub(crate) unseen_failure: bool,
    /// Whether it is a ring that was saved, so that `state` is of that moment.
    pub(crate) saved: bool,
    /// Whether the file may have been copied while its process ran, which would then look killed.
    pub(crate) may_be_copy: bool,
    /// Whether the file's end is missing.
    pub(crate) incomplete: bool,
    /// Whether records are left out that were being written as the ring was read.
    pub(crate) moved: bool,
    pub(crate) errors: Vec<Error>,
    /// With those that were not kept.
    pub(crate) error_count: u64,
    error_bytes: usize,
    pub(crate) last_kernels: Vec<String>,
    pub(crate) last_launch: Option<u64>,
    pub(crate) starts: Starts,
    /// Whether a message is of an earlier replay than its launch's last.
    pub(crate) has_replays: bool,
    pub(crate) trail: Option<Arc<Trail>>,
    /// The latest snapshot of the host's threads, packed. It is empty if there is none.
    pub(crate) threads: Vec<u8>,
    pub(crate) messages: u64,
    /// Those of them that the program may not have written out.
    pub(crate) unwritten: u64,
    pub(crate) overwritten: u64,
    /// Frames with the last messages of warps, which may be among those, and the events of these frames.
    pub(crate) last_words_frames: Vec<u8>,
    pub(crate) last_words: Vec<Event>,
    /// The parts of this file that a newer gpulog added.
    pub(crate) skipped: Skipped,
    /// Such parts of the file that this one was saved from.
    pub(crate) left_out: Skipped,
    pub(crate) nan: Option<FirstNan>,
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
            unseen_failure: false,
            saved: false,
            may_be_copy: false,
            incomplete: false,
            moved: false,
            errors: Vec::new(),
            error_count: 0,
            error_bytes: 0,
            last_kernels: Vec::new(),
            last_launch: None,
            starts: Starts::new(),
            has_replays: false,
            trail: None,
            threads: Vec::new(),
            messages: 0,
            unwritten: 0,
            overwritten: 0,
            last_words_frames: Vec::new(),
            last_words: Vec::new(),
            skipped: Skipped::default(),
            left_out: Skipped::default(),
            nan: None,
            losses: Vec::new(),
            closing: Vec::new(),
        }
    }

    /// Reads a recording through, and returns what it found and how long the file then was.
    pub(crate) fn of_recording(file: &Arc<File>, progress: &mut dyn FnMut(u64)) -> io::Result<(Summary, u64)> {
        // In this order: a recorder writes its last frame, then the state, and then lets go of the lock.
        let in_use = Lock::is_held(file) == Some(true);
        let opening = Opening::read(file)?;
        let alive = if in_use { Some(true) } else { liveness::is_alive(file, opening.origin.pid, opening.created) };
        // A live recorder may be in the middle of a frame, which is no damage.
        let length = if in_use { reader::whole_length(file, opening.length)? } else { opening.length };
        let mut reader = Reader::new(Arc::clone(file), length);
        let mut summary = Summary::new(opening.origin, opening.created);
        while let Some(event) = reader.next()? {
            summary.note(&event);
            progress(reader.offset());
        }
        let Reader { decoder, was_cut, .. } = reader;
        summary.in_use = in_use;
        summary.trail = decoder.trail;
        summary.threads = decoder.threads;
        summary.skipped = decoder.skipped;
        summary.set_last_words(decoder.last_words);
        summary.starts = decoder.starts;
        summary.has_replays = !summary.starts.is_empty();
        summary.state = match opening.stage {
            Stage::Open => state::of_ring(gpulog_protocol::file::STATE_RUNNING, alive),
            Stage::OpenAfterFault => State::Faulted,
            Stage::Ended(state) => state,
        };
        match decoder.ending {
            Some(ending) => summary.end_with(ending),
            None => summary.incomplete = was_cut || matches!(opening.stage, Stage::Ended(_)),
        }
        Ok((summary, length))
    }

    pub(crate) fn set_last_words(&mut self, frames: Vec<u8>) {
        let mut decoder = Decoder::default();
        // Damage there only leaves warps out, and the report says in any case that some may be missing.
        let _ = decoder.decode_all(&frames, &mut self.last_words);
        self.skipped.add_all(decoder.skipped.names());
        self.last_words_frames = frames;
    }

    /// The notices about parts that are unknown here, or were unknown to the gpulog that saved the file.
    pub(crate) fn notices_of_unknown_parts(&self) -> Vec<String> {
        let left_out = (!self.left_out.is_empty())
            .then(|| format!("this copy omits parts that the gpulog that saved it could not read: {}", self.left_out));
        left_out.into_iter().chain(self.skipped.notice()).collect()
    }

    /// Counts an event; for a message, its whole batch.
    pub(crate) fn note(&mut self, event: &Event) {
        match event {
            Event::Message(first) => {
                self.messages += first.left() as u64;
                self.has_replays |= !self.starts.is_empty()
                    && first.batch_headers().any(|header| {
                        self.starts.get(&header.launch).is_some_and(|&start| shows_replay(&header, header.time, start))
                    });
                first.batch_kernels().for_each(|kernel| self.note_kernel(kernel));
            }
            Event::Lost(lost) => match self.losses.iter_mut().find(|total| total.cause == lost.cause) {
                Some(total) => total.add(lost),
                None => self.losses.push(lost.clone()),
            },
            Event::Error(error) => {
                while self.errors.len() == MAX_ERRORS || self.error_bytes > MAX_ERROR_BYTES {
                    self.error_bytes -= weight(&self.errors.remove(0));
                }
                // Trails are large, and the errors of one end share theirs.
                let address = |error: &Error| error.details().trail.as_ref().map(Arc::as_ptr);
                for earlier in self.errors.iter_mut().filter(|earlier| address(earlier) != address(error)) {
                    earlier.details_mut().trail = None;
                }
                self.error_count += 1;
                self.error_bytes += weight(error);
                self.errors.push(error.clone());
                error.kernel().into_iter().for_each(|kernel| self.note_kernel(kernel));
            }
            Event::Nan(nan) => self.nan = Some(nan.clone()),
            Event::Notice(_) => {}
        }
    }

    /// The marks know better, but a recording that was cut short has only the kernels that printed.
    fn note_kernel(&mut self, kernel: &str) {
        if self.last_kernels.first().is_none_or(|newest| newest != kernel) {
            self.last_kernels.retain(|other| other != kernel);
            self.last_kernels.insert(0, kernel.to_owned());
            self.last_kernels.truncate(MAX_LAST_KERNELS);
        }
    }

    /// The last frame of a saved copy.
    pub(crate) fn ending(&self) -> Ending {
        let mut left_out = self.left_out.clone();
        left_out.add_all(self.skipped.names());
        Ending {
            saved: self.saved || self.in_use,
            incomplete: self.incomplete,
            last_kernels: self.last_kernels.clone(),
            last_launch: self.last_launch,
            unwritten: self.unwritten,
            overwritten: self.overwritten,
            left_out: left_out.names().to_vec(),
        }
    }

    fn end_with(&mut self, ending: Ending) {
        self.saved = ending.saved;
        self.incomplete = ending.incomplete;
        self.last_kernels = ending.last_kernels;
        self.last_launch = ending.last_launch;
        self.unwritten = ending.unwritten;
        self.overwritten = ending.overwritten;
        self.left_out.add_all(&ending.left_out);
    }
}

//! Events as frames.

use super::details;
use super::frame::{ERROR_KINDS, Ending, Failure, Frame, LOSS_CAUSES, LoneMessage, Start, StoredTrail};
use super::layout::{Head, index_in};
use crate::model::batch::Batch;
use crate::model::error::{Error, ErrorExt};
use crate::model::event::Event;
use crate::model::message::{Message, MessageExt};
use crate::model::origin::Origin;
use crate::model::trail::{Text, Trail};
use gpulog_decode::Site;
use gpulog_protocol::record::Header;
use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

/// A frame of records ends once it has this many bytes. Damage then costs little, and so does a merge of many files.
const RECORDS_BYTES: usize = 32 << 10;

/// Makes the frames of one stream of events, and keeps them until they are taken.
#[derive(Debug)]
pub struct Encoder {
    /// The frames that have not been taken.
    pending: Vec<u8>,
    /// The trail that was last written.
    trail: Option<Arc<Trail>>,
    /// The cells of the next frame of records.
    records: Vec<u8>,
    /// The numbers of the sites that were written, by address. Each site is kept, so that no other takes its address.
    sites: HashMap<usize, (u32, Arc<Site>)>,
    /// Whether errors keep the path of their ring file.
    names_files: bool,
}

fn put_words(out: &mut Vec<u8>, words: &[u32]) {
    out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

fn put_frame(out: &mut Vec<u8>, frame: &Frame<'_>) {
    let payload = frame.to_payload();
    out.extend_from_slice(&Head::bytes_for(&payload));
    out.extend_from_slice(&payload);
}

/// The header of a message's record, as a recording holds it.
fn header(message: &Message) -> Header {
    Header { packed: false, time: message.nanoseconds(), ..message.head().header }
}

fn descriptor(site: Option<&Site>) -> &[u8] {
    site.map_or(&[], Site::descriptor)
}

fn lone_message(message: &Message) -> LoneMessage<'_> {
    let mut words = Vec::new();
    put_words(&mut words, message.words());
    LoneMessage {
        site: descriptor(message.site()),
        kernel: descriptor(message.context().kernel.as_deref()),
        header: Header { lanes: 1 << message.lane(), ..header(message) }.pack(),
        words,
    }
}

fn failure(error: &Error) -> Failure<'_> {
    let (details, mut threads) = (error.details(), Vec::new());
    for thread in &details.threads {
        put_words(&mut threads, [thread.block, thread.thread].as_flattened());
    }
    Failure {
        kind: index_in(&ERROR_KINDS, details.kind),
        text: if details.message.is_some() { "" } else { &details.text },
        other_texts: details.other_texts.iter().map(String::as_str).collect(),
        message: details.message.as_ref().map(lone_message),
        threads,
        count: details.count,
        exact: details.exact,
        driver_error: error.driver_error(),
        last_messages: details.last_messages.iter().map(lone_message).collect(),
        last_kernels: details.last_kernels.iter().map(String::as_str).collect(),
        is_sticky: Some(details.is_sticky),
        kept_file: None,
        printed: (!details.printed.is_empty()).then(|| details.printed.iter().map(lone_message).collect()),
    }
}

fn stored_trail<'a>(trail: &'a Trail) -> StoredTrail<'a> {
    let (mut texts, mut numbers) = (Vec::new(), HashMap::new());
    let mut number_of = |text: &'a str| {
        *numbers.entry(text).or_insert_with(|| {
            texts.push(text);
            Text(texts.len() as u32 - 1)
        })
    };
    let launches = (trail.launches.iter())
        .map(|launch| launch.with_texts(number_of(&launch.kernels.symbols), number_of(&launch.caller)))
        .collect();
    let details = (!trail.details.is_empty()).then(|| details::fitted(&trail.details));
    let xid = trail.xid.as_ref().map(|xid| Box::new(details::fitted_xid(xid)));
    let dumps_core = trail.dumps_core.then_some(true);
    StoredTrail { texts, launches, has_gaps: trail.has_gaps, basis: trail.basis, details, xid, dumps_core }
}

impl Encoder {
    /// Begins with the `Start` frame. `created` is in nanoseconds since 1970.
    pub fn new(origin: &Origin, created: u64) -> Encoder {
        let &Origin { ref program, ref host, pid, rank, device, ref device_name } = origin;
        let mut pending = Vec::new();
        put_frame(&mut pending, &Frame::Start(Start { created, program, host, pid, rank, device, device_name }));
        Encoder { pending, trail: None, records: Vec::new(), sites: HashMap::new(), names_files: false }
    }

    /// For frames that another part of this process reads. Their errors still say where the log is kept.
    pub fn within_process(origin: &Origin) -> Encoder {
        Encoder { names_files: true, ..Encoder::new(origin, 0) }
    }

    /// The size of the frames that have not been taken.
    pub fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    /// The frames that have not been taken.
    pub fn pending_frames(&self) -> &[u8] {
        &self.pending
    }

    /// Calls `take` with the frames since the last call.
    pub fn take_frames<R>(&mut self, take: impl FnOnce(&[u8]) -> R) -> R {
        let taken = take(&self.pending);
        self.pending.clear();
        taken
    }

    /// Adds the frames of a batch, which starts with a record's first message or is another event.
    pub fn write(&mut self, batch: &Batch) {
        match &batch.first {
            Event::Message(first) => self.write_messages(first.clone()),
            Event::Lost(lost) => {
                let place = lost.place.as_ref().map(|(file, line)| (file.as_str(), *line));
                let cause = index_in(&LOSS_CAUSES, lost.cause);
                put_frame(&mut self.pending, &Frame::Lost { cause, count: lost.count, exact: lost.exact, place });
            }
            Event::Error(error) => {
                self.set_trail(error.details().trail.as_ref());
                let path = error.kept_file().filter(|_| self.names_files);
                let kept_file = path.map(|path| path.as_os_str().as_bytes().into());
                put_frame(&mut self.pending, &Frame::Error(Failure { kept_file, ..failure(error) }));
            }
            Event::Notice(notice) => put_frame(&mut self.pending, &Frame::Notice(notice)),
            Event::Nan(nan) => put_frame(&mut self.pending, &Frame::Nan(details::fitted_nan(&nan.details).into())),
        }
    }

    /// Says how the launches stand from here on, unless that is said already.
    pub fn set_trail(&mut self, trail: Option<&Arc<Trail>>) {
        if trail.map(Arc::as_ptr) != self.trail.as_ref().map(Arc::as_ptr) {
            put_frame(&mut self.pending, &Frame::Trail(trail.map(|trail| stored_trail(trail))));
            self.trail = trail.cloned();
        }
    }

    pub(crate) fn set_starts(&mut self, starts: &BTreeMap<u64, u64>) {
        let words = starts.iter().flat_map(|(&launch, &time)| [launch, time]);
        let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        put_frame(&mut self.pending, &Frame::Starts(&bytes));
    }

    pub(crate) fn set_last_words(&mut self, frames: &[u8]) {
        put_frame(&mut self.pending, &Frame::LastWords(frames));
    }

    /// Adds a packed snapshot of the host's threads, unless it is empty.
    pub fn set_threads(&mut self, packed: &[u8]) {
        if !packed.is_empty() {
            put_frame(&mut self.pending, &Frame::Threads(packed));
        }
    }

    pub(super) fn end(&mut self, ending: Ending) {
        put_frame(&mut self.pending, &Frame::End(ending));
    }

    /// Writes `message` and the rest of its batch.
    fn write_messages(&mut self, mut message: Message) {
        // Consecutive records mostly share their context, whose numbers are then looked up once.
        let (mut known_context, mut numbers) = (None, [0; 3]);
        let mut has_more = true;
        while has_more {
            let (head, context) = (*message.head(), message.context());
            if known_context != Some(head.context) {
                known_context = Some(head.context);
                numbers = [self.site_number(context.site.as_ref()), self.site_number(context.kernel.as_ref()), 0];
            }
            put_words(&mut self.records, &numbers);
            put_words(&mut self.records, header(&message).pack().as_flattened());
            for _ in 0..head.header.lanes.count_ones() {
                put_words(&mut self.records, message.words());
                has_more = message.advance();
            }
            if !has_more || self.records.len() >= RECORDS_BYTES {
                put_frame(&mut self.pending, &Frame::Records(&self.records));
                self.records.clear();
            }
        }
    }

    /// Zero for an unknown site. A site that is new gets its frame.
    fn site_number(&mut self, site: Option<&Arc<Site>>) -> u32 {
        let Some(site) = site else { return 0 };
        let number = self.sites.len() as u32 + 1;
        let announce = || {
            put_frame(&mut self.pending, &Frame::Site { number, descriptor: site.descriptor() });
            (number, Arc::clone(site))
        };
        self.sites.entry(Arc::as_ptr(site).addr()).or_insert_with(announce).0
    }
}

//! Events as frames.

use super::frame::{self, CAUSES, Ending, Failure, Frame, KINDS, Single, Start, few, index_in};
use crate::model::batch::Batch;
use crate::model::error::{Error, ErrorExt};
use crate::model::event::Event;
use crate::model::message::{Message, MessageExt};
use crate::model::origin::Origin;
use crate::model::trail::Trail;
use gpulog_decode::Site;
use gpulog_protocol::record::Header;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// A frame of records ends once it has this many bytes. Damage then costs little, and so does a merge of many files.
const RECORDS_BYTES: usize = 32 << 10;

/// It keeps its frames until they are taken.
#[derive(Debug)]
pub struct Encoder {
    pending: Pending,
    /// The one that was last written.
    trail: Option<Arc<Trail>>,
    records: Vec<u8>,
    /// The sites that were written, by address. Each is kept, so that no other takes its address.
    sites: HashMap<usize, (u32, Arc<Site>)>,
}

fn put(out: &mut Vec<u8>, words: &[u32]) {
    out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

/// What is not written yet.
#[derive(Debug)]
struct Pending {
    version: u32,
    bytes: Vec<u8>,
}

impl Pending {
    fn append(&mut self, frame: &Frame<'_>) {
        // Neither a `Vec` nor these types can fail.
        let payload = postcard::to_stdvec(frame).unwrap_or_default();
        self.bytes.extend_from_slice(&frame::head(self.version, &payload));
        self.bytes.extend_from_slice(&payload);
    }
}

/// The header of a message's record, as a recording holds it.
fn header(message: &Message) -> Header {
    Header { packed: false, time: message.nanoseconds(), ..message.head().header }
}

fn single(message: &Message) -> Single<'_> {
    let header = Header { lanes: 1 << message.lane(), ..header(message) };
    let [site, kernel] = [&message.context().site, &message.context().kernel]
        .map(|site| site.as_deref().map_or(&[][..], Site::descriptor));
    let mut words = Vec::new();
    put(&mut words, message.words());
    Single { site, kernel, header: header.pack(), words }
}

/// `other_texts` are the error's, each with a zero behind it.
fn failure<'a>(error: &'a Error, other_texts: &'a str) -> Failure<'a> {
    let (details, mut threads) = (error.details(), Vec::new());
    details.threads.iter().for_each(|at| put(&mut threads, [at.block, at.thread].as_flattened()));
    Failure {
        kind: index_in(&KINDS, details.kind),
        text: if details.message.is_some() { other_texts } else { &details.text },
        message: details.message.as_ref().map(single),
        threads,
        count: details.count,
        exact: details.exact,
        driver_error: error.driver_error(),
        last_messages: few(details.last_messages.iter().map(single)),
        last_kernels: few(details.last_kernels.iter().map(String::as_str)),
    }
}

impl Encoder {
    /// Begins with the `Start` frame. `created` is in nanoseconds since 1970.
    pub fn new(origin: &Origin, created: u64, version: u32) -> Encoder {
        let mut pending = Pending { version, bytes: Vec::new() };
        let &Origin { ref program, ref host, pid, rank, device, ref device_name } = origin;
        let start = Start { wire: frame::RECORD_LAYOUT, created, program, host, pid, rank, device, device_name };
        pending.append(&Frame::Start(start));
        Encoder { pending, trail: None, records: Vec::new(), sites: HashMap::new() }
    }

    /// The size of the frames that have not been taken.
    pub fn pending_bytes(&self) -> usize {
        self.pending.bytes.len()
    }

    /// The frames that have not been taken.
    pub fn pending_frames(&self) -> &[u8] {
        &self.pending.bytes
    }

    /// Calls `take` with the frames since the last call.
    pub fn take_frames<R>(&mut self, take: impl FnOnce(&[u8]) -> R) -> R {
        let taken = take(&self.pending.bytes);
        self.pending.bytes.clear();
        taken
    }

    /// `batch` starts with a record's first message.
    pub fn write(&mut self, batch: &Batch) {
        match &batch.first {
            Event::Message(first) => self.messages(first.clone()),
            Event::Lost(lost) => {
                let place = lost.place.as_ref().map(|(file, line)| (file.as_str(), *line));
                let cause = index_in(&CAUSES, lost.cause);
                self.pending.append(&Frame::Lost { cause, count: lost.count, exact: lost.exact, place });
            }
            Event::Error(error) => {
                self.set_trail(error.details().trail.as_ref());
                let other_texts: String = error.details().other_texts.iter().flat_map(|text| [text, "\0"]).collect();
                self.pending.append(&Frame::Error(Box::new(failure(error, &other_texts))));
            }
            Event::Notice(notice) => self.pending.append(&Frame::Notice(notice)),
        }
    }

    /// Says how the launches stand from here on, unless that is said already.
    pub fn set_trail(&mut self, trail: Option<&Arc<Trail>>) {
        if trail.map(Arc::as_ptr) != self.trail.as_ref().map(Arc::as_ptr) {
            let mut texts = String::new();
            self.pending.append(&Frame::Trail(trail.map(|trail| super::trail::encode(trail, &mut texts))));
            self.trail = trail.cloned();
        }
    }

    pub(crate) fn set_starts(&mut self, starts: &BTreeMap<u64, u64>) {
        let bytes: Vec<u8> =
            starts.iter().flat_map(|(launch, time)| [launch, time]).flat_map(|word| word.to_le_bytes()).collect();
        self.pending.append(&Frame::Starts(&bytes));
    }

    pub(crate) fn set_last_words(&mut self, frames: &[u8]) {
        self.pending.append(&Frame::LastWords(frames));
    }

    fn messages(&mut self, mut message: Message) {
        let (mut more, mut last) = (true, (u32::MAX, [0; 2]));
        while more {
            let (head, context) = (*message.head(), message.context());
            if last.0 != head.context {
                last = (head.context, [self.number(context.site.as_ref()), self.number(context.kernel.as_ref())]);
            }
            put(&mut self.records, &[last.1[0], last.1[1], 0]);
            put(&mut self.records, header(&message).pack().as_flattened());
            for _ in 0..head.header.lanes.count_ones() {
                put(&mut self.records, message.words());
                more = message.advance();
            }
            if !more || self.records.len() >= RECORDS_BYTES {
                self.pending.append(&Frame::Records(&self.records));
                self.records.clear();
            }
        }
    }

    fn number(&mut self, site: Option<&Arc<Site>>) -> u32 {
        let (Some(site), number) = (site, self.sites.len() as u32 + 1) else { return 0 };
        let announce = || {
            self.pending.append(&Frame::Site { number, descriptor: site.descriptor() });
            (number, Arc::clone(site))
        };
        self.sites.entry(Arc::as_ptr(site).addr()).or_insert_with(announce).0
    }

    pub(crate) fn end(&mut self, ending: Ending) {
        self.pending.append(&Frame::End(ending));
    }
}

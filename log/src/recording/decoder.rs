//! Frames as events. No byte of a frame is trusted.

use super::frame::{Damaged, ERROR_KINDS, Ending, Failure, Frame, LOSS_CAUSES, LoneMessage, Start, StoredTrail};
use super::layout::{Head, words};
use super::snapshot;
use crate::legacy;
use crate::model::error::{Error, ErrorExt, Thread};
use crate::model::event::{Event, Lost, LostExt};
use crate::model::message::{Message, MessageExt};
use crate::model::nan::{FirstNan, FirstNanExt};
use crate::model::origin::Origin;
use crate::model::records::{Context, Records};
use crate::model::skipped::Skipped;
use crate::model::trail::{Kernels, Trail};
use crate::render::wording::escaped;
use gpulog_decode::Site;
use gpulog_protocol::file::{LAST_WORDS_BYTES, MAX_MARKS, MAX_SITE_BYTES};
use gpulog_protocol::record::{Header, MAX_RECORD_CELLS};
use gpulog_protocol::trail;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

/// The most bytes of a frame of records.
const MAX_RECORDS_BYTES: usize = 256 << 10;
/// The most threads that an error lists.
const MAX_THREADS: usize = 2_048;
/// Texts are cut at these sizes. In a trail, what was not UTF-8 in a damaged ring has grown threefold.
const MAX_TEXT: usize = 64 << 10;
const MAX_ORIGIN_TEXT: usize = 1_024;
const MAX_TRAIL_TEXT: usize = 3 * trail::MAX_TEXT as usize;
/// The latest contexts of a batch that are searched before a new one is added.
const CONTEXTS_SEARCHED: usize = 8;

/// Turns the frames of one stream into events. It remembers what earlier frames have said, such as their sites.
#[derive(Debug, Default)]
pub struct Decoder {
    pub(crate) origin: Arc<Origin>,
    /// From the `Start` frame, in nanoseconds since 1970.
    pub(crate) created: Option<u64>,
    sites: HashMap<u32, Arc<Site>>,
    /// The size of their descriptors.
    site_bytes: u64,
    /// What the latest frame of each kind has said.
    pub(crate) trail: Option<Arc<Trail>>,
    pub(crate) starts: BTreeMap<u64, u64>,
    pub(crate) last_words: Vec<u8>,
    pub(crate) threads: Vec<u8>,
    pub(crate) ending: Option<Ending>,
    /// What it has met that a newer gpulog wrote.
    pub skipped: Skipped,
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

fn owned(text: &str) -> String {
    cut(text, MAX_TEXT).to_owned()
}

fn trail(stored: &StoredTrail<'_>) -> Option<Trail> {
    let texts = stored.texts.iter().map(|text| cut(text, MAX_TRAIL_TEXT));
    let (kernels, callers): (Vec<_>, Vec<Arc<str>>) = texts.map(|text| (Kernels::new(text), text.into())).unzip();
    let mut launches = Vec::with_capacity(stored.launches.len());
    for launch in &stored.launches {
        let (kernels, caller) = (kernels.get(launch.kernels.0 as usize)?, callers.get(launch.caller.0 as usize)?);
        launches.push(launch.with_texts(Arc::clone(kernels), Arc::clone(caller)));
    }
    let (details, xid) = (stored.details.clone().unwrap_or_default(), stored.xid.as_deref().cloned());
    let dumps_core = stored.dumps_core.unwrap_or(false);
    Some(Trail { launches, has_gaps: stored.has_gaps, basis: stored.basis, details, xid, dumps_core })
}

impl Decoder {
    /// Appends the events of whole frames in memory, which follow those of the last call.
    ///
    /// # Errors
    /// A frame is cut, damaged or of a later version. The events before it are appended.
    pub fn decode_all(&mut self, mut frames: &[u8], events: &mut Vec<Event>) -> Result<(), Damaged> {
        while !frames.is_empty() {
            let (head, rest) = frames.split_first_chunk().ok_or(Damaged)?;
            let head = Head::parse(head).ok_or(Damaged)?;
            let (payload, rest) = rest.split_at_checked(head.length).ok_or(Damaged)?;
            events.extend(self.decode(head.version, payload)?);
            frames = rest;
        }
        Ok(())
    }

    /// The event of one frame, if it holds one. For messages, that is the first of a batch.
    pub(super) fn decode(&mut self, version: u32, payload: &[u8]) -> Result<Option<Event>, Damaged> {
        let frame = if version <= legacy::LAST_VERSION {
            legacy::frame(payload).ok_or(Damaged)?
        } else {
            let Some(frame) = Frame::from_payload(payload, &mut self.skipped)? else { return Ok(None) };
            frame
        };
        match frame {
            Frame::Records(cells) => return Ok(Some(Event::Message(self.records(cells).ok_or(Damaged)?))),
            Frame::Error(failure) => return Ok(Some(Event::Error(self.error(&failure).ok_or(Damaged)?))),
            Frame::Notice(notice) => return Ok(Some(Event::Notice(owned(notice)))),
            Frame::Nan(details) => return Ok(Some(Event::Nan(FirstNan::of(*details, &self.origin)))),
            Frame::Lost { cause, count, exact, place } => {
                let cause = *LOSS_CAUSES.get(usize::from(cause)).ok_or(Damaged)?;
                let place = place.map(|(file, line)| (owned(file), line));
                return Ok(Some(Event::Lost(Lost { exact, place, ..Lost::exactly(count, cause, &self.origin) })));
            }
            Frame::Start(start) => self.start(&start),
            Frame::Site { number, descriptor } => self.add_site(number, descriptor)?,
            Frame::Trail(None) => self.trail = None,
            Frame::Trail(Some(stored)) => self.trail = Some(Arc::new(trail(&stored).ok_or(Damaged)?)),
            Frame::Starts(bytes) => {
                let pairs = bytes.as_chunks::<8>().0.as_chunks::<2>().0.iter().take(MAX_MARKS as usize);
                self.starts = pairs.map(|pair| pair.map(u64::from_le_bytes).into()).collect();
            }
            Frame::LastWords(frames) if frames.len() as u64 > LAST_WORDS_BYTES => return Err(Damaged),
            Frame::LastWords(frames) => self.last_words = frames.to_vec(),
            Frame::Threads(packed) if packed.len() > snapshot::MAX_BYTES => return Err(Damaged),
            Frame::Threads(packed) => self.threads = packed.to_vec(),
            Frame::End(ending) => self.ending = Some(ending),
        }
        Ok(None)
    }

    /// A stream in memory may start again, and then numbers its sites anew.
    fn start(&mut self, start: &Start<'_>) {
        let [program, host, device_name] =
            [start.program, start.host, start.device_name].map(|text| cut(text, MAX_ORIGIN_TEXT).to_owned());
        let origin = Origin { program, host, pid: start.pid, rank: start.rank, device: start.device, device_name };
        let skipped = std::mem::take(&mut self.skipped);
        *self = Decoder { origin: Arc::new(origin), created: Some(start.created), skipped, ..Decoder::default() };
    }

    fn add_site(&mut self, number: u32, descriptor: &[u8]) -> Result<(), Damaged> {
        // A ring's table holds no more.
        if self.site_bytes + descriptor.len() as u64 > MAX_SITE_BYTES {
            return Err(Damaged);
        }
        self.site_bytes += descriptor.len() as u64;
        if let Some(site) = self.parse_site(descriptor) {
            self.sites.insert(number, site);
        }
        Ok(())
    }

    fn parse_site(&mut self, descriptor: &[u8]) -> Option<Arc<Site>> {
        let site = Site::parse(descriptor).ok();
        if site.is_none() && !descriptor.is_empty() {
            self.skipped.add_site();
        }
        site.map(Arc::new)
    }

    fn records(&self, bytes: &[u8]) -> Option<Message> {
        let (mut cells, rest) = bytes.as_chunks::<12>();
        if bytes.len() > MAX_RECORDS_BYTES || !rest.is_empty() {
            return None;
        }
        let mut records = Records::new(Arc::clone(&self.origin));
        records.cells.reserve(cells.len());
        // For each of the batch's contexts, the cell with its sites' numbers.
        let mut contexts: Vec<&[u8; 12]> = Vec::new();
        while !cells.is_empty() {
            let ([numbers, header @ ..], rest) = cells.split_first_chunk::<4>()?;
            let header = Header::unpack(header.map(|cell| words(&cell)))?;
            let (messages, rest) = rest.split_at_checked((header.lanes.count_ones() * header.lane_cells) as usize)?;
            let from_last = contexts.iter().rev().take(CONTEXTS_SEARCHED).position(|other| *other == numbers);
            if from_last.is_none() {
                let [site, kernel] = words(numbers).map(|number| self.sites.get(&number).cloned());
                records.contexts.push(Context { site, kernel });
                contexts.push(numbers);
            }
            records.cells.extend(messages.iter().map(|cell| words::<3>(cell)));
            records.push(header, contexts.len() - 1 - from_last.unwrap_or(0), 0);
            cells = rest;
        }
        (records.messages != 0).then(|| Message::first_of(Arc::new(records), 0))
    }

    fn lone_message(&mut self, lone: &LoneMessage<'_>) -> Option<Message> {
        let header = Header::unpack(lone.header)?;
        let words: Vec<u32> = lone.words.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        if header.lanes.count_ones() != 1 || words.len() > MAX_RECORD_CELLS as usize * 3 {
            return None;
        }
        let context = Context { site: self.parse_site(lone.site), kernel: self.parse_site(lone.kernel) };
        Some(Records::new(Arc::clone(&self.origin)).into_single(context, header, &words))
    }

    fn error(&mut self, failure: &Failure<'_>) -> Option<Error> {
        let thread = |bytes: &[u8; 24]| Thread { block: words(bytes), thread: words(&bytes[12..]) };
        let threads = failure.threads.as_chunks().0.iter().take(MAX_THREADS).map(thread);
        let mut error = match &failure.message {
            Some(message) => Error::failure(self.lone_message(message)?, threads.collect(), 0),
            // Such a text is gpulog's own, and is shown as it stands.
            None => Error::new(*ERROR_KINDS.get(usize::from(failure.kind))?, escaped(cut(failure.text, MAX_TEXT))),
        };
        let details = error.details_mut();
        details.other_texts = failure.other_texts.iter().copied().map(owned).collect();
        (details.count, details.exact) = (failure.count, failure.exact);
        details.driver_error = failure.driver_error.map(owned);
        details.last_messages = failure.last_messages.iter().filter_map(|last| self.lone_message(last)).collect();
        details.last_kernels = failure.last_kernels.iter().copied().map(owned).collect();
        let has_stopped_a_gpu =
            self.origin.device.is_some() && (failure.driver_error.is_some() || self.trail.is_some());
        details.is_sticky = failure.is_sticky.unwrap_or(has_stopped_a_gpu);
        details.kept_file = failure.kept_file.map(|path| OsStr::from_bytes(path).into());
        details.origin = Some(Arc::clone(&self.origin));
        error.set_printed(failure.printed.iter().flatten().filter_map(|printed| self.lone_message(printed)).collect());
        error.set_trail(self.trail.clone());
        Some(error)
    }
}

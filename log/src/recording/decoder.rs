//! Frames as events. What is damaged or missing becomes a loss, and reading goes on at the next good frame.

use super::frame::{self, CAUSES, Ending, Failure, Frame, HEAD_BYTES, KINDS, STATES, Single, Start, words};
use super::input::{cut_in_header, other_version, read_at};
use crate::model::error::{Error, ErrorExt, Thread};
use crate::model::event::{Event, LossCause, Lost, LostExt};
use crate::model::message::{Message, MessageExt};
use crate::model::origin::Origin;
use crate::model::records::{Context, Records};
use crate::model::state::State;
use crate::model::trail::Trail;
use crate::render::wording::escaped;
use gpulog_decode::Site;
use gpulog_protocol::capture::MAX_ASSERTION_TEXTS;
use gpulog_protocol::file::{LAST_WORDS_BYTES, MAX_MARKS, MAX_SITE_BYTES};
use gpulog_protocol::record::{Header, MAX_RECORD_CELLS};
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// The bytes that are read at once, unless a frame needs more.
const CHUNK: usize = 64 << 10;
/// The most bytes of a frame of records, of the threads of an error, and of a text.
const MAX_RECORDS: usize = 256 << 10;
const MAX_THREADS: usize = 2_048 * 24;
const MAX_TEXT: usize = 64 << 10;

/// The frames of the first `length` bytes of a file.
#[derive(Debug)]
struct Frames {
    file: Arc<File>,
    length: u64,
    at: u64,
    buffer: Vec<u8>,
    buffer_at: u64,
}

enum Next {
    /// Where it is in the buffer.
    Payload(Range<usize>),
    Damage,
    /// The file ends within a frame.
    Cut,
    End,
}

impl Frames {
    fn new(file: Arc<File>, length: u64) -> Frames {
        Frames { file, length, at: frame::FRAMES_AT, buffer: Vec::new(), buffer_at: frame::FRAMES_AT }
    }

    /// Where in the buffer the next `count` bytes are, if the file has that many.
    fn peek(&mut self, count: usize) -> io::Result<Option<Range<usize>>> {
        if self.at + count as u64 > self.buffer_at + self.buffer.len() as u64 {
            self.buffer.resize((self.length.saturating_sub(self.at) as usize).min(count.max(CHUNK)), 0);
            let filled = read_at(&self.file, self.at, &mut self.buffer)?;
            self.buffer.truncate(filled);
            self.buffer_at = self.at;
        }
        let start = (self.at - self.buffer_at) as usize;
        Ok(Some(start..start + count).filter(|range| range.end <= self.buffer.len()))
    }

    fn next(&mut self) -> io::Result<Next> {
        if self.at >= self.length {
            return Ok(Next::End);
        }
        let Some(head) = self.peek(HEAD_BYTES)? else { return Ok(self.cut()) };
        let Some((length, crc)) = self.buffer[head].first_chunk().and_then(frame::parse_head) else {
            self.at += 1;
            return Ok(Next::Damage);
        };
        self.at += HEAD_BYTES as u64;
        let Some(payload) = self.peek(length)? else { return Ok(self.cut()) };
        self.at += length as u64;
        Ok(if crc32fast::hash(&self.buffer[payload.clone()]) == crc { Next::Payload(payload) } else { Next::Damage })
    }

    fn cut(&mut self) -> Next {
        self.at = self.length;
        Next::Cut
    }
}

#[derive(Debug)]
pub(crate) struct Decoder {
    frames: Frames,
    meaning: Meaning,
    /// Whether the last thing passed was damage, so that a run of it counts once.
    in_damage: bool,
    cut: bool,
}

/// What it takes to understand a frame.
#[derive(Debug)]
pub struct Meaning {
    origin: Arc<Origin>,
    sites: HashMap<u32, Arc<Site>>,
    /// The descriptor bytes that may still come. A ring's table holds no more.
    room: u64,
    ending: Option<Ending>,
    trail: Option<Arc<Trail>>,
    starts: BTreeMap<u64, u64>,
    last_words: Vec<u8>,
}

impl Decoder {
    pub(crate) fn new(file: Arc<File>, length: u64, origin: Arc<Origin>) -> Decoder {
        Decoder { frames: Frames::new(file, length), meaning: Meaning::new(origin), in_damage: false, cut: false }
    }

    /// The bytes that it has read.
    pub(crate) fn offset(&self) -> u64 {
        self.frames.at
    }

    /// Whether the file has ended within a frame.
    pub(crate) fn was_cut(&self) -> bool {
        self.cut
    }

    /// The last frame, once that is read.
    pub(crate) fn take_ending(&mut self) -> Option<Ending> {
        self.meaning.ending.take()
    }

    /// The launches, as the last frame of them has it.
    pub(crate) fn take_trail(&mut self) -> Option<Arc<Trail>> {
        self.meaning.trail.take()
    }

    /// When each marked launch last started, if the recording says.
    pub(crate) fn take_starts(&mut self) -> BTreeMap<u64, u64> {
        std::mem::take(&mut self.meaning.starts)
    }

    /// The frames with the last words of silent warps, if the recording has any.
    pub(crate) fn take_last_words(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.meaning.last_words)
    }

    /// For messages, the first of a batch.
    pub(crate) fn next(&mut self) -> io::Result<Option<Event>> {
        loop {
            let understood = match self.frames.next()? {
                Next::Payload(payload) => {
                    postcard::from_bytes(&self.frames.buffer[payload]).ok().and_then(|frame| self.meaning.decode(frame))
                }
                Next::Damage => None,
                Next::Cut => {
                    self.cut = true;
                    None
                }
                Next::End => return Ok(None),
            };
            match (std::mem::replace(&mut self.in_damage, understood.is_none()), understood) {
                (_, Some(Some(event))) => return Ok(Some(event)),
                (false, None) => {
                    return Ok(Some(Event::Lost(Lost::at_least(1, LossCause::Incomplete, &self.meaning.origin))));
                }
                _ => {}
            }
        }
    }
}

/// What a recording says before its events.
#[derive(Debug)]
pub(crate) struct Opening {
    pub(crate) origin: Arc<Origin>,
    pub(crate) created: u64,
    pub(crate) stage: Stage,
    /// The file's bytes, as of after the stage was read.
    pub(crate) length: u64,
}

/// The first `length` bytes of a recording, less a last frame that they cut. For one that is still being written.
pub(crate) fn whole_length(file: &Arc<File>, length: u64) -> io::Result<u64> {
    let mut frames = Frames::new(Arc::clone(file), length);
    loop {
        let start = frames.at;
        if matches!(frames.next()?, Next::Cut | Next::End) {
            return Ok(start);
        }
    }
}

/// How far a recording's writer has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Open,
    OpenAfterFault,
    Ended(State),
}

pub(crate) fn read_opening(file: &Arc<File>) -> io::Result<Opening> {
    let mut bytes = [0; frame::FRAMES_AT as usize + 4];
    if read_at(file, 0, &mut bytes)? < bytes.len() {
        return Err(cut_in_header());
    }
    let ([_, _, state, _, version], length) = (words(&bytes), file.metadata()?.len());
    if !frame::is_known(version) {
        return Err(other_version("recording", version.into(), frame::VERSION));
    }
    let stage = match state {
        0 => Stage::Open,
        frame::OPEN_AND_FAULTED => Stage::OpenAfterFault,
        ended => Stage::Ended(STATES.get(ended as usize - 1).copied().unwrap_or(State::Unknown)),
    };
    let mut frames = Frames::new(Arc::clone(file), length);
    let start = match frames.next()? {
        Next::Payload(payload) => postcard::from_bytes(&frames.buffer[payload]).ok(),
        Next::Cut | Next::End => return Err(cut_in_header()),
        Next::Damage => None,
    };
    let Some(Frame::Start(start)) = start else {
        return Err(io::Error::other("the header is damaged: its frame fails its CRC, or passes the limit of 8 MiB"));
    };
    if start.wire != frame::RECORD_LAYOUT {
        return Err(other_version("recording's wire", start.wire.into(), frame::RECORD_LAYOUT));
    }
    Ok(Opening { origin: origin_of(&start), created: start.created, stage, length })
}

fn origin_of(start: &Start<'_>) -> Arc<Origin> {
    let [program, host, device_name] =
        [start.program, start.host, start.device_name].map(|text| text[..text.floor_char_boundary(1_024)].to_owned());
    let origin = Origin { program, host, pid: start.pid, rank: start.rank, device: start.device, device_name };
    Arc::new(origin)
}

fn text(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT)].to_owned()
}

impl Meaning {
    /// For frames of this origin, of which none has been read.
    pub fn new(origin: Arc<Origin>) -> Meaning {
        Meaning {
            origin,
            sites: HashMap::new(),
            room: MAX_SITE_BYTES,
            ending: None,
            trail: None,
            starts: BTreeMap::new(),
            last_words: Vec::new(),
        }
    }

    /// Appends the events of whole frames that follow the last in memory. `None` if one is not of a known version.
    pub fn decode_all(&mut self, mut frames: &[u8], events: &mut Vec<Event>) -> Option<()> {
        while let Some((head, rest)) = frames.split_first_chunk() {
            let payload;
            (payload, frames) = rest.split_at_checked(frame::parse_head(head)?.0)?;
            match postcard::from_bytes(payload).ok()? {
                Frame::Start(start) => *self = Meaning::new(origin_of(&start)),
                frame => events.extend(self.decode(frame)?),
            }
        }
        Some(())
    }

    /// `None` for a frame that no recorder writes.
    fn decode(&mut self, frame: Frame<'_>) -> Option<Option<Event>> {
        Some(match frame {
            Frame::Start(_) => None,
            Frame::Site { number, descriptor } => {
                self.room = self.room.checked_sub(descriptor.len() as u64)?;
                self.sites.insert(number, Arc::new(Site::parse(descriptor).ok()?));
                None
            }
            Frame::Records(bytes) => Some(Event::Message(self.records(bytes)?)),
            Frame::Lost { cause, count, exact, place } => {
                let lost = Lost::exactly(count, *CAUSES.get(usize::from(cause))?, &self.origin);
                Some(Event::Lost(Lost { exact, place: place.map(|(file, line)| (text(file), line)), ..lost }))
            }
            Frame::Error(failure) => Some(Event::Error(self.error(&failure)?)),
            Frame::Notice(notice) => Some(Event::Notice(text(notice))),
            Frame::End(ending) => {
                self.ending = Some(ending);
                None
            }
            Frame::Starts(bytes) => {
                let pairs = bytes.as_chunks::<8>().0.as_chunks::<2>().0.iter().take(MAX_MARKS as usize);
                self.starts = pairs.map(|pair| pair.map(u64::from_le_bytes).into()).collect();
                None
            }
            Frame::LastWords(frames) => {
                self.last_words = (frames.len() as u64 <= LAST_WORDS_BYTES).then(|| frames.to_vec())?;
                None
            }
            Frame::Trail(None) => {
                self.trail = None;
                None
            }
            Frame::Trail(Some(launches)) => {
                self.trail = Some(Arc::new(super::trail::decode(&launches)?));
                None
            }
        })
    }

    fn records(&self, bytes: &[u8]) -> Option<Message> {
        let (mut cells, []) = (bytes.len() <= MAX_RECORDS).then_some(bytes)?.as_chunks::<12>() else { return None };
        let (mut records, mut keys) = (Records::new(Arc::clone(&self.origin)), Vec::new());
        records.cells.reserve(cells.len());
        while !cells.is_empty() {
            let ([key, head @ ..], rest) = cells.split_first_chunk::<4>()?;
            let header = Header::unpack(head.map(|cell| words(&cell)))?;
            let data;
            (data, cells) = rest.split_at_checked((header.lanes.count_ones() * header.lane_cells) as usize)?;
            let known = keys.iter().rev().take(8).position(|other| other == key);
            if known.is_none() {
                let [site, kernel] = words(key).map(|number| self.sites.get(&number).cloned());
                records.contexts.push(Context { site, kernel });
                keys.push(*key);
            }
            records.cells.extend(data.iter().map(|cell| words::<3>(cell)));
            records.push(header, keys.len() - 1 - known.unwrap_or(0), 0);
        }
        (records.messages != 0).then(|| Message::first_of(Arc::new(records), 0))
    }

    fn single(&self, single: &Single<'_>) -> Option<Message> {
        let header = Header::unpack(single.header).filter(|header| header.lanes.is_power_of_two())?;
        let [site, kernel] = [single.site, single.kernel].map(|bytes| Site::parse(bytes).ok().map(Arc::new));
        let words: Vec<u32> = single.words.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        (words.len() <= MAX_RECORD_CELLS as usize * 3)
            .then(|| Records::new(Arc::clone(&self.origin)).into_single(Context { site, kernel }, header, &words))
    }

    fn error(&self, failure: &Failure<'_>) -> Option<Error> {
        let thread = |bytes: &[u8; 24]| Thread { block: words(bytes), thread: words(&bytes[12..]) };
        let threads = failure.threads.get(..MAX_THREADS).unwrap_or(&failure.threads).as_chunks().0.iter().map(thread);
        let mut error = match &failure.message {
            Some(message) => Error::failure(self.single(message)?, threads.collect(), 0),
            // Such a text is gpulog's own, and is shown as it stands.
            None => Error::new(*KINDS.get(usize::from(failure.kind))?, escaped(&text(failure.text))),
        };
        let details = error.details_mut();
        if failure.message.is_some() {
            details.other_texts =
                failure.text.split_terminator('\0').take(MAX_ASSERTION_TEXTS as usize).map(text).collect();
        }
        (details.count, details.exact) = (failure.count, failure.exact);
        details.driver_error = failure.driver_error.map(text);
        details.last_messages = failure.last_messages.iter().flatten().filter_map(|last| self.single(last)).collect();
        details.last_kernels = failure.last_kernels.into_iter().flatten().map(text).collect();
        details.origin = Some(Arc::clone(&self.origin));
        error.set_trail(self.trail.clone());
        Some(error)
    }
}

//! Reading a recording's file. What is damaged or missing becomes a loss, and reading goes on at the next good frame.

use super::decoder::Decoder;
use super::frame::Damaged;
use super::layout::{FRAMES_AT, HEAD_BYTES, Head, Stage, VERSION, words};
use crate::input::{check_version, cut_in_header, read_at};
use crate::model::event::{Event, LossCause, Lost, LostExt};
use crate::model::origin::Origin;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// The bytes that are read at once, unless a frame needs more.
const CHUNK: usize = 64 << 10;

/// The frames of the first `length` bytes of a file.
#[derive(Debug)]
struct Frames {
    file: Arc<File>,
    length: u64,
    /// The offset of the next frame.
    at: u64,
    buffer: Vec<u8>,
    buffer_at: u64,
}

enum Next<'a> {
    Frame {
        version: u32,
        payload: &'a [u8],
    },
    Damage,
    /// The file ends within a frame.
    Cut,
    End,
}

impl Frames {
    fn new(file: Arc<File>, length: u64) -> Frames {
        Frames { file, length, at: FRAMES_AT, buffer: Vec::new(), buffer_at: FRAMES_AT }
    }

    /// Where in the buffer the next `count` bytes are, if the file has that many.
    fn peek(&mut self, count: usize) -> io::Result<Option<Range<usize>>> {
        if self.at + count as u64 > self.buffer_at + self.buffer.len() as u64 {
            let left = self.length.saturating_sub(self.at) as usize;
            self.buffer.resize(count.max(CHUNK).min(left), 0);
            let filled = read_at(&self.file, self.at, &mut self.buffer)?;
            self.buffer.truncate(filled);
            self.buffer_at = self.at;
        }
        let start = (self.at - self.buffer_at) as usize;
        Ok((start + count <= self.buffer.len()).then_some(start..start + count))
    }

    fn next(&mut self) -> io::Result<Next<'_>> {
        if self.at >= self.length {
            return Ok(Next::End);
        }
        let Some(head) = self.peek(HEAD_BYTES)? else { return Ok(self.cut()) };
        let Some(head) = self.buffer[head].first_chunk().and_then(Head::parse) else {
            // Its length can't be trusted, so the next head may start at any byte.
            self.at += 1;
            return Ok(Next::Damage);
        };
        self.at += HEAD_BYTES as u64;
        let Some(payload) = self.peek(head.length)? else { return Ok(self.cut()) };
        self.at += head.length as u64;
        let payload = &self.buffer[payload];
        Ok(if crc32fast::hash(payload) == head.crc {
            Next::Frame { version: head.version, payload }
        } else {
            Next::Damage
        })
    }

    fn cut(&mut self) -> Next<'_> {
        self.at = self.length;
        Next::Cut
    }
}

/// The events of a recording.
#[derive(Debug)]
pub(crate) struct Reader {
    frames: Frames,
    /// It has what the frames so far have said beside their events.
    pub(crate) decoder: Decoder,
    /// Whether the last thing passed was damage, so that a run of damage counts once.
    in_damage: bool,
    /// Whether the file has ended within a frame.
    pub(crate) was_cut: bool,
}

impl Reader {
    /// Reads the first `length` bytes of a file whose [`Opening`] is good.
    pub(crate) fn new(file: Arc<File>, length: u64) -> Reader {
        Reader { frames: Frames::new(file, length), decoder: Decoder::default(), in_damage: false, was_cut: false }
    }

    /// The bytes that it has read.
    pub(crate) fn offset(&self) -> u64 {
        self.frames.at
    }

    /// For messages, the first of a batch.
    pub(crate) fn next(&mut self) -> io::Result<Option<Event>> {
        loop {
            let decoded = match self.frames.next()? {
                Next::Frame { version, payload } => self.decoder.decode(version, payload),
                Next::Damage => Err(Damaged),
                Next::Cut => {
                    self.was_cut = true;
                    Err(Damaged)
                }
                Next::End => return Ok(None),
            };
            let was_in_damage = std::mem::replace(&mut self.in_damage, decoded.is_err());
            match decoded {
                Ok(Some(event)) => return Ok(Some(event)),
                Err(Damaged) if !was_in_damage => {
                    return Ok(Some(Event::Lost(Lost::at_least(1, LossCause::Incomplete, &self.decoder.origin))));
                }
                Ok(None) | Err(Damaged) => {}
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

impl Opening {
    pub(crate) fn read(file: &Arc<File>) -> io::Result<Opening> {
        let mut bytes = [0; FRAMES_AT as usize + 4];
        if read_at(file, 0, &mut bytes)? < bytes.len() {
            return Err(cut_in_header());
        }
        // Two words of magic, two of the stage, and the first of the first frame's head.
        let [_, _, stage, _, version] = words(&bytes);
        check_version("recording", version.into(), VERSION)?;
        let length = file.metadata()?.len();
        let mut decoder = Decoder::default();
        match Frames::new(Arc::clone(file), length).next()? {
            // Anything but a good `Start` leaves `created` unset.
            Next::Frame { version, payload } => drop(decoder.decode(version, payload)),
            Next::Damage => {}
            Next::Cut | Next::End => return Err(cut_in_header()),
        }
        let Some(created) = decoder.created else {
            return Err(io::Error::other(
                "the header is damaged: its frame fails its CRC, or exceeds the limit of 8 MiB",
            ));
        };
        Ok(Opening { origin: decoder.origin, created, stage: Stage::from_word(stage), length })
    }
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

//! A ring file's bytes. They are copied, never mapped: a mapped file that is cut would kill its reader with `SIGBUS`.

use crate::input::read_at;
use crate::ring::region::{Memory, Region, Word};
use gpulog_protocol::record::{CELL_BYTES, MAX_RECORD_CELLS};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

/// The bytes that are read at once.
const CHUNK: u64 = 16 << 10;

#[derive(Clone, Debug)]
pub(super) enum Source {
    File(Arc<File>),
    Memory(Region),
}

/// Whether anything writes to a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    AtRest,
    Changing,
}

impl Source {
    pub(super) fn length(&self) -> io::Result<u64> {
        match self {
            Source::File(file) => Ok(file.metadata()?.len()),
            Source::Memory(region) => Ok(region.bytes()),
        }
    }

    /// Fills `bytes`, a whole number of cells. Those that the source does not have in full are zero.
    pub(super) fn read(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        let filled = match self {
            Source::File(file) => read_at(file, offset, bytes)?,
            Source::Memory(region) => {
                let words = (offset..region.bytes()).step_by(8).zip(bytes.as_chunks_mut().0);
                words.map(|(at, word)| *word = region.load(at, Acquire).to_le_bytes()).count() * 8
            }
        };
        bytes[filled - filled % CELL_BYTES as usize..].fill(0);
        Ok(())
    }

    /// The same for bytes that may be changing. A copy can tear a cell, so one that two copies differ on is zero.
    fn read_twice(&self, offset: u64, bytes: &mut [u8]) -> io::Result<Activity> {
        let mut again = vec![0; bytes.len()];
        self.read(offset, bytes)?;
        self.read(offset, &mut again)?;
        if *bytes == *again {
            return Ok(Activity::AtRest);
        }
        let cells = bytes.as_chunks_mut::<16>().0.iter_mut().zip(again.as_chunks::<16>().0);
        cells.filter(|(first, second)| first != second).for_each(|(cell, _)| *cell = [0; 16]);
        Ok(Activity::Changing)
    }

    /// Makes `range` of `copy` what it is here. Pages that stay zero take no memory.
    pub(super) fn copy_to(&self, copy: &Region, range: Range<u64>, expected: Activity) -> io::Result<()> {
        self.copy_shifted(copy, range, 0, expected).map(drop)
    }

    /// Fills `copy`, from `offset` on.
    pub(super) fn copy_part(&self, copy: &Region, offset: u64) -> io::Result<()> {
        self.copy_shifted(copy, offset..offset + copy.bytes(), offset, Activity::AtRest).map(drop)
    }

    /// Makes `range` what it is here, in a copy that starts at `origin`. Returns what it saw of a source that may be changing.
    fn copy_shifted(&self, copy: &Region, range: Range<u64>, origin: u64, expected: Activity) -> io::Result<Activity> {
        let (mut chunk, mut seen) = ([0; CHUNK as usize], Activity::AtRest);
        for start in range.clone().step_by(CHUNK as usize) {
            let bytes = &mut chunk[..(range.end - start).min(CHUNK) as usize];
            match expected {
                Activity::Changing => seen = seen.max(self.read_twice(start, bytes)?),
                Activity::AtRest => self.read(start, bytes)?,
            }
            for (at, word) in
                (start - origin..).step_by(8).zip(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes))
            {
                if copy.get(at) != word {
                    copy.set(at, word);
                }
            }
        }
        Ok(seen)
    }
}

/// The part of a source that was last asked for, as the memory of a ring's reader.
#[derive(Debug)]
pub(super) struct Window {
    source: Source,
    expected: Activity,
    seen: Cell<Activity>,
    /// The start and the end of what `words` holds.
    held: Cell<(u64, u64)>,
    words: Region,
    error: RefCell<Option<io::Error>>,
}

impl Window {
    pub(super) fn new(source: Source, expected: Activity) -> io::Result<Window> {
        let words = Region::anonymous(u64::from(MAX_RECORD_CELLS) * CELL_BYTES + 2 * CHUNK)?;
        Ok(Window {
            source,
            expected,
            seen: Cell::new(Activity::AtRest),
            held: Cell::new((0, 0)),
            words,
            error: RefCell::default(),
        })
    }

    /// Returns the error of a part that could not be read. What was made of that part means nothing.
    pub(super) fn check(&self) -> io::Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    /// Whether any part changed while it was read.
    pub(super) fn saw_change(&self) -> bool {
        self.seen.get() == Activity::Changing
    }

    #[cold]
    fn fill(&self, wanted: Range<u64>) {
        let (start, end) = (wanted.start - wanted.start % CHUNK, wanted.end.next_multiple_of(CHUNK));
        self.held.set((start, end));
        match self.source.copy_shifted(&self.words, start..end, start, self.expected) {
            Ok(seen) => self.seen.set(self.seen.get().max(seen)),
            Err(error) => drop(self.error.replace(Some(error))),
        }
    }
}

impl Memory for &Window {
    /// The words hold until the next call.
    #[inline]
    fn words(&self, offset: u64, count: u64) -> &[impl Word] {
        let (start, end) = self.held.get();
        if offset < start || offset + count * 8 > end {
            self.fill(offset..offset + count * 8);
        }
        self.words.words(offset - self.held.get().0, count)
    }
}

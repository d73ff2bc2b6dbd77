//! Copying whole records out of the ring.

use super::region::{Memory, Word};
use gpulog_protocol::file::{self, Geometry};
use gpulog_protocol::record::{self, CELL_BYTES, HEADER_CELLS, Header, LANES, PACKED_CELLS, TAG_FIRST, TAG_WRITTEN};
use std::sync::atomic::Ordering::{Acquire, Release};

/// How many cells ahead of a record the ring is asked for. The processor's own guess stops at each page's end.
const READ_AHEAD: u64 = 256;

/// What stands at a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// A whole record.
    Record(Header),
    /// No cell of this lap.
    Nothing,
    /// A record that has begun to arrive, with its header if that has.
    Partial(Option<Header>),
    /// A cell of this lap that opens no record.
    Damage,
    /// A cell of a later lap, which belongs at this position.
    Lapped(u64),
}

/// An error is the tag and the position of the first cell that is not the one wanted.
type Copied = Result<(), (u32, u64)>;

/// The cell's data if it has this tag, or else the tag that it has.
#[inline]
fn data([low, high]: &[impl Word; 2], tag: u32) -> Result<[u32; 3], u32> {
    // Acquires the writer's store of the cell; without it the other half could be the last lap's.
    let tagged = high.load(Acquire);
    if (tagged >> 32) as u32 != tag {
        return Err((tagged >> 32) as u32);
    }
    let untagged = low.load(Acquire);
    // Under `overwrite`, or in another process's ring, the next lap may have come between the two loads.
    let again = high.load(Acquire);
    if again != tagged {
        return Err((again >> 32) as u32);
    }
    Ok([untagged as u32, (untagged >> 32) as u32, tagged as u32])
}

/// Reads a ring at any position. It keeps no position of its own.
#[derive(Clone, Debug)]
pub struct Reader<M> {
    memory: M,
    ring_at: u64,
    shift: u32,
    max_record: u32,
}

impl<M: Memory> Reader<M> {
    /// `memory` is the whole file, and `geometry` is valid for it.
    pub fn new(memory: M, geometry: Geometry) -> Reader<M> {
        let max_record = record::max_record_cells(geometry.ring_cells);
        Reader { memory, ring_at: geometry.ring_at(), shift: geometry.ring_cells.ilog2(), max_record }
    }

    /// The ring's cells.
    pub fn cells(&self) -> u64 {
        1 << self.shift
    }

    #[inline]
    fn offset(&self, position: u64) -> u64 {
        self.ring_at + (position & (self.cells() - 1)) * CELL_BYTES
    }

    /// The tag that the cell for `position` holds now.
    #[inline]
    pub(crate) fn tag_at(&self, position: u64) -> u32 {
        (self.memory.load(self.offset(position) + 8, Acquire) >> 32) as u32
    }

    /// Copies the data of consecutive cells, none of which opens a record unless `first` says so.
    #[inline(always)]
    fn copy(&self, position: u64, first: u32, out: &mut [[u32; 3]]) -> Copied {
        let before_end = self.cells() - (position & (self.cells() - 1));
        if out.len() as u64 <= before_end {
            return self.copy_within_lap(position, first, out);
        }
        let (this_lap, next_lap) = out.split_at_mut(before_end as usize);
        self.copy_within_lap(position, first, this_lap)?;
        self.copy_within_lap(position.wrapping_add(before_end), first, next_lap)
    }

    #[inline(always)]
    fn copy_within_lap(&self, position: u64, first: u32, out: &mut [[u32; 3]]) -> Copied {
        let tag = record::tag(position, self.shift) | first;
        let cells = self.memory.words(self.offset(position), out.len() as u64 * 2).as_chunks().0;
        for (index, (cell, out)) in cells.iter().zip(out).enumerate() {
            *out = data(cell, tag).map_err(|found| (found, position.wrapping_add(index as u64)))?;
        }
        Ok(())
    }

    /// The laps by which `tag` is ahead of `position`, or `None` if it is behind or no tag at all.
    fn laps_ahead(&self, tag: u32, position: u64) -> Option<u64> {
        let laps = record::laps_ahead(tag, record::tag(position, self.shift));
        u64::try_from(laps).ok().filter(|_| tag & TAG_WRITTEN != 0)
    }

    /// Why the cell at `position`, which holds `tag`, is not the one wanted; `absent` if that may still come.
    #[cold]
    fn explain(&self, tag: u32, position: u64, absent: Found) -> Found {
        match self.laps_ahead(tag, position) {
            None => absent,
            Some(0) => Found::Damage,
            Some(laps) => Found::Lapped(position.saturating_add(laps << self.shift)),
        }
    }

    /// Reads the record at `position`. If it is whole, appends each lane's words to `words`, one lane after another.
    #[inline]
    pub fn read(&self, position: u64, words: &mut Vec<[u32; 3]>) -> Found {
        let mut cells = [[0; 3]; HEADER_CELLS as usize];
        if let Err((tag, at)) = self.copy(position, TAG_FIRST, &mut cells[..1]) {
            return self.explain(tag, at, Found::Nothing);
        }
        if let Err((tag, at)) = self.copy(position.wrapping_add(1), 0, &mut cells[1..]) {
            return self.explain(tag, at, Found::Partial(None));
        }
        let Some(header) = Header::unpack(cells).filter(|header| header.cells() <= self.max_record) else {
            return Found::Damage;
        };
        self.memory.expect(self.offset(position.wrapping_add(READ_AHEAD)), u64::from(header.cells()) * CELL_BYTES);
        if header.is_lone() {
            words.push([cells[0][1], cells[0][2], 0]);
            return Found::Record(header);
        }
        let (body, start) = (position.wrapping_add(HEADER_CELLS.into()), words.len());
        let copied = if header.packed { self.copy_packed(body, words) } else { self.copy_rows(body, &header, words) };
        let Err((tag, at)) = copied else { return Found::Record(header) };
        words.truncate(start);
        self.explain(tag, at, Found::Partial(Some(header)))
    }

    #[inline]
    fn copy_rows(&self, body: u64, header: &Header, words: &mut Vec<[u32; 3]>) -> Copied {
        let (lanes, cells, start) = (header.lanes.count_ones() as usize, header.lane_cells as usize, words.len());
        words.resize(start + lanes * cells, [0; 3]);
        if cells == 1 || lanes == 1 {
            return self.copy(body, 0, &mut words[start..]);
        }
        let mut row = [[0; 3]; LANES as usize];
        for cell in 0..cells {
            self.copy(body.wrapping_add((cell * lanes) as u64), 0, &mut row[..lanes])?;
            words[start + cell..].iter_mut().step_by(cells).zip(&row).for_each(|(out, data)| *out = *data);
        }
        Ok(())
    }

    #[inline]
    fn copy_packed(&self, body: u64, words: &mut Vec<[u32; 3]>) -> Copied {
        let mut cells = [[0; 3]; PACKED_CELLS as usize];
        self.copy(body, 0, &mut cells)?;
        words.extend_from_slice(&record::unpack_messages(&cells));
        Ok(())
    }

    /// The first position from `from`, and below `end`, whose cell opens a record of that position's lap. Looks at
    /// one lap's cells at the most.
    pub fn next_first(&self, from: u64, end: u64) -> Option<u64> {
        (from..end.min(from.saturating_add(self.cells())))
            .find(|&position| self.tag_at(position) == record::tag(position, self.shift) | TAG_FIRST)
    }

    /// Whether any cell from `from`, and below `end`, is of its position's lap.
    pub fn any_written(&self, from: u64, end: u64) -> bool {
        (from..end.min(from.saturating_add(self.cells())))
            .any(|position| self.laps_ahead(self.tag_at(position), position) == Some(0))
    }

    /// Lets writers have the space below `position`.
    pub fn free(&self, position: u64) {
        // Acquired by the writer that refreshes the limit; without it a store could overtake the loads above.
        self.memory.store(file::LIMIT, position.saturating_add(self.cells()), Release);
    }
}

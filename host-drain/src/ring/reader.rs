//! Copying whole records out of the ring.

use super::region::Memory;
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
    pub fn tag_at(&self, position: u64) -> u32 {
        (self.memory.load(self.offset(position) + 8, Acquire) >> 32) as u32
    }

    /// The cell's data if it has the tag that `position` and `first` call for, or else the tag that it has.
    #[inline]
    fn cell(&self, position: u64, first: u32) -> Result<[u32; 3], u32> {
        let offset = self.offset(position);
        // Acquires the writer's store of the cell; without it the other half could be the last lap's.
        let high = self.memory.load(offset + 8, Acquire);
        if (high >> 32) as u32 != record::tag(position, self.shift) | first {
            return Err((high >> 32) as u32);
        }
        let low = self.memory.load(offset, Acquire);
        // Under `overwrite`, or in another process's ring, the next lap may have come between the two loads.
        let again = self.memory.load(offset + 8, Acquire);
        if again != high {
            return Err((again >> 32) as u32);
        }
        Ok([low as u32, (low >> 32) as u32, high as u32])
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
        for (index, cell) in cells.iter_mut().enumerate() {
            let at = position.wrapping_add(index as u64);
            let (first, absent) = if index == 0 { (TAG_FIRST, Found::Nothing) } else { (0, Found::Partial(None)) };
            match self.cell(at, first) {
                Ok(data) => *cell = data,
                Err(tag) => return self.explain(tag, at, absent),
            }
        }
        let Some(header) = Header::unpack(cells).filter(|header| header.cells() <= self.max_record) else {
            return Found::Damage;
        };
        self.memory.expect(self.offset(position.wrapping_add(READ_AHEAD)), u64::from(header.cells()) * CELL_BYTES);
        let copied =
            if header.packed { self.copy_packed(position, words) } else { self.copy(position, &header, words) };
        copied.map_or_else(|(tag, at)| self.explain(tag, at, Found::Partial(Some(header))), |()| Found::Record(header))
    }

    /// Fails with the tag and position of a cell that is not there, and then leaves `words` as they were.
    #[inline]
    fn copy(&self, position: u64, header: &Header, words: &mut Vec<[u32; 3]>) -> Result<(), (u32, u64)> {
        let (lanes, start) = (header.lanes.count_ones(), words.len());
        words.resize(start + (lanes * header.lane_cells) as usize, [0; 3]);
        for cell in 0..header.lane_cells {
            let row = position.wrapping_add(record::cell_offset(lanes, 0, cell).into());
            for (rank, out) in words[start + cell as usize..].iter_mut().step_by(header.lane_cells as usize).enumerate()
            {
                let at = row.wrapping_add(rank as u64);
                match self.cell(at, 0) {
                    Ok(data) => *out = data,
                    Err(tag) => {
                        words.truncate(start);
                        return Err((tag, at));
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn copy_packed(&self, position: u64, words: &mut Vec<[u32; 3]>) -> Result<(), (u32, u64)> {
        let mut messages = [[0; 3]; LANES as usize];
        for cell in 0..PACKED_CELLS {
            let at = position.wrapping_add((HEADER_CELLS + cell).into());
            for (index, word) in (0..).zip(self.cell(at, 0).map_err(|tag| (tag, at))?) {
                if let (lane, place @ ..2) = record::packed_source(cell, index) {
                    messages[lane as usize][place as usize] = word;
                }
            }
        }
        words.extend_from_slice(&messages);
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

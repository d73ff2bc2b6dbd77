//! All that one writer can reach: a control block and the parts of a ring file, with no drain behind them.

use gpulog_protocol::filter::Filter;
use gpulog_protocol::record::{CELL_BYTES, max_record_cells};
use gpulog_protocol::{control as ctl, file, grant, slot};

const MARK_COUNT: u64 = 4;
const SLOT_COUNT: u64 = 8;
const MAX_SITE_BYTES: u64 = 16 << 10;
const MAX_RING_CELLS: u64 = 2_048;

// Where each part starts. The control block is at zero.
pub const HEADER: u64 = ctl::CONTROL_BYTES;
const SITES: u64 = HEADER + file::HEADER_BYTES;
const MARKS: u64 = SITES + MAX_SITE_BYTES;
const SLOTS: u64 = MARKS + MARK_COUNT * CELL_BYTES;
const RING: u64 = SLOTS + SLOT_COUNT * slot::SLOT_BYTES;
const END: u64 = RING + MAX_RING_CELLS * CELL_BYTES;

const PARTS: [(u64, &str); 6] = [
    (0, "the control block"),
    (HEADER, "the file's header"),
    (SITES, "the site table"),
    (MARKS, "the marks"),
    (SLOTS, "the error slots"),
    (RING, "the ring"),
];

/// What a `Logger` would choose.
#[derive(Debug)]
pub struct Settings {
    pub when_full: u32,
    pub on_throw: u32,
    pub ring_cells: u64,
    /// The position of the first record.
    pub start: u64,
    pub site_bytes: u64,
    pub filter: Filter,
}

pub struct Memory {
    words: Vec<u64>,
    ring_cells: u64,
}

impl Memory {
    pub fn new(settings: &Settings) -> Memory {
        let Settings { when_full, on_throw, ring_cells, start, site_bytes, ref filter } = *settings;
        assert!(ring_cells <= MAX_RING_CELLS && site_bytes <= MAX_SITE_BYTES);
        let mut memory = Memory { words: vec![0; END as usize / 8], ring_cells };
        let (base, limit, max_record) = (memory.control(), start + ring_cells, max_record_cells(ring_cells).into());
        let overwrites = when_full == ctl::WHEN_FULL_OVERWRITE;
        let values = [
            (ctl::RING, base + RING),
            (ctl::RING_MASK, ring_cells - 1),
            (ctl::RING_SHIFT, ring_cells.ilog2().into()),
            (ctl::MAX_RECORD, max_record),
            (ctl::WHEN_FULL, when_full.into()),
            (ctl::MAX_USUAL, if overwrites || filter.tests_each_message() { 0 } else { max_record }),
            (ctl::ON_THROW, on_throw.into()),
            (ctl::FILE, base + HEADER),
            (ctl::SITES, base + SITES),
            (ctl::MARKS, base + MARKS),
            (ctl::SLOTS, base + SLOTS),
            (ctl::SITE_BYTES, site_bytes),
            (ctl::MARK_MASK, MARK_COUNT - 1),
            (ctl::SLOT_MASK, SLOT_COUNT - 1),
            (ctl::ADMITTED, if overwrites { start } else { grant::of(start, limit) }),
            (ctl::HEAD, start),
            (ctl::LIMIT, limit),
            (HEADER + file::LIMIT, limit),
        ];
        let filter_bytes = (ctl::FILTER..).zip(filter.to_bytes().into_iter().map(u64::from));
        for (offset, value) in values.into_iter().chain(filter_bytes) {
            memory.words[offset as usize / 8] |= value << (offset % 8 * 8);
        }
        memory
    }

    /// The control block's address.
    pub fn control(&mut self) -> u64 {
        self.words.as_mut_ptr().expose_provenance() as u64
    }

    pub fn get(&self, offset: u64) -> u64 {
        self.words[offset as usize / 8]
    }

    pub fn set(&mut self, offset: u64, value: u64) {
        self.words[offset as usize / 8] = value;
    }

    pub fn has_grant(&self) -> bool {
        grant::is_open(self.get(ctl::ADMITTED))
    }

    /// The position of the next record.
    pub fn head(&self) -> u64 {
        let head = self.get(ctl::HEAD);
        if self.has_grant() { grant::head(self.get(ctl::ADMITTED), head) } else { head }
    }

    /// The three words of data at a position.
    pub fn cell(&self, position: u64) -> [u32; 3] {
        let at = RING + position % self.ring_cells * CELL_BYTES;
        [self.get(at) as u32, (self.get(at) >> 32) as u32, self.get(at + 8) as u32]
    }

    /// Describes the first word in which the two differ. The settings are left out, since they hold addresses.
    pub fn first_difference(rust: &Memory, cpp: &Memory) -> Option<String> {
        let compared = ctl::FILTER as usize / 8..;
        if rust.words[compared.clone()] == cpp.words[compared] {
            return None;
        }
        let offset = (ctl::FILTER..END).step_by(8).find(|&offset| rust.get(offset) != cpp.get(offset))?;
        let (start, part) = PARTS.into_iter().rfind(|&(start, _)| start <= offset)?;
        let [rust, cpp] = [rust, cpp].map(|memory| memory.get(offset));
        Some(format!("at byte {} of {part}, Rust wrote {rust:#018x} and C++ wrote {cpp:#018x}", offset - start))
    }
}

//! Records and launch marks, as pure functions of their fields.
//!
//! A position counts cells from the ring's creation and never wraps. A record is three header cells, then each
//! lane's first cell side by side, then each lane's second, and so on, so that one store of a warp is contiguous. A whole
//! warp's messages of one or two words are packed instead, which spares the bus two cells of every seven.

constants! {
    /// The bytes of a cell: three words of data, then the tag.
    CELL_BYTES: u64 = 16;
    /// The data words of a cell.
    CELL_WORDS: u32 = 3;
    /// The cells of a record's header.
    HEADER_CELLS: u32 = 3;
    /// The threads that one record can speak for. A wave of 64 writes a record for each half.
    LANES: u32 = 32;
    /// Tag bit: this cell opens a record.
    TAG_FIRST: u32 = 1;
    /// Tag bit, always set, so that zeroed memory belongs to no lap.
    TAG_WRITTEN: u32 = 2;
    /// The lap number fills the tag from this bit up.
    TAG_LAP_SHIFT: u32 = 2;
    /// A record takes at most the ring's cells divided by this.
    RECORD_SHARE: u32 = 8;
    /// A record takes at most this many cells, in any ring.
    MAX_RECORD_CELLS: u32 = 8_192;
    /// The cells that the messages of a packed record take: two words from each of 32 lanes.
    PACKED_CELLS: u32 = 22;
    /// In a header's third word, with one cell a lane and all lanes: the record is packed.
    PACKED: u32 = 1 << 15;
    /// In a header's first word: the record is one lane's pair, which stands in place of the next two words.
    LONE: u32 = 1 << 31;
    /// Then that lane stands so far up in the first word, above the site's number.
    LONE_LANE_SHIFT: u32 = 16;
    /// The bits of a launch number that records and marks keep.
    LAUNCH_MASK: u64 = (1 << 48) - 1;
}

/// The tag of a cell at `position`, other than a record's first, in a ring of `1 << shift` cells.
#[inline(always)]
pub const fn tag(position: u64, shift: u32) -> u32 {
    ((position >> (shift & 63)) as u32) << TAG_LAP_SHIFT | TAG_WRITTEN
}

/// How many laps `found` is ahead of `expected`; negative if it is behind.
#[inline(always)]
pub const fn laps_ahead(found: u32, expected: u32) -> i32 {
    let low = (1 << TAG_LAP_SHIFT) - 1;
    (found & !low).wrapping_sub(expected & !low) as i32 >> TAG_LAP_SHIFT
}

/// The most cells of a record in a ring of `ring_cells`.
pub const fn max_record_cells(ring_cells: u64) -> u32 {
    let share = ring_cells / RECORD_SHARE as u64;
    if share < MAX_RECORD_CELLS as u64 { share as u32 } else { MAX_RECORD_CELLS }
}

/// The cells of a record of `lanes` messages, each of `lane_cells`.
#[inline(always)]
pub const fn record_cells(lanes: u32, lane_cells: u32) -> u32 {
    HEADER_CELLS + lanes * lane_cells
}

/// Where in its record the `rank`-th of `lanes` messages has its `cell`-th cell.
#[inline(always)]
pub const fn cell_offset(lanes: u32, rank: u32, cell: u32) -> u32 {
    HEADER_CELLS + cell * lanes + rank
}

/// Which word stands at `index` (0 to 2) in the `cell`-th cell of a packed record's messages: the lane, and its word.
/// Word 2 is padding.
#[inline(always)]
pub const fn packed_source(cell: u32, index: u32) -> (u32, u32) {
    let place = cell + index * PACKED_CELLS;
    (place % LANES, place / LANES)
}

/// Each lane's cell of data, from the cells of a packed record's messages: the reverse of [`packed_source`].
#[inline(always)]
pub fn unpack_messages(cells: &[[u32; 3]; PACKED_CELLS as usize]) -> [[u32; 3]; LANES as usize] {
    let mut words = [[0; PACKED_CELLS as usize]; 3];
    for (index, cell) in cells.iter().enumerate() {
        (words[0][index], words[1][index], words[2][index]) = (cell[0], cell[1], cell[2]);
    }
    let words = words.as_flattened();
    core::array::from_fn(|lane| [words[lane], words[lane + LANES as usize], 0])
}

/// Thirty-two consecutive threads of a block, and what it takes to give them coordinates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Warp {
    /// The block's coordinates; `y` and `z` are below 65,536.
    pub block: [u32; 3],
    /// The block's size in `x` and `y`, each from 1 to 1,024.
    pub block_dim: [u32; 2],
    /// The linear index in the block of lane 0, divided by 32.
    pub index: u32,
}

impl Warp {
    /// The three words that stand for it.
    #[inline(always)]
    pub const fn pack(&self) -> [u32; 3] {
        let shape = self.block_dim[0] | self.block_dim[1] << 11 | self.index << 22;
        [self.block[0], self.block[1] | self.block[2] << 16, shape]
    }

    /// The reverse of [`pack`](Self::pack), or `None` for words that no writer makes.
    #[inline]
    pub const fn unpack(words: [u32; 3]) -> Option<Warp> {
        let block_dim = [words[2] & 0x7ff, words[2] >> 11 & 0x7ff];
        let index = words[2] >> 22;
        let plane = block_dim[0] * block_dim[1];
        if plane == 0 || plane > 1024 || index >= 32 {
            return None;
        }
        Some(Warp { block: [words[0], words[1] & 0xffff, words[1] >> 16], block_dim, index })
    }

    /// The coordinates in its block of the thread in `lane`.
    #[inline]
    pub const fn thread(&self, lane: u32) -> [u32; 3] {
        let linear = self.index * LANES + lane;
        let [width, height] = self.block_dim;
        if linear < width { [linear, 0, 0] } else { [linear % width, linear / width % height, linear / width / height] }
    }
}

/// What the messages of a record share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// The site's number in the site table.
    pub site: u32,
    /// A bit for each lane that has a message. Messages stand in lane order.
    pub lanes: u32,
    /// The cells of each message.
    pub lane_cells: u32,
    /// Whether it stands in the ring in a short form: packed if it has all lanes, and lone if it has one.
    pub packed: bool,
    /// The launch number, within [`LAUNCH_MASK`].
    pub launch: u64,
    /// Nanoseconds on the device's clock.
    pub time: u64,
    /// Whose lanes they are.
    pub warp: Warp,
}

impl Header {
    /// The data of the header's cells, unless it is lone.
    #[inline(always)]
    pub const fn pack(&self) -> [[u32; 3]; 3] {
        let cells = if self.packed { self.lane_cells | PACKED } else { self.lane_cells };
        [
            [self.site, self.lanes, cells | ((self.launch >> 32) as u32) << 16],
            [self.time as u32, (self.time >> 32) as u32, self.launch as u32],
            self.warp.pack(),
        ]
    }

    /// The reverse of [`pack`](Self::pack), or `None` for words that no writer makes.
    #[inline]
    pub const fn unpack(cells: [[u32; 3]; 3]) -> Option<Header> {
        let [[site, lanes, shape], [time_low, time_high, launch], warp] = cells;
        let (lane_cells, packed) = (shape & (PACKED - 1), shape & PACKED != 0);
        let time = (time_high as u64) << 32 | time_low as u64;
        match Warp::unpack(warp) {
            Some(warp) if site >> LONE_LANE_SHIFT & !(LANES - 1) == LONE >> LONE_LANE_SHIFT => Some(Header {
                site: site & 0xffff,
                lanes: 1 << (site >> LONE_LANE_SHIFT & (LANES - 1)),
                lane_cells: 1,
                packed: true,
                launch: launch as u64,
                time,
                warp,
            }),
            Some(warp) if lanes != 0 && (!packed || (lanes == u32::MAX && lane_cells == 1)) => Some(Header {
                site,
                lanes,
                lane_cells,
                packed,
                launch: ((shape >> 16) as u64) << 32 | launch as u64,
                time,
                warp,
            }),
            _ => None,
        }
    }

    /// The cells of the whole record.
    #[inline]
    pub const fn cells(&self) -> u32 {
        match (self.packed, self.lanes) {
            (true, u32::MAX) => HEADER_CELLS + PACKED_CELLS,
            (true, _) => HEADER_CELLS,
            (false, _) => record_cells(self.lanes.count_ones(), self.lane_cells),
        }
    }

    /// Whether its one message stands in its first cell.
    #[inline]
    pub const fn is_lone(&self) -> bool {
        self.packed && self.lanes != u32::MAX
    }
}

/// Says that a kernel started: one untagged cell, at the launch number modulo the table's length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// The launch number, within [`LAUNCH_MASK`].
    pub launch: u64,
    /// The number of the kernel's site, or zero for none.
    pub site: u32,
    /// Nanoseconds on the device's clock.
    pub time: u64,
}

impl Mark {
    /// The cell that stands for it.
    #[inline(always)]
    pub const fn pack(&self) -> [u32; 4] {
        let high = (self.launch >> 32) as u32;
        [self.launch as u32, self.site | high << 16, self.time as u32, (self.time >> 32) as u32]
    }

    /// The reverse of [`pack`](Self::pack).
    pub const fn unpack(cell: [u32; 4]) -> Mark {
        Mark {
            launch: ((cell[1] >> 16) as u64) << 32 | cell[0] as u64,
            site: cell[1] & 0xffff,
            time: (cell[3] as u64) << 32 | cell[2] as u64,
        }
    }
}

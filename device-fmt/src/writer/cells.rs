//! Storing the tagged cells of a claimed record. Nothing here waits.

use super::Platform;
use crate::encode::Words;
use core::hint::select_unpredictable;
use core::sync::atomic::Ordering::Release;
use gpulog_protocol::control as ctl;
use gpulog_protocol::record::{
    self, CELL_BYTES, CELL_WORDS, HEADER_CELLS, Header, LANES, LAUNCH_MASK, PACKED_CELLS, TAG_FIRST,
};

/// What decides the size of a record, beside its lanes.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub(super) lane_cells: u32,
    is_pair: bool,
}

impl Shape {
    /// Messages of one cell; a pair has two words at the most.
    #[inline(always)]
    pub(super) fn of_cell(is_pair: bool) -> Shape {
        Shape { lane_cells: 1, is_pair }
    }

    #[inline(always)]
    pub(super) fn of_cells(lane_cells: u32) -> Shape {
        Shape { lane_cells, is_pair: false }
    }

    #[inline(always)]
    pub(super) fn packs(self, lanes: u32) -> bool {
        self.is_pair && lanes == u32::MAX
    }

    /// The cells of a record of `lanes`.
    #[inline(always)]
    pub(super) fn size(self, lanes: u32) -> u32 {
        Header { lanes, lane_cells: self.lane_cells, packed: self.packs(lanes), ..Header::default() }.cells()
    }
}

/// Values chosen one by one, where choosing an array would put both in local memory.
#[inline(always)]
fn pick(take: bool, [a, b, c]: [u32; 3], [x, y, z]: [u32; 3]) -> [u32; 3] {
    [select_unpredictable(take, a, x), select_unpredictable(take, b, y), select_unpredictable(take, c, z)]
}

/// Where cells go. It is read again for each store, which is cheaper than the four registers that it takes.
#[derive(Clone, Copy)]
pub(super) struct Ring {
    address: u64,
    pub(super) mask: u32,
    shift: u32,
}

impl Ring {
    #[inline(always)]
    pub(super) fn of<P: Platform>(p: P, control: u64) -> Ring {
        const { assert!(ctl::RING_MASK == ctl::RING + 8 && ctl::RING_SHIFT == ctl::RING + 12) };
        let (address, shape) = p.cached_pair(control + ctl::RING);
        Ring { address, mask: shape as u32, shift: (shape >> 32) as u32 }
    }

    #[inline(always)]
    fn store<P: Platform>(self, p: P, position: u64, [a, b, c]: [u32; 3], first: u32) {
        let (index, tag) = (p.opaque(position as u32 & self.mask), record::tag(position, self.shift) | first);
        // Acquired by the reader's load of the tag; without it the reader could pair this tag with older data.
        p.store_cell(self.address + u64::from(index) * CELL_BYTES, [a, b, c, tag], Release);
    }
}

#[inline(always)]
fn store<P: Platform>(p: P, control: u64, position: u64, data: [u32; 3], first: u32) {
    Ring::of(p, control).store(p, position, data, first);
}

/// The lanes share the header's cells out, so that three lanes or more send it in one transfer. Only the leader's
/// `site` matters.
#[inline(always)]
pub(super) fn store_header<P: Platform>(p: P, control: u64, position: u64, site: u32, lanes: u32, lane_cells: u32) {
    let (rank, launch) = (p.rank(lanes), p.launch() & LAUNCH_MASK);
    let header = Header { site, lanes, lane_cells, launch, ..Header::default() };
    // From the last cell back, holding two at the most. The leader stores those for which there is no lane.
    let mut own = p.warp().pack();
    if rank == 0 && lanes.count_ones() < 3 {
        store(p, control, position + 2, own, 0);
    }
    let [first, second, _] = Header { time: p.now(), ..header }.pack();
    own = pick(rank == 2, own, second);
    if lanes.count_ones() < 2 {
        store(p, control, position + 1, own, 0);
    }
    if rank < HEADER_CELLS {
        store(
            p,
            control,
            position + u64::from(rank),
            pick(rank == 0, first, own),
            if rank == 0 { TAG_FIRST } else { 0 },
        );
    }
}

/// The same from the leader alone, in more transfers and fewer registers.
#[inline(always)]
pub(super) fn store_header_singly<P: Platform>(
    p: P,
    control: u64,
    position: u64,
    site: u32,
    lanes: u32,
    lane_cells: u32,
) {
    let store_cell = |cell: usize, header: Header| {
        store(p, control, position + cell as u64, header.pack()[cell], if cell == 0 { TAG_FIRST } else { 0 });
    };
    // Each vote also keeps the assembler from starting on the next cell early.
    let leads = || p.rank(p.ballot(lanes, true)) == 0;
    if leads() {
        store_cell(0, Header { site, lanes, lane_cells, launch: p.launch() & LAUNCH_MASK, ..Header::default() });
    }
    if leads() {
        store_cell(1, Header { launch: p.launch(), time: p.now(), ..Header::default() });
    }
    if leads() {
        store_cell(2, Header { warp: p.warp(), ..Header::default() });
    }
}

/// A whole record of one lane's pair, in three writes on the bus where the usual form takes four.
#[inline(always)]
pub(super) fn store_lone<P: Platform>(p: P, control: u64, position: u64, site: u32, [a, b]: [u32; 2]) {
    store(p, control, position, [record::LONE | p.lane() << record::LONE_LANE_SHIFT | site, a, b], TAG_FIRST);
    store(p, control, position + 1, Header { launch: p.launch(), time: p.now(), ..Header::default() }.pack()[1], 0);
    store(p, control, position + 2, p.warp().pack(), 0);
}

/// In lane `n` of a whole warp, the data of the `n`-th cell of its packed record.
#[inline(always)]
pub(super) fn packed_cell<P: Platform>(p: P, site: u32, a: u32, b: u32) -> [u32; 3] {
    let lane = p.lane();
    // A cell's first word is always some lane's `a`, and its third a `b`. For its second, lanes below
    // `PACKED_CELLS` are asked for `b` and the others for `a`, so each lane knows what to offer.
    let offers = [a, select_unpredictable(lane < PACKED_CELLS, b, a), b];
    let fetch = |index: usize| {
        let (from, _) = record::packed_source(lane + LANES - HEADER_CELLS, index as u32);
        p.shuffle(u32::MAX, offers[index], from)
    };
    let mut own = [fetch(0), fetch(1), fetch(2)];
    own = pick(lane == 2, p.warp().pack(), own);
    let launch = p.launch() & LAUNCH_MASK;
    let header =
        Header { site, lanes: u32::MAX, lane_cells: 1, packed: true, launch, time: p.now(), ..Header::default() };
    let [first, second, _] = header.pack();
    pick(lane == 0, first, pick(lane == 1, second, own))
}

/// Stores a packed record with one instruction.
#[inline(always)]
pub(super) fn store_packed<P: Platform>(p: P, ring: Ring, position: u64, own: [u32; 3]) {
    // Hidden, or the optimiser gives lane 0 a branch and a store of its own.
    let lane = p.opaque(p.lane());
    if lane < HEADER_CELLS + PACKED_CELLS {
        ring.store(p, position + u64::from(lane), own, u32::from(lane == 0) * TAG_FIRST);
    }
}

/// Stores this lane's cells of a record.
#[inline(always)]
pub(super) fn fill<P: Platform>(
    p: P,
    control: u64,
    record: u64,
    lanes: u32,
    cells: u32,
    encode: impl FnOnce(&mut CellWriter<P>),
) {
    let stride = lanes.count_ones();
    let position = record + u64::from(record::cell_offset(stride, p.rank(lanes), 0));
    let mut out = CellWriter { p, control, position, stride, cells_left: cells, recent: [0; 2], held: 0 };
    encode(&mut out);
    out.finish();
}

/// Gathers one lane's words into exactly the cells that it claimed, even if another thread changed its arguments
/// after they were measured.
pub(super) struct CellWriter<P> {
    p: P,
    control: u64,
    position: u64,
    stride: u32,
    cells_left: u32,
    /// The last two words, oldest first; `held` of them are not stored yet.
    recent: [u32; 2],
    held: u32,
}

impl<P: Platform> CellWriter<P> {
    #[inline(always)]
    fn flush(&mut self, words: [u32; 3]) {
        store(self.p, self.control, self.position, words, 0);
        self.position += u64::from(self.stride);
        self.cells_left -= 1;
        self.held = 0;
    }

    /// Pads with zeros: a claimed cell that was never stored would stop the reader.
    #[inline(always)]
    fn finish(mut self) {
        while self.cells_left != 0 {
            let [older, newer] = self.recent;
            self.flush(match self.held {
                0 => [0, 0, 0],
                1 => [newer, 0, 0],
                _ => [older, newer, 0],
            });
        }
    }
}

impl<P: Platform> Words for CellWriter<P> {
    #[inline(always)]
    fn put(&mut self, word: u32) {
        let [older, newer] = self.recent;
        self.recent = [newer, word];
        self.held += 1;
        if self.held == CELL_WORDS && self.cells_left != 0 {
            self.flush([older, newer, word]);
        }
    }
}

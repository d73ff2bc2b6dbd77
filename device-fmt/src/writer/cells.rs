//! Storing the tagged cells of a claimed record. Nothing here waits.

use super::Platform;
use crate::encode::Words;
use core::hint::select_unpredictable;
use core::sync::atomic::Ordering::Release;
use gpulog_protocol::control as ctl;
use gpulog_protocol::record::{self, CELL_BYTES, CELL_WORDS, HEADER_CELLS, Header, LAUNCH_MASK, TAG_FIRST};

#[inline(always)]
fn store<P: Platform>(p: P, control: u64, position: u64, [a, b, c]: [u32; 3], first: u32) {
    let (ring, shape) = p.cached_pair(control + ctl::RING);
    const { assert!(ctl::RING_MASK == ctl::RING + 8 && ctl::RING_SHIFT == ctl::RING + 12) };
    let (index, tag) = (position as u32 & shape as u32, record::tag(position, (shape >> 32) as u32) | first);
    // Acquired by the reader's load of the tag; without it the reader could pair this tag with older data.
    p.store_cell(ring + u64::from(index) * CELL_BYTES, [a, b, c, tag], Release);
}

/// The lanes share the header's cells out, so that three lanes or more send it in one transfer. Only the leader's
/// `site` matters.
#[inline(always)]
pub(super) fn store_header<P: Platform>(p: P, control: u64, position: u64, site: u32, lanes: u32, lane_cells: u32) {
    let (rank, launch) = (p.rank(lanes), p.launch() & LAUNCH_MASK);
    let header = Header { site, lanes, lane_cells, launch, ..Header::default() };
    // Values chosen one by one, where choosing an array would put the header in local memory.
    let pick = |take: bool, [a, b, c]: [u32; 3], [x, y, z]: [u32; 3]| {
        [select_unpredictable(take, a, x), select_unpredictable(take, b, y), select_unpredictable(take, c, z)]
    };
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

/// Packs one lane's words into exactly the cells that it claimed, even if another thread changed its arguments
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
    pub(super) fn new(p: P, control: u64, record: u64, lanes: u32, cells: u32) -> Self {
        let stride = lanes.count_ones();
        let position = record + u64::from(record::cell_offset(stride, p.rank(lanes), 0));
        CellWriter { p, control, position, stride, cells_left: cells, recent: [0; 2], held: 0 }
    }

    #[inline(always)]
    fn flush(&mut self, words: [u32; 3]) {
        store(self.p, self.control, self.position, words, 0);
        self.position += u64::from(self.stride);
        self.cells_left -= 1;
        self.held = 0;
    }

    /// Pads with zeros: a claimed cell that was never stored would stop the reader.
    #[inline(always)]
    pub(super) fn finish(mut self) {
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

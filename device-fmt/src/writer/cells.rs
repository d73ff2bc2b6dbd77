//! Storing the tagged cells of a claimed record. Nothing here waits.

use super::Platform;
use crate::encode::Words;
use core::hint::select_unpredictable;
use core::sync::atomic::Ordering::Release;
use gpulog_protocol::control as ctl;
use gpulog_protocol::record::{self, CELL_BYTES, CELL_WORDS, HEADER_CELLS, Header, LAUNCH_MASK, TAG_FIRST};

#[inline(always)]
fn store<P: Platform>(p: P, control: u64, position: u64, [a, b, c]: [u32; 3], first: u32) {
    let index = position as u32 & p.setting(control + ctl::RING_MASK);
    let tag = record::tag(position, p.setting(control + ctl::RING_SHIFT)) | first;
    // Acquired by the reader's load of the tag; without it the reader could pair this tag with older data.
    p.store_cell(p.wide_setting(control + ctl::RING) + u64::from(index) * CELL_BYTES, [a, b, c, tag], Release);
}

/// The lanes share the header's cells out, so that three lanes or more send it in one transfer.
#[inline(always)]
pub(super) fn store_header<P: Platform>(p: P, control: u64, position: u64, site: u32, lanes: u32, lane_cells: u32) {
    let mut cell = p.rank(lanes);
    while cell < HEADER_CELLS {
        let launch = p.launch() & LAUNCH_MASK;
        let [a, b, c] = Header { site, lanes, lane_cells, launch, time: p.now(), warp: p.warp() }.pack();
        // Values chosen one by one, where choosing an array would put the header in local memory.
        let pick = |a, b, c| select_unpredictable(cell == 0, a, select_unpredictable(cell == 1, b, c));
        let words = [pick(a[0], b[0], c[0]), pick(a[1], b[1], c[1]), pick(a[2], b[2], c[2])];
        let first = if cell == 0 { TAG_FIRST } else { 0 };
        store(p, control, position + u64::from(cell), words, first);
        cell += p.opaque(lanes.count_ones());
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

//! Finding records by their tags alone, since the writers' head is not in the file.

use super::source::Window;
use crate::ring::reader::{Found, Reader};
use gpulog_protocol::record::{self, TAG_LAP_SHIFT, TAG_WRITTEN};
use std::cmp::Reverse;
use std::ops::Range;

/// The most runs that are kept. A ring at rest has two, and one more for each hole.
const MAX_RUNS: usize = 1 << 16;

/// The cells that were ever written, by position.
#[derive(Debug)]
pub(super) struct Runs {
    /// Consecutive cells of one lap, oldest first.
    pub(super) runs: Vec<Range<u64>>,
    /// The end of the newest whole record.
    pub(super) newest: u64,
    /// Writers have gone over the cells below this position, so what is missing there is no damage.
    pub(super) floor: u64,
}

impl Runs {
    /// Looks at the first `cells` of the ring. Tags keep 30 bits of a lap: each is taken as the nearest to `anchor`.
    pub(super) fn find(reader: &Reader<&Window>, cells: u64, anchor: u64, progress: &mut dyn FnMut(u64)) -> Runs {
        let shift = reader.cells().ilog2();
        let mut runs: Vec<Range<u64>> = Vec::new();
        for index in 0..cells {
            if index % (1 << 16) == 0 {
                progress(index * record::CELL_BYTES);
            }
            let tag = reader.tag_at(index);
            if tag & TAG_WRITTEN == 0 {
                continue;
            }
            let ahead = record::laps_ahead(tag, record::tag(anchor, shift));
            let lap = (anchor >> shift).checked_add_signed(ahead.into()).unwrap_or((tag >> TAG_LAP_SHIFT).into());
            let position = lap << shift | index;
            match runs.last_mut() {
                Some(run) if run.end == position => run.end += 1,
                _ => {
                    // Stray bytes make runs of a cell or two, and must not push records out.
                    if runs.len() == 2 * MAX_RUNS {
                        runs.sort_unstable_by_key(|run| Reverse(run.end - run.start));
                        runs.truncate(MAX_RUNS);
                    }
                    runs.push(position..position + 1);
                }
            }
        }
        runs.sort_unstable_by_key(|run| run.start);
        let newest = runs.iter().rev().find_map(|run| last_record_end(reader, run)).unwrap_or(anchor);
        let near = |end: &u64| *end <= newest + reader.cells() / 2;
        let top = runs.iter().map(|run| run.end).filter(near).fold(newest, u64::max);
        Runs { runs, newest, floor: top.saturating_sub(reader.cells()) }
    }
}

fn last_record_end(reader: &Reader<&Window>, run: &Range<u64>) -> Option<u64> {
    run.clone().rev().find_map(|position| {
        reader.next_first(position, position + 1)?;
        let Found::Record(header) = reader.read(position, &mut Vec::new()) else { return None };
        Some(position + u64::from(header.cells()))
    })
}

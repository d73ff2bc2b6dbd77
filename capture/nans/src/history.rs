//! The checks whose scans may still give findings.

use crate::check::Check;
use crate::gpu::Failure;
use std::collections::VecDeque;

/// The latest scans outside graphs whose findings can be understood. The driver queues about 1,000 for a stream.
const MAX_RECENT: usize = 16 << 10;
/// The scans in graphs, which are kept for good.
const MAX_CAPTURED: usize = 64 << 10;
/// In the ID of a scan in a graph.
const CAPTURED: u64 = 1 << 63;
/// One in so many scans gives a finding in any case, which shows that the earlier ones have ended. Without that, the
/// memory of checks would leave the processor's caches before it is used again.
const ANNOUNCE_EVERY: u64 = 32;
/// How far back such a finding is followed. Older checks wait for the limit.
const LOOK_BACK: usize = 256;

/// The scans that one thread puts in one stream of one GPU. They run in the order of their IDs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Lane {
    pub thread: usize,
    pub ordinal: u8,
    pub stream: usize,
}

pub fn is_captured(id: u64) -> bool {
    id & CAPTURED != 0
}

/// Whether the scan with this ID is to give a finding even if all is finite.
pub fn announces(id: u64) -> bool {
    !is_captured(id) && id % ANNOUNCE_EVERY == ANNOUNCE_EVERY - 1
}

#[derive(Default)]
pub struct History {
    /// `None` for a scan that has ended.
    recent: VecDeque<(Lane, Option<Check>)>,
    /// The ID of the first of those.
    first_recent: u64,
    captured: Vec<Check>,
}

impl History {
    /// Returns the ID for its scan.
    pub fn add(&mut self, check: Check, lane: Lane) -> u64 {
        while self.recent.len() == MAX_RECENT || self.recent.front().is_some_and(|(_, check)| check.is_none()) {
            self.recent.pop_front();
            self.first_recent += 1;
        }
        self.recent.push_back((lane, Some(check)));
        self.first_recent + (self.recent.len() - 1) as u64
    }

    /// The same for a scan in a graph.
    pub fn add_captured(&mut self, check: Check) -> Result<u64, Failure> {
        if self.captured.len() == MAX_CAPTURED {
            return Err(Failure::Other(format!("the program's graphs have more than {MAX_CAPTURED} scans")));
        }
        self.captured.push(check);
        Ok(CAPTURED | (self.captured.len() - 1) as u64)
    }

    fn index_of(&self, id: u64) -> Option<usize> {
        Some(id.checked_sub(self.first_recent)? as usize).filter(|&index| index < self.recent.len())
    }

    pub fn get(&self, id: u64) -> Result<&Check, Failure> {
        let check = if is_captured(id) {
            self.captured.get((id & !CAPTURED) as usize)
        } else {
            self.index_of(id).and_then(|index| self.recent[index].1.as_ref())
        };
        check.ok_or_else(|| Failure::Other(format!("a stream has fallen behind by more than {MAX_RECENT} scans")))
    }

    /// This scan's findings have been judged, and so have those of the earlier scans in its lane.
    pub fn note_ended(&mut self, id: u64) {
        let Some(index) = self.index_of(id) else { return };
        let lane = self.recent[index].0;
        let in_lane = self.recent.range_mut(..=index).rev().take(LOOK_BACK).filter(|(other, _)| *other == lane);
        in_lane.map_while(|(_, check)| check.take()).for_each(drop);
    }
}

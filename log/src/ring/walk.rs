//! The one walk over a ring's records: which are whole, which never will be, and where the next one starts.

use super::gather::Gather;
use super::reader::{Found, Reader};
use super::region::Memory;
use gpulog_protocol::record::Header;

/// What to make of a hole: a place where a record is not whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holes {
    /// Its writer may still be at work.
    Wait,
    /// The writers of those below this position are known to be dead.
    DeadBelow(u64),
    /// Every writer is dead, and how far they came is unknown.
    AllDead,
}

impl Holes {
    fn dead_below(self) -> u64 {
        match self {
            Holes::Wait => 0,
            Holes::DeadBelow(position) => position,
            Holes::AllDead => u64::MAX,
        }
    }
}

/// What a cell of a later lap means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Laps {
    /// Writers can't pass this reader, so it is a stray write.
    Stray,
    /// Writers have passed this reader.
    Overtake,
}

/// Why a walk has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It has come as far as it was to go.
    End,
    /// The caller did not want this record yet.
    Before(Header),
    /// There is no whole record here for now.
    Hole,
    /// It has stepped over something that will never be whole, and that held this many messages or more. That can
    /// be zero within a run of damage, which counts once.
    Incomplete(u64),
    /// Writers had passed it, and it has gone on to the oldest record that is left.
    Overtaken,
}

/// A reader's place in a ring.
#[derive(Clone, Debug)]
pub struct Walk {
    /// Of the next record.
    pub position: u64,
    laps: Laps,
    /// Whether anything was stepped over since the last whole record.
    in_gap: bool,
    /// Whether all that dead writers left has been read.
    exhausted: bool,
}

impl Walk {
    /// A walk that begins at `position`.
    pub fn new(position: u64, laps: Laps) -> Walk {
        Walk { position, laps, in_gap: false, exhausted: false }
    }

    /// Adds whole records to `batch`, while they start below `end` and are `wanted` at their positions. It steps over
    /// a hole only while the batch is empty, so that a loss keeps its place among the messages.
    #[inline]
    pub fn read<M: Memory>(
        &mut self,
        reader: &Reader<M>,
        batch: &mut Gather,
        end: u64,
        holes: Holes,
        mut wanted: impl FnMut(u64, &Header) -> bool,
    ) -> Stop {
        while self.position < end {
            let cells_before = batch.cells().len();
            match reader.read(self.position, batch.cells()) {
                Found::Record(header) if wanted(self.position, &header) => {
                    self.position += u64::from(header.cells());
                    self.in_gap = false;
                    batch.push(header, self.position);
                }
                Found::Record(header) => {
                    batch.cells().truncate(cells_before);
                    return Stop::Before(header);
                }
                _ if !batch.is_empty() => return Stop::Hole,
                found => return self.step_over(reader, found, holes),
            }
        }
        Stop::End
    }

    /// Goes on from where another walk ended behind a whole record.
    pub fn resume_at(&mut self, position: u64) {
        (self.position, self.in_gap) = (position, false);
    }

    fn step_over<M: Memory>(&mut self, reader: &Reader<M>, found: Found, holes: Holes) -> Stop {
        let (here, dead_below) = (self.position, holes.dead_below());
        let unknown_count = u64::from(!self.in_gap);
        let (next, messages) = match found {
            Found::Lapped(ahead) if self.laps == Laps::Overtake => {
                self.position = reader.next_first(ahead - reader.cells() + 1, ahead).unwrap_or(ahead);
                return Stop::Overtaken;
            }
            // No writer will ever mend a cell that has this lap's tag.
            Found::Damage => (here + 1, unknown_count),
            _ if here >= dead_below || self.exhausted => return Stop::Hole,
            Found::Partial(Some(header)) => {
                // A stray header must not hide the records within the length that it claims.
                let end = here + u64::from(header.cells());
                (reader.next_first(here + 1, end).unwrap_or(end), header.lanes.count_ones().into())
            }
            _ => match reader.next_first(here + 1, dead_below) {
                // A driver that has shut down does not stop its kernels at once, and the search above takes a while.
                _ if matches!(reader.read(here, &mut Vec::new()), Found::Record(_)) => return Stop::Incomplete(0),
                Some(next) => (next, unknown_count),
                None if holes != Holes::AllDead => (dead_below, unknown_count),
                None => {
                    self.exhausted = true;
                    (here, if reader.any_written(here, u64::MAX) { unknown_count } else { 0 })
                }
            },
        };
        (self.position, self.in_gap) = (next, true);
        Stop::Incomplete(messages)
    }
}

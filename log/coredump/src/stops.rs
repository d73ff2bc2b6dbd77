//! Where each warp stands, and where the exceptions were, as addresses.

use crate::errors::{damaged, past_limit};
use crate::exceptions::Exception;
use crate::sections::{Kind, Parent, Row, Section, Sections};
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read, Seek};

/// Some fifteen times what eight H200s hold.
const MAX_STOPS: usize = 1 << 20;
const LANES: usize = 32;
/// The calls of a thread that are followed, from the innermost.
pub(crate) const MAX_CALLS: usize = 32;

/// The offsets of fields in the rows of each table.
mod at {
    pub(super) const DEVICE_ORDINAL: usize = 24;
    pub(super) const GRID_ID: usize = 0;
    pub(super) const GRID_ENTRY: usize = 24;
    pub(super) const GRID_BLOCK_SIZE: usize = 84;
    pub(super) const MULTIPROCESSOR_EXCEPTION: usize = 8;
    pub(super) const MULTIPROCESSOR_HAS_ERROR_PC: usize = 12;
    pub(super) const MULTIPROCESSOR_ERROR_PC: usize = 16;
    pub(super) const BLOCK_GRID: usize = 0;
    pub(super) const BLOCK_INDEX: usize = 8;
    pub(super) const WARP_ERROR_PC: usize = 0;
    pub(super) const WARP_ACTIVE_LANES: usize = 16;
    pub(super) const WARP_IS_BROKEN: usize = 20;
    pub(super) const WARP_HAS_ERROR_PC: usize = 24;
    pub(super) const LANE_PC: usize = 0;
    pub(super) const LANE_NUMBER: usize = 16;
    pub(super) const LANE_THREAD: usize = 20;
    pub(super) const LANE_EXCEPTION: usize = 32;
    pub(super) const CALL_RETURN: usize = 8;
}

/// A warp of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Warp {
    /// Its block's coordinates.
    pub block: [u32; 3],
    /// Its index in that block, if the block's size is known.
    pub index: Option<u32>,
    /// The first of its threads that stands there. For an exception, that need not be the one at fault.
    pub thread: [u32; 3],
}

/// Some lanes of one warp at one address, or an exception whose warp has left.
#[derive(Clone, Debug)]
pub(crate) struct Stop {
    pub(crate) device: u32,
    /// With a number that no other warp of the dump has.
    pub(crate) warp: Option<(u64, Warp)>,
    /// The address of its kernel.
    pub(crate) entry: Option<u64>,
    pub(crate) exception: Option<Exception>,
    /// The instruction that caused it, where the hardware has kept that. The warp has run on meanwhile.
    pub(crate) error_pc: Option<u64>,
    /// The lanes' own address, and then one in each call that they are within.
    pub(crate) stack: Vec<u64>,
    /// The first of those lanes.
    pub(crate) thread: Thread,
}

/// What the dump has of one thread's state.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Thread {
    pub(crate) registers: Option<Section>,
    pub(crate) local_memory: Option<Section>,
}

#[derive(Clone, Copy)]
struct Grid {
    entry: u64,
    block_size: [u32; 3],
}

/// What a warp has from the tables above its own.
#[derive(Clone, Copy)]
struct Block {
    device: u32,
    index: [u32; 3],
    grid: Option<Grid>,
    /// Its multiprocessor's.
    exception: Option<Exception>,
}

#[derive(Debug, Default)]
pub(crate) struct Stops {
    pub(crate) faults: Vec<Stop>,
    pub(crate) places: Vec<Stop>,
    pub(crate) warps: u64,
}

impl Block {
    fn warp_of(&self, lane: Row<'_>) -> Warp {
        let thread = lane.coordinates(at::LANE_THREAD);
        let linear = |[width, height, _]: [u32; 3]| {
            thread[2].checked_mul(height)?.checked_add(thread[1])?.checked_mul(width)?.checked_add(thread[0])
        };
        let index = self.grid.and_then(|grid| linear(grid.block_size)).map(|linear| linear / LANES as u32);
        Warp { block: self.index, index, thread }
    }
}

fn stack_of(lane: Row<'_>, sections: &mut Sections<impl Read + Seek>) -> io::Result<Vec<u64>> {
    let calls = sections.table(Kind::Calls, lane.as_parent)?;
    // A return address may belong to the next line.
    let calls = calls.rows().take(MAX_CALLS).filter_map(|call| call.u64(at::CALL_RETURN).checked_sub(1));
    Ok([lane.u64(at::LANE_PC)].into_iter().chain(calls).collect())
}

fn exception_of(lane: Row<'_>, warp: Row<'_>) -> Option<Exception> {
    let is_active = warp.u32(at::WARP_ACTIVE_LANES).checked_shr(lane.u32(at::LANE_NUMBER)).unwrap_or(0) & 1 != 0;
    let has_trapped = is_active && warp.u32(at::WARP_IS_BROKEN) != 0 && warp.u32(at::WARP_HAS_ERROR_PC) == 0;
    Exception::of(lane.u32(at::LANE_EXCEPTION)).or(has_trapped.then_some(Exception::TRAP))
}

impl Stops {
    pub(crate) fn read(sections: &mut Sections<impl Read + Seek>) -> io::Result<Stops> {
        let (mut stops, devices) = (Stops::default(), sections.table(Kind::Devices, Parent::default())?);
        devices.rows().next().ok_or_else(|| damaged("it lists no device"))?;
        for device in devices.rows() {
            let grid = |row: Row<'_>| {
                (
                    row.u64(at::GRID_ID),
                    Grid { entry: row.u64(at::GRID_ENTRY), block_size: row.coordinates(at::GRID_BLOCK_SIZE) },
                )
            };
            let grids = sections.table(Kind::Grids, device.as_parent)?.rows().take(MAX_STOPS).map(grid).collect();
            for multiprocessor in sections.table(Kind::Multiprocessors, device.as_parent)?.rows() {
                stops.add_multiprocessor(multiprocessor, device.u32(at::DEVICE_ORDINAL), &grids, sections)?;
            }
        }
        Ok(stops)
    }

    fn add_multiprocessor(
        &mut self,
        row: Row<'_>,
        device: u32,
        grids: &HashMap<u64, Grid>,
        sections: &mut Sections<impl Read + Seek>,
    ) -> io::Result<()> {
        let (exception, faults_before) = (Exception::of(row.u32(at::MULTIPROCESSOR_EXCEPTION)), self.faults.len());
        for block in sections.table(Kind::Blocks, row.as_parent)?.rows() {
            let grid = grids.get(&block.u64(at::BLOCK_GRID)).copied();
            let known = Block { device, index: block.coordinates(at::BLOCK_INDEX), grid, exception };
            for warp in sections.table(Kind::Warps, block.as_parent)?.rows() {
                self.add_warp(warp, known, sections)?;
            }
        }
        if exception.is_some() && self.faults.len() == faults_before {
            let error_pc =
                (row.u32(at::MULTIPROCESSOR_HAS_ERROR_PC) != 0).then(|| row.u64(at::MULTIPROCESSOR_ERROR_PC));
            let (stack, thread) = (Vec::new(), Thread::default());
            self.faults.push(Stop { device, warp: None, entry: None, exception, error_pc, stack, thread });
        }
        self.check_limit()
    }

    fn add_warp(&mut self, row: Row<'_>, block: Block, sections: &mut Sections<impl Read + Seek>) -> io::Result<()> {
        self.warps += 1;
        let (lanes, first_place) = (sections.table(Kind::Lanes, row.as_parent)?, self.places.len());
        let error_pc = (row.u32(at::WARP_HAS_ERROR_PC) != 0).then(|| row.u64(at::WARP_ERROR_PC));
        let mut fault: Option<Stop> = None;
        for lane in lanes.rows().take(LANES) {
            let (warp, entry) = (Some((self.warps, block.warp_of(lane))), block.grid.map(|grid| grid.entry));
            let (mut stack, exception, mut error_pc) = (stack_of(lane, sections)?, exception_of(lane, row), error_pc);
            // These stop a lane at once, just behind the trap or the call of `__assertfail`.
            if error_pc.is_none() && matches!(exception, Some(Exception::ASSERTION | Exception::TRAP)) {
                stack[0] = stack[0].saturating_sub(1);
                error_pc = Some(stack[0]);
            }
            let thread = Thread {
                registers: sections.take(Kind::Registers, lane.as_parent),
                local_memory: sections.take(Kind::LocalMemory, lane.as_parent),
            };
            let stop = Stop { device: block.device, warp, entry, exception: None, error_pc: None, stack, thread };
            // The first lane with an exception speaks for a fault, or else the first of all.
            let speaks = match &fault {
                None => exception.is_some() || error_pc.is_some(),
                Some(earlier) => exception.is_some() && earlier.exception.is_none(),
            };
            if speaks {
                fault = Some(Stop { exception, error_pc, ..stop.clone() });
            }
            if self.places[first_place..].iter().all(|other| other.stack != stop.stack) {
                self.places.push(stop);
            }
        }
        let with_kind =
            |fault: Stop| Stop { exception: fault.exception.or(block.exception).or(Some(Exception::UNKNOWN)), ..fault };
        self.faults.extend(fault.map(with_kind));
        self.check_limit()
    }

    fn check_limit(&self) -> io::Result<()> {
        if self.faults.len() + self.places.len() > MAX_STOPS { Err(past_limit("warps", MAX_STOPS)) } else { Ok(()) }
    }

    /// All that have to be looked up.
    pub(crate) fn addresses(&self) -> BTreeSet<u64> {
        let stops = self.faults.iter().chain(&self.places);
        stops.flat_map(|stop| stop.stack.iter().chain(&stop.entry).chain(&stop.error_pc)).copied().collect()
    }
}

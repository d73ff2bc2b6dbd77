//! A whole core dump.

use crate::groups::{self, Groups};
use crate::{code, sections, stops};
use std::io::{self, Read, Seek};

/// What a core dump says.
#[derive(Debug)]
pub struct Core {
    /// The places of its exceptions, the largest group first.
    pub faults: Groups,
    /// The places of all its warps, the smallest group first. A warp whose lanes have parted is in each of theirs.
    pub places: Groups,
    /// How many warps it has.
    pub warps: u64,
}

impl Core {
    /// # Errors
    /// It can't be read, or is cut, damaged or past a limit.
    pub fn read(file: impl Read + Seek) -> io::Result<Core> {
        let mut sections = sections::Sections::open(file)?;
        let mut stops = stops::Stops::read(&mut sections)?;
        let code = code::Code::read(&mut sections, &mut stops)?;
        let faults = groups::gather(&stops.faults, &code, groups::Order::LargestFirst);
        Ok(Core {
            faults,
            places: groups::gather(&stops.places, &code, groups::Order::SmallestFirst),
            warps: stops.warps,
        })
    }
}

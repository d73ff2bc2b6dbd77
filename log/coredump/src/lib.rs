//! Reads the core dumps of NVIDIA's driver, whose format is that of `cudacoredump.h`. No bytes make it panic, hang or
//! allocate past its limits, and of a dump's memory only saved registers are read.
//!
//! In the order that data flows:
//! - `sections`: the file's tables, each under a row of another. `stops`: the addresses at which warps stand.
//! - `module`: an image in the file. `unwind`: the callers of those addresses, by its `frame_table`.
//! - `code`: all those as functions, with `lines` for their source. `texts` keeps the names.
//! - `groups`: the warps that stand in one place. `symbols` moves them from gpulog's functions to their callers.
//!   `exceptions`: what stopped them, in words.
//!
//! This crate is internal to gpulog: depend on `gpulog`.
#![forbid(unsafe_code)]

mod code;
mod exceptions;
mod frame_table;
mod groups;
mod lines;
mod module;
mod sections;
mod stops;
mod symbols;
mod texts;
mod unwind;

pub use code::Frame;
pub use exceptions::Exception;
pub use groups::{Group, Groups};
pub use sections::{HEADER_BYTES, is_core};
use std::io::{self, Read, Seek};
pub use stops::Warp;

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

fn damaged(why: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("this core dump is damaged: {why}"))
}

fn past_limit(what: &str, limit: impl std::fmt::Display) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("this core dump has more than {limit} {what}, which is gpulog's limit"),
    )
}

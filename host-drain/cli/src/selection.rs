//! Which messages are shown.

use gpulog_log::{Message, MessageExt};
use gpulog_protocol::filter::{self, Place};
use gpulog_protocol::record::LANES;
use gpulog_protocol::site::Level;
use std::ops::Range;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Selection {
    /// This level and those above it: error, warn, info, debug or trace
    #[arg(long, value_parser = parse_level)]
    level: Option<Verbosity>,
    /// A kernel's name
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// The end of a source file's path, and perhaps a line: solver.rs, solver.rs:40
    #[arg(long, value_name = "FILE[:LINE]", value_parser = Place::parse)]
    file: Option<Place>,
    /// A block's coordinates, each a number or a range; one left out is any: 3, 3,1,0, 0..4
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_block)]
    block: Option<[Range<u64>; 3]>,
    /// Linear indices in the block: 3, 0..4
    #[arg(long, value_name = "RANGE", value_parser = filter::parse_range)]
    thread: Option<Range<u64>>,
}

/// `None` is off.
#[derive(Clone, Copy, Debug)]
struct Verbosity(Option<Level>);

fn parse_level(text: &str) -> Result<Verbosity, String> {
    filter::parse_level(text).map(Verbosity)
}

fn parse_block(text: &str) -> Result<[Range<u64>; 3], String> {
    let mut parts = text.trim().trim_start_matches('(').trim_end_matches(')').split(',');
    let [x, y, z] = [(); 3].map(|()| parts.next().map_or(Ok(0..u64::MAX), filter::parse_range));
    if parts.next().is_some() { Err("a block has three coordinates, as in 3,1,0".to_owned()) } else { Ok([x?, y?, z?]) }
}

impl Selection {
    /// Whether the messages of a kernel of this name may be shown.
    pub fn has_kernel(&self, name: Option<&str>) -> bool {
        self.kernel.as_ref().is_none_or(|wanted| name.is_some_and(|name| name.eq_ignore_ascii_case(wanted.trim())))
    }

    #[inline]
    pub fn has(&self, message: &Message) -> bool {
        let thread = || u64::from(message.head().header.warp.index * LANES + message.lane());
        let in_block =
            |ranges: &[Range<u64>; 3]| ranges.iter().zip(message.block()).all(|(r, at)| r.contains(&at.into()));
        self.level.is_none_or(|Verbosity(most)| Some(message.level()) <= most)
            && self.thread.as_ref().is_none_or(|threads| threads.contains(&thread()))
            && self.block.as_ref().is_none_or(in_block)
            && (self.kernel.is_none() || self.has_kernel(message.kernel()))
            && self.file.as_ref().is_none_or(|place| place.contains(message.file(), message.line()))
    }
}

//! The filters of `gpulog dump` and `gpulog tail`.

use clap::Args;
use gpulog_log::select::selection::{Blocks, KernelTest, Selection, Unknown};
use gpulog_log::stderr::say;
use gpulog_protocol::filter::{self, Filter, Kernels, Place, Ranks};
use gpulog_protocol::site::Level;
use std::ops::Range;
use std::sync::Once;

#[derive(Debug, Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// A filter as for `gpulog run`, such as kernel=attn*,rank=0, but without limit=. The flags below override its
    /// terms
    #[arg(long, value_name = "TERMS", value_parser = parse_filter)]
    filter: Option<Filter>,
    /// Show messages of this level and more severe ones: error, warn, info, debug or trace
    #[arg(long, value_parser = parse_level)]
    level: Option<Verbosity>,
    /// Show kernels whose names match, such as scale or 'attn*,mlp*'. Namespaces and template arguments are optional
    #[arg(long, value_name = "PATTERNS", value_parser = Kernels::parse)]
    kernel: Option<Kernels>,
    /// Show these ranks of a job, such as 0 or 0,2,4-7
    #[arg(long, value_name = "RANKS", value_parser = Ranks::parse)]
    rank: Option<Ranks>,
    /// Show messages from this source file or line, such as solver.rs or solver.rs:40
    #[arg(long, value_name = "FILE[:LINE]", value_parser = Place::parse)]
    file: Option<Place>,
    /// Show these blocks. Each coordinate is a number or a range, as in '3,1,0' or '0..4,..'. For a one-dimensional
    /// grid, 3 or 0..4 is enough
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = Blocks::parse)]
    block: Option<Blocks>,
    /// Show these threads of each block, by linear index, such as 3 or 0..4
    #[arg(long, value_name = "RANGE", value_parser = filter::parse_range)]
    thread: Option<Range<u64>>,
}

/// `None` is off.
#[derive(Clone, Copy, Debug)]
struct Verbosity(Option<Level>);

impl Filters {
    pub fn selection(&self) -> Selection {
        let terms = self.filter.clone().unwrap_or(Filter { level: Some(Level::Trace), ..Filter::default() });
        Selection {
            level: self.level.map_or(terms.level, |Verbosity(level)| level),
            kernels: self.kernel.clone().or(terms.kernels).map(KernelTest::new),
            ranks: self.rank.clone().or(terms.ranks),
            text: terms.text,
            place: self.file.clone().or(terms.place),
            blocks: self.block.clone().or(terms.blocks.map(Blocks::Linear)),
            threads: self.thread.clone().or(terms.threads),
            on_unknown: say_once,
        }
    }
}

fn say_once(unknown: Unknown) {
    static KERNEL: Once = Once::new();
    static RANK: Once = Once::new();
    let (once, what) = match unknown {
        Unknown::Kernel => (&KERNEL, "kernel"),
        Unknown::Rank => (&RANK, "rank"),
    };
    once.call_once(|| say(format!("some messages pass the filter because their {what} is not known")));
}

fn parse_filter(text: &str) -> Result<Filter, String> {
    let filter = Filter::parse(text)?;
    if filter.cap.is_some() {
        return Err("limit= applies only while kernels run: for fewer messages of a file, use --last".to_owned());
    }
    Ok(filter)
}

fn parse_level(text: &str) -> Result<Verbosity, String> {
    filter::parse_level(text).map(Verbosity)
}

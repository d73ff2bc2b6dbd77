//! The command line.

use crate::selection::Selection;
use clap::error::ContextValue;
use clap::{Args, Parser};
use gpulog_host::LineFormat;
use gpulog_host::model::settings::{FORMATS, choose};
use gpulog_host::render::wording::escaped;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  gpulog dump                            What happened to the newest ring's process
  gpulog dump --where                    In a hang: each warp's last message
  gpulog dump logs/ --last 100 --time    A job's files, merged by time
  gpulog dump --level warn --block 3,1,0 --thread 0..4
  gpulog dump run.rec --format json | jq .text
  gpulog dump /dev/shm/gpulog-4711-0.ring --save hang.rec
  gpulog tail                            Follow the newest ring
  gpulog list; gpulog clean              Show the rings; remove those of dead processes

Rings are looked for in GPULOG_DIR, or else /dev/shm. The exit status is 0 whenever every file was read.";

/// Tells what a GPU was doing, from gpulog's ring files and recordings.
#[derive(Debug, Parser)]
#[command(name = "gpulog", bin_name = "gpulog", version, after_help = EXAMPLES)]
pub enum Verb {
    /// Give a verdict on each file, then its messages
    #[command(after_help = EXAMPLES)]
    Dump(Dump),
    /// Follow a live ring without disturbing it, until its process ends
    #[command(after_help = EXAMPLES)]
    Tail(Tail),
    /// Show the rings on this machine
    List {
        /// Where they are [default: GPULOG_DIR, or else /dev/shm]
        folder: Option<PathBuf>,
    },
    /// Remove the rings of dead processes
    Clean {
        /// Where they are [default: GPULOG_DIR, or else /dev/shm]
        folder: Option<PathBuf>,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Debug, Args)]
pub struct Dump {
    /// Ring files, recordings or folders of them, merged by time [default: the newest ring]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Show only the last N messages
    #[arg(long, short = 'n', value_name = "N", value_parser = parse_count)]
    pub last: Option<u64>,
    /// Show each warp's last message, grouped by site, smallest group first
    #[arg(long = "where", conflicts_with = "last")]
    pub whereabouts: bool,
    /// Write the whole of one file to a new recording, and show only the verdict
    #[arg(long, value_name = "RECORDING", conflicts_with_all = ["last", "whereabouts", "Selection"])]
    pub save: Option<PathBuf>,
    #[command(flatten)]
    pub look: Look,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Debug, Args)]
pub struct Tail {
    /// The ring file [default: the newest ring]
    #[arg(value_name = "FILE")]
    pub ring: Option<PathBuf>,
    /// Start with the last N messages
    #[arg(long, short = 'n', value_name = "N", default_value = "10", value_parser = parse_count)]
    pub last: u64,
    #[command(flatten)]
    pub look: Look,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Clone, Copy, Debug, Args)]
pub struct Look {
    /// text, plain (no block and thread), full (with rank, device and time) or json
    #[arg(long, default_value = "text", value_parser = parse_format)]
    pub format: LineFormat,
    /// Start each line with its time
    #[arg(long)]
    pub time: bool,
}

impl Verb {
    /// Reads the command line, or exits with the help or with what is wrong.
    pub fn from_command_line() -> Verb {
        Verb::try_parse().unwrap_or_else(|error| escape_arguments(error).exit())
    }
}

/// A usage error quotes the arguments, which must not steer the terminal.
fn escape_arguments(mut error: clap::Error) -> clap::Error {
    let quoted: Vec<_> = error.context().map(|(kind, value)| (kind, value.clone())).collect();
    let has_controls = |value: &ContextValue| matches!(value, ContextValue::String(text) if escaped(text) != *text);
    if !quoted.iter().any(|(_, value)| has_controls(value)) {
        return error;
    }
    for (kind, value) in quoted {
        match value {
            ContextValue::String(text) => error.insert(kind, ContextValue::String(escaped(&text))),
            // Tips, which repeat the argument among their own colours.
            ContextValue::StyledStrs(_) => error.remove(kind),
            _ => None,
        };
    }
    error
}

fn parse_format(text: &str) -> Result<LineFormat, String> {
    choose(FORMATS, text)
}

fn parse_count(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().map_err(|_| "write a whole number, such as 100")
}

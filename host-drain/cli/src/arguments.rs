//! The command line.

use crate::doctor;
use crate::filters::Filters;
use crate::run_flags::RunFlags;
use clap::error::ContextValue;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueHint};
use clap_complete::Shell;
use gpulog_capture::trust;
use gpulog_log::LineFormat;
use gpulog_log::render::wording::escaped;
use gpulog_run::{inside, witness};
use gpulog_settings::parse_format;
use std::ffi::OsString;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  gpulog run -- python train.py    # explain any kernel failure
  gpulog dump                      # read the newest ring file
  gpulog dump logs/ --where        # find the rank that is stuck

Kernels write their messages to a ring file in /dev/shm, or in the folder that GPULOG_DIR names.
The ring file is kept after a failure, a hang or a kill, until `gpulog clean` removes it.";

const RUN_EXAMPLES: &str = "\
Examples:
  gpulog run -- python train.py
  gpulog run --filter block=0,text=loss,limit=100 --format text -- ./solver
  gpulog run --filter 'kernel=attn*,rank=0' -- torchrun --nproc-per-node 8 train.py
  gpulog run --format full -- torchrun --nproc-per-node 8 train.py
  gpulog run --hang-after 5min --kill --cores -- python train.py
  srun gpulog run --save logs -- ./solver

gpulog forwards signals to the program, and exits with the program's status. The exceptions are
124 after --kill, 125 for a bad setting, 126 if the program cannot be run, and 127 if it is not
found.";

const DUMP_EXAMPLES: &str = "\
Examples:
  gpulog dump                            # read the newest ring file
  gpulog dump --where                    # find the warp that is stuck
  gpulog dump logs/ --where              # find the rank that is stuck
  gpulog dump logs/ --last 100 --time    # merge a job's files by time
  gpulog dump --level warn --block 3,1,0 --thread 0..4
  gpulog dump logs/ --kernel 'attn*' --rank 0,4-7
  gpulog dump run.rec --format json | jq .text
  gpulog dump /dev/shm/gpulog-4711-0.ring --save hang.rec
  gpulog dump logs/ --timeline job.pftrace

The exit status is 0 if every file was read, even if a file records a failure. It is 1 if a file
could not be read, and 2 for a bad option.";

const COMPLETION_EXAMPLES: &str = "\
Examples:
  gpulog completions bash > ~/.local/share/bash-completion/completions/gpulog
  gpulog completions zsh > \"${fpath[1]}/_gpulog\"
  gpulog completions fish > ~/.config/fish/completions/gpulog.fish";

// `Verb` gives the help. Completions and man pages come from `Verb` alone, since clap would complete hidden verbs too.
#[derive(Debug, Subcommand)]
pub enum CommandLine {
    #[command(flatten)]
    Public(Box<Verb>),
    #[command(flatten)]
    Internal(InternalVerb),
}

/// Get messages out of GPU kernels, and learn why a kernel failed
#[derive(Debug, Parser)]
#[command(name = "gpulog", bin_name = "gpulog", version, after_help = EXAMPLES, max_term_width = 100)]
pub enum Verb {
    /// Run a program, capture its kernels' printf and assert, and explain failures (NVIDIA only)
    #[command(after_help = RUN_EXAMPLES)]
    Run(Run),
    /// Check that `gpulog run` works on this machine, and explain any problem
    Doctor,
    /// Show what happened to a process, and the messages in its log
    #[command(after_help = DUMP_EXAMPLES)]
    Dump(Dump),
    /// Follow the messages of a running process until it ends, without slowing it
    Tail(Tail),
    /// List the ring files on this machine
    List {
        /// The folder with the ring files [default: GPULOG_DIR, or else /dev/shm]
        folder: Option<PathBuf>,
    },
    /// Remove the ring files of processes that have ended
    Clean {
        /// The folder with the ring files [default: GPULOG_DIR, or else /dev/shm]
        folder: Option<PathBuf>,
        /// List the files that would be removed, and remove nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Print a script that completes gpulog's arguments in a shell
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completions {
        /// The shell to write the script for
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

// The verbs that only gpulog itself runs. A doc comment here would replace the command's help.
#[derive(Debug, Subcommand)]
pub enum InternalVerb {
    #[command(name = trust::VERB, hide = true)]
    SelfTest {
        driver: PathBuf,
        gpu: u128,
        answer: PathBuf,
        #[arg(long)]
        trap: bool,
    },
    #[command(name = doctor::LOOKUP_VERB, hide = true)]
    TryLookup,
    #[command(name = witness::VERB, hide = true)]
    Witness,
    #[command(name = inside::SWEEP_VERB, hide = true)]
    SweepInside { journal: PathBuf, owner: u32 },
    #[command(name = inside::WATCH_VERB, hide = true)]
    WatchInside { owner: u32 },
    #[command(hide = true)]
    BeginInside,
    #[command(hide = true)]
    BeginWatch,
    #[command(hide = true)]
    EndInside { journal: PathBuf },
    #[command(hide = true)]
    WriteManPages { folder: PathBuf },
}

#[derive(Debug, Args)]
pub struct Run {
    #[command(flatten)]
    pub flags: RunFlags,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub struct Dump {
    /// Ring files, recordings, core dumps, or folders that contain them. Several files are merged by time [default: the
    /// newest ring file]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Show only the last N messages
    #[arg(long, short = 'n', value_name = "N", value_parser = parse_count)]
    pub last: Option<u64>,
    /// Group the warps by the source line of their last message, smallest group first. With several files, first group
    /// the ranks by where they are
    #[arg(long = "where", conflicts_with = "last")]
    pub whereabouts: bool,
    /// Copy one whole file to a new recording, and show its summary without the messages
    #[arg(long, value_name = "RECORDING", conflicts_with_all = ["last", "whereabouts", "Filters"])]
    pub save: Option<PathBuf>,
    /// Write a trace for ui.perfetto.dev instead of printing
    #[arg(long, value_name = "TRACE", conflicts_with_all = ["whereabouts", "save", "format", "time"])]
    pub timeline: Option<PathBuf>,
    /// Send the events to the OpenTelemetry collector that the OTEL_ variables name, instead of printing
    #[arg(long, conflicts_with_all = ["whereabouts", "save", "format", "time"])]
    pub otlp: bool,
    #[command(flatten)]
    pub look: Look,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Debug, Args)]
pub struct Tail {
    /// The ring file to follow [default: the newest ring file]
    #[arg(value_name = "FILE")]
    pub ring: Option<PathBuf>,
    /// Start with the last N messages
    #[arg(long, short = 'n', value_name = "N", default_value = "10", value_parser = parse_count)]
    pub last: u64,
    #[command(flatten)]
    pub look: Look,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Clone, Copy, Debug, Args)]
pub struct Look {
    /// The format of each line: text (with block and thread), plain (the message alone), full (also with rank, device
    /// and time), json, or raw (exactly what printf would write)
    #[arg(long, default_value = "text", value_parser = parse_format)]
    pub format: LineFormat,
    /// Start each line with its time
    #[arg(long)]
    pub time: bool,
}

impl CommandLine {
    /// Reads the command line, or exits with the help or with what is wrong.
    pub fn read() -> CommandLine {
        let matches = InternalVerb::augment_subcommands(Verb::command()).try_get_matches();
        let read = matches.and_then(|matches| CommandLine::from_arg_matches(&matches));
        read.unwrap_or_else(|error| escape_arguments(error).exit())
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

fn parse_count(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().map_err(|_| "write a whole number, such as 100")
}

//! The `gpulog` command. It needs no CUDA.
//!
//! In the order that data flows:
//! - `arguments`: what was asked for, with `run_flags` and `filters`. `files`: finding and opening logs.
//! - `dump` (with `compare` for ranks, and `upload` for a collector), `tail` and `rings` (list and clean): the verbs that
//!   read files. `printer`: their events as lines on stdout.
//! - `doctor`: whether `gpulog run` works here. That verb itself is the crate `gpulog-run`.
//! - `generated`: shell completions and man pages.

mod arguments;
mod compare;
mod doctor;
mod dump;
mod files;
mod filters;
mod generated;
mod printer;
mod rings;
mod run_flags;
mod tail;
mod upload;

use arguments::{CommandLine, InternalVerb, Verb};
use gpulog_log::stderr::say;
use gpulog_run::{inside, supervisor, witness};
use std::io;
use std::process::ExitCode;

fn main() -> ExitCode {
    // Each returns whether all went well.
    let result = match CommandLine::read() {
        CommandLine::Public(verb) => match *verb {
            Verb::Run(run) => return supervisor::run(run.flags.0, &run.command[0], &run.command[1..]),
            Verb::Doctor => doctor::run(),
            Verb::Dump(dump) => dump::run(&dump),
            Verb::Tail(tail) => tail::run(&tail),
            Verb::List { folder } => rings::list(folder),
            Verb::Clean { folder, dry_run } => rings::clean(folder, dry_run),
            Verb::Completions { shell } => generated::print_completions(shell),
        },
        CommandLine::Internal(verb) => match verb {
            InternalVerb::SelfTest { driver, gpu, answer, trap } => doctor::self_test(&driver, gpu, &answer, trap),
            InternalVerb::TryLookup => doctor::try_lookup(),
            InternalVerb::Witness => witness::serve(),
            InternalVerb::SweepInside { journal, owner } => inside::sweep(journal, owner),
            InternalVerb::WatchInside { owner } => inside::watch(owner),
            InternalVerb::BeginInside => inside::begin(),
            InternalVerb::BeginWatch => inside::begin_watch(),
            InternalVerb::EndInside { journal } => inside::end(journal),
            InternalVerb::WriteManPages { folder } => generated::write_man_pages(&folder),
        },
    };
    match result {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            say(error);
            ExitCode::FAILURE
        }
    }
}

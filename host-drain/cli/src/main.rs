//! The `gpulog` command. It needs no CUDA.
//!
//! In the order that data flows:
//! - `arguments`: what was asked for, with `selection` for the filters.
//! - `files`: finding and opening logs.
//! - `dump` (with `merge`, and `compare` for ranks), `tail` and `rings` (list and clean): the verbs.
//! - `export` (to a collector) and `timeline`: the other outputs of `dump`, which read each file as an `excerpt`.
//! - `printer`: events as lines on stdout. `cores`: a core dump as a report.
//! - `run`: a program behind the shim, and the verdict on it.
//! - `doctor`: whether that works here.

mod arguments;
mod compare;
mod cores;
mod doctor;
mod dump;
mod excerpt;
mod export;
mod files;
mod merge;
mod printer;
mod rings;
mod run;
mod selection;
mod tail;
mod timeline;

use arguments::Verb;
use std::io::{self, Write};
use std::process::ExitCode;

fn complain(error: impl std::fmt::Display) {
    let line = format!("gpulog: {}\n", gpulog_log::render::wording::escaped(&format!("{error:#}")));
    let _ = gpulog_process::files::without_sigxfsz(|| io::stderr().write_all(line.as_bytes()));
}

fn main() -> ExitCode {
    // Each returns whether all went well.
    let result = match Verb::from_command_line() {
        Verb::Run(run) => return run::run(&run),
        Verb::Witness => run::witness::serve(),
        Verb::SweepInside { journal, owner } => run::inside::sweep(journal, owner),
        Verb::BeginInside => run::inside::begin(),
        Verb::EndInside { journal } => run::inside::end(journal),
        Verb::Doctor => doctor::run(),
        Verb::SelfTest { driver, gpu, answer, trap } => doctor::self_test(&driver, gpu, &answer, trap),
        Verb::TryLookup => doctor::try_lookup(),
        Verb::Dump(dump) => dump::run(&dump),
        Verb::Tail(tail) => tail::run(&tail),
        Verb::List { folder } => rings::list(folder),
        Verb::Clean { folder, dry_run } => rings::clean(folder, dry_run),
    };
    match result {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            complain(error);
            ExitCode::FAILURE
        }
    }
}

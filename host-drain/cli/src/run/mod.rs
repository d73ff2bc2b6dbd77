//! `gpulog run`: starts a program with the shim in front of its driver, and judges how it ended.
//!
//! `child` passes its signals on, with `signals` and `witness`. `hangs` watches it, `dumps` has its core dumps, `sweeper`
//! frees the rings of its finished processes, and `ending` gives the verdict. `reports` tells a collector of a hang and
//! of the verdict. `inside` does the same for a process that is running already.

mod child;
mod dumps;
mod ending;
mod hangs;
pub mod inside;
mod reports;
mod signals;
mod sweeper;
pub mod witness;

use crate::arguments::Run;
use crate::complain;
use anyhow::{Context, Result, anyhow, ensure};
use dumps::Dumps;
use ending::Outcome;
use gpulog_capture::cache::Cache;
use gpulog_capture::journal::Journal;
use gpulog_capture::options::{Flags, Watch};
use gpulog_capture::plan::Plan;
use gpulog_capture::{cuda, install};
use hangs::Watchdog;
use reports::Reports;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{env, io, thread};
use sweeper::{CleanRings, SWEEP_EVERY, Sweeper};
use tempfile::TempPath;

const SHIM: &[u8] = gpulog_embed::shared_library!(gpulog_shim);

/// The statuses that `env` and `timeout` have for these.
const HUNG: u8 = 124;
const BAD_SETTING: u8 = 125;
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

/// The file of the driver that this process finds. A program may find another.
pub fn find_driver() -> Result<PathBuf> {
    cuda::path().context("there is no libcuda.so.1 here, and `gpulog run` is for NVIDIA's GPUs only")
}

/// Returns the file to preload.
pub fn install_shim() -> Result<PathBuf> {
    ensure!(SHIM.starts_with(b"\x7fELF"), "this gpulog was built without its shim");
    find_driver()?;
    install::install(SHIM).map_err(|why| anyhow!(why))
}

/// The flags, once they and the variables are known to be good.
fn read_settings(run: &Run) -> Result<(Flags, Watch, Reports, Option<Dumps>)> {
    let flags = run.flags()?;
    let (settings, watch) = (flags.settings().map_err(|why| anyhow!(why))?, flags.watch().map_err(|why| anyhow!(why))?);
    let reports = Reports { collector: flags.collector().map_err(|why| anyhow!(why))? };
    let dumps = watch.cores.then(|| Dumps::new(settings.save)).transpose()?;
    Ok((flags, watch, reports, dumps))
}

fn run_to_its_end(
    command: &mut Command,
    plan: &Plan,
    watch: &Watch,
    reports: &Reports,
    dumps: Option<&Dumps>,
) -> io::Result<(ExitStatus, Outcome)> {
    dumps.inspect(|dumps| dumps.after_a_fault(command));
    dumps.filter(|_| watch.hang_after.is_some()).inspect(|dumps| dumps.on_request(command));
    let program = &child::start(behind_shim(command, plan))?;
    let ((sweeping, stop_sweeping), (watching, stop_watching)) = (mpsc::channel::<()>(), mpsc::channel());
    thread::scope(|scope| {
        // With no thread to be had, the rings wait for the run's end.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            let mut sweeper = Sweeper::new(&plan.journal, CleanRings::AwaitTheVerdict);
            while stop_sweeping.recv_timeout(SWEEP_EVERY) == Err(RecvTimeoutError::Timeout) {
                sweeper.sweep();
            }
        });
        let watchdog = watch.hang_after.map(|hang_after| {
            let watchdog = Watchdog { hang_after, kill: watch.kill, reports, dumps, journal: &plan.journal, program };
            scope.spawn(move || watchdog.watch(&stop_watching))
        });
        let status = program.wait();
        drop((sweeping, watching));
        Ok((status?, watchdog.and_then(|watchdog| watchdog.join().ok()).unwrap_or_default()))
    })
}

pub fn run(run: &Run) -> ExitCode {
    let (flags, watch, reports, dumps) = match read_settings(run) {
        Ok(settings) => settings,
        Err(error) => return fail(error, BAD_SETTING),
    };
    let (name, mut program) = (&run.command[0], Command::new(&run.command[0]));
    program.args(&run.command[1..]);
    if let Some(collector) = &reports.collector {
        collector.warnings.iter().for_each(complain);
        collector.note_warned(&mut program);
    }
    let error = match make_plan(flags) {
        Ok((plan, journal)) => match run_to_its_end(&mut program, &plan, &watch, &reports, dumps.as_ref()) {
            Ok((status, outcome)) => {
                ending::judge(name, status, outcome, &plan.journal, &reports, dumps);
                drop(journal);
                return if outcome == Outcome::Killed { ExitCode::from(HUNG) } else { child::end_like(status) };
            }
            Err(error) => error,
        },
        Err(why) => {
            complain(format!("the program runs unchanged: {why:#}"));
            drop(dumps);
            child::restore_inherited_state(&mut program).exec()
        }
    };
    let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_START };
    fail(format!("can't run {}: {error}", name.display()), status)
}

fn fail(error: impl std::fmt::Display, status: u8) -> ExitCode {
    complain(error);
    ExitCode::from(status)
}

/// With the journal's file, which goes when that is dropped.
fn make_plan(flags: Flags) -> Result<(Plan, TempPath)> {
    let (shim, command) = (install_shim()?, env::current_exe()?);
    let file = tempfile::Builder::new().prefix("gpulog-journal-").tempfile().context("there is no temporary folder")?;
    Ok((
        Plan {
            command,
            cache: Cache::choose_folder(&shim),
            shim,
            journal: Journal::at(file.path().to_owned()),
            has_parent: true,
            flags,
        },
        file.into_temp_path(),
    ))
}

fn behind_shim<'a>(program: &'a mut Command, plan: &Plan) -> &'a mut Command {
    plan.give_to(program);
    preload(program, &plan.shim)
}

pub fn preload<'a>(program: &'a mut Command, shim: &Path) -> &'a mut Command {
    // Last, so that the user's own libraries still come first. That of an outer `gpulog run` makes way.
    let (preloaded, outer) = (env::var_os("LD_PRELOAD").unwrap_or_default(), Plan::given().map(|outer| outer.shim));
    let others = preloaded.as_bytes().split(|byte| b" :".contains(byte)).map(OsStr::from_bytes);
    let others = others.filter(|library| !library.is_empty() && outer.as_ref().is_none_or(|outer| outer != library));
    program.env("LD_PRELOAD", others.chain([shim.as_os_str()]).collect::<Vec<_>>().join(OsStr::new(":")));

    // AddressSanitizer refuses to start behind a preloaded library, though this one passes every call on to it.
    let mut sanitizer = OsString::from("verify_asan_link_order=0:");
    sanitizer.push(env::var_os("ASAN_OPTIONS").unwrap_or_default());
    program.env("ASAN_OPTIONS", sanitizer)
}

//! A run, from the program's start to the verdict.

use crate::child::{self, Program};
use crate::collector::{self, Reports};
use crate::dumps::{self, Dumps};
use crate::ending::{self, Outcome};
use crate::hangs::{self, Watched};
use crate::preload::{behind_shim, make_plan};
use crate::sweeper::{CleanRings, SWEEP_EVERY, Sweeper};
use anyhow::{Result, anyhow};
use gpulog_capture::journal::Topic;
use gpulog_capture::plan::Plan;
use gpulog_log::stderr::say;
use gpulog_settings::{Flags, Settings};
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};
use tempfile::TempDir;

/// The statuses that `env` and `timeout` have for these.
const HUNG: u8 = 124;
const BAD_SETTING: u8 = 125;
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

/// What is done from outside the program.
struct Supervisor {
    settings: Settings,
    reports: Reports,
    folder_for_cores: Option<TempDir>,
}

/// The program, and a channel that is disconnected at its end.
struct Supervised<'a> {
    program: &'a Program,
    ended: Receiver<()>,
}

impl Watched for Supervised<'_> {
    fn id(&self) -> u32 {
        self.program.id()
    }

    fn signal(&self, signal: libc::c_int) {
        self.program.signal(signal);
    }

    fn ends_within(&self, time: Duration) -> bool {
        self.ended.recv_timeout(time) == Err(RecvTimeoutError::Disconnected)
    }
}

impl Supervisor {
    /// It checks every flag and variable, so that no process of the program meets a bad one.
    fn new(flags: &Flags) -> Result<Supervisor> {
        let settings = flags.settings().map_err(|why| anyhow!(why))?;
        let reports = Reports { collector: collector::of(&settings).map_err(|why| anyhow!(why))? };
        let folder = (settings.cores == Some(true)).then(|| dumps::make_folder(settings.save.clone()));
        Ok(Supervisor { settings, reports, folder_for_cores: folder.transpose()? })
    }

    fn run_to_its_end(&mut self, command: &mut Command, plan: &Plan) -> io::Result<(ExitStatus, Outcome)> {
        let settings = &self.settings;
        if let Some(folder) = self.folder_for_cores.take() {
            Dumps::adopt(folder, &plan.journal).give_to(command, settings);
        }
        plan.journal.add(Topic::Watcher, "");
        let program = &child::start(behind_shim(command, plan))?;
        // Each thread ends when its sender is dropped.
        let (sweeping, stop_sweeping) = mpsc::channel::<()>();
        let (watching, ended) = mpsc::channel();
        thread::scope(|scope| {
            // With no thread to be had, the rings wait for the run's end.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                let mut sweeper = Sweeper::new(&plan.journal, CleanRings::AwaitTheVerdict);
                while stop_sweeping.recv_timeout(SWEEP_EVERY) == Err(RecvTimeoutError::Timeout) {
                    sweeper.sweep();
                }
            });
            // Even with no limit among the flags, since Python's `enable` may set one.
            let watch = move || hangs::watch(&Supervised { program, ended }, settings, &plan.journal);
            let watcher = thread::Builder::new().spawn_scoped(scope, watch);
            if let (Err(error), Some(_)) = (&watcher, settings.hang_after.or(settings.idle_after)) {
                say(format!("hangs will not be detected: {error}"));
            }
            let status = program.wait();
            drop((sweeping, watching));
            Ok((status?, watcher.ok().and_then(|watcher| watcher.join().ok()).unwrap_or_default()))
        })
    }
}

/// Runs the program `name`, and returns the status that `gpulog run` is to end with.
pub fn run(flags: Flags, name: &OsStr, arguments: &[OsString]) -> ExitCode {
    let mut supervisor = match Supervisor::new(&flags) {
        Ok(supervisor) => supervisor,
        Err(error) => {
            say(error);
            return ExitCode::from(BAD_SETTING);
        }
    };
    let mut program = Command::new(name);
    program.args(arguments);
    if let Some(collector) = &supervisor.reports.collector {
        collector.warnings.iter().for_each(say);
        collector.note_warned(&mut program);
    }
    let (plan, journal_file) = match make_plan(flags) {
        Ok(made) => made,
        Err(why) => {
            say(format!("the program runs unchanged: {why:#}"));
            // `exec` runs no destructor, and this one removes the folder for core dumps.
            drop(supervisor);
            return could_not_start(name, &child::restore_inherited_state(&mut program).exec());
        }
    };
    let (status, outcome) = match supervisor.run_to_its_end(&mut program, &plan) {
        Ok(ended) => ended,
        Err(error) => {
            Dumps::of(&plan.journal).iter().for_each(Dumps::clean_up);
            return could_not_start(name, &error);
        }
    };
    ending::judge(ending::failure(name, status, outcome), outcome, &plan.journal, &supervisor.reports);
    // `end_like` may end this process by a signal.
    drop(journal_file);
    if outcome == Outcome::Killed { ExitCode::from(HUNG) } else { child::end_like(status) }
}

fn could_not_start(name: &OsStr, error: &io::Error) -> ExitCode {
    say(format!("can't run {}: {error}", name.display()));
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_START })
}

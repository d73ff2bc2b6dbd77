//! A run, from the program's start to the verdict.

use crate::child;
use crate::collector::{self, Reports};
use crate::dumps::Dumps;
use crate::ending::{self, Outcome};
use crate::hangs::Watchdog;
use crate::preload::{behind_shim, make_plan};
use crate::sweeper::{CleanRings, SWEEP_EVERY, Sweeper};
use anyhow::{Result, anyhow};
use gpulog_capture::plan::Plan;
use gpulog_log::stderr::say;
use gpulog_settings::Flags;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

/// The statuses that `env` and `timeout` have for these.
const HUNG: u8 = 124;
const BAD_SETTING: u8 = 125;
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

/// What is done from outside the program.
struct Supervisor {
    hang_after: Option<Duration>,
    kill: bool,
    reports: Reports,
    dumps: Option<Dumps>,
}

impl Supervisor {
    /// It checks every flag and variable, so that no process of the program meets a bad one.
    fn new(flags: &Flags) -> Result<Supervisor> {
        let settings = flags.settings().map_err(|why| anyhow!(why))?;
        let reports = Reports { collector: collector::of(&settings).map_err(|why| anyhow!(why))? };
        let dumps = if settings.cores == Some(true) { Some(Dumps::new(settings.save)?) } else { None };
        Ok(Supervisor { hang_after: settings.hang_after, kill: settings.kill == Some(true), reports, dumps })
    }

    fn run_to_its_end(&self, command: &mut Command, plan: &Plan) -> io::Result<(ExitStatus, Outcome)> {
        let (reports, dumps) = (&self.reports, self.dumps.as_ref());
        if let Some(dumps) = dumps {
            dumps.after_a_fault(command);
            if self.hang_after.is_some() {
                dumps.on_request(command);
            }
        }
        let program = &child::start(behind_shim(command, plan))?;
        // Each thread ends when its sender is dropped.
        let (sweeping, stop_sweeping) = mpsc::channel::<()>();
        let (watching, stop_watching) = mpsc::channel();
        thread::scope(|scope| {
            // With no thread to be had, the rings wait for the run's end.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                let mut sweeper = Sweeper::new(&plan.journal, CleanRings::AwaitTheVerdict);
                while stop_sweeping.recv_timeout(SWEEP_EVERY) == Err(RecvTimeoutError::Timeout) {
                    sweeper.sweep();
                }
            });
            let watchdog = self.hang_after.map(|hang_after| {
                let watchdog =
                    Watchdog { hang_after, kill: self.kill, reports, dumps, journal: &plan.journal, program };
                scope.spawn(move || watchdog.watch(&stop_watching))
            });
            let status = program.wait();
            drop((sweeping, watching));
            Ok((status?, watchdog.and_then(|watchdog| watchdog.join().ok()).unwrap_or_default()))
        })
    }
}

/// Runs the program `name`, and returns the status that `gpulog run` is to end with.
pub fn run(flags: Flags, name: &OsStr, arguments: &[OsString]) -> ExitCode {
    let supervisor = match Supervisor::new(&flags) {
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
        Err(error) => return could_not_start(name, &error),
    };
    ending::judge(name, status, outcome, &plan.journal, &supervisor.reports, supervisor.dumps);
    // `end_like` may end this process by a signal.
    drop(journal_file);
    if outcome == Outcome::Killed { ExitCode::from(HUNG) } else { child::end_like(status) }
}

fn could_not_start(name: &OsStr, error: &io::Error) -> ExitCode {
    say(format!("can't run {}: {error}", name.display()));
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_START })
}

//! The beginning, the sweeper, the watcher and the end of a run that the Python package makes from inside its process.

use crate::collector::{self, Reports};
use crate::dumps::{self, Dumps};
use crate::ending::{self, Outcome};
use crate::hangs::{self, Watched};
use crate::preload::{behind_shim, make_plan};
use crate::sweeper::{CleanRings, SWEEP_EVERY, Sweeper};
use crate::{rings, signals, wishes};
use anyhow::{Context, Result, anyhow};
use gpulog_capture::journal::{Journal, Topic};
use gpulog_capture::plan::Plan;
use gpulog_settings::{Flags, Settings};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

/// The command's hidden verb. It takes the journal's file and the Python process's ID.
pub const SWEEP_VERB: &str = "sweep-inside";
/// The watcher's verb. It takes that ID, and has the journal's file for its standard input.
pub const WATCH_VERB: &str = "watch-inside";
const LAST_SWEEPS: u32 = 8;

/// Writes the shim's file, the journal's, and then each variable's name and value, with a zero behind each.
pub fn begin() -> Result<bool> {
    let (plan, journal) = make_plan(Flags::default())?;
    let (plan, journal, mut program) = (Plan { has_parent: false, ..plan }, journal.keep()?, Command::new(""));
    plan.journal.add(Topic::Program, parent_id().to_string());
    start_sweeper(&plan);
    let variables = behind_shim(&mut program, &plan).get_envs().filter_map(|(name, value)| Some([name, value?]));
    answer([plan.shim.as_os_str(), journal.as_os_str()].into_iter().chain(variables.flatten()))
}

fn answer<'a>(parts: impl Iterator<Item = &'a OsStr>) -> Result<bool> {
    io::stdout().write_all(&parts.flat_map(|part| [part.as_bytes(), &[0]]).collect::<Vec<_>>().concat())?;
    Ok(true)
}

/// In a process of its own, since a thread or a child would show in the program. Without it, rings wait for the end.
fn start_sweeper(plan: &Plan) {
    // The first process of a container adopts orphans, so the sweeper would be its child after all.
    if parent_id() == 1 {
        return;
    }
    let mut sweeper = Command::new(&plan.command);
    sweeper.arg(SWEEP_VERB).arg(plan.journal.path()).arg(parent_id().to_string()).current_dir("/").process_group(0);
    let _ = sweeper.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}

/// Returns once [`end`] has removed the journal, or the process `owner` has ended without that.
pub fn sweep(journal: PathBuf, owner: u32) -> Result<bool> {
    let journal = Journal::at(journal);
    let mut sweeper = Sweeper::new(&journal, CleanRings::AreRemoved { but_those_of: owner });
    while journal.path().exists() && !rings::has_ended(owner) {
        sweeper.sweep();
        thread::sleep(SWEEP_EVERY);
    }
    // A GPU's driver can hold on to a ring for a moment after its process's end.
    for _ in 0..LAST_SWEEPS {
        if !journal.path().exists() {
            return Ok(true);
        }
        sweeper.sweep();
        thread::sleep(SWEEP_EVERY);
    }
    fs::remove_file(journal.path())?;
    Ok(true)
}

/// Gives the run's watcher the settings of the Python process above, and starts that watcher unless the run has one.
///
/// Writes the name and the value of each variable for core dumps, as [`begin`] does. An empty value means to unset it.
pub fn begin_watch() -> Result<bool> {
    let plan = Plan::given().context("the run's variables are gone from the environment")?;
    let (settings, journal) = (plan.flags.settings().map_err(|why| anyhow!(why))?, &plan.journal);
    if !plan.has_parent {
        let owner = journal.read(Topic::Program).pop().context("the run that this process belongs to has ended")?;
        if journal.add(Topic::Watcher, "") {
            let mut watcher = Command::new(&plan.command);
            watcher.arg(WATCH_VERB).arg(owner).current_dir("/").process_group(0);
            watcher
                .stdin(File::open(journal.path())?)
                .stdout(Stdio::null())
                .spawn()
                .context("the watcher did not start")?;
        }
    }
    wishes::send(&plan.flags, journal);
    let mut program = Command::new("");
    if settings.cores == Some(true) {
        Dumps::adopt(dumps::make_folder(settings.save.clone())?, journal).give_to(&mut program, &settings);
    }
    answer(program.get_envs().flat_map(|(name, value)| [name, value.unwrap_or_default()]))
}

/// The process that has begun the run.
struct Owner {
    pid: u32,
}

impl Watched for Owner {
    fn id(&self) -> u32 {
        self.pid
    }

    fn signal(&self, signal: libc::c_int) {
        if !rings::has_ended(self.pid) {
            signals::send(self.pid as libc::pid_t, signal);
        }
    }

    fn ends_within(&self, time: Duration) -> bool {
        thread::sleep(time);
        rings::has_ended(self.pid)
    }
}

/// Watches as `gpulog run` does. It gives the verdict too if it has ended the run, or there is a core dump.
pub fn watch(owner: u32) -> Result<bool> {
    // The verdict may come after the file has lost its name.
    let journal = Journal::at("/proc/self/fd/0".into());
    let outcome = hangs::watch(&Owner { pid: owner }, &Settings::default(), &journal);
    let dumps = Dumps::of(&journal);
    let failure = if outcome == Outcome::Killed {
        format!("process {owner} was ended, since it hung")
    } else if dumps.as_ref().is_some_and(Dumps::has_any) {
        "a process was ended by its core dump".to_owned()
    } else {
        dumps.iter().for_each(Dumps::clean_up);
        return Ok(true);
    };
    let collector = collector::of(&wishes::applied_to(Settings::default(), &journal)).ok().flatten();
    ending::judge(Some(failure), outcome, &journal, &Reports { collector });
    Ok(true)
}

/// A process that exits sees to its own ring. One that ends by `_exit`, as a forked worker does, can't.
pub fn end(journal: PathBuf) -> Result<bool> {
    // `enable` has refused bad settings.
    let collector = Plan::given().and_then(|plan| collector::of(&plan.flags.settings().ok()?).ok()?);
    ending::judge_children(&Journal::at(journal.clone()), parent_id(), &Reports { collector });
    fs::remove_file(journal)?;
    Ok(true)
}

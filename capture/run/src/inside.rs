//! The beginning, the sweeper and the end of a run that the Python package makes from inside its process.

use crate::collector::{self, Reports};
use crate::preload::{behind_shim, make_plan};
use crate::sweeper::{CleanRings, SWEEP_EVERY, Sweeper};
use crate::{ending, rings};
use anyhow::Result;
use gpulog_capture::journal::Journal;
use gpulog_capture::plan::Plan;
use gpulog_settings::Flags;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{fs, thread};

/// The command's hidden verb. It takes the journal's file and the Python process's ID.
pub const SWEEP_VERB: &str = "sweep-inside";
const LAST_SWEEPS: u32 = 8;

/// Writes the shim's file, the journal's, and then each variable's name and value, with a zero behind each.
pub fn begin() -> Result<bool> {
    let (plan, journal) = make_plan(Flags::default())?;
    let (plan, journal, mut program) = (Plan { has_parent: false, ..plan }, journal.keep()?, Command::new(""));
    start_sweeper(&plan);
    let variables = behind_shim(&mut program, &plan).get_envs().filter_map(|(name, value)| Some([name, value?]));
    let parts = [plan.shim.as_os_str(), journal.as_os_str()].into_iter().chain(variables.flatten());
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

/// A process that exits sees to its own ring. One that ends by `_exit`, as a forked worker does, can't.
pub fn end(journal: PathBuf) -> Result<bool> {
    // `enable` has refused bad settings.
    let collector = Plan::given().and_then(|plan| collector::of(&plan.flags.settings().ok()?).ok()?);
    ending::judge_children(&Journal::at(journal.clone()), parent_id(), &Reports { collector });
    fs::remove_file(journal)?;
    Ok(true)
}

//! The two ends of a run that the Python package makes from inside its process.

use super::reports::Reports;
use super::{behind_shim, ending, make_plan};
use anyhow::Result;
use gpulog_capture::journal::Journal;
use gpulog_capture::options::Flags;
use gpulog_capture::plan::Plan;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::process::Command;

/// Writes the shim's file, the journal's, and then each variable's name and value, with a zero behind each.
pub fn begin() -> Result<bool> {
    let (plan, journal) = make_plan(Flags::default())?;
    let (plan, journal, mut program) = (Plan { has_parent: false, ..plan }, journal.keep()?, Command::new(""));
    let shim = plan.cache.shim();
    let variables = behind_shim(&mut program, &plan).get_envs().filter_map(|(name, value)| Some([name, value?]));
    let parts = [shim.as_os_str(), journal.as_os_str()].into_iter().chain(variables.flatten());
    io::stdout().write_all(&parts.flat_map(|part| [part.as_bytes(), &[0]]).collect::<Vec<_>>().concat())?;
    Ok(true)
}

/// A process that exits sees to its own ring. One that ends by `_exit`, as a forked worker does, can't.
pub fn end(journal: PathBuf) -> Result<bool> {
    // `enable` has refused bad settings.
    let collector = Plan::given().and_then(|plan| plan.flags.collector().ok()?);
    ending::judge_children(&Journal::at(journal.clone()), parent_id(), &Reports { collector });
    fs::remove_file(journal)?;
    Ok(true)
}

//! What `gpulog run` tells the shim in every process below it.
//!
//! It travels in private variables. The public ones are left alone, so a program's own `Logger` keeps its settings.

use crate::journal::Journal;
use gpulog_settings::{Flags, Setting};
use std::env;
use std::path::PathBuf;
use std::process::Command;

const COMMAND: &str = "GPULOG_RUN_COMMAND";
const SHIM: &str = "GPULOG_RUN_SHIM";
const CACHE: &str = "GPULOG_RUN_CACHE";
const JOURNAL: &str = "GPULOG_RUN_JOURNAL";
const HAS_PARENT: &str = "GPULOG_RUN_HAS_PARENT";

/// See the module.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The `gpulog` command, which runs the self-test.
    pub command: PathBuf,
    /// The file that is preloaded.
    pub shim: PathBuf,
    /// The folder with a cache for each driver.
    pub cache: PathBuf,
    /// Where the run's processes say what they did.
    pub journal: Journal,
    /// Whether `gpulog run` is above the program, and judges every ring. If not, the Python package has made this.
    pub has_parent: bool,
    /// The user's.
    pub flags: Flags,
}

/// The private variable that carries a flag.
pub fn variable(setting: &Setting) -> String {
    format!("GPULOG_RUN_{}", setting.name.to_ascii_uppercase())
}

impl Plan {
    /// Hands it to a program, in place of any that this process was given.
    pub fn give_to(&self, program: &mut Command) {
        program
            .env(COMMAND, &self.command)
            .env(SHIM, &self.shim)
            .env(CACHE, &self.cache)
            .env(JOURNAL, self.journal.path());
        program.env(HAS_PARENT, self.has_parent.to_string());
        for &setting in gpulog_settings::ALL {
            match self.flags.get(setting) {
                Some(value) => program.env(variable(setting), value),
                None => program.env_remove(variable(setting)),
            };
        }
    }

    /// The one that this process was given.
    pub fn given() -> Option<Plan> {
        let flags = gpulog_settings::ALL.iter().filter_map(|&setting| Some((setting, env::var_os(variable(setting))?)));
        let journal = Journal::at(env::var_os(JOURNAL)?.into());
        Some(Plan {
            command: env::var_os(COMMAND)?.into(),
            shim: env::var_os(SHIM)?.into(),
            cache: env::var_os(CACHE)?.into(),
            // `gpulog run` never learns of the rings of a process that outlives it, or that runs as another user.
            has_parent: env::var_os(HAS_PARENT)? == "true" && journal.is_writable(),
            journal,
            flags: flags.collect(),
        })
    }
}

//! What `gpulog run` tells the shim in every process below it.
//!
//! It travels in variables that only this build reads. The public ones are left alone: a program's own `Logger` keeps
//! its settings, and one of an earlier release would refuse values that it does not know.

use crate::journal::Journal;
use crate::options::{self, Flags, Name};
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
pub fn variable(name: Name) -> String {
    format!("GPULOG_RUN_{}", name.flag.to_ascii_uppercase().replace('-', "_"))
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
        for &name in options::ALL {
            match self.flags.get(name) {
                Some(value) => program.env(variable(name), value),
                None => program.env_remove(variable(name)),
            };
        }
    }

    /// The one that this process was given.
    pub fn given() -> Option<Plan> {
        let flags = options::ALL.iter().filter_map(|&name| Some((name, env::var_os(variable(name))?)));
        let journal = Journal::at(env::var_os(JOURNAL)?.into());
        Some(Plan {
            command: env::var_os(COMMAND)?.into(),
            shim: env::var_os(SHIM)?.into(),
            cache: env::var_os(CACHE)?.into(),
            // `gpulog run` never learns of the rings of a process that outlives it, or that runs as another user.
            has_parent: env::var_os(HAS_PARENT)? == "true" && journal.is_writable(),
            journal,
            flags: Flags(flags.collect()),
        })
    }
}

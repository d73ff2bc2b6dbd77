//! What `gpulog run` tells the shim in every process below it.
//!
//! It travels in variables that only this build reads. The public ones are left alone: a program's own `Logger` keeps
//! its settings, and one of an earlier release would refuse values that it does not know.

use crate::cache::Cache;
use crate::journal::Journal;
use crate::options::{self, Flags, Name};
use std::env;
use std::path::PathBuf;
use std::process::Command;

const COMMAND: &str = "GPULOG_RUN_COMMAND";
const CACHE: &str = "GPULOG_RUN_CACHE";
const JOURNAL: &str = "GPULOG_RUN_JOURNAL";
const HAS_PARENT: &str = "GPULOG_RUN_HAS_PARENT";

/// See the module.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The `gpulog` command, which runs the self-test.
    pub command: PathBuf,
    /// Where the answer is remembered.
    pub cache: Cache,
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
        program.env(COMMAND, &self.command).env(CACHE, self.cache.folder()).env(JOURNAL, self.journal.path());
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
        Some(Plan {
            command: env::var_os(COMMAND)?.into(),
            cache: Cache::at(env::var_os(CACHE)?.into()),
            journal: Journal::at(env::var_os(JOURNAL)?.into()),
            has_parent: env::var_os(HAS_PARENT)? == "true",
            flags: Flags(flags.collect()),
        })
    }
}

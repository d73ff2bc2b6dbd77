//! What is known of a setting, apart from its value.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

/// See the module.
#[derive(Debug, PartialEq, Eq)]
pub struct Setting {
    /// Its name in Rust and Python, as in `when_full`.
    pub name: &'static str,
    /// Its environment variable.
    pub variable: &'static str,
    /// What kind of value it takes.
    pub kind: Kind,
    /// Who takes it.
    pub scope: Scope,
    /// What applies if it is not set, in words.
    pub default: Option<&'static str>,
    /// One line for `--help`, Python's docstring and the reference. A switch's line starts with a verb, so that "Do
    /// not" can go in front of it.
    pub help: &'static str,
}

/// How a value is written. A text in a variant stands for the value in `--help`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Words.
    Text(&'static str),
    /// A number of bytes.
    Size,
    /// A duration. A bare number means seconds.
    Time,
    /// A file or a folder.
    Path(&'static str),
    /// On or off. Its flag takes no value, and chooses what is not the default.
    Switch {
        /// Whether it is on if nothing sets it.
        default: bool,
    },
}

/// Each of these takes the settings of those before it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// A `Logger`.
    Logger,
    /// `gpulog run` and Python's `enable`.
    Run,
}

impl Setting {
    /// The flag of `gpulog run`, without its dashes: `when-full`, or `no-markers` for a switch that is on by default.
    pub fn flag(&self) -> String {
        let prefix = if self.kind == (Kind::Switch { default: true }) { "no-" } else { "" };
        format!("{prefix}{}", self.name.replace('_', "-"))
    }

    /// Its variable's value without the spaces around it, or `None` if that is unset or blank.
    pub fn from_env(&self) -> Option<OsString> {
        let value = env::var_os(self.variable)?;
        let value = value.as_bytes().trim_ascii();
        (!value.is_empty()).then(|| OsStr::from_bytes(value).into())
    }
}

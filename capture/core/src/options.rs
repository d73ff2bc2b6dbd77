//! The settings of a run. Each comes from a flag, or else from the variable that any `Logger` reads.

use gpulog_host::LineFormat;
use gpulog_host::logger::environment::{parse_capacity, path_from_env};
use gpulog_host::model::settings::{FORMATS, ON_THROW, WHEN_FULL, choose};
use gpulog_host::registry::Settings;
use gpulog_protocol::filter::Filter;
use std::ffi::OsString;
use std::path::PathBuf;

/// A setting, by its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name {
    /// Without its dashes.
    pub flag: &'static str,
    /// The public one.
    pub variable: &'static str,
}

macro_rules! names {
    ($($name:ident = $flag:literal, $variable:literal;)*) => {
        $(#[doc = concat!("`--", $flag, "`.")] pub const $name: Name = Name { flag: $flag, variable: $variable };)*
        /// Every setting.
        pub const ALL: &[Name] = &[$($name),*];
    };
}

names! {
    FILTER = "filter", "GPULOG";
    FORMAT = "format", "GPULOG_FORMAT";
    CAPACITY = "capacity", "GPULOG_CAPACITY";
    FULL = "when-full", "GPULOG_WHEN_FULL";
    THROW = "on-throw", "GPULOG_ON_THROW";
    DIR = "dir", "GPULOG_DIR";
    RECORD = "record", "GPULOG_RECORD";
    SAVE = "save", "GPULOG_SAVE";
}

/// The flags that were given, as they were typed.
#[derive(Clone, Debug, Default)]
pub struct Flags(pub Vec<(Name, OsString)>);

impl Flags {
    /// A flag's value.
    pub fn get(&self, wanted: Name) -> Option<&OsString> {
        self.0.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }

    fn path(&self, name: Name) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| path_from_env(name.variable))
    }

    fn read<T>(&self, name: Name, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
        let Some(text) = self.path(name) else { return Ok(None) };
        let source = if self.get(name).is_some() { format!("--{} ", name.flag) } else { format!("{}=", name.variable) };
        parse(&text.to_string_lossy()).map(Some).map_err(|why| format!("{source}{text:?}: {why}"))
    }

    /// These over this process's variables.
    ///
    /// # Errors
    /// A sentence that names the flag or the variable, and what is wrong with it.
    pub fn settings(&self) -> Result<Settings, String> {
        let dir = self.path(DIR);
        self.read(DIR, |_| dir.as_ref().filter(|dir| dir.is_dir()).ok_or_else(|| "there is no such folder".into()))?;
        Ok(Settings {
            filter: self.read(FILTER, |text| Filter::parse(text).map(|_| text.to_owned()))?,
            format: Some(self.read(FORMAT, |text| choose(FORMATS, text))?.unwrap_or(LineFormat::Raw)),
            capacity: self.read(CAPACITY, parse_capacity)?,
            when_full: self.read(FULL, |text| choose(WHEN_FULL, text))?,
            on_throw: self.read(THROW, |text| choose(ON_THROW, text))?,
            dir,
            record: self.path(RECORD),
            save: self.path(SAVE),
            no_console: false,
            goes_on_unrecorded: true,
        })
    }
}

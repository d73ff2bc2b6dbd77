//! The settings of a run. Each comes from a flag, or else from a variable.

use crate::frontend::Capture;
use gpulog_export::otlp;
use gpulog_host::logger::environment::{parse_capacity, path_from_env};
use gpulog_host::registry::Settings;
use gpulog_log::LineFormat;
use gpulog_log::model::settings::{FORMATS, ON_THROW, SWITCH, WHEN_FULL, choose};
use gpulog_protocol::filter::Filter;
use gpulog_trail::Markers;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// A setting, by its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name {
    /// Without its dashes.
    pub flag: &'static str,
    /// The public one.
    pub variable: &'static str,
}

impl Name {
    /// The one with this flag.
    pub fn of_flag(flag: &str) -> Option<Name> {
        ALL.iter().copied().find(|name| name.flag == flag)
    }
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
    OTLP = "otlp", "GPULOG_OTLP";
    MARKERS = "markers", "GPULOG_MARKERS";
    HANG_AFTER = "hang-after", "GPULOG_HANG_AFTER";
    KILL = "kill", "GPULOG_KILL";
    CORES = "cores", "GPULOG_CORES";
    STACKS = "stacks", "GPULOG_STACKS";
}

/// What `gpulog run` itself does about a fault or a hang.
#[derive(Clone, Debug)]
pub struct Watch {
    /// For how long a stream may finish nothing.
    pub hang_after: Option<Duration>,
    /// Whether the program is ended then.
    pub kill: bool,
    /// Whether the driver writes core dumps.
    pub cores: bool,
}

/// Reads `30s`, `2 min` or `1.5h`. A bare number is seconds, as it is for `timeout`.
fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_ascii_lowercase();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(&text).ok());
    time.filter(|time| !time.is_zero()).ok_or_else(|| "write a time above zero, such as 30s, 5min or 1h".to_owned())
}

/// The flags that were given, as they were typed.
#[derive(Clone, Debug, Default)]
pub struct Flags(pub Vec<(Name, OsString)>);

impl Flags {
    /// A flag's value.
    pub fn get(&self, wanted: Name) -> Option<&OsString> {
        self.0.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }

    /// Gives a flag, in place of any value that it had.
    pub fn set(&mut self, name: Name, value: OsString) {
        self.0.retain(|(other, _)| *other != name);
        self.0.push((name, value));
    }

    /// A flag's value, or else its variable's.
    pub fn path(&self, name: Name) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| path_from_env(name.variable))
    }

    fn read<T>(&self, name: Name, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
        let Some(text) = self.path(name) else { return Ok(None) };
        let source = if self.get(name).is_some() { format!("--{} ", name.flag) } else { format!("{}=", name.variable) };
        parse(&text.to_string_lossy()).map(Some).map_err(|why| format!("{source}{text:?}: {why}"))
    }

    /// # Errors
    /// As for [`settings`](Self::settings).
    pub fn switch(&self, name: Name) -> Result<Option<bool>, String> {
        self.read(name, |text| choose(SWITCH, text))
    }

    /// # Errors
    /// As for [`settings`](Self::settings).
    pub fn watch(&self) -> Result<Watch, String> {
        let (hang_after, kill) = (self.read(HANG_AFTER, parse_duration)?, self.switch(KILL)? == Some(true));
        if kill && hang_after.is_none() {
            return Err("--kill needs --hang-after, which says when".to_owned());
        }
        if hang_after.is_some() && self.switch(MARKERS)? == Some(false) {
            return Err("--hang-after needs the markers, which are turned off".to_owned());
        }
        Ok(Watch { hang_after, kill, cores: self.switch(CORES)? == Some(true) })
    }

    /// Where events are to be sent, if anywhere.
    ///
    /// # Errors
    /// As for [`settings`](Self::settings).
    pub fn collector(&self) -> Result<Option<otlp::settings::Settings>, String> {
        (self.switch(OTLP)? == Some(true)).then(otlp::settings::Settings::from_env).transpose()
    }

    fn markers(&self) -> Result<Markers, String> {
        Ok(if self.switch(MARKERS)? == Some(false) { Markers::Off } else { Markers::On })
    }

    /// These over this process's variables.
    ///
    /// # Errors
    /// A sentence that names the flag or the variable, and what is wrong with it.
    pub fn settings(&self) -> Result<Settings, String> {
        self.watch()?;
        self.switch(STACKS)?;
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
            otlp: self.switch(OTLP)?,
            no_console: false,
            frontend: Some(Arc::new(Capture { markers: self.markers()? })),
        })
    }
}

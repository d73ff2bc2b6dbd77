//! The list of settings.

use crate::setting::{Kind, Scope, Setting};
use crate::values::{self, OnAssert, parse_capacity, parse_duration, parse_format, parse_switch};
use gpulog_log::{LineFormat, OnThrow, WhenFull};
use gpulog_protocol::filter::Filter;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

/// Where ring files go if [`DIR`] is not set.
pub const DEFAULT_DIR: &str = "/dev/shm";

/// Makes a constant of each entry, the list [`ALL`], and [`Settings`]. The line after an entry's name gives its field,
/// the field's type, and the function that reads a value.
macro_rules! settings {
    ($($constant:ident { $field:ident: $type:ty = $parse:expr, $($rest:tt)* })*) => {
        $(
            #[doc = concat!("The setting `", stringify!($field), "`.")]
            pub const $constant: &Setting = &Setting { name: stringify!($field), $($rest)* };
        )*

        /// Every setting.
        pub const ALL: &[&Setting] = &[$($constant),*];

        /// A value for each setting that has been chosen.
        #[derive(Clone, Debug, Default)]
        pub struct Settings {
            $(#[doc = concat!("See [`", stringify!($constant), "`].")] pub $field: Option<$type>,)*
        }

        impl Settings {
            /// Reads a value as a user has typed it.
            ///
            /// # Errors
            /// A sentence that says what would do.
            pub fn set(&mut self, setting: &Setting, text: &OsStr) -> Result<(), String> {
                $(if setting == $constant { self.$field = Some($parse(text)?); })*
                Ok(())
            }

            fn is_set(&self, setting: &Setting) -> bool {
                $((setting == $constant && self.$field.is_some()))||*
            }

            /// The names of the settings for which `later` has chosen something else.
            pub fn conflicts_with(&self, later: &Settings) -> Vec<&'static str> {
                let differences = [$((stringify!($field), later.$field.is_some() && later.$field != self.$field)),*];
                differences.into_iter().filter(|&(_, differs)| differs).map(|(name, _)| name).collect()
            }
        }
    };
}

settings! {
    FILTER {
        filter: Filter = values::text(Filter::parse),
        variable: "GPULOG", kind: Kind::Text("TERMS"), scope: Scope::Logger, default: Some("info"),
        help: "Which messages to keep, such as debug,block=3,thread=0..4,text=loss,limit=100",
    }
    FORMAT {
        format: LineFormat = values::text(parse_format),
        variable: "GPULOG_FORMAT", kind: Kind::Text("FORMAT"), scope: Scope::Logger,
        default: Some("raw; text for a Logger"),
        help: "The format of each line: raw (exactly what printf would write), text, plain, full or json",
    }
    CAPACITY {
        capacity: u64 = values::text(parse_capacity),
        variable: "GPULOG_CAPACITY", kind: Kind::Size, scope: Scope::Logger, default: Some("16M"),
        help: "The size of each GPU's ring buffer, from 4K to 16G",
    }
    WHEN_FULL {
        when_full: WhenFull = values::text(values::parse_when_full),
        variable: "GPULOG_WHEN_FULL", kind: Kind::Text("POLICY"), scope: Scope::Logger, default: Some("wait"),
        help: "What a GPU thread does when the ring buffer is full: wait, drop or overwrite",
    }
    ON_THROW {
        on_throw: OnThrow = values::text(values::parse_on_throw),
        variable: "GPULOG_ON_THROW", kind: Kind::Text("ACTION"), scope: Scope::Logger, default: Some("trap"),
        help: "What a thread does when one of gpulog's own macros fails: trap, or exit and keep the CUDA context",
    }
    DIR {
        dir: PathBuf = values::existing_folder,
        variable: "GPULOG_DIR", kind: Kind::Path("FOLDER"), scope: Scope::Logger, default: Some(DEFAULT_DIR),
        help: "The folder for ring files, which must be in a tmpfs",
    }
    RECORD {
        record: PathBuf = values::path,
        variable: "GPULOG_RECORD", kind: Kind::Path("FILE"), scope: Scope::Logger, default: None,
        help: "Record every event in this file; %p is the process ID, %r the rank and %h the host",
    }
    SAVE {
        save: PathBuf = values::path,
        variable: "GPULOG_SAVE", kind: Kind::Path("FOLDER"), scope: Scope::Logger, default: None,
        help: "Save a copy of the ring file in this folder after a fault or a hang",
    }
    OTLP {
        otlp: bool = values::text(parse_switch),
        variable: "GPULOG_OTLP", kind: Kind::Switch { default: false }, scope: Scope::Logger, default: None,
        help: "Also send events to the OpenTelemetry collector that the OTEL_ variables name",
    }
    MARKERS {
        markers: bool = values::text(parse_switch),
        variable: "GPULOG_MARKERS", kind: Kind::Switch { default: true }, scope: Scope::Run, default: None,
        help: "Track when launches and graph nodes finish. Reports need this to name the kernel",
    }
    STACKS {
        stacks: bool = values::text(parse_switch),
        variable: "GPULOG_STACKS", kind: Kind::Switch { default: true }, scope: Scope::Run, default: None,
        help: "Record the host's stack trace at each launch, allocation and free",
    }
    ON_ASSERT {
        on_assert: OnAssert = values::text(values::parse_on_assert),
        variable: "GPULOG_ON_ASSERT", kind: Kind::Text("ACTION"), scope: Scope::Run, default: Some("trap"),
        help: "What a thread does when CUDA's assert fails: trap, or exit and keep the CUDA context",
    }
    HANG_AFTER {
        hang_after: Duration = values::text(parse_duration),
        variable: "GPULOG_HANG_AFTER", kind: Kind::Time, scope: Scope::Run, default: None,
        help: "Report a hang if a stream with pending launches finishes none for this long, such as 30s",
    }
    IDLE_AFTER {
        idle_after: Duration = values::text(parse_duration),
        variable: "GPULOG_IDLE_AFTER", kind: Kind::Time, scope: Scope::Run, default: None,
        help: "Report a process that has used the GPU and then launches nothing for this long, such as 5min",
    }
    KILL {
        kill: bool = values::text(parse_switch),
        variable: "GPULOG_KILL", kind: Kind::Switch { default: false }, scope: Scope::Run, default: None,
        help: "Terminate the program after reporting a hang or an idle process",
    }
    CORES {
        cores: bool = values::text(parse_switch),
        variable: "GPULOG_CORES", kind: Kind::Switch { default: false }, scope: Scope::Run, default: None,
        help: "Find the kernel's source line for a fault or a hang from a GPU core dump, which ends the process",
    }
    OPERATORS {
        operators: bool = values::text(parse_switch),
        variable: "GPULOG_OPERATORS", kind: Kind::Switch { default: false }, scope: Scope::Run, default: None,
        help: "Report the PyTorch operator and module that failed, and the value that failed an assertion",
    }
    NANS {
        nans: bool = values::text(parse_switch),
        variable: "GPULOG_NANS", kind: Kind::Switch { default: false }, scope: Scope::Run, default: None,
        help: "Report the first PyTorch operator that produces a NaN",
    }
}

/// The setting of this name, which may have `-` for `_`.
pub fn named(name: &str) -> Option<&'static Setting> {
    ALL.iter().copied().find(|setting| setting.name == name.replace('-', "_"))
}

/// The settings that `scope` takes.
pub fn taken_by(scope: Scope) -> impl Iterator<Item = &'static Setting> {
    ALL.iter().copied().filter(move |setting| setting.scope <= scope)
}

impl Settings {
    /// Reads the variable of each setting that `scope` takes, and that has not been chosen.
    ///
    /// # Errors
    /// A sentence that names the variable, and what is wrong with it.
    pub fn or_from_env(mut self, scope: Scope) -> Result<Settings, String> {
        for setting in taken_by(scope) {
            if !self.is_set(setting)
                && let Some(text) = setting.from_env()
            {
                self.set(setting, &text).map_err(|why| format!("{}={text:?}: {why}", setting.variable))?;
            }
        }
        Ok(self)
    }
}

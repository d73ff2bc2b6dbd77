//! The options that gpulog's device code reads. The host's Cargo features never reach the kernels' build, so these
//! travel as `--cfg`.

/// The most detailed level that is compiled in. A site above it is type-checked and leaves no code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MaxLevel {
    /// No messages. Throws and assertions stay.
    Off,
    /// `derror!` only.
    Error,
    /// Also `dwarn!`.
    Warn,
    /// Also `dprint!` and `ddbg!`.
    Info,
    /// Also `ddebug!`.
    Debug,
    /// Every message.
    #[default]
    Trace,
}

/// What gpulog's panic handler reports when a kernel panics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Panics {
    /// gpulog brings no handler: the kernel crate has its own.
    Off,
    /// The location, and the text if it is a literal.
    #[default]
    Location,
    /// The location and the formatted text. This runs `core::fmt` on the GPU, which takes registers and a stack.
    Formatted,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Switches {
    pub max_level: MaxLevel,
    pub panics: Panics,
    pub marks: bool,
}

impl Switches {
    /// The flags for rustc.
    pub fn flags(self) -> Vec<String> {
        let level = match self.max_level {
            MaxLevel::Off => Some("off"),
            MaxLevel::Error => Some("error"),
            MaxLevel::Warn => Some("warn"),
            MaxLevel::Info => Some("info"),
            MaxLevel::Debug => Some("debug"),
            MaxLevel::Trace => None,
        };
        let handler = match self.panics {
            Panics::Off => None,
            Panics::Location => Some("location"),
            Panics::Formatted => Some("formatted"),
        };
        let flags = [
            level.map(|level| format!("--cfg=gpulog_max_level=\"{level}\"")),
            handler.map(|handler| format!("--cfg=gpulog_panic=\"{handler}\"")),
            (!self.marks).then(|| "--cfg=gpulog_no_marks".to_owned()),
        ];
        flags.into_iter().flatten().collect()
    }
}

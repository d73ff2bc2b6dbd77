//! The options that gpulog's device code reads. The host's Cargo features never reach the kernels' build, so these
//! travel as `--cfg`.

/// The most verbose level of message that is compiled in. A macro call at a more verbose level is type-checked, but
/// generates no code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MaxLevel {
    /// Compiles in no messages. Throws and assertions are still compiled in.
    Off,
    /// Compiles in only `derror!`.
    Error,
    /// Compiles in `dwarn!` and `derror!`.
    Warn,
    /// Compiles in `dprint!`, `ddbg!`, `dwarn!` and `derror!`.
    Info,
    /// Compiles in every message except `dtrace!`.
    Debug,
    /// Compiles in every message.
    #[default]
    Trace,
}

/// What gpulog's panic handler reports when a kernel panics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Panics {
    /// gpulog provides no panic handler. Use this if the kernel crate has its own handler.
    Off,
    /// Reports the source location, and also the message if it is a string literal.
    #[default]
    Location,
    /// Reports the source location and the formatted message. This runs `core::fmt` on the GPU, which needs more
    /// registers and a stack.
    Formatted,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Switches {
    pub max_level: MaxLevel,
    pub panics: Panics,
    pub marks: bool,
    /// Whether a kernel with debug or trace sites is compiled once more, without them.
    pub quiet_copy: bool,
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
            self.quiet_copy.then(|| "--cfg=gpulog_quiet_copy".to_owned()),
        ];
        flags.into_iter().flatten().collect()
    }
}

/// Whether a kernel that was compiled twice declares shared memory in its body, and so would take twice as much.
pub(crate) fn doubles_shared_memory(ptx: &str) -> bool {
    let declares = |body: &str| body.split([' ', '\t', '\n', '{', ';']).any(|word| word == ".shared");
    let mut bodies = ptx.split(".entry ").skip(1).filter_map(|rest| rest.split("\n}").next());
    bodies.any(|body| body.contains("// gpulog: end of the quiet copy") && declares(body))
}

#[cfg(test)]
mod tests {
    use super::doubles_shared_memory;

    #[test]
    fn only_a_declaration_inside_a_copied_kernel_is_doubled() {
        let kernel = |body: &str| format!(".visible .entry k()\n{{\n\t{body}\n\tret;\n}}\n");
        let (copied, declares) = ("// gpulog: end of the quiet copy", "{ .shared .align 4 .b8 tile[64]; }");
        assert!(doubles_shared_memory(&kernel(&format!("{declares}\n{copied}"))));
        assert!(!doubles_shared_memory(&(kernel(declares) + &kernel(copied))));
        assert!(!doubles_shared_memory(&format!(
            ".shared .b8 tile[64];\n{}",
            kernel(&format!("ld.shared.u32 a, [b];\n{copied}"))
        )));
    }
}

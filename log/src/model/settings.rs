//! The choices that a program or its environment makes.

use gpulog_protocol::control;

/// What a kernel thread does when the ring has no room for its message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum WhenFull {
    /// The thread waits for room. It gives up and counts its message as lost if no room is freed for 2 s, or after 10 s
    /// in total.
    #[default]
    Wait = control::WHEN_FULL_WAIT,
    /// The thread drops its message and counts it as lost.
    Drop = control::WHEN_FULL_DROP,
    /// The thread overwrites the oldest messages, and never waits. Overwritten messages that the host has not read are
    /// counted as lost.
    Overwrite = control::WHEN_FULL_OVERWRITE,
}

/// What happens after a kernel thread reports a throw, a failed assertion or a panic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum OnThrow {
    /// The thread traps, which stops the whole kernel. On a GPU, the context is then unusable.
    #[default]
    Trap = control::ON_THROW_TRAP,
    /// Only the failing thread exits. The other threads continue.
    Exit = control::ON_THROW_EXIT,
}

/// The format in which events are written as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LineFormat {
    /// Each line starts with the block and the thread, followed by the level unless the level is `info`.
    #[default]
    Text,
    /// Each line has only the message text, with no prefix.
    Plain,
    /// Each line is one JSON object.
    Json,
    /// Like `Text`, but each line starts with the rank (or the process ID if there is no rank), the device and the
    /// time. Use this format when several processes share one output.
    Full,
    /// The bytes that CUDA's `printf` would write. Nothing is added, joined or escaped, so the output may not be UTF-8
    /// and may not end with a newline. A message from Rust is still written as a line, as in `Plain`.
    Raw,
}

/// Whether the pieces of a line that one thread printed with `printf` are joined.
pub fn joins_fragments(format: LineFormat) -> bool {
    !matches!(format, LineFormat::Json | LineFormat::Raw)
}

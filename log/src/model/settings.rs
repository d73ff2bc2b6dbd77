//! The choices that a program or its environment makes.

use gpulog_protocol::control;

/// What a thread does when the ring has no room for its message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum WhenFull {
    /// Waits. It gives up, and counts the message lost, if no room is freed for 2 s, or after 10 s in all.
    #[default]
    Wait = control::WHEN_FULL_WAIT,
    /// Counts the message lost.
    Drop = control::WHEN_FULL_DROP,
    /// Writes over the oldest messages, which are counted lost if they were not read yet. It never waits.
    Overwrite = control::WHEN_FULL_OVERWRITE,
}

/// What a throw, a failed assertion or a panic does once it is reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum OnThrow {
    /// Stops the kernel. On a GPU that ends the context.
    #[default]
    Trap = control::ON_THROW_TRAP,
    /// Ends only its own thread.
    Exit = control::ON_THROW_EXIT,
}

/// How events are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LineFormat {
    /// Lines that start with the block and the thread, and with the level unless it is `info`.
    #[default]
    Text,
    /// The text alone.
    Plain,
    /// One JSON object a line.
    Json,
    /// As `Text`, behind the rank (or else the process), the device and the time: for jobs whose output is mixed.
    Full,
    /// What the vendor's `printf` would write: nothing is added, joined or escaped, so it need not be UTF-8 or end a
    /// line. A message of Rust's is a line, as in `Plain`.
    Raw,
}

/// Whether the pieces of a line that one thread printed with `printf` are joined.
pub fn joins_fragments(format: LineFormat) -> bool {
    !matches!(format, LineFormat::Json | LineFormat::Raw)
}

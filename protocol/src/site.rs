//! Sites: the entry that describes one macro call.
//!
//! An entry is little-endian words: the ID (two), the descriptor's length in bytes, then the descriptor, padded with
//! zeros to a whole word. The same words stand in the module, in the site table and in an error slot.

constants! {
    /// Byte offset in an entry of its `u64` ID.
    ENTRY_ID: u64 = 0;
    /// Byte offset in an entry of the descriptor's length, a `u32`.
    ENTRY_LENGTH: u64 = 8;
    /// Byte offset in an entry of the descriptor, which opens with a byte each of kind, level, syntax and flags.
    ENTRY_DESCRIPTOR: u64 = 12;
    /// Byte offset in an entry of the `u32` line. Writers read it for the place filter.
    ENTRY_LINE: u64 = 16;
    /// Byte offset in an entry of the file name's length, a `u16`.
    ENTRY_FILE_LENGTH: u64 = 20;
    /// Byte offset in an entry of the file name.
    ENTRY_FILE: u64 = 22;
    /// Entries in the site table start at multiples of this. A site's number is its offset divided by it, plus one.
    ENTRY_ALIGN: u32 = 16;
    /// Flag: a failure's words open with the user's code, an `i32` that is not an argument.
    FLAG_CODE: u8 = 1;
    /// Flag, in the vendor's syntax: each message brings its format, as its first argument.
    FLAG_OWN_FORMAT: u8 = 2;
    /// Flag: only the site's first messages are sent. In the module, a word behind the entry says how many.
    FLAG_FIRST: u8 = 4;
    /// The longest descriptor of a message, in bytes.
    MAX_DESCRIPTOR: u32 = 60_000;
    /// The longest descriptor of a failure, which has to fit an error slot.
    MAX_FAILURE_DESCRIPTOR: u32 = 3_000;
    /// The most arguments of one site.
    MAX_ARGS: u32 = 64;
    /// A string's bytes past this many are cut.
    MAX_STRING: u32 = 4_096;
    /// A slice's elements past this many are cut.
    MAX_SLICE: u32 = 1_024;
    /// The start value of [`id`]'s hash, 64-bit FNV-1a.
    HASH_START: u64 = 0xcbf2_9ce4_8422_2325;
    /// The multiplier of that hash.
    HASH_FACTOR: u64 = 0x0100_0000_01b3;
}

/// The severity of a message. A more verbose level compares as greater: `Error < Trace`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
#[non_exhaustive]
pub enum Level {
    /// The level of `derror!`, and of every throw, failed assertion and panic.
    Error = 1,
    /// The level of `dwarn!`.
    Warn = 2,
    /// The level of `dprint!` and `ddbg!`.
    Info = 3,
    /// The level of `ddebug!`.
    Debug = 4,
    /// The level of `dtrace!`.
    Trace = 5,
}

/// Every level, the most severe first.
pub const LEVELS: [Level; 5] = [Level::Error, Level::Warn, Level::Info, Level::Debug, Level::Trace];

impl Level {
    /// Returns the name in lower case, as it appears in filters and JSON.
    pub const fn as_str(self) -> &'static str {
        match self {
            Level::Error => "error",
            Level::Warn => "warn",
            Level::Info => "info",
            Level::Debug => "debug",
            Level::Trace => "trace",
        }
    }
}

impl core::fmt::Display for Level {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a site does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// Prints.
    Message = 0,
    /// Fails with a message.
    Throw = 1,
    /// Fails because a condition did not hold.
    Assertion = 2,
    /// The panic handler's one site. Its arguments are the panic's file, line and text.
    Panic = 3,
    /// Marks a launch. Its format is the kernel's name, taken literally.
    Kernel = 4,
}

/// The grammar of a site's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Syntax {
    /// `format!`'s. A message is a line.
    Rust = 0,
    /// `printf`'s. A message is a fragment, and brings its own newlines.
    Printf = 1,
    /// That of CUDA's own `printf`, for a captured call. A message is a fragment.
    Vendor = 2,
    /// `std::format`'s. A message is a line.
    Braces = 3,
}

impl Syntax {
    /// Whether a message is a piece of a line, and brings its own newlines.
    pub const fn has_fragments(self) -> bool {
        matches!(self, Syntax::Printf | Syntax::Vendor)
    }
}

/// A site's ID: the hash of its descriptor. Never zero, which is an empty place in the site set.
pub const fn id(descriptor: &[u8]) -> u64 {
    let mut hash = HASH_START;
    let mut at = 0;
    while at < descriptor.len() {
        hash = (hash ^ descriptor[at] as u64).wrapping_mul(HASH_FACTOR);
        at += 1;
    }
    if hash == 0 { 1 } else { hash }
}

/// The words of the entry for a descriptor of `length` bytes.
#[inline(always)]
pub const fn entry_words(length: u32) -> u32 {
    ENTRY_DESCRIPTOR as u32 / 4 + length.div_ceil(4)
}

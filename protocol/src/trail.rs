//! The trail: a ring file's section under `gpulog run`, with the latest launches and how far each stream has come.
//!
//! Only the host touches it. Each launch gets a *marker*, which is its number in its stream. The host polls the streams
//! by asking the driver about an event behind each launch, and notes the last marker that each has passed.
//! Constants are byte offsets into the trail unless they say otherwise.

/// `u64`: the number of the latest launch. They start at one.
pub const LAUNCHED: u64 = 0;
/// `u64`: not zero once a launch has got no marker.
pub const ANY_UNMARKED: u64 = 8;
/// `u64`: the heartbeat. It is when the latest whole poll began, in nanoseconds since 1970; zero before the first.
pub const POLLED_AT: u64 = 16;
/// `u64`: a [`View`].
pub const VIEW: u64 = 24;
/// `u64`: the number of the launch that a core dump blames, or zero. It counts under [`View::Dumped`].
pub const BLAMED: u64 = 32;
/// `u64`: the CRC-32 of the demangled name of the kernel that it blames, with bit 32 set; or zero.
pub const BLAMED_KERNEL: u64 = 40;
/// `u64`: not zero if the driver was told to dump core after a fault.
pub const DUMPS_CORE: u64 = 48;

/// The table of streams. One that is idle gives its row to a new one, whose markers count on from there.
pub const STREAMS: u64 = 128;
/// Its rows.
pub const MAX_STREAMS: u64 = 256;
/// The bytes of each.
pub const STREAM_BYTES: u64 = 128;
/// Stream, `u32`: the last marker that the stream has passed. Markers count up, and wrap.
pub const STREAM_PASSED: u64 = 0;
/// Stream, `u64`: the marker that a poll last found it not to have passed, with bit 32 set; or zero.
pub const STREAM_STOOD_AT: u64 = 8;
/// Stream, `u64`: the last marker that a launch of it has got.
pub const STREAM_ISSUED: u64 = 64;
/// Stream, `u64`: its launch calls that have not returned.
pub const STREAM_IN_CALL: u64 = 72;

/// The table of launches, in no order. One that has not finished is never overwritten.
pub const LAUNCHES: u64 = STREAMS + MAX_STREAMS * STREAM_BYTES;
/// Its rows.
pub const MAX_LAUNCHES: u64 = 8_192;
/// The bytes of each.
pub const LAUNCH_BYTES: u64 = 64;

/// The kernels that messages are known to come from: a launch number as records have it, plus one, and a text's
/// number. Both are `u64`s, in the row of that launch number modulo the rows.
pub const NAMED: u64 = LAUNCHES + MAX_LAUNCHES * LAUNCH_BYTES;
/// Its rows.
pub const MAX_NAMED: u64 = 4_096;
/// The bytes of each.
pub const NAMED_BYTES: u64 = 16;

/// Texts, each a `u64` length and then UTF-8, padded to whole words. A text's number is its offset from here; the
/// one at zero is empty.
pub const TEXTS: u64 = NAMED + MAX_NAMED * NAMED_BYTES;
/// The most bytes of one.
pub const MAX_TEXT: u64 = 32 << 10;
/// The trail's size.
pub const BYTES: u64 = 1_664 << 10;

/// Whether a stream whose last marker is `passed` has come to `marker`.
pub const fn has_passed(passed: u32, marker: u32) -> bool {
    passed.wrapping_sub(marker) as i32 >= 0
}

/// How well the streams' words say where the streams are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// They are where the streams have stopped. So they always are in a file whose markers the GPU has stored itself.
    Exact = 0,
    /// They are as of the latest poll, and streams may have moved since.
    Polled = 1,
    /// The context has faulted, and the latest poll may have come before that.
    Late = 2,
    /// The driver has dumped core. A launch that faults then counts as finished, so only the dump can tell which.
    Dumped = 3,
}

impl View {
    /// The one that this word stands for. A word that is unknown promises nothing.
    pub const fn from_word(word: u64) -> View {
        match word {
            0 => View::Exact,
            1 => View::Polled,
            3 => View::Dumped,
            _ => View::Late,
        }
    }
}

/// A launch's number in its stream, once it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// The launch call has not returned.
    ToCome,
    /// Once the stream has passed this, the launch has finished.
    Issued(u32),
    /// It has none.
    Missing,
}

impl Marker {
    /// Byte offset in an entry of its word, which alone changes while the entry stands.
    pub const AT: u64 = 24;

    /// The word that stands for it.
    #[inline]
    pub const fn pack(self) -> u64 {
        match self {
            Marker::Missing => 0,
            Marker::ToCome => 1 << 32,
            Marker::Issued(marker) => 2 << 32 | marker as u64,
        }
    }

    /// The reverse of [`pack`](Self::pack).
    #[inline]
    pub const fn unpack(word: u64) -> Marker {
        match word >> 32 {
            1 => Marker::ToCome,
            2 => Marker::Issued(word as u32),
            _ => Marker::Missing,
        }
    }
}

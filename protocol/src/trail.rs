//! The trail: a ring file's last part under `gpulog run`, with the latest launches and how far each stream has come.
//!
//! Only the host touches it. Each launch gets a *marker*, which is its number in its stream. The host *looks* at the
//! streams by asking the driver about an event behind each launch, and notes the last marker that each has passed.
//! Constants are byte offsets into the trail unless they say otherwise.

/// Byte offset in the file's header of a `u64`: [`BYTES`] if the file has a trail, and otherwise zero.
pub const IN_HEADER: u64 = 112;

/// `u64`: the number of the latest launch. They start at one.
pub const LAUNCHED: u64 = 0;
/// `u64`: not zero once a launch has got no marker.
pub const ANY_UNMARKED: u64 = 8;
/// `u64`: the heartbeat. It is when the latest whole look began, in nanoseconds since 1970; zero before the first.
pub const LOOKED_AT: u64 = 16;
/// `u64`: a [`View`].
pub const VIEW: u64 = 24;
/// `u64`: the number of the launch that a core dump blames, or zero. It counts under [`View::Dumped`].
pub const BLAMED: u64 = 32;

/// The table of streams. One that is idle gives its row to a new one, whose markers count on from there.
pub const STREAMS: u64 = 128;
/// Its rows.
pub const MAX_STREAMS: u64 = 256;
/// The bytes of each.
pub const STREAM_BYTES: u64 = 128;
/// Stream, `u32`: the last marker that the stream has passed. Markers count up, and wrap.
pub const STREAM_PASSED: u64 = 0;
/// Stream, `u64`: the marker that a look last found it not to have passed, with bit 32 set; or zero.
pub const STREAM_STOOD_AT: u64 = 8;
/// Stream, `u64`: the last marker that a launch of it has got.
pub const STREAM_ISSUED: u64 = 64;
/// Stream, `u64`: its launch calls that have not returned.
pub const STREAM_IN_CALL: u64 = 72;

/// The table of launches, in no order. One that has not finished is never overwritten.
pub const LAUNCHES: u64 = STREAMS + MAX_STREAMS * STREAM_BYTES;
/// Its rows.
pub const MAX_LAUNCHES: u64 = 8_192;
/// The bytes of each: an [`Entry`].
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
    /// They are as of the latest look, and streams may have moved since.
    Polled = 1,
    /// The context has faulted, and the latest look may have come before that.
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

/// What a call has put in a stream. All of these count as launches, since all can fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Operation {
    /// A kernel.
    #[default]
    Kernel,
    /// A graph.
    Graph,
    /// A copy.
    Copy,
    /// A memset, or a store of one word.
    Memset,
}

/// What is known of a launch beside its kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    /// What it is.
    pub operation: Operation,
    /// Whether it has an assertion that gpulog would report.
    pub can_fail: bool,
    /// Whether its kernels may launch others, which the host does not see.
    pub launches_others: bool,
    /// Whether it belongs to another context, which has shared this one's fault.
    pub is_foreign: bool,
}

impl Traits {
    const GRAPH: u8 = 1;
    const CAN_FAIL: u8 = 2;
    const COPY: u8 = 4;
    const MEMSET: u8 = 8;
    const LAUNCHES_OTHERS: u8 = 16;
    const FOREIGN: u8 = 32;

    /// The bits that stand for them.
    #[inline]
    pub fn pack(self) -> u8 {
        let bit = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
        let operation = match self.operation {
            Operation::Kernel => 0,
            Operation::Graph => Traits::GRAPH,
            Operation::Copy => Traits::COPY,
            Operation::Memset => Traits::MEMSET,
        };
        operation
            | bit(self.can_fail, Traits::CAN_FAIL)
            | bit(self.launches_others, Traits::LAUNCHES_OTHERS)
            | bit(self.is_foreign, Traits::FOREIGN)
    }

    /// The reverse of [`pack`](Self::pack).
    #[inline]
    pub fn unpack(bits: u8) -> Traits {
        let has = |bit: u8| bits & bit != 0;
        let operation = if has(Traits::GRAPH) {
            Operation::Graph
        } else if has(Traits::COPY) {
            Operation::Copy
        } else if has(Traits::MEMSET) {
            Operation::Memset
        } else {
            Operation::Kernel
        };
        Traits {
            operation,
            can_fail: has(Traits::CAN_FAIL),
            launches_others: has(Traits::LAUNCHES_OTHERS),
            is_foreign: has(Traits::FOREIGN),
        }
    }
}

/// A launch's place in its stream.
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
    pub const fn pack(self) -> u64 {
        match self {
            Marker::Missing => 0,
            Marker::ToCome => 1 << 32,
            Marker::Issued(marker) => 2 << 32 | marker as u64,
        }
    }

    const fn unpack(word: u64) -> Marker {
        match word >> 32 {
            1 => Marker::ToCome,
            2 => Marker::Issued(word as u32),
            _ => Marker::Missing,
        }
    }
}

/// One launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its place among its context's launches. It stands in the first word and the last: a writer zeroes the last
    /// first and sets the first last, so a reader that finds them equal has the whole.
    pub number: u64,
    /// When the call was made, in nanoseconds since 1970.
    pub time: u64,
    /// The low half of the driver's ID for its stream.
    pub stream: u32,
    /// That stream's row.
    pub row: u8,
    /// The marker of the last launch that it waits for. It can't start before that is passed.
    pub behind: u32,
    /// Its own.
    pub marker: Marker,
    /// The text with its kernels' symbols, one a line. An empty line stands for any that are unknown.
    pub kernels: u32,
    /// The text that says which line of a script made the call.
    pub caller: u32,
    /// What else is known of it.
    pub traits: Traits,
    /// Zeros for a graph, or if unknown. `y` and `z` are below 65,536.
    pub grid: [u32; 3],
    /// Likewise, and so is `x`.
    pub block: [u32; 3],
}

impl Entry {
    /// The words that stand for it.
    #[inline]
    pub fn pack(&self) -> [u64; 8] {
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let halves = |low: u32, high: u32| high << 16 | low & 0xffff;
        let flags = u32::from(self.row) | u32::from(self.traits.pack()) << 8;
        [
            self.number,
            self.time,
            pair(self.stream, self.behind),
            self.marker.pack(),
            pair(self.kernels, self.caller),
            pair(self.grid[0], halves(self.grid[1], self.grid[2])),
            pair(halves(self.block[0], self.block[1]), halves(self.block[2], flags)),
            self.number,
        ]
    }

    /// The reverse of [`pack`](Self::pack), or `None` for a row that is empty or being written.
    #[inline]
    pub fn unpack([number, time, stream, marker, texts, grid, block, again]: [u64; 8]) -> Option<Entry> {
        let quarter = |word: u64, index: u32| u32::from((word >> (16 * index)) as u16);
        (number != 0 && number == again).then(|| Entry {
            number,
            time,
            stream: stream as u32,
            behind: (stream >> 32) as u32,
            marker: Marker::unpack(marker),
            kernels: texts as u32,
            caller: (texts >> 32) as u32,
            grid: [grid as u32, quarter(grid, 2), quarter(grid, 3)],
            block: [0, 1, 2].map(|index| quarter(block, index)),
            row: (block >> 48) as u8,
            traits: Traits::unpack((block >> 56) as u8),
        })
    }
}

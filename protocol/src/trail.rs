//! The trail: a ring file's last part under `gpulog run`, with the latest launches and a marker for each stream.
//!
//! No kernel touches it. The host writes it, and the driver stores markers in it in its streams' order.
//! Constants are byte offsets into the trail unless they say otherwise.

/// Byte offset in the file's header of a `u64`: [`BYTES`] if the file has a trail, and otherwise zero.
pub const IN_HEADER: u64 = 112;

/// `u64`: the number of the latest launch. They start at one.
pub const LAUNCHED: u64 = 0;
/// `u64`: not zero once a launch has got no marker.
pub const ANY_UNMARKED: u64 = 8;

/// The table of streams. One that is idle gives its row to a new one, whose markers count on from there.
pub const STREAMS: u64 = 128;
/// Its rows.
pub const MAX_STREAMS: u64 = 256;
/// The bytes of each.
pub const STREAM_BYTES: u64 = 128;
/// Stream, `u32`: the last marker that the stream has passed. Markers count up, and wrap.
pub const STREAM_PASSED: u64 = 0;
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

/// What follows a launch in its stream.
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

/// One launch of a kernel or a graph.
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
    /// The last marker that was in the stream when the call was made. It can't start before that is passed.
    pub behind: u32,
    /// Its own.
    pub marker: Marker,
    /// The text with its kernels' symbols, one a line. An empty line stands for any that are unknown.
    pub kernels: u32,
    /// The text that says which line of a script made the call.
    pub caller: u32,
    /// Whether it is a graph's.
    pub is_graph: bool,
    /// Whether it has an assertion that gpulog would report.
    pub can_fail: bool,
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
        let flags = u32::from(self.row) | u32::from(self.is_graph) << 8 | u32::from(self.can_fail) << 9;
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
            is_graph: block >> 56 & 1 != 0,
            can_fail: block >> 57 & 1 != 0,
        })
    }
}

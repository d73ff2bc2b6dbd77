//! The layout of the section `graphs`, which its writer and its reader share. `docs/reference/files.md` describes it.
//!
//! A *marker* is a kernel node that gpulog has added to a graph. A *lane* is a sequence of markers that run one after
//! another. Each stores its number in its lane, counting from one, in the *slot* of its executable graph.

use crate::model::stack::StoredStack;
use crate::model::trail::Text;
use crate::ring::directory::Section;
use crate::ring::region::Region;
use gpulog_protocol::trail::MAX_LAUNCHES;

/// The position up to which the log is written, or about to be.
pub const LOG_END: u64 = 0;
/// How many slots have ever been used.
pub const SLOTS_USED: u64 = 8;
const SLOTS: u64 = 128;
/// The executable graphs of one context that can have markers at one time.
pub const MAX_SLOTS: u32 = 8_192;
const SLOT_BYTES: u64 = 16;
const LAUNCHES: u64 = SLOTS + MAX_SLOTS as u64 * SLOT_BYTES;
const LAUNCH_BYTES: u64 = 32;
const LOG: u64 = LAUNCHES + MAX_LAUNCHES * LAUNCH_BYTES;
/// The log is a circle of so many words. A *position* counts words, and never wraps.
pub const LOG_WORDS: u64 = (Section::GRAPHS.bytes - LOG) / 8;

/// The lanes of a graph.
pub const LANES: usize = 6;
/// A graph with more nodes has no table.
pub const MAX_NODES: usize = 16_384;
/// The words of a row in a graph's table.
pub const ROW_WORDS: usize = 4;
/// The words of a node's record in front of its arguments.
pub const HEAD_WORDS: usize = 5;

/// A marker's number for each lane.
pub type Marks = [u16; LANES];

/// The offset of a slot.
pub fn slot_at(slot: u32) -> u64 {
    SLOTS + u64::from(slot) * SLOT_BYTES
}

/// The offset of a lane's `u16` in its slot.
pub fn lane_at(lane: usize) -> u64 {
    4 + 2 * lane as u64
}

/// The offset of what belongs to an entry of the trail's table of launches.
pub fn launch_at(entry: u64) -> u64 {
    LAUNCHES + entry * LAUNCH_BYTES
}

/// The offset of a word of the log.
#[inline]
pub fn log_at(position: u64) -> u64 {
    LOG + position % LOG_WORDS * 8
}

/// What the markers of an executable graph have stored.
///
/// The last node of each launch counts that launch and clears the lanes, in one store. Launches of one executable graph
/// never overlap, so the lanes always belong to the launch that follows those which are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// The launches that have ended. It wraps, and goes on counting when another graph gets the slot.
    pub ended: u32,
    /// The last marker of each lane that has run, or zero.
    pub passed: Marks,
}

impl Slot {
    /// `None` if there is no such slot, or if it changed while it was read.
    pub fn read(region: &Region, slot: u32) -> Option<Slot> {
        if slot >= MAX_SLOTS {
            return None;
        }
        let [ended, lanes @ ..] = region.cell(slot_at(slot))?;
        Some(Slot { ended, passed: std::array::from_fn(|lane| (lanes[lane / 2] >> (lane % 2 * 16)) as u16) })
    }
}

/// Which of a slot's launches is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Turn {
    /// The slot.
    pub slot: u32,
    /// Its [`Slot::ended`] while this launch runs.
    pub earlier: u32,
}

impl Turn {
    /// Zero stands for a launch with no markers.
    pub fn pack(turn: Option<Turn>) -> u64 {
        turn.map_or(0, |Turn { slot, earlier }| pair(slot + 1, earlier))
    }

    pub(super) fn unpack(word: u64) -> Option<Turn> {
        Some(Turn { slot: (word as u32).checked_sub(1)?, earlier: (word >> 32) as u32 })
    }
}

/// The markers between which a node runs. By the default, it may be running at any time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// The node can't start before all of these have run.
    pub opens: Marks,
    /// It has ended once any of these has run. Zero stands for no marker.
    pub closes: Marks,
}

impl Window {
    /// Whether the node may be running.
    pub fn contains(&self, passed: Marks) -> bool {
        (0..LANES).all(|lane| {
            passed[lane] >= self.opens[lane] && (self.closes[lane] == 0 || passed[lane] < self.closes[lane])
        })
    }
}

/// A row of a graph's table, which has one for each node that can fault or hang.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The node's place in its graph, from one.
    pub number: u16,
    /// The position of its record.
    pub record: u64,
    /// When it may be running.
    pub window: Window,
}

impl Row {
    /// Its words.
    pub fn pack(&self) -> [u64; ROW_WORDS] {
        let mut words = [self.record << 16 | u64::from(self.number), 0, 0, 0];
        for (index, &mark) in self.window.opens.iter().chain(&self.window.closes).enumerate() {
            words[1 + index / 4] |= u64::from(mark) << (index % 4 * 16);
        }
        words
    }

    pub(super) fn unpack(words: [u64; ROW_WORDS]) -> Row {
        let mark = |index: usize| (words[1 + index / 4] >> (index % 4 * 16)) as u16;
        let window =
            Window { opens: std::array::from_fn(mark), closes: std::array::from_fn(|lane| mark(LANES + lane)) };
        Row { number: words[0] as u16, record: words[0] >> 16, window }
    }
}

/// What a node does, as the file says it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    /// It runs a kernel.
    #[default]
    Kernel = 0,
    /// It copies memory.
    Copy = 1,
    /// It sets memory.
    Memset = 2,
    /// It waits for the host or for an event, so it can hang and can't fault.
    Wait = 3,
    /// Anything else that can fault.
    Other = 4,
}

/// A node's record, without the arguments and the operator that follow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// What the node does.
    pub activity: Activity,
    /// Its kernel's symbol, among the trail's texts.
    pub symbol: Text,
    /// The stack that captured or added it.
    pub stack: StoredStack,
    /// Whether it has an assertion that gpulog would report.
    pub can_fail: bool,
    /// The grid's size.
    pub grid: [u32; 3],
    /// The block's size.
    pub block: [u32; 3],
    /// The dynamic shared memory of each block, in bytes.
    pub shared_bytes: u32,
    /// The length of its packed arguments in words; `None` if they are unknown.
    pub argument_words: Option<u16>,
    /// Whether its PyTorch operator follows those, packed as one more argument.
    pub has_operator: bool,
}

const CAN_FAIL: u32 = 1 << 8;
const HAS_ARGUMENTS: u32 = 1 << 9;
const HAS_OPERATOR: u32 = 1 << 10;

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl Head {
    /// Its words.
    pub fn pack(&self) -> [u64; HEAD_WORDS] {
        let Head { grid, block, .. } = *self;
        let arguments = self.argument_words.map_or(0, |words| HAS_ARGUMENTS | u32::from(words) << 16);
        let operator = if self.has_operator { HAS_OPERATOR } else { 0 };
        let flags = self.activity as u32 | if self.can_fail { CAN_FAIL } else { 0 } | arguments | operator;
        [
            pair(self.symbol.0, self.stack.0),
            pair(flags, self.shared_bytes),
            pair(grid[0], grid[1]),
            pair(grid[2], block[0]),
            pair(block[1], block[2]),
        ]
    }

    pub(super) fn unpack(words: [u64; HEAD_WORDS]) -> Head {
        let half = |index: usize| (words[index / 2] >> (index % 2 * 32)) as u32;
        let flags = half(2);
        let known = [Activity::Kernel, Activity::Copy, Activity::Memset, Activity::Wait];
        Head {
            activity: known.get(usize::from(flags as u8)).copied().unwrap_or(Activity::Other),
            symbol: Text(half(0)),
            stack: StoredStack(half(1)),
            can_fail: flags & CAN_FAIL != 0,
            grid: [4, 5, 6].map(half),
            block: [7, 8, 9].map(half),
            shared_bytes: half(3),
            argument_words: (flags & HAS_ARGUMENTS != 0).then_some((flags >> 16) as u16),
            has_operator: flags & HAS_OPERATOR != 0,
        }
    }
}

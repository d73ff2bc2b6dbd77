//! One pass over the messages, which keeps a few words for each warp of each kernel's latest launch.

use crate::model::message::{Message, MessageExt};
use gpulog_protocol::record::Header;
use std::collections::{BTreeMap, HashMap, HashSet};

/// The kernels whose latest launches are reported.
const MAX_LAUNCHES: usize = 8;
/// The warps that are tracked, in all launches together, and the groups of one launch that are reported.
pub(super) const MAX_WARPS: usize = 1_500_000;
const MAX_GROUPS: usize = 32;
/// The warps of a group whose messages are kept, and the silent blocks that are named.
const EXAMPLES: usize = 3;
const BLOCKS_NAMED: usize = 8;
/// The nanoseconds by which a warp may print before the first thread has marked the same launch: usually, and at most.
const USUAL_HEAD_START: u64 = 1_000;
const LONGEST_HEAD_START: u64 = 100_000_000;

/// When each marked launch last started, in nanoseconds since 1970. The replays of a graph's node share a number.
pub(crate) type Starts = BTreeMap<u64, u64>;

/// Whether a record from `time` is surely of an earlier replay than the one that began at `start`.
pub(crate) fn shows_replay(header: &Header, time: u64, start: u64) -> bool {
    let has_marking_thread = header.warp.block == [0; 3] && header.warp.index == 0 && header.lanes & 1 != 0;
    let head_start = if has_marking_thread { 0 } else { LONGEST_HEAD_START };
    time.saturating_add(head_start) < start
}

/// Of a warp's last message.
#[derive(Clone, Copy)]
struct Last {
    /// No table has a number past 16 bits, and stray ones must not each take memory.
    site: u16,
    is_before_start: bool,
    /// Its place among the file's messages, in halves so that this is small.
    ordinal: [u32; 2],
}

/// The warps that have printed in one launch, each with its last message.
pub(super) struct LaunchWarps {
    pub(super) number: u64,
    pub(super) kernel: Option<String>,
    pub(super) start: Option<u64>,
    is_replayed: bool,
    /// By the block's `z` and `y`, its `x`, and the warp's index: grid order.
    warps: HashMap<[u32; 3], Last>,
}

/// The warps of a launch whose last messages are from one site.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Group {
    pub(super) warps: u64,
    /// The places of its examples among the file's messages.
    pub(super) ordinals: Vec<u64>,
    /// Whether those are of an earlier replay.
    pub(super) is_behind: bool,
}

/// A warp, which is ordered before those that stand less apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OddWarp {
    /// Every group's examples come first, so that there is something to compare the odd ones with.
    is_past_examples: bool,
    group_size: usize,
    key: [u32; 3],
}

impl OddWarp {
    pub(super) fn block(&self) -> [u32; 3] {
        block_of(self.key)
    }

    pub(super) fn index(&self) -> u32 {
        self.key[2]
    }
}

fn block_of([zy, x, _]: [u32; 3]) -> [u32; 3] {
    [x, zy & 0xffff, zy >> 16]
}

/// The blocks of a launch that have no message.
#[derive(Clone, Debug)]
pub(super) struct SilentBlocks {
    pub(super) count: u64,
    pub(super) first: Vec<[u32; 3]>,
    /// If not, only the blocks below one that has a message are counted.
    pub(super) is_grid_known: bool,
}

pub(super) struct Tracker<'a> {
    starts: &'a Starts,
    /// Newest first.
    pub(super) launches: Vec<LaunchWarps>,
    pub(super) overflowed: bool,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(starts: &'a Starts) -> Tracker<'a> {
        Tracker { starts, launches: Vec::new(), overflowed: false }
    }

    fn launch_of(&mut self, message: &Message) -> Option<usize> {
        let number = message.launch();
        if let Some(known) = self.launches.iter().position(|launch| launch.number == number) {
            return Some(known);
        }
        // A new launch replaces that of the same kernel or, if there is no room, the oldest.
        let start = self.starts.get(&number).copied();
        let same_kernel = self.launches.iter().position(|launch| launch.kernel.as_deref() == message.kernel());
        let oldest = (self.launches.len() == MAX_LAUNCHES).then_some(MAX_LAUNCHES - 1);
        if let Some(replaced) = same_kernel.or(oldest) {
            if !self.launches[replaced].is_older_than(number, start) {
                return None;
            }
            self.launches.remove(replaced);
        }
        let at = self.launches.iter().take_while(|launch| !launch.is_older_than(number, start)).count();
        let kernel = message.kernel().map(str::to_owned);
        self.launches.insert(at, LaunchWarps { number, kernel, start, is_replayed: false, warps: HashMap::new() });
        Some(at)
    }

    pub(super) fn note(&mut self, message: &Message, ordinal: u64) {
        let Some(at) = self.launch_of(message) else { return };
        let full = self.launches.iter().map(LaunchWarps::warps).sum::<u64>() >= MAX_WARPS as u64;
        let (launch, header) = (&mut self.launches[at], &message.head().header);
        launch.is_replayed |= launch.start.is_some_and(|start| shows_replay(header, message.nanoseconds(), start));
        let last = Last {
            site: header.site.try_into().unwrap_or(u16::MAX),
            is_before_start: Some(message.nanoseconds().saturating_add(USUAL_HEAD_START)) < launch.start,
            ordinal: [ordinal as u32, (ordinal >> 32) as u32],
        };
        let [x, y, z] = header.warp.block;
        let key = [z << 16 | y, x, header.warp.index];
        match launch.warps.get_mut(&key) {
            Some(known) => *known = last,
            None if full => self.overflowed = true,
            None => drop(launch.warps.insert(key, last)),
        }
    }
}

impl LaunchWarps {
    /// Numbers are in order only without graphs, so they count only where a time is missing.
    pub(super) fn is_older_than(&self, number: u64, start: Option<u64>) -> bool {
        self.start.zip(start).map_or(self.number < number, |(own, other)| (own, self.number) < (other, number))
    }

    pub(super) fn warps(&self) -> u64 {
        self.warps.len() as u64
    }

    /// Smallest first.
    pub(super) fn groups(&self) -> Vec<Group> {
        let mut sites: HashMap<(u16, bool), (u64, Vec<_>)> = HashMap::new();
        for (warp, &Last { site, is_before_start, ordinal: [low, high] }) in &self.warps {
            let (warps, examples) = sites.entry((site, is_before_start && self.is_replayed)).or_default();
            *warps += 1;
            examples.push((warp, u64::from(high) << 32 | u64::from(low)));
            examples.sort_unstable();
            examples.truncate(EXAMPLES);
        }
        let group = |((_, is_behind), (warps, examples)): (_, (u64, Vec<(_, u64)>))| Group {
            warps,
            ordinals: examples.into_iter().map(|(_, ordinal)| ordinal).collect(),
            is_behind,
        };
        let mut groups: Vec<Group> = sites.into_iter().map(group).collect();
        groups.sort_unstable();
        groups.truncate(MAX_GROUPS);
        groups
    }

    /// The `most` that stand most apart.
    pub(super) fn oddest(&self, most: usize) -> Vec<OddWarp> {
        let mut groups: HashMap<(u16, bool), Vec<[u32; 3]>> = HashMap::new();
        for (&key, last) in &self.warps {
            groups.entry((last.site, last.is_before_start && self.is_replayed)).or_default().push(key);
        }
        let mut warps = Vec::new();
        for mut keys in groups.into_values() {
            keys.sort_unstable();
            let warp = |(rank, &key)| OddWarp { is_past_examples: rank >= EXAMPLES, group_size: keys.len(), key };
            warps.extend(keys.iter().enumerate().take(most).map(warp));
        }
        warps.sort_unstable();
        warps.truncate(most);
        warps
    }

    /// `None` if there are none.
    pub(super) fn silent_blocks(&self, grid: Option<[u32; 3]>) -> Option<SilentBlocks> {
        let seen: HashSet<[u32; 3]> = self.warps.keys().copied().map(block_of).collect();
        let least = [0, 1, 2].map(|axis| seen.iter().map(|block| block[axis].saturating_add(1)).max().unwrap_or(0));
        let grid = grid.filter(|grid| grid.iter().zip(least).all(|(&size, least)| size >= least));
        let [width, height, depth] = grid.unwrap_or(least);
        let all = (0..depth).flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])));
        let blocks = u64::from(width).saturating_mul(u64::from(height) * u64::from(depth));
        let count = blocks.checked_sub(seen.len() as u64).filter(|&count| count != 0)?;
        let first = all.filter(|block| !seen.contains(block)).take(BLOCKS_NAMED).collect();
        Some(SilentBlocks { count, first, is_grid_known: grid.is_some() })
    }
}

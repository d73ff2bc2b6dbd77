//! Keeping the last message of each warp that has fallen silent, before the ring laps over it. A hung warp is one.
//!
//! Records are taken in generations of a quarter lap. A warp that spoke in one and not in the next is silent.

use foldhash::HashMap;
use gpulog_log::model::batch::{Batch, BatchExt};
use gpulog_log::model::event::Event;
use gpulog_log::model::message::{Message, MessageExt};
use gpulog_log::model::records::{Head, Records};
use gpulog_log::recording::encoder::Encoder;
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::header::FileHeader;
use gpulog_log::ring::last_words::{self, MAX_BYTES};
use gpulog_log::ring::region::Region;
use gpulog_protocol::record::Header;
use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

/// A generation ends early once its batches take this much memory.
const MAX_GENERATION_BYTES: usize = 8 << 20;
/// The silent warps that are remembered for one site, and in all. Many are only slow, and speak again.
const MAX_OF_A_SITE: usize = 256;
const MAX_SILENT: usize = 8_192;
/// Those of a site that go to the file: the ones that have been silent longest.
const WRITTEN_OF_A_SITE: usize = 64;

/// A warp of a launch, in two words so that it is quick to hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct WarpKey {
    launch_and_index: u64,
    block: u64,
}

impl WarpKey {
    fn of(&Header { launch, warp, .. }: &Header) -> WarpKey {
        let [x, y, z] = warp.block.map(u64::from);
        WarpKey { launch_and_index: launch << 16 | u64::from(warp.index), block: z << 48 | y << 32 | x }
    }

    fn launch(self) -> u64 {
        self.launch_and_index >> 16
    }
}

/// A warp's last record. Later ones are greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Last {
    /// Batches are numbered as they come.
    batch: u64,
    head: u32,
    site: u32,
}

/// The silent warps whose last messages are from one site, in its latest launch that has any.
#[derive(Debug, Default)]
struct Silent {
    launch: u64,
    /// Oldest first.
    warps: Vec<(WarpKey, Message)>,
}

#[derive(Debug, Default)]
pub(super) struct LastWords {
    /// Those of the old generation, then those of the young. The drain has no time to copy from them.
    batches: VecDeque<Arc<Records>>,
    /// The number of each generation's first batch.
    old_from: u64,
    young_from: u64,
    young_bytes: usize,
    /// The position at which the young one grows old.
    ages_at: u64,
    last: HashMap<WarpKey, Last>,
    /// By the site's number.
    silent: BTreeMap<u32, Silent>,
}

fn generation_cells(file: &FileHeader) -> u64 {
    file.geometry.ring_cells / 4
}

impl LastWords {
    pub(super) fn new(file: &FileHeader) -> LastWords {
        LastWords { ages_at: file.start + generation_cells(file), ..LastWords::default() }
    }

    /// Takes note of a batch. `region` is the whole file.
    pub(super) fn note(&mut self, records: Arc<Records>, file: &FileHeader, region: &Region) {
        let batch = self.old_from + self.batches.len() as u64;
        for (head, Head { header, .. }) in (0..).zip(&records.heads) {
            *self.last.entry(WarpKey::of(header)).or_default() = Last { batch, head, site: header.site };
        }
        let end = records.heads.last().map_or(0, |head| head.end);
        self.young_bytes += records.weight();
        self.batches.push_back(records);
        if end < self.ages_at && self.young_bytes < MAX_GENERATION_BYTES {
            return;
        }
        let (some_spoke, some_fell_silent) = (self.forget_those_that_spoke(), self.find_silent());
        if (some_spoke || some_fell_silent)
            && let Some(section) = file.section_in(Section::LAST_WORDS, region)
        {
            last_words::write(&section, &self.frames(file));
        }
        self.batches.drain(..(self.young_from - self.old_from) as usize);
        (self.old_from, self.young_from) = (self.young_from, batch + 1);
        (self.young_bytes, self.ages_at) = (0, end + generation_cells(file));
    }

    fn count(&self) -> usize {
        self.silent.values().map(|silent| silent.warps.len()).sum()
    }

    /// Returns whether there were any.
    fn forget_those_that_spoke(&mut self) -> bool {
        let before = self.count();
        for silent in self.silent.values_mut() {
            silent.warps.retain(|(key, _)| self.last.get(key).is_none_or(|last| last.batch < self.young_from));
        }
        self.silent.retain(|_, silent| !silent.warps.is_empty());
        self.count() != before
    }

    /// The warps whose last record is in the old generation, by its site. Those of earlier ones are forgotten only
    /// now, since most speak again before that, and to find an entry is quicker than to add it.
    fn old_warps(&mut self) -> HashMap<u32, Vec<(Last, WarpKey)>> {
        let mut found: HashMap<u32, Vec<(Last, WarpKey)>> = HashMap::default();
        self.last.retain(|&key, &mut last| {
            if (self.old_from..self.young_from).contains(&last.batch) {
                found.entry(last.site).or_default().push((last, key));
            }
            last.batch >= self.old_from
        });
        found
    }

    /// Adds those, and returns whether it added any.
    fn find_silent(&mut self) -> bool {
        let (mut room, mut has_added) = (MAX_SILENT.saturating_sub(self.count()), false);
        for (site, mut all) in self.old_warps() {
            // Only the latest of many launches at one site costs anything.
            let Some(launch) = all.iter().max().map(|(_, key)| key.launch()) else { continue };
            all.retain(|(_, key)| key.launch() == launch);
            let known = self.silent.entry(site).or_default();
            if mem::replace(&mut known.launch, launch) != launch {
                room += known.warps.drain(..).count();
            }
            let most = room.min(MAX_OF_A_SITE - known.warps.len());
            if most < all.len() {
                all.select_nth_unstable(most);
                all.truncate(most);
            }
            all.sort_unstable();
            for &(last, key) in &all {
                let batch = Arc::clone(&self.batches[(last.batch - self.old_from) as usize]);
                known.warps.push((key, Message::first_of(batch, last.head as usize).detached()));
            }
            (room, has_added) = (room - all.len(), has_added || !all.is_empty());
        }
        has_added
    }

    /// A recording's frames with as many as fit, those of the smallest group first.
    fn frames(&self, file: &FileHeader) -> Vec<u8> {
        let mut groups: Vec<&Silent> = self.silent.values().collect();
        groups.sort_by_key(|silent| silent.warps.len());
        let mut encoder = Encoder::new(&file.origin, file.created);
        let mut fitting = 0;
        for (_, message) in groups.into_iter().flat_map(|silent| silent.warps.iter().take(WRITTEN_OF_A_SITE)) {
            encoder.write(&Batch::starting_with(Event::Message(message.clone())));
            if encoder.pending_bytes() > MAX_BYTES {
                break;
            }
            fitting = encoder.pending_bytes();
        }
        encoder.take_frames(|frames| frames[..fitting].to_vec())
    }
}

//! Keeping the last message of each warp that has fallen silent, before the ring laps over it. A hung warp is one.
//!
//! Records are taken in generations of a quarter lap. A warp that spoke in one and not in the next is silent.

use crate::model::batch::Batch;
use crate::model::event::Event;
use crate::model::message::Message;
use crate::model::records::{Context, Records};
use crate::recording::encoder::Encoder;
use crate::recording::frame::FIRST_VERSION;
use crate::ring::header::FileHeader;
use crate::ring::last_words::{self, MAX_BYTES};
use crate::ring::region::Region;
use foldhash::HashMap;
use gpulog_protocol::record::Header;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::mem;

/// A generation's most cells, which bounds the memory that a large ring takes here.
const MAX_GENERATION: u64 = 256 << 10;
/// The silent warps that are remembered for one site, and in all. Many are only slow, and speak again.
const MAX_OF_A_SITE: usize = 256;
const MAX_SILENT: usize = 8_192;
/// Those of a site that go to the file: the ones that have been silent longest.
const WRITTEN_OF_A_SITE: usize = 64;

/// Stands for a warp of a launch. Two of some thousands have the same about once in 10^12 generations.
type WarpKey = u64;

/// A record's first message.
#[derive(Debug)]
struct Said {
    header: Header,
    key: WarpKey,
    context: u32,
    words_at: u32,
}

#[derive(Debug, Default)]
struct Generation {
    said: Vec<Said>,
    words: Vec<u32>,
    contexts: Vec<Context>,
    /// Each warp's last, by its index in `said`.
    last: HashMap<WarpKey, u32>,
}

/// The silent warps whose last messages are from one site, in its latest launch that has any.
#[derive(Debug, Default)]
struct Silent {
    launch: u64,
    /// Oldest first.
    warps: Vec<(WarpKey, Message)>,
}

#[derive(Debug)]
pub(super) struct LastWords {
    young: Generation,
    old: Generation,
    /// The position at which the young one grows old.
    ages_at: u64,
    /// By the site's number.
    silent: BTreeMap<u32, Silent>,
    hasher: foldhash::quality::FixedState,
}

fn generation_cells(file: &FileHeader) -> u64 {
    (file.geometry.ring_cells / 4).min(MAX_GENERATION)
}

impl LastWords {
    pub(super) fn new(file: &FileHeader) -> LastWords {
        let (young, old, silent, hasher) = Default::default();
        LastWords { young, old, ages_at: file.start + generation_cells(file), silent, hasher }
    }

    /// Takes note of a batch. `region` is the whole file.
    pub(super) fn note(&mut self, records: &Records, file: &FileHeader, region: &Region) {
        let young = &mut self.young;
        let first_context = young.contexts.len() as u32;
        young.contexts.extend_from_slice(&records.contexts);
        for head in &records.heads {
            let Header { launch, warp, .. } = head.header;
            let key = self.hasher.hash_one((launch, warp.block[0], warp.block[1], warp.block[2], warp.index));
            young.last.insert(key, young.said.len() as u32);
            let (context, words_at) = (first_context + head.context, young.words.len() as u32);
            young.said.push(Said { header: head.header, key, context, words_at });
            young.words.extend_from_slice(records.words(head, 0));
        }
        let Some(end) = records.heads.last().map(|head| head.end).filter(|&end| end >= self.ages_at) else { return };
        self.ages_at = end + generation_cells(file);
        let (some_spoke, some_fell_silent) = (self.forget_those_that_spoke(), self.find_silent(records));
        if some_spoke || some_fell_silent {
            last_words::write(region, file, &self.frames(file));
        }
        mem::swap(&mut self.young, &mut self.old);
        let Generation { said, words, contexts, last } = &mut self.young;
        said.clear();
        words.clear();
        contexts.clear();
        last.clear();
    }

    fn count(&self) -> usize {
        self.silent.values().map(|silent| silent.warps.len()).sum()
    }

    /// Returns whether there were any.
    fn forget_those_that_spoke(&mut self) -> bool {
        let before = self.count();
        for silent in self.silent.values_mut() {
            silent.warps.retain(|(key, _)| !self.young.last.contains_key(key));
        }
        self.silent.retain(|_, silent| !silent.warps.is_empty());
        self.count() != before
    }

    /// Adds the old generation's warps that the young one lacks, and returns whether it added any. They get the origin
    /// and the clock of `like`.
    fn find_silent(&mut self, like: &Records) -> bool {
        let (mut room, mut has_added) = (MAX_SILENT.saturating_sub(self.count()), false);
        let LastWords { young, old, silent, .. } = self;
        // Newest first, so that only the latest of many launches at one site costs anything.
        let mut found: HashMap<u32, (u64, Vec<&Said>)> = HashMap::default();
        for (index, said) in old.said.iter().enumerate().rev() {
            if !young.last.contains_key(&said.key) && old.last.get(&said.key) == Some(&(index as u32)) {
                let (launch, all) = found.entry(said.header.site).or_insert((said.header.launch, Vec::new()));
                all.extend((*launch == said.header.launch).then_some(said));
            }
        }
        for (site, (launch, all)) in found {
            let known = silent.entry(site).or_default();
            if mem::replace(&mut known.launch, launch) != launch {
                room += known.warps.drain(..).count();
            }
            for said in all.into_iter().rev().take(room.min(MAX_OF_A_SITE - known.warps.len())) {
                let mut alone = Records::new(like.origin.clone());
                alone.clock = like.clock;
                let header = Header { lanes: 1 << said.header.lanes.trailing_zeros(), packed: false, ..said.header };
                let words = &old.words[said.words_at as usize..][..header.lane_cells as usize * 3];
                let message = alone.into_single(old.contexts[said.context as usize].clone(), header, words);
                known.warps.push((said.key, message));
                (room, has_added) = (room - 1, true);
            }
        }
        has_added
    }

    /// A recording's frames with as many as fit, those of the smallest group first.
    fn frames(&self, file: &FileHeader) -> Vec<u8> {
        let mut groups: Vec<&Silent> = self.silent.values().collect();
        groups.sort_by_key(|silent| silent.warps.len());
        let mut encoder = Encoder::new(&file.origin, file.created, FIRST_VERSION);
        let mut fitting = 0;
        for (_, message) in groups.into_iter().flat_map(|silent| silent.warps.iter().take(WRITTEN_OF_A_SITE)) {
            encoder.write(&Batch { first: Event::Message(message.clone()) });
            if encoder.pending_bytes() > MAX_BYTES {
                break;
            }
            fitting = encoder.pending_bytes();
        }
        encoder.take_frames(|frames| frames[..fitting].to_vec())
    }
}

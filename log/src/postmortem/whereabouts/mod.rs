//! Where each warp was last heard from. In a hang, the warp that stands apart is the suspect.
//!
//! `tracker` finds each warp's last message, and `report` is how they read.

mod report;
pub(super) mod tracker;

use super::Postmortem;
use crate::model::batch::Batch;
use crate::model::error::Error;
use crate::model::event::{Event, LossCause};
use crate::model::message::{Message, MessageExt};
use crate::model::origin::Origin;
use crate::render::wording::{Count, Grouped};
pub use report::write_json;
use std::collections::HashMap;
use std::sync::Arc;
use tracker::{Group, LaunchWarps, MAX_WARPS, SilentBlocks, Tracker};

/// The last message of each warp in the latest launch of each kernel. Use it to find where a kernel hangs.
///
/// `Display` writes the report of `gpulog dump --where`. A warp that printed nothing does not appear. On the CPU, a
/// warp is 32 consecutive threads of a block.
#[derive(Clone, Debug)]
pub struct Whereabouts {
    origin: Arc<Origin>,
    groups: Vec<WarpGroup>,
    /// Newest first.
    launches: Vec<Seen>,
    /// The last kernel to start, if it has no message here.
    silent: Option<String>,
    /// Why a warp may be missing, or listed at an earlier message than its last.
    doubts: Vec<String>,
}

/// What was seen of one launch.
#[derive(Clone, Debug)]
struct Seen {
    number: u64,
    warps: u64,
    silent_blocks: Option<SilentBlocks>,
}

/// The warps of one launch whose last messages come from the same macro call.
#[derive(Clone, Debug)]
pub struct WarpGroup {
    warps: u64,
    /// Never empty.
    messages: Vec<Message>,
    /// Whether those are of an earlier replay of a graph.
    is_behind: bool,
}

impl WarpGroup {
    /// Returns the number of warps in the group.
    pub fn warps(&self) -> u64 {
        self.warps
    }

    /// Returns the last messages of the first few warps in the group. The slice is never empty.
    ///
    /// The messages identify the group's source location, launch and kernel.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }
}

impl Postmortem {
    /// Finds the last message of each warp, which shows how far the warp got.
    ///
    /// # Errors
    /// [`ErrorKind::Io`](crate::ErrorKind::Io) if the file can no longer be read.
    pub fn whereabouts(&self) -> Result<Whereabouts, Error> {
        self.whereabouts_among(&|_| true)
    }

    fn each_message(&self, mut visit: impl FnMut(&Message, u64)) -> Result<(), Error> {
        let mut ordinal = 0;
        let last_words = self.summary.last_words.iter().map(|first| Ok(Batch { first: first.clone() }));
        for batch in last_words.chain(self.batches()) {
            batch?.for_each(|event| {
                if let Event::Message(message) = event {
                    visit(message, ordinal);
                    ordinal += 1;
                }
            });
        }
        Ok(())
    }

    fn track(&self, mut wanted: impl FnMut(&Message) -> bool) -> Result<Tracker<'_>, Error> {
        let (mut tracker, mut last) = (Tracker::new(&self.summary.starts), None);
        self.each_message(|message, ordinal| {
            // A record's first lane speaks for it.
            if wanted(message) && last.replace(message.head().header) != Some(message.head().header) {
                tracker.note(message, ordinal);
            }
        })?;
        Ok(tracker)
    }

    /// The same, by the messages that are `wanted`.
    fn whereabouts_among(&self, wanted: &dyn Fn(&Message) -> bool) -> Result<Whereabouts, Error> {
        let tracker = self.track(wanted)?;
        // A second pass fetches the few messages that are shown, so that a warp costs a few words in the first.
        let groups: Vec<_> = tracker.launches.iter().flat_map(LaunchWarps::groups).collect();
        let mut ordinals: Vec<u64> = groups.iter().flat_map(|group| &group.ordinals).copied().collect();
        ordinals.sort_unstable();
        let mut found = HashMap::new();
        self.each_message(|message, ordinal| {
            if ordinals.get(found.len()) == Some(&ordinal) {
                found.insert(ordinal, message.detached());
            }
        })?;
        let mut group = |Group { warps, ordinals, is_behind }| {
            let messages: Vec<Message> = ordinals.iter().filter_map(|ordinal| found.remove(ordinal)).collect();
            (!messages.is_empty()).then_some(WarpGroup { warps, messages, is_behind })
        };
        let is_newest = |last: u64| {
            tracker
                .launches
                .first()
                .is_none_or(|newest| newest.is_older_than(last, self.summary.starts.get(&last).copied()))
        };
        let seen = |launch: &LaunchWarps| {
            let silent_blocks = launch.silent_blocks(self.grid_of(launch)).filter(|_| !tracker.overflowed);
            Seen { number: launch.number, warps: launch.warps(), silent_blocks }
        };
        Ok(Whereabouts {
            origin: Arc::clone(&self.summary.origin),
            groups: groups.into_iter().filter_map(&mut group).collect(),
            launches: tracker.launches.iter().map(seen).collect(),
            silent: self.last_kernels().first().filter(|_| self.summary.last_launch.is_some_and(is_newest)).cloned(),
            doubts: self.doubts(tracker.overflowed),
        })
    }

    /// By the trail, if every launch there of that kernel has the same.
    fn grid_of(&self, launch: &LaunchWarps) -> Option<[u32; 3]> {
        let (kernel, launches) = (launch.kernel.as_deref()?, &self.summary.trail.as_ref()?.launches);
        let mut grids = launches
            .iter()
            .filter(|other| other.kernels.names().iter().any(|name| name == kernel))
            .map(|other| other.grid);
        grids.next().filter(|&first| grids.all(|other| other == first))
    }

    fn doubts(&self, overflowed: bool) -> Vec<String> {
        // A ring still holds what a slow output missed, and what was overwritten has a doubt of its own.
        let harmless = |cause| super::is_ring(self) && matches!(cause, LossCause::Slow | LossCause::Overwritten);
        let losses = self.losses().iter().filter(|lost| !harmless(lost.cause));
        let lost = losses.fold(0, |sum: u64, lost| sum.saturating_add(lost.count));
        let doubts = [
            (self.overwritten() != 0, "history was overwritten".to_owned()),
            (lost != 0, format!("{} or more went missing", Count(lost, "message"))),
            (self.summary.incomplete, "the file is incomplete".to_owned()),
            (self.summary.moved, "the ring moved while it was read".to_owned()),
            (overflowed, format!("only the first {} warps were tracked", Grouped(MAX_WARPS as u64))),
        ];
        doubts.into_iter().filter_map(|(holds, doubt)| holds.then_some(doubt)).collect()
    }
}

/// [`Postmortem::whereabouts`], by the messages that are `wanted`.
pub fn among(log: &Postmortem, wanted: &dyn Fn(&Message) -> bool) -> Result<Whereabouts, Error> {
    log.whereabouts_among(wanted)
}

/// Calls `visit` with the kernel, block and index of the `most` warps that stand most apart, by the `wanted` messages.
pub fn oddest(
    log: &Postmortem,
    wanted: impl FnMut(&Message) -> bool,
    most: usize,
    mut visit: impl FnMut(Option<&str>, [u32; 3], u32),
) -> Result<(), Error> {
    let tracker = log.track(wanted)?;
    let launches = tracker.launches.iter();
    let mut warps: Vec<_> =
        launches.flat_map(|launch| launch.oddest(most).into_iter().map(move |warp| (warp, launch))).collect();
    warps.sort_by_key(|&(warp, _)| warp);
    for (warp, launch) in warps.into_iter().take(most) {
        visit(launch.kernel.as_deref(), warp.block(), warp.index());
    }
    Ok(())
}

impl Whereabouts {
    /// Returns the groups of warps. The newest launch comes first. Each launch has up to 32 groups, smallest first.
    pub fn groups(&self) -> &[WarpGroup] {
        &self.groups
    }

    /// Returns the number of warps that printed, added up over all launches in this report.
    pub fn warps(&self) -> u64 {
        self.launches.iter().map(|seen| seen.warps).sum()
    }

    /// Returns `false` if messages were overwritten or lost. The warp that caused a hang may then be missing.
    pub fn is_complete(&self) -> bool {
        self.doubts.is_empty()
    }
}

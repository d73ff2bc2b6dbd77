//! Which warps of a file get a track, where there is no room for all.

use anyhow::Result;
use gpulog_log::postmortem::whereabouts;
use gpulog_log::select::excerpt::{Entry, Excerpt, Progress};
use gpulog_log::{ErrorExt, Message, MessageExt};
use std::collections::{BTreeMap, BTreeSet};

/// What stands for a kernel whose launch was not marked.
pub const UNKNOWN_KERNEL: &str = "unknown kernel";

/// In grid order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warp {
    block_zyx: [u32; 3],
    pub index: u32,
}

impl Warp {
    fn new([x, y, z]: [u32; 3], index: u32) -> Warp {
        Warp { block_zyx: [z, y, x], index }
    }

    pub fn of(message: &Message) -> Warp {
        Warp::new(message.block(), message.head().header.warp.index)
    }

    pub fn block(&self) -> [u32; 3] {
        let [z, y, x] = self.block_zyx;
        [x, y, z]
    }
}

pub fn kernel_of(message: &Message) -> &str {
    message.kernel().unwrap_or(UNKNOWN_KERNEL)
}

/// By kernel.
pub type Choice = BTreeMap<String, BTreeSet<Warp>>;

fn size(choice: &Choice) -> usize {
    choice.values().map(BTreeSet::len).sum()
}

/// The first warps of each kernel's grid, in equal shares of the room.
struct Sample {
    warps: Choice,
    size: usize,
    room: usize,
    /// The most that one kernel may have.
    share: usize,
    is_whole: bool,
}

impl Sample {
    fn add(&mut self, kernel: &str, warp: Warp) {
        let is_full = self.warps.len() >= self.room;
        let warps = match self.warps.get_mut(kernel) {
            Some(warps) => warps,
            None if is_full => return self.is_whole = false,
            None => self.warps.entry(kernel.to_owned()).or_default(),
        };
        if !warps.insert(warp) {
            return;
        }
        if warps.len() > self.share {
            warps.pop_last();
            self.is_whole = false;
        } else {
            self.size += 1;
            self.shrink_to(self.room);
        }
    }

    fn shrink_to(&mut self, room: usize) {
        while self.size > room {
            self.share = self.warps.values().map(BTreeSet::len).max().unwrap_or(0).saturating_sub(1).max(1);
            let largest = self.warps.values_mut().filter(|warps| warps.len() > self.share);
            if largest.filter_map(BTreeSet::pop_last).count() == 0 {
                self.warps.pop_last();
            }
            (self.size, self.is_whole) = (size(&self.warps), false);
        }
    }
}

/// All that have a selected message, if there is `room`. If not, half of it is for those that failed or stand apart.
pub fn choose(excerpt: &Excerpt, room: usize, progress: Progress) -> Result<Choice> {
    let mut sample = Sample { warps: Choice::new(), size: 0, room, share: room, is_whole: true };
    let mut failed = Vec::new();
    excerpt.for_each(progress, |entry| -> Result<()> {
        if let Entry::Selected(message) = entry {
            sample.add(kernel_of(message), Warp::of(message));
        }
        Ok(())
    })?;
    for message in excerpt.log.errors().iter().filter_map(ErrorExt::message) {
        if excerpt.selection.has(message) {
            sample.add(kernel_of(message), Warp::of(message));
            failed.push((kernel_of(message).to_owned(), Warp::of(message)));
        }
    }
    if !sample.is_whole {
        let mut odd = failed;
        odd.truncate(room / 4);
        whereabouts::oddest(excerpt.log, excerpt.filter(), room / 2 - odd.len(), |kernel, block, index| {
            odd.push((kernel.unwrap_or(UNKNOWN_KERNEL).to_owned(), Warp::new(block, index)));
        })?;
        sample.shrink_to(room - odd.len());
        for (kernel, warp) in odd {
            sample.warps.entry(kernel).or_default().insert(warp);
        }
    }
    Ok(sample.warps)
}

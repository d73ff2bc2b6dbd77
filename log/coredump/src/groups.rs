//! The warps that stand in one place.

use crate::code::Code;
use crate::exceptions::Exception;
use crate::frame::Frame;
use crate::stops::{Stop, Warp};
use crate::symbols::is_gpulogs;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// The groups that are kept, and the warps of each.
const MAX_GROUPS: usize = 32;
const EXAMPLES: usize = 3;

/// The warps of one kernel that stand at one source line, or without those at one instruction, within the same calls.
#[derive(Debug)]
pub struct Group {
    /// The GPU's ordinal.
    pub device: u32,
    /// The kernel's symbol.
    pub kernel: Option<Arc<str>>,
    /// What has stopped them, for a fault.
    pub exception: Option<Exception>,
    /// `false` if they have run on since that, and its own place is unknown.
    pub is_exact: bool,
    /// Whether they are within gpulog's own functions. Those are left out of `frames`, which may then be empty.
    pub is_in_gpulog: bool,
    /// The place, and then those of its callers.
    pub frames: Vec<Frame>,
    /// How many are in the dump. Those at fault may all have left.
    pub warps: u64,
    /// The first few, in grid order.
    pub examples: Vec<Warp>,
}

/// The first groups of some order.
#[derive(Debug)]
pub struct Groups {
    /// No more than 32.
    pub first: Vec<Group>,
    /// How many more there are.
    pub more: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Order {
    SmallestFirst,
    LargestFirst,
}

/// What the warps of a group share, with a number for each address's frames.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    device: u32,
    kernel: Option<Arc<str>>,
    exception: Option<Exception>,
    is_exact: bool,
    is_in_gpulog: bool,
    places: Vec<usize>,
}

#[derive(Default)]
struct Members {
    warps: u64,
    /// The number of the warp that was counted last. A warp's stops follow each other.
    last: u64,
    examples: Vec<Warp>,
}

/// Numbers the different lists of frames, since many addresses have one line. gpulog's own frames are left out.
#[derive(Default)]
struct Places {
    by_address: HashMap<u64, usize>,
    by_frames: HashMap<Arc<[Frame]>, usize>,
    frames: Vec<Arc<[Frame]>>,
}

fn is_gpulogs_frame(frame: &Frame) -> bool {
    frame.function.as_deref().is_some_and(is_gpulogs)
}

impl Places {
    fn number(&mut self, address: u64, code: &Code) -> usize {
        *self.by_address.entry(address).or_insert_with(|| {
            let unknown = [Frame { offset: Some(address), ..Frame::default() }];
            let frames = code.at(address).map_or(&unknown[..], |found| &found.frames);
            // What is inlined in a function of gpulog's goes with that function.
            let first = frames.iter().rposition(is_gpulogs_frame).map_or(0, |last| last + 1);
            let frames: Arc<[Frame]> = frames[first..].into();
            *self.by_frames.entry(Arc::clone(&frames)).or_insert_with(|| {
                self.frames.push(frames);
                self.frames.len() - 1
            })
        })
    }
}

/// A fault's own address, with the warp's calls only if it is still in that function.
fn addresses(stop: &Stop, code: &Code) -> Vec<u64> {
    let Some(error_pc) = stop.error_pc else { return stop.stack.clone() };
    let function = |address: u64| code.at(address).map(|found| found.start);
    let calls =
        stop.stack.split_first().filter(|&(&now, _)| function(now) == function(error_pc)).map(|(_, calls)| calls);
    [&[error_pc], calls.unwrap_or_default()].concat()
}

pub(crate) fn gather(stops: &[Stop], code: &Code, order: Order) -> Groups {
    let (mut places, mut groups) = (Places::default(), BTreeMap::<Key, Members>::new());
    for stop in stops {
        let addresses = addresses(stop, code);
        let innermost = addresses.first().and_then(|&address| code.at(address));
        let mut key = Key {
            device: stop.device,
            kernel: stop.entry.iter().chain(&addresses).find_map(|&address| code.at(address)?.kernel.clone()),
            exception: stop.exception,
            is_exact: stop.exception.is_none() || stop.error_pc.is_some(),
            is_in_gpulog: innermost.is_some_and(|found| found.frames.iter().any(is_gpulogs_frame)),
            places: addresses.into_iter().map(|address| places.number(address, code)).collect(),
        };
        key.places.retain(|&place| !places.frames[place].is_empty());
        let members = groups.entry(key).or_default();
        if let Some((number, warp)) = stop.warp.filter(|&(number, _)| number != members.last) {
            (members.warps, members.last) = (members.warps + 1, number);
            members.examples.push(warp);
            members.examples.sort_by_key(|Warp { block: [a, b, c], thread: [x, y, z], .. }| [*c, *b, *a, *z, *y, *x]);
            members.examples.truncate(EXAMPLES);
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, members)| match order {
        Order::SmallestFirst => members.warps,
        Order::LargestFirst => u64::MAX - members.warps,
    });
    let more = groups.len().saturating_sub(MAX_GROUPS) as u64;
    let group = |(key, Members { warps, examples, .. }): (Key, Members)| {
        let frames = key.places.iter().flat_map(|&place| places.frames[place].iter().cloned()).collect();
        Group {
            device: key.device,
            kernel: key.kernel,
            exception: key.exception,
            is_exact: key.is_exact,
            is_in_gpulog: key.is_in_gpulog,
            frames,
            warps,
            examples,
        }
    };
    Groups { first: groups.into_iter().take(MAX_GROUPS).map(group).collect(), more }
}

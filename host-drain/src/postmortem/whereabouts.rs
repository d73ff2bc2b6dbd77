//! Where each warp was last heard from. In a hang, the warp that stands apart is the suspect.

use super::Postmortem;
use crate::model::error::Error;
use crate::model::event::{Event, LossCause};
use crate::model::message::Message;
use crate::model::origin::Origin;
use crate::model::settings::LineFormat;
use crate::render::json::Object;
use crate::render::lines::LineWriter;
use crate::render::wording::{Coords, Count, Grouped, escaped};
use serde_json::json;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

/// The kernels whose latest launches are reported.
const MAX_LAUNCHES: usize = 8;
/// The warps that are tracked, in all launches together, and the groups of one launch that are reported.
const MAX_WARPS: usize = 1_500_000;
const MAX_GROUPS: usize = 32;
/// The warps of a group whose messages are kept.
const EXAMPLES: usize = 3;

/// Each warp's last message in the latest launch of each kernel. `Display` gives the report of `gpulog dump --where`.
///
/// On the CPU a warp is 32 consecutive threads of a block. A warp that printed nothing is not seen.
#[derive(Clone, Debug)]
pub struct Whereabouts {
    origin: Arc<Origin>,
    groups: Vec<WarpGroup>,
    /// The warps that were seen in each launch, newest launch first.
    launches: Vec<(u64, u64)>,
    /// The last kernel to start, if it has no message here.
    silent: Option<String>,
    /// Why a warp may be missing, or listed at an earlier message than its last.
    doubts: Vec<String>,
}

/// The warps of one launch whose last messages are from one site.
#[derive(Clone, Debug)]
pub struct WarpGroup {
    warps: u64,
    /// Never empty.
    messages: Vec<Message>,
}

impl WarpGroup {
    /// How many they are.
    pub fn warps(&self) -> u64 {
        self.warps
    }

    /// The last messages of the first few, at least one. They give the site, the launch and the kernel.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    fn place(&self) -> String {
        let first = &self.messages[0];
        match first.site().filter(|site| !site.has_place()) {
            Some(site) => format!("printf({:?})", site.format()),
            None => format!("{}:{}", escaped(first.file()), first.line()),
        }
    }
}

struct Launch {
    number: u64,
    kernel: Option<String>,
    /// For each warp, in grid order, its last message's site and place among the file's messages.
    warps: HashMap<[u32; 3], (u32, [u32; 2])>,
}

#[derive(Default)]
struct Tracker {
    launches: Vec<Launch>,
    overflowed: bool,
}

impl Tracker {
    fn launch_of(&mut self, message: &Message) -> Option<usize> {
        let number = message.launch();
        self.launches.iter().position(|launch| launch.number == number).or_else(|| {
            let same = self.launches.iter().position(|launch| launch.kernel.as_deref() == message.kernel());
            if let Some(replaced) = same.or((self.launches.len() == MAX_LAUNCHES).then_some(MAX_LAUNCHES - 1)) {
                (self.launches[replaced].number < number).then(|| self.launches.remove(replaced))?;
            }
            let at = self.launches.partition_point(|launch| launch.number > number);
            let kernel = message.kernel().map(str::to_owned);
            self.launches.insert(at, Launch { number, kernel, warps: HashMap::new() });
            Some(at)
        })
    }

    fn note(&mut self, message: &Message, ordinal: u64) {
        let Some(at) = self.launch_of(message) else { return };
        let header = &message.head().header;
        let ([x, y, z], index) = (header.warp.block, header.warp.index);
        let (key, last) = ([z << 16 | y, x, index], (header.site, [ordinal as u32, (ordinal >> 32) as u32]));
        let full = self.launches.iter().map(|launch| launch.warps.len()).sum::<usize>() >= MAX_WARPS;
        match self.launches[at].warps.get_mut(&key) {
            Some(known) => *known = last,
            None if full => self.overflowed = true,
            None => drop(self.launches[at].warps.insert(key, last)),
        }
    }
}

impl Launch {
    /// The size of each group and the places of its examples, smallest group first.
    fn groups(&self) -> Vec<(u64, Vec<u64>)> {
        let mut sites: HashMap<u32, (u64, Vec<_>)> = HashMap::new();
        for (warp, &(site, [low, high])) in &self.warps {
            // No table has a number past 16 bits, and stray ones must not each take memory.
            let (warps, examples) = sites.entry(site.min(1 << 16)).or_default();
            *warps += 1;
            examples.push((warp, u64::from(high) << 32 | u64::from(low)));
            examples.sort_unstable();
            examples.truncate(EXAMPLES);
        }
        let ordinals = |examples: Vec<(_, u64)>| examples.into_iter().map(|(_, ordinal)| ordinal).collect();
        let mut groups: Vec<_> = sites.into_values().map(|(warps, examples)| (warps, ordinals(examples))).collect();
        groups.sort_unstable();
        groups.truncate(MAX_GROUPS);
        groups
    }
}

impl Postmortem {
    /// Where each warp was last heard from.
    ///
    /// # Errors
    /// [`ErrorKind::Io`](crate::ErrorKind::Io) if the file can no longer be read.
    pub fn whereabouts(&self) -> Result<Whereabouts, Error> {
        self.whereabouts_among(&|_| true)
    }

    fn each_message(&self, mut visit: impl FnMut(&Message, u64)) -> Result<(), Error> {
        let mut ordinal = 0;
        for batch in self.batches() {
            batch?.for_each(|event| {
                if let Event::Message(message) = event {
                    visit(message, ordinal);
                    ordinal += 1;
                }
            });
        }
        Ok(())
    }

    /// The same, by the messages that are `wanted`.
    fn whereabouts_among(&self, wanted: &dyn Fn(&Message) -> bool) -> Result<Whereabouts, Error> {
        let (mut tracker, mut last) = (Tracker::default(), None);
        self.each_message(|message, ordinal| {
            // A record's first lane speaks for it.
            if wanted(message) && last.replace(message.head().header) != Some(message.head().header) {
                tracker.note(message, ordinal);
            }
        })?;
        // A second pass fetches the few messages that are shown, so that a warp costs a few words in the first.
        let groups: Vec<_> = tracker.launches.iter().flat_map(Launch::groups).collect();
        let mut ordinals: Vec<u64> = groups.iter().flat_map(|(_, ordinals)| ordinals).copied().collect();
        ordinals.sort_unstable();
        let mut found = HashMap::new();
        self.each_message(|message, ordinal| {
            if ordinals.get(found.len()) == Some(&ordinal) {
                found.insert(ordinal, message.detached());
            }
        })?;
        let mut group = |(warps, ordinals): (u64, Vec<u64>)| {
            let messages: Vec<Message> = ordinals.iter().filter_map(|ordinal| found.remove(ordinal)).collect();
            (!messages.is_empty()).then_some(WarpGroup { warps, messages })
        };
        let newest = tracker.launches.first().map(|launch| launch.number);
        Ok(Whereabouts {
            origin: Arc::clone(&self.summary.origin),
            groups: groups.into_iter().filter_map(&mut group).collect(),
            launches: tracker.launches.iter().map(|launch| (launch.number, launch.warps.len() as u64)).collect(),
            silent: self.last_kernels().first().filter(|_| self.summary.last_launch > newest).cloned(),
            doubts: self.doubts(tracker.overflowed),
        })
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

impl Whereabouts {
    /// The groups: the newest launch's first, and within a launch the smallest first, up to 32.
    pub fn groups(&self) -> &[WarpGroup] {
        &self.groups
    }

    /// How many warps were seen, in all those launches.
    pub fn warps(&self) -> u64 {
        self.launches.iter().map(|&(_, warps)| warps).sum()
    }

    /// `false` if messages were overwritten or lost, so that the culprit may be missing.
    pub fn is_complete(&self) -> bool {
        self.doubts.is_empty()
    }

    /// The places of the newest launch's warps, unless a later kernel has started.
    pub(super) fn summary(&self) -> Option<String> {
        let newest = self.groups.first().filter(|_| self.silent.is_none())?.messages[0].launch();
        let groups = self.groups.iter().filter(|group| group.messages[0].launch() == newest);
        let places: BTreeSet<String> = groups.map(WarpGroup::place).collect();
        Some(format!("last heard from at {}", Vec::from_iter(places).join(" and ")))
    }
}

/// Appends the `where` event.
pub fn write_json(report: &Whereabouts, out: &mut Vec<u8>) {
    let example = |message: &Message| {
        json!({ "block": message.block(), "warp": message.head().header.warp.index,
                    "thread": message.thread(), "text": message.text() })
    };
    let groups = report.groups.iter().map(|WarpGroup { warps, messages }| {
        let (first, examples) = (&messages[0], messages.iter().map(example).collect::<Vec<_>>());
        json!({ "warps": warps, "file": first.file(), "line": first.line(), "launch": first.launch(),
                    "kernel": first.kernel(), "examples": examples })
    });
    Object::event("where", out)
        .field("warps", report.warps())
        .field("complete", report.is_complete())
        .field("silent_kernel", &report.silent)
        .field("groups", groups.collect::<Vec<_>>())
        .origin(Some(&report.origin))
        .end();
}

/// The report, with no last newline.
impl fmt::Display for Whereabouts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        if let Some(kernel) = &self.silent {
            lines.push(format!("the last kernel to start, `{}`, has no message here", escaped(kernel)));
        }
        for &(launch, warps) in &self.launches {
            let groups: Vec<_> = self.groups.iter().filter(|group| group.messages[0].launch() == launch).collect();
            let kernel = groups.first().and_then(|group| group.messages[0].kernel());
            let kernel = kernel.map_or("an unknown kernel".to_owned(), |name| format!("kernel `{}`", escaped(name)));
            lines.push(format!("last messages of the {} seen in {kernel}, launch {launch}:", Count(warps, "warp")));
            for group in &groups {
                lines.push(format!("  {} at {}", Count(group.warps, "warp"), group.place()));
                for message in &group.messages {
                    let mut text = Vec::new();
                    LineWriter::new(LineFormat::Plain).message(message, &mut text);
                    let text = String::from_utf8_lossy(&text).trim_end().replace('\n', "\n      ");
                    let (block, warp) = (Coords(message.block()), message.head().header.warp.index);
                    lines.push(format!("    block {block}, warp {warp}: {text}"));
                }
            }
            let rest = warps.saturating_sub(groups.iter().map(|group| group.warps).sum());
            lines.extend((rest != 0).then(|| format!("  {} in larger groups", Count(rest, "warp"))));
        }
        lines.extend(self.launches.is_empty().then(|| "0 warps seen: there is no message".to_owned()));
        lines.extend(
            (!self.is_complete()).then(|| format!("{}, so the culprit may be missing", self.doubts.join("; "))),
        );
        f.write_str(&lines.join("\n"))
    }
}

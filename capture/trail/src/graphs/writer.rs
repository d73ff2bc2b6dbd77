//! Writing the section `graphs`.
//!
//! A graph's nodes go into the section's log when it is launched, and again once the log has moved on by half a lap. So
//! the room goes to the graphs that run, however many the program holds.

use crate::operators::{NotedOperator, Sources};
use crate::writer::TrailWriter;
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::region::{Memory, Region};
use gpulog_log::ring::trail::graph_layout::{
    self as layout, Activity, HEAD_WORDS, Head, LOG_WORDS, ROW_WORDS, Row, Slot, Turn, Window,
};
use gpulog_log::ring::trail::packed;
use gpulog_process::sync::Mutex;
use gpulog_stacks::StackId;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// What was written within so many words of the log's end is not written again for a new launch.
const FRESH_WORDS: u64 = LOG_WORDS / 2;
/// The most that one graph takes of the log. Its later nodes go without their arguments and operators to stay within this.
const MAX_GRAPH_WORDS: usize = LOG_WORDS as usize * 3 / 8;
const _: () = assert!(layout::MAX_NODES * (ROW_WORDS + HEAD_WORDS) < MAX_GRAPH_WORDS);

/// What the file is to say of a node.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeCall<'a> {
    /// What the node does.
    pub activity: Activity,
    /// Its kernel's symbol; empty if it has none, or if that is unknown.
    pub symbol: &'a str,
    /// Whether it has an assertion that gpulog would report.
    pub can_fail: bool,
    /// The grid's size.
    pub grid: [u32; 3],
    /// The block's size.
    pub block: [u32; 3],
    /// The dynamic shared memory of each block, in bytes.
    pub shared_bytes: u32,
    /// The stack that captured or added it.
    pub stack: StackId,
    /// Its packed arguments, if they are known.
    pub arguments: Option<&'a [u8]>,
    /// The PyTorch operator that captured it.
    pub operator: Option<&'a NotedOperator>,
    /// When it may be running.
    pub window: Window,
}

#[derive(Clone, Copy, Debug)]
struct WrittenTable {
    position: u64,
    /// The position of its oldest record.
    oldest: u64,
}

/// Where the nodes of one executable graph stand in a log.
#[derive(Debug, Default)]
pub struct Placement {
    /// The `id` of the writer whose log that is.
    writer: u64,
    /// The position of each node's record, unless the node has changed since.
    records: Vec<Option<u64>>,
    table: Option<WrittenTable>,
    /// Those of the nodes in that table.
    sources: Sources,
}

impl Placement {
    /// The node with this index has changed. Earlier launches keep what was written for them.
    pub fn note_change(&mut self, node: usize) {
        if let Some(record) = self.records.get_mut(node) {
            *record = None;
        }
        self.table = None;
    }
}

#[derive(Debug, Default)]
struct Slots {
    used: u32,
    /// Those that were given back, each with the turn that a further launch would have had.
    free: VecDeque<Turn>,
}

/// The writer of one context's section `graphs`.
#[derive(Debug)]
pub struct GraphWriter {
    /// No other writer in the process has it, and it is not zero.
    id: u64,
    trail: Arc<TrailWriter>,
    region: Region,
    /// The position at which the log ends.
    end: Mutex<u64>,
    slots: Mutex<Slots>,
}

impl GraphWriter {
    /// `None` if the trail's file lacks the section, which must otherwise hold zeros.
    pub fn new(trail: Arc<TrailWriter>) -> Option<GraphWriter> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let region = trail.sections().get(Section::GRAPHS)?;
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Some(GraphWriter { id, trail, region, end: Mutex::new(0), slots: Mutex::default() })
    }

    /// The trail whose launches it adds to.
    pub fn trail(&self) -> &Arc<TrailWriter> {
        &self.trail
    }

    /// The section's first byte.
    pub fn as_ptr(&self) -> *mut u8 {
        self.region.as_ptr()
    }

    /// A slot for a new executable graph, with the turn of its first launch. `None` if all are in use.
    pub fn take_slot(&self) -> Option<Turn> {
        let mut slots = self.slots.lock();
        // The launches of a graph that was destroyed may still run, and store in its slot.
        let is_idle = |next: &Turn| Slot::read(&self.region, next.slot).is_some_and(|slot| slot.ended == next.earlier);
        if let Some(index) = slots.free.iter().position(is_idle) {
            return slots.free.remove(index);
        }
        if slots.used == layout::MAX_SLOTS {
            return None;
        }
        slots.used += 1;
        self.region.set(layout::SLOTS_USED, slots.used.into());
        Some(Turn { slot: slots.used - 1, earlier: 0 })
    }

    /// Gives a slot back. `next` is the turn that its graph's next launch would have had.
    pub fn free_slot(&self, next: Turn) {
        self.slots.lock().free.push_back(next);
    }

    /// Notes the nodes of the launch that has this entry and this number in the trail, before the driver's call.
    ///
    /// `nodes` has an item for each node of the graph, which is `None` for one that can neither fault nor hang. It is
    /// only read if the log lacks the graph. `turn` is `None` for a graph with no markers.
    pub fn note_launch<'a>(
        &self,
        (entry, number): (u64, u64),
        turn: Option<Turn>,
        placement: &mut Placement,
        nodes: impl ExactSizeIterator<Item = Option<NodeCall<'a>>>,
    ) {
        if nodes.len() > layout::MAX_NODES {
            return;
        }
        if placement.writer != self.id {
            *placement = Placement { writer: self.id, records: vec![None; nodes.len()], ..Placement::default() };
        }
        let mut end = self.end.lock();
        let table = match placement.table {
            Some(table) if *end - table.oldest <= FRESH_WORDS => table,
            _ => self.write_graph(&mut end, placement, nodes),
        };
        if let Some(operators) = self.trail.operators().filter(|_| !placement.sources.is_empty()) {
            operators.keep_sources((entry, number), Arc::clone(&placement.sources));
        }
        // The launch's number stands in the first word and the last. They differ until the others are whole.
        let at = layout::launch_at(entry);
        for (word, value) in [(3, 0), (0, number), (1, table.position), (2, Turn::pack(turn)), (3, number)] {
            self.region.store(at + word * 8, value, Release);
        }
    }

    fn write_graph<'a>(
        &self,
        end: &mut u64,
        placement: &mut Placement,
        nodes: impl Iterator<Item = Option<NodeCall<'a>>>,
    ) -> WrittenTable {
        let (records, mut sources) = (&mut placement.records, Vec::new());
        let (fresh_from, mut oldest) = (end.saturating_sub(FRESH_WORDS), *end);
        let mut room = MAX_GRAPH_WORDS - 1 - records.len() * (ROW_WORDS + HEAD_WORDS);
        let (count, mut rows) = (records.len() as u64, Vec::with_capacity(records.len()));
        for ((node, known), number) in nodes.zip(records).zip(1..) {
            let Some(node) = node else { continue };
            if let Some(source) = node.operator.and_then(|operator| operator.source.as_ref()).filter(|_| node.can_fail)
            {
                sources.push((Some(u32::from(number)), Arc::clone(source)));
            }
            let operator = node.operator.map(|operator| packed::to_bytes([&operator.bytes[..]]));
            let operator = operator.as_ref().map(|bytes| bytes.as_chunks().0).filter(|words| words.len() <= room);
            room -= operator.map_or(0, <[_]>::len);
            let arguments = node.arguments.map(|bytes| bytes.as_chunks().0);
            let arguments = arguments.filter(|words| words.len() <= room.min(u16::MAX.into()));
            room -= arguments.map_or(0, <[_]>::len);
            let record = match *known {
                Some(record) if record >= fresh_from => record,
                _ => *known.insert(self.write_record(end, &node, arguments, operator)),
            };
            oldest = oldest.min(record);
            rows.push(Row { number, record, window: node.window }.pack());
        }
        let position = self.append(end, &[(rows.len() as u64) << 32 | count], rows.as_flattened().iter().copied());
        placement.sources = sources.into();
        *placement.table.insert(WrittenTable { position, oldest })
    }

    fn write_record(
        &self,
        end: &mut u64,
        node: &NodeCall<'_>,
        arguments: Option<&[[u8; 8]]>,
        operator: Option<&[[u8; 8]]>,
    ) -> u64 {
        let head = Head {
            activity: node.activity,
            symbol: self.trail.symbol(node.symbol),
            stack: self.trail.stacks().store(node.stack),
            can_fail: node.can_fail,
            grid: node.grid,
            block: node.block,
            shared_bytes: node.shared_bytes,
            argument_words: arguments.map(|words| words.len() as u16),
            has_operator: operator.is_some(),
        };
        let rest = [arguments, operator].map(Option::unwrap_or_default).concat();
        self.append(end, &head.pack(), rest.into_iter().map(u64::from_le_bytes))
    }

    /// Adds words to the log, and returns the position of the first.
    fn append(&self, end: &mut u64, first: &[u64], rest: impl ExactSizeIterator<Item = u64>) -> u64 {
        let start = *end;
        *end += (first.len() + rest.len()) as u64;
        // First, so that a reader who meets any of the new words also learns that the old ones are gone.
        self.region.store(layout::LOG_END, *end, Release);
        for (word, position) in first.iter().copied().chain(rest).zip(start..) {
            self.region.store(layout::log_at(position), word, Release);
        }
        start
    }
}

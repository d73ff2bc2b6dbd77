//! Reading the section `graphs`, whose bytes are not trusted: the nodes at which a graph's launch stands.

use super::blamed;
use super::explainer::Calls;
use super::graph_layout::{self as layout, Activity, HEAD_WORDS, Head, ROW_WORDS, Row, Slot, Turn};
use super::sections::TrailSections;
use super::texts::Texts;
use super::{operators, packed};
use crate::model::call::Call;
use crate::model::graph::{GraphProgress, Node, NodeKind};
use crate::model::memory::Tick;
use crate::model::trail::Operation;
use crate::render::symbols::readable;
use crate::ring::directory::Section;
use crate::ring::region::{Memory, Region};
use gpulog_protocol::trail::View;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::atomic::Ordering::Acquire;

/// The most candidates that are listed for one launch.
const MAX_LISTED: usize = 32;

/// Serves one reading of a trail.
pub(super) struct GraphReader<'a> {
    region: Region,
    trail: &'a Region,
    symbols: Texts<Rc<str>>,
    /// Real launches share few nodes, so this many words of arguments are plenty for one reading.
    room: u64,
}

impl<'a> GraphReader<'a> {
    /// `None` if the file lacks the section.
    pub(super) fn new(sections: &'a TrailSections) -> Option<GraphReader<'a>> {
        let region = sections.get(Section::GRAPHS)?;
        Some(GraphReader { region, trail: &sections.trail, symbols: Texts::new(), room: layout::LOG_WORDS })
    }

    /// A number that changes when a marker runs.
    pub(super) fn stamp(&self) -> u64 {
        let used = self.region.get(layout::SLOTS_USED).min(layout::MAX_SLOTS.into()) as u32;
        let mut hasher = DefaultHasher::new();
        (layout::slot_at(0)..layout::slot_at(used)).step_by(8).for_each(|at| self.region.get(at).hash(&mut hasher));
        hasher.finish()
    }

    /// Words of the log. `None` if they were never written, or have been overwritten.
    fn words(&self, position: u64, count: u64) -> Option<Vec<u64>> {
        let positions = position..position.checked_add(count)?;
        let words = positions.clone().map(|at| self.region.load(layout::log_at(at), Acquire)).collect();
        // Afterwards, since the writer moves the end before it overwrites anything.
        let end = self.region.load(layout::LOG_END, Acquire);
        (positions.end <= end && end - position <= layout::LOG_WORDS).then_some(words)
    }

    /// The number of a graph's nodes, and the rows of its table.
    fn table(&self, position: u64) -> Option<(u32, Vec<Row>)> {
        let counts = self.words(position, 1)?[0];
        let (nodes, rows) = (counts as u32, counts >> 32);
        if nodes as usize > layout::MAX_NODES || rows > nodes.into() {
            return None;
        }
        let words = self.words(position + 1, rows * ROW_WORDS as u64)?;
        let rows: Vec<Row> = words.as_chunks().0.iter().copied().map(Row::unpack).collect();
        rows.iter().all(|row| (1..=nodes).contains(&row.number.into())).then_some((nodes, rows))
    }

    fn head(&self, row: &Row) -> Option<Head> {
        Some(Head::unpack(self.words(row.record, HEAD_WORDS as u64)?.try_into().ok()?))
    }

    fn packed_arguments(&mut self, row: &Row, head: &Head) -> Option<Vec<u8>> {
        let count = head.argument_words?.into();
        self.room = self.room.checked_sub(count)?;
        Some(self.words(row.record + HEAD_WORDS as u64, count)?.into_iter().flat_map(u64::to_le_bytes).collect())
    }

    fn packed_operator(&mut self, row: &Row, head: &Head) -> Option<Vec<u8>> {
        let position = row.record + HEAD_WORDS as u64 + u64::from(head.argument_words.unwrap_or(0));
        let bytes = head.has_operator.then(|| self.words(position, 1))??[0];
        let count = packed::words_for([bytes.min(operators::MAX_BYTES as u64) as usize]) as u64;
        self.room = self.room.checked_sub(count)?;
        Some(self.words(position, count)?.into_iter().flat_map(u64::to_le_bytes).collect())
    }

    /// Its pointers are judged as of `tick`.
    fn node(&mut self, launch: u64, row: &Row, head: &Head, calls: &Calls<'_>, tick: Tick) -> Node {
        let symbol = self.symbols.get(self.trail, head.symbol.0, |text| Rc::from(text));
        let (kind, operation) = match head.activity {
            Activity::Kernel => (NodeKind::Kernel, Operation::Kernel),
            Activity::Copy => (NodeKind::Copy, Operation::Copy),
            Activity::Memset => (NodeKind::Memset, Operation::Memset),
            Activity::Wait | Activity::Other => (NodeKind::Other, Operation::Kernel),
        };
        let stack = calls.stacks.read_launch(head.stack, &symbol);
        let operator = calls.operators.as_ref().map(|operators| {
            let packed = self.packed_operator(row, head);
            operators.resolve((launch, Some(row.number.into())), packed.as_deref(), &symbol, stack.as_ref())
        });
        let packed = self.packed_arguments(row, head);
        let call = Call {
            stack,
            arguments: packed.and_then(|packed| calls.arguments(operation, &symbol, &packed, tick)),
            shared_bytes: head.shared_bytes,
            operator,
        };
        let Head { grid, block, can_fail, .. } = *head;
        Node { number: row.number.into(), kind, symbol: symbol.to_string(), grid, block, can_fail, call }
    }

    /// How far the launch with this number has come, which has this entry in the trail.
    ///
    /// `None` if its table is not there, or if it has no markers and too many nodes to list. The trail's list of the
    /// graph's kernels then says more.
    pub(super) fn progress(
        &mut self,
        entry: u64,
        launch: u64,
        view: View,
        calls: &Calls<'_>,
        tick: Tick,
    ) -> Option<GraphProgress> {
        let [number, table, turn, number_again] =
            [0, 8, 16, 24].map(|word| self.region.load(layout::launch_at(entry) + word, Acquire));
        if number != launch || number_again != launch {
            return None;
        }
        let (nodes, mut rows) = self.table(table)?;
        let turn = Turn::unpack(turn);
        if let Some(turn) = turn {
            let slot = Slot::read(&self.region, turn.slot)?;
            rows.retain(|row| slot.ended == turn.earlier && row.window.contains(slot.passed));
        }
        let mut found = rows.into_iter().map(|row| Some((row, self.head(&row)?))).collect::<Option<Vec<_>>>()?;
        // A node that only waits can hang, and can't fault.
        found.retain(|(_, head)| head.activity != Activity::Wait || view == View::Polled);
        // Under core dumps a graph has no markers, so all its nodes are candidates until the dump names a kernel.
        let dumped = blamed::dumped_kernel(self.trail, view);
        if let Some(dumped) = dumped {
            let mut is_dumped = Texts::new();
            // A kernel whose name is unknown may be that one.
            let could_be = |symbol: &str| symbol.is_empty() || blamed::word_for(&readable(symbol)) == dumped;
            found.retain(|(_, head)| {
                head.activity == Activity::Kernel && is_dumped.get(self.trail, head.symbol.0, could_be)
            });
        }
        let unlisted = found.len().saturating_sub(MAX_LISTED) as u32;
        if unlisted != 0 && turn.is_none() && dumped.is_none() {
            return None;
        }
        // The cause of a failed assertion is among those that can fail, so they are the last to be left out.
        found.sort_by_key(|(_, head)| !head.can_fail);
        found.truncate(MAX_LISTED);
        found.sort_by_key(|(row, _)| row.number);
        let candidates = found.iter().map(|(row, head)| self.node(launch, row, head, calls, tick)).collect();
        Some(GraphProgress { nodes, candidates, unlisted })
    }
}

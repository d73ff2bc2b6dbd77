//! Resolving what the sections hold of a call: its stack, its operator, its arguments, and the memory that those point into.

use super::arguments;
use super::calls::Row;
use super::operators::OperatorReader;
use super::pointees::Pointees;
use super::sections::TrailSections;
use super::stacks::StackReader;
use crate::model::arguments::Argument;
use crate::model::call::Call;
use crate::model::memory::{Pointee, Tick};
use crate::model::stack::{Stack, StoredStack};
use crate::model::trail::{Launch, Operation};
use crate::ring::directory::Section;
use std::cell::OnceCell;

/// The kernel log gives a faulting address to within this.
const PAGE_BYTES: u64 = 4 << 10;

/// Serves one reading of a trail.
pub(super) struct Calls<'a> {
    sections: &'a TrailSections,
    pub(super) stacks: StackReader,
    pub(super) operators: Option<OperatorReader>,
    /// Read when the first address is asked about.
    pointees: OnceCell<Option<Pointees>>,
}

impl<'a> Calls<'a> {
    pub(super) fn new(sections: &'a TrailSections) -> Calls<'a> {
        let operators = OperatorReader::new(sections);
        Calls { sections, stacks: StackReader::new(sections), operators, pointees: OnceCell::new() }
    }

    fn pointees(&self) -> Option<&Pointees> {
        self.pointees.get_or_init(|| self.sections.get(Section::ALLOCATIONS).as_ref().map(Pointees::read)).as_ref()
    }

    pub(super) fn stack(&self, stack: StoredStack) -> Option<Stack> {
        self.stacks.read(stack)
    }

    /// The call that made the launch in this entry of the trail, and its tick. `None` if the file does not have it.
    pub(super) fn of_launch(&self, launch: &Launch, entry: u64) -> Option<(Call, Tick)> {
        let region = self.sections.get(Section::CALLS)?;
        let Row { stack, shared_bytes, tick, record } = Row::read(&region, entry, launch.number)?;
        let packed = record.read(&region, launch.number);
        let arguments =
            packed.and_then(|packed| self.arguments(launch.traits.operation, &launch.kernels.symbols, &packed, tick));
        let stack = match launch.traits.operation {
            Operation::Kernel => self.stacks.read_launch(stack, &launch.kernels.symbols),
            _ => self.stack(stack),
        };
        let operator = self.operators.as_ref().map(|operators| {
            let symbol = if launch.is_graph() { "" } else { &launch.kernels.symbols };
            let packed = operators.packed(entry, launch.number);
            operators.resolve((launch.number, None), packed.as_deref(), symbol, stack.as_ref())
        });
        Some((Call { stack, arguments, shared_bytes, operator }, tick))
    }

    /// The arguments of a kernel, a copy or a memset, with their pointers judged as of `tick`. `None` if they are damaged.
    pub(super) fn arguments(
        &self,
        operation: Operation,
        symbol: &str,
        packed: &[u8],
        tick: Tick,
    ) -> Option<Vec<Argument>> {
        let mut all = arguments::unpack(operation, symbol, packed)?;
        for argument in &mut all {
            argument.pointers = arguments::pointers(argument, self.pointees(), tick, &|stack| self.stack(stack));
            for pointer in &mut argument.pointers {
                // The driver copies to and from any host memory.
                if let (Operation::Copy, Pointee::Host { is_reachable }) = (operation, &mut pointer.pointee) {
                    *is_reachable = true;
                }
            }
        }
        Some(all)
    }

    /// What a faulting page was in, if that is the same for the launches at all of these ticks.
    pub(super) fn locate_page(&self, page: u64, ticks: &[Tick]) -> Pointee {
        let Some(pointees) = self.pointees() else { return Pointee::Unknown };
        let range = page..page.saturating_add(PAGE_BYTES);
        let locate = |&tick: &Tick| pointees.locate(&range, tick, &|_| None);
        match ticks.split_first() {
            Some((first, rest)) if rest.iter().map(locate).all(|other| other == locate(first)) => {
                pointees.locate(&range, *first, &|stack| self.stack(stack))
            }
            _ => Pointee::Unknown,
        }
    }
}

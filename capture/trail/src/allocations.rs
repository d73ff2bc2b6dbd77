//! The process's allocations, and their copy in each ring file.
//!
//! Memory is allocated before any ring exists, and a kernel may use another context's. So one table serves the process,
//! and each change to it is repeated in every ring.

use super::writer::TrailWriter;
use gpulog_log::model::memory::{MemoryKind, Tick};
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::region::Region;
use gpulog_log::ring::trail::allocations::{End, Losses, MAX_SLOTS, Slot, note_host_unreachable};
use gpulog_process::sync::Mutex;
use gpulog_stacks::StackId;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};

/// Live allocations beyond these get no slot. The other slots are thus always there for the latest frees.
const MAX_LIVE: usize = 32_768;

/// What takes an allocation with it when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// Nothing does.
    Process,
    /// The context with this address.
    Context(usize),
    /// Some module or library.
    Modules,
    /// Some mapping of a graphics library's resource.
    Graphics,
}

/// Memory that the driver has just given the program.
#[derive(Clone, Copy, Debug)]
pub struct NewAllocation {
    /// Its first byte.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    /// How the program got it.
    pub kind: MemoryKind,
    /// What it ends with.
    pub owner: Owner,
}

/// What a call has freed.
#[derive(Clone, Debug)]
pub enum Freed {
    /// The allocation that starts here.
    At(u64),
    /// The mappings that start within this range.
    Mappings(Range<u64>),
    /// The reservation that starts here.
    Reservation(u64),
    /// All that this has owned.
    AllOf(Owner),
}

#[derive(Debug)]
struct Entry {
    slot: Slot<StackId>,
    owner: Owner,
    /// The driver counts how often another process's memory was opened.
    references: u32,
}

/// A ring's copy of the table.
#[derive(Debug)]
struct Mirror {
    trail: Weak<TrailWriter>,
}

#[derive(Debug, Default)]
struct Table {
    entries: Vec<Entry>,
    /// The live entries by address. Mappings lie within reservations, and nothing else overlaps.
    memory: BTreeMap<u64, usize>,
    reservations: BTreeMap<u64, usize>,
    /// The live entries again.
    owned: BTreeSet<(Owner, usize)>,
    /// The other entries, in the order of their ends.
    ended: VecDeque<usize>,
    losses: Losses,
    mirrors: Vec<Mirror>,
}

/// See the module.
#[derive(Debug)]
pub struct Allocations {
    /// It moves on only once every ring has the change, so a launch's tick is never ahead of its ring's table.
    clock: AtomicU64,
    table: Mutex<Table>,
}

impl Mirror {
    /// Calls `write` unless the ring has ended, and returns whether it has called it.
    fn write(&self, write: impl FnOnce(&Region, &TrailWriter)) -> bool {
        let Some(trail) = self.trail.upgrade().filter(|trail| !trail.is_closed()) else { return false };
        trail.sections().get(Section::ALLOCATIONS).map(|region| write(&region, &trail)).is_some()
    }
}

fn write_birth(slot: &Slot<StackId>, index: usize, region: &Region, trail: &TrailWriter) {
    let &Slot { address, bytes, kind, born, allocated_at, end: _ } = slot;
    Slot { address, bytes, kind, born, allocated_at: trail.stacks().store(allocated_at), end: None }
        .write_birth(region, index);
}

fn write_end(end: End<StackId>, index: usize, region: &Region, trail: &TrailWriter) {
    End { tick: end.tick, freed_at: end.freed_at.map(|stack| trail.stacks().store(stack)) }.write(region, index);
}

impl Table {
    fn mirror(&mut self, write: impl Fn(&Region, &TrailWriter)) {
        self.mirrors.retain(|mirror| mirror.write(&write));
    }

    fn live_of_kind(&mut self, kind: MemoryKind) -> &mut BTreeMap<u64, usize> {
        if kind == MemoryKind::Reserved { &mut self.reservations } else { &mut self.memory }
    }

    fn end(&mut self, index: usize, end: End<StackId>) {
        let entry = &mut self.entries[index];
        entry.slot.end = Some(end);
        let (Slot { address, kind, .. }, owner) = (entry.slot, entry.owner);
        self.live_of_kind(kind).remove(&address);
        self.owned.remove(&(owner, index));
        self.ended.push_back(index);
        self.mirror(|region, trail| write_end(end, index, region, trail));
    }

    /// The driver has given these addresses out again, so what had them has ended in a way that gpulog did not see.
    fn end_overlapping(&mut self, slot: &Slot<StackId>) {
        while let Some((_, &index)) = self.live_of_kind(slot.kind).range(..slot.range().end).next_back()
            && self.entries[index].slot.range().end > slot.address
        {
            self.end(index, End { tick: slot.born, freed_at: None });
        }
    }

    fn set_losses(&mut self, losses: Losses) {
        self.losses = losses;
        self.mirror(|region, _| losses.write(region));
    }

    fn add(&mut self, entry: Entry) {
        let (slot, owner) = (entry.slot, entry.owner);
        self.end_overlapping(&slot);
        if self.owned.len() >= MAX_LIVE {
            return self.set_losses(Losses { missed_at: slot.born, ..self.losses });
        }
        let is_full = self.entries.len() == MAX_SLOTS;
        let index = match self.ended.pop_front_if(|_| is_full) {
            Some(oldest) => {
                let evicted = std::mem::replace(&mut self.entries[oldest], entry);
                self.set_losses(Losses {
                    evicted_at: evicted.slot.end.map_or(slot.born, |end| end.tick),
                    ..self.losses
                });
                oldest
            }
            None => {
                self.entries.push(entry);
                self.entries.len() - 1
            }
        };
        self.live_of_kind(slot.kind).insert(slot.address, index);
        self.owned.insert((owner, index));
        self.mirror(|region, trail| write_birth(&slot, index, region, trail));
    }

    /// The live entry that is this very allocation, if the driver gives such memory out more than once.
    fn same_as(&mut self, new: &NewAllocation) -> Option<&mut Entry> {
        let entry = &mut self.entries[*self.memory.get(&new.address)?];
        let is_same = (entry.slot.bytes, entry.slot.kind, entry.owner) == (new.bytes, new.kind, new.owner);
        (is_same && matches!(new.kind, MemoryKind::Imported | MemoryKind::Variable)).then_some(entry)
    }

    fn owned_by(&self, owner: Owner) -> Vec<usize> {
        self.owned.range((owner, 0)..=(owner, usize::MAX)).map(|&(_, index)| index).collect()
    }
}

impl Default for Allocations {
    fn default() -> Allocations {
        Allocations { clock: AtomicU64::new(1), table: Mutex::default() }
    }
}

impl Allocations {
    /// The allocations and frees that have returned by now come before this tick.
    #[inline]
    pub fn now(&self) -> Tick {
        Tick(self.clock.load(Acquire))
    }

    fn change(&self, change: impl FnOnce(&mut Table, Tick)) {
        let mut table = self.table.lock();
        let tick = Tick(self.now().0 + 1);
        change(&mut table, tick);
        self.clock.store(tick.0, Release);
    }

    /// Copies the table to a ring, unless that has it, and keeps the copy up to date.
    pub fn mirror_in(&self, trail: &Arc<TrailWriter>, can_gpu_reach_host: bool) {
        let mut table = self.table.lock();
        if table.mirrors.iter().any(|mirror| mirror.trail.as_ptr() == Arc::as_ptr(trail)) {
            return;
        }
        let mirror = Mirror { trail: Arc::downgrade(trail) };
        mirror.write(|region, trail| {
            table.losses.write(region);
            if !can_gpu_reach_host {
                note_host_unreachable(region);
            }
            for (index, Entry { slot, .. }) in table.entries.iter().enumerate() {
                write_birth(slot, index, region, trail);
                slot.end.inspect(|&end| write_end(end, index, region, trail));
            }
        });
        table.mirrors.retain(|mirror| mirror.trail.strong_count() != 0);
        table.mirrors.push(mirror);
    }

    /// The driver's call has succeeded.
    pub fn note_allocated(&self, new: NewAllocation, stack: StackId) {
        let NewAllocation { address, bytes, kind, owner } = new;
        if address == 0 || bytes == 0 {
            return;
        }
        self.change(|table, born| match table.same_as(&new) {
            Some(known) => known.references = known.references.saturating_add(1),
            None => {
                let slot = Slot { address, bytes, kind, born, allocated_at: stack, end: None };
                table.add(Entry { slot, owner, references: 1 });
            }
        });
    }

    /// A call that `began` at this tick has succeeded. Another thread may have got the same addresses since, and keeps them.
    pub fn note_freed(&self, freed: Freed, began: Tick, stack: StackId) {
        self.change(|table, tick| {
            let indices: Vec<usize> = match &freed {
                Freed::At(address) => table.memory.get(address).copied().into_iter().collect(),
                Freed::Mappings(range) => table.memory.range(range.clone()).map(|(_, &index)| index).collect(),
                Freed::Reservation(address) => table.reservations.get(address).copied().into_iter().collect(),
                Freed::AllOf(owner) => table.owned_by(*owner),
            };
            for index in indices {
                let entry = &mut table.entries[index];
                if entry.slot.born > began || entry.slot.kind == MemoryKind::Graph {
                    continue;
                }
                entry.references -= 1;
                if entry.references == 0 || matches!(freed, Freed::AllOf(_)) {
                    table.end(index, End { tick, freed_at: Some(stack) });
                }
            }
        });
    }

    /// Whether live allocations cover the range, with none of another context than the one with this address.
    pub fn is_allocated(&self, range: Range<u64>, context: usize) -> bool {
        let (table, mut covered_to) = (self.table.lock(), range.start);
        while covered_to < range.end {
            let Some((_, &index)) = table.memory.range(..=covered_to).next_back() else { return false };
            let Entry { slot, owner, .. } = &table.entries[index];
            let is_foreign = matches!(owner, Owner::Context(other) if *other != context);
            // A graph's allocation has memory only at times, and registered memory may have another address on a GPU.
            let is_doubtful = matches!(slot.kind, MemoryKind::Graph | MemoryKind::Registered);
            if slot.range().end <= covered_to || is_foreign || is_doubtful {
                return false;
            }
            covered_to = slot.range().end;
        }
        true
    }

    /// The driver may just have loaded a module.
    pub fn note_load(&self) {
        self.change(|table, loaded_at| table.set_losses(Losses { loaded_at, ..table.losses }));
    }

    /// Some of what this owns may have ended. Nothing more is said of any of it.
    pub fn lose_track_of(&self, owner: Owner) {
        self.change(|table, tick| {
            table.owned_by(owner).into_iter().for_each(|index| table.end(index, End { tick, freed_at: None }));
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_allocated_only_if_every_byte_is_live_and_within_reach() {
        let all = Allocations::default();
        for (address, kind, owner) in [
            (100, MemoryKind::Mapped, Owner::Process),
            (200, MemoryKind::Mapped, Owner::Process),
            (300, MemoryKind::Reserved, Owner::Process),
            (400, MemoryKind::Device, Owner::Context(1)),
            (500, MemoryKind::Graph, Owner::Process),
        ] {
            all.note_allocated(NewAllocation { address, bytes: 100, kind, owner }, StackId::default());
        }
        for (range, is_allocated) in
            [(100..300, true), (99..101, false), (299..301, false), (400..500, true), (499..501, false)]
        {
            assert_eq!(all.is_allocated(range.clone(), 1), is_allocated, "{range:?}");
        }
        assert!(!all.is_allocated(400..401, 2));
        all.note_freed(Freed::Mappings(200..300), all.now(), StackId::default());
        assert!(all.is_allocated(100..200, 1) && !all.is_allocated(100..201, 1));
    }
}

//! Failing: counting a failure, and writing the first of its kind to an error slot.

use super::announce::wait_for;
use super::{Entry, Platform};
use crate::encode::{Encode, Site, Words};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use gpulog_protocol::record::{CELL_BYTES, LAUNCH_MASK};
use gpulog_protocol::{control as ctl, file, slot};

/// A lane's part in a failure, packed into a register: the index of a slot, and what it does there.
const INDEX: u32 = 0xff;
/// It waits for the slot.
const WAITS: u32 = 1 << 8;
/// It writes the slot, and then waits like any other.
const WRITES: u32 = 1 << 9 | WAITS;
/// From this bit up, the words of arguments that it is to store.
const ROOM_SHIFT: u32 = 16;

/// Counts the lanes that are here as failed, and in the first stores the arguments. Returns what [`finish`] needs.
///
/// Failures of one launch fold by site and `place`, which tells the panics of the one panic site apart.
#[inline(always)]
pub fn report<P: Platform, A: Encode>(p: P, site: Site, place: u64, args: &A) -> u64 {
    let (address, state) = begin(p, Entry::of(site), place, args.words());
    args.encode(&mut SlotWriter { p, address, room: state as u32 >> ROOM_SHIFT });
    state
}

/// Returns where this lane is to store its arguments, and the active lanes above its part.
#[inline(never)]
fn begin<P: Platform>(p: P, entry: Entry, place: u64, words: u32) -> (u64, u64) {
    let (control, key) = (p.control(), entry.id() ^ place);
    if control == 0 {
        return (0, 0);
    }
    let active = p.active();
    // Lanes of different sites arrive together when the compiler merges their code.
    let group = p.peers(active, key);
    let mut part = if p.rank(group) == 0 { count(p, control, key, group) } else { 0 };
    let mut address = 0;
    if part & WRITES == WRITES {
        let at = slot_at(p, control, part & INDEX);
        let [a, b, c] = p.warp().pack();
        p.store(at + slot::LAUNCH, p.launch() & LAUNCH_MASK, Relaxed);
        p.store(at + slot::TIME, p.now(), Relaxed);
        p.store_cell(at + slot::THREAD, [a, b, c, p.lane()], Relaxed);
        p.store_word(at + slot::WORDS, words);
        entry.copy_to(p, at + slot::ENTRY);
        address = at + slot::ENTRY + u64::from(entry.words() * 4);
        part |= ((slot::SLOT_BYTES - slot::ENTRY) as u32 / 4 - entry.words()) << ROOM_SHIFT;
    }
    (address, u64::from(active) << 32 | u64::from(part))
}

/// Adds `group` to its launch's slot for `key`, taking one if there is none. Returns this lane's part.
#[inline(always)]
fn count<P: Platform>(p: P, control: u64, key: u64, group: u32) -> u32 {
    let mask = p.setting(control + ctl::SLOT_MASK);
    // Acquires the host's release: it has read those slots. Skipping them also gives each replay of a graph, which
    // keeps its launch number, an error of its own.
    let freed = p.load(p.wide_setting(control + ctl::FILE) + file::SLOTS_FREED, Acquire);
    let mut sequence = freed.min(p.load(control + ctl::SLOTS_TAKEN, Relaxed));
    let (mut unseen, mut held, mut part) = (mask + 1, 0, 0);
    while unseen != 0 && held < slot::SLOTS_A_LAUNCH {
        let index = sequence as u32 & mask;
        let tally = tally_at(control, index);
        // Whoever takes a slot has seen all those before it, so no failure gets two.
        if p.load(control + ctl::SLOTS_TAKEN, Relaxed) == sequence
            && p.swap_if(control + ctl::SLOTS_TAKEN, sequence, sequence + 1) == sequence
        {
            open(p, control, index, key);
            // Acquired by `wait_for` below.
            p.store(tally + ctl::TALLY_OPEN, sequence + 1, Release);
            add_group(p, control, index, group);
            return index | WRITES;
        }
        sequence += 1;
        let opened = wait_for(p, tally + ctl::TALLY_OPEN, sequence);
        if opened < sequence {
            break;
        }
        if opened == sequence && p.load(tally + ctl::TALLY_LAUNCH, Relaxed) == p.launch() {
            if p.load(tally + ctl::TALLY_KEY, Relaxed) == key {
                add_group(p, control, index, group);
                return index | WAITS;
            }
            part = if held == 0 { index | WAITS } else { part };
            held += 1;
        }
        unseen -= p.opaque(1);
    }
    // No wait for a slot: the host frees them when it returns their errors, which may be after this launch.
    let threads = u64::from(group.count_ones());
    let total = p.add(control + ctl::UNLISTED, threads, Relaxed) + threads;
    p.store(p.wide_setting(control + ctl::FILE) + file::UNLISTED, total, Relaxed);
    part
}

#[inline(always)]
fn open<P: Platform>(p: P, control: u64, index: u32, key: u64) {
    let tally = tally_at(control, index);
    p.store(tally + ctl::TALLY_LAUNCH, p.launch(), Relaxed);
    p.store(tally + ctl::TALLY_KEY, key, Relaxed);
    p.store(tally + ctl::TALLY_COUNT, 0, Relaxed);
    p.store(tally + ctl::TALLY_GROUPS, 0, Relaxed);
    let mut listed = 0;
    while listed < slot::MAX_GROUPS {
        p.store_cell(slot_at(p, control, index) + slot::GROUPS + u64::from(listed) * CELL_BYTES, [0; 4], Relaxed);
        listed += p.opaque(1);
    }
    // Without it this clearing could land on top of what other warps add.
    p.fence();
}

#[inline(always)]
fn add_group<P: Platform>(p: P, control: u64, index: u32, group: u32) {
    let (tally, at) = (tally_at(control, index), slot_at(p, control, index));
    let threads = u64::from(group.count_ones());
    p.store(at + slot::COUNT, p.add(tally + ctl::TALLY_COUNT, threads, Relaxed) + threads, Relaxed);
    let listed = p.add(tally + ctl::TALLY_GROUPS, 1, Relaxed);
    if listed < slot::MAX_GROUPS.into() {
        let [a, b, c] = p.warp().pack();
        p.store_cell(at + slot::GROUPS + listed * CELL_BYTES, [a, b, c, group], Relaxed);
    }
}

/// Publishes the slot, and holds a thread that is to trap until it would cut nothing short. Returns whether to
/// trap; if not, the thread is to end alone.
#[inline(always)]
pub fn finish<P: Platform>(p: P, state: u64) -> bool {
    let (control, active, part) = (p.control(), (state >> 32) as u32, state as u32);
    if control == 0 || active == 0 {
        return true;
    }
    let (tally, at) = (tally_at(control, part & INDEX), slot_at(p, control, part & INDEX));
    if part & WRITES == WRITES {
        let opened = p.load(tally + ctl::TALLY_OPEN, Relaxed);
        // Without it the host could see the slot as whole before its contents.
        p.fence();
        // Acquired by the host.
        p.store(at + slot::WHOLE, opened, Release);
        // Without it another warp could trap while that word was still on its way.
        p.fence();
        p.store(tally + ctl::TALLY_WHOLE, opened, Release);
    }
    let traps = p.setting(control + ctl::ON_THROW) == ctl::ON_THROW_TRAP;
    if P::TRAP_CUTS_SHORT && traps && part & WAITS != 0 {
        wait_for(p, tally + ctl::TALLY_WHOLE, p.load(tally + ctl::TALLY_OPEN, Relaxed));
        let began = p.now();
        while p.now().wrapping_sub(began) < ctl::LINGER {
            p.pause(50_000);
        }
        // Mirrors land out of order, and after the trap this is all that the host will have.
        p.store(at + slot::COUNT, p.load(tally + ctl::TALLY_COUNT, Relaxed), Relaxed);
        p.fence();
    }
    // Without it a lane with nothing to write would trap ahead of its leader.
    p.ballot(active, traps) != 0
}

#[inline(always)]
fn tally_at(control: u64, index: u32) -> u64 {
    control + ctl::TALLIES + u64::from(index) * ctl::TALLY_BYTES
}

#[inline(always)]
fn slot_at<P: Platform>(p: P, control: u64, index: u32) -> u64 {
    p.wide_setting(control + ctl::SLOTS) + u64::from(index) * slot::SLOT_BYTES
}

struct SlotWriter<P> {
    p: P,
    address: u64,
    room: u32,
}

impl<P: Platform> Words for SlotWriter<P> {
    #[inline(always)]
    fn put(&mut self, word: u32) {
        if self.room != 0 {
            self.p.store_word(self.address, word);
            (self.address, self.room) = (self.address + 4, self.room - 1);
        }
    }
}

//! From the lanes that reach a site together to records.

use super::announce::announce;
use super::cells::{Shape, fill, store_header, store_header_singly, store_packed};
use super::reserve::{count_lost, reserve, reserve_at_once};
use super::{Entry, Platform, filter};
use crate::encode::{Encode, Site, Words};
use core::mem::transmute_copy;
use gpulog_protocol::control::{self as ctl, NO_SITE};
use gpulog_protocol::record::{CELL_WORDS, MAX_RECORD_CELLS, record_cells};
use gpulog_protocol::site::Level;

/// In place of a position: this lane's message has none, and needs none.
pub(super) const NOWHERE: u64 = u64::MAX;
/// In place of a position: this lane goes in a later record.
const LATER: u64 = u64::MAX - 1;

/// Sends one message from each lane that is here.
#[inline(always)]
pub fn write<P: Platform, A: Encode>(p: P, site: Site, args: &A) {
    // Sites that the default filter leaves out are built for being left out.
    if Entry::of(site).level() > Level::Info as u8 {
        write_as::<P, A, true>(p, Entry::of(site), args);
    } else {
        write_as::<P, A, false>(p, Entry::of(site), args);
    }
}

/// With `RARE`, the writer is called through a pointer. It is then slower, but keeps to the calling convention, and
/// so saves the registers that it uses instead of adding them to the kernel's.
#[inline(always)]
fn write_as<P: Platform, A: Encode, const RARE: bool>(p: P, entry: Entry, args: &A) {
    let words = args.words();
    if (1..=CELL_WORDS).contains(&words) {
        let mut cell = OneCell { words: [0; 3], count: 0 };
        args.encode(&mut cell);
        let [a, b, c] = cell.words;
        if words < CELL_WORDS && !RARE {
            write_pair(p, entry, a, b);
        } else {
            hidden::<_, _, RARE>(p, write_triple::<P, RARE> as fn(P, Entry, u32, u32, u32))(p, entry, a, b, c);
        }
    } else {
        let cells = words.div_ceil(CELL_WORDS).min(MAX_RECORD_CELLS);
        let claim: fn(P, u64, Entry, u32, u32, u32) -> (u64, u32) = claim_cells::<P, RARE>;
        each_group(
            p,
            |control, active, pending| hidden::<_, _, RARE>(p, claim)(p, control, entry, cells, active, pending),
            |control, position, lanes| fill(p, control, position, lanes, cells, |out| args.encode(out)),
        );
    }
}

/// `function`, which is a function pointer; with `RARE`, one whose target the compiler does not know.
#[inline(always)]
fn hidden<P: Platform, F: Copy, const RARE: bool>(p: P, function: F) -> F {
    const { assert!(size_of::<F>() == size_of::<*const ()>()) };
    // SAFETY: `F` is a function pointer, and gets its own value back.
    if RARE { unsafe { transmute_copy(&p.opaque_pointer(transmute_copy(&function))) } } else { function }
}

/// Most messages fit a cell, and for those all but the moving of a few registers is shared between sites.
#[inline(never)]
fn write_pair<P: Platform>(p: P, entry: Entry, a: u32, b: u32) {
    each_group(
        p,
        |control, active, pending| {
            claim::<P, false>(p, control, entry, Shape::PAIR, active, pending, |position, site, lanes| {
                if Shape::PAIR.packs(lanes) {
                    store_packed(p, control, position, site, a, b);
                } else {
                    store_header(p, control, position, site, lanes, 1);
                    fill(p, control, position, lanes, 1, |out| [a, b].into_iter().for_each(|word| out.put(word)));
                }
            })
        },
        |_, _, _| {},
    );
}

#[inline(never)]
fn write_triple<P: Platform, const RARE: bool>(p: P, entry: Entry, a: u32, b: u32, c: u32) {
    each_group(
        p,
        |control, active, pending| claim_with_header::<P, RARE>(p, control, entry, 1, active, pending),
        |control, position, lanes| {
            fill(p, control, position, lanes, 1, |out| [a, b, c].into_iter().for_each(|word| out.put(word)))
        },
    );
}

#[inline(never)]
fn claim_cells<P: Platform, const RARE: bool>(
    p: P,
    control: u64,
    entry: Entry,
    cells: u32,
    active: u32,
    pending: u32,
) -> (u64, u32) {
    claim_with_header::<P, RARE>(p, control, entry, cells, active, pending)
}

#[inline(always)]
fn claim_with_header<P: Platform, const RARE: bool>(
    p: P,
    control: u64,
    entry: Entry,
    cells: u32,
    active: u32,
    pending: u32,
) -> (u64, u32) {
    let store = if RARE { store_header_singly } else { store_header };
    let header = |position, site, lanes| store(p, control, position, site, lanes, cells);
    claim::<P, RARE>(p, control, entry, Shape::of_cells(cells), active, pending, header)
}

/// Claims and fills one record after another, until every lane is served.
///
/// Lanes of different sites arrive together when the compiler merges their code. Were two groups to claim side by
/// side, one could be held at a point of reconvergence with its space unwritten while the other waited for room.
#[inline(always)]
fn each_group<P: Platform>(p: P, claim: impl Fn(u64, u32, u32) -> (u64, u32), fill: impl Fn(u64, u64, u32)) {
    let control = p.control();
    if control == 0 {
        return;
    }
    let active = p.active();
    let mut pending = active;
    loop {
        let (position, lanes) = claim(control, active, pending);
        if position < LATER {
            fill(control, position, lanes);
        }
        // Also keeps the lanes together to the end: one that left early could trap and cut the record short.
        pending = p.ballot(active, position == LATER);
        if pending == 0 {
            return;
        }
    }
}

/// Finds space for the first group among `pending`, and in its lanes calls `begin` with the position, the site's
/// number (which only the leader is sure to have) and the lanes. Returns that position and those lanes.
#[inline(always)]
fn claim<P: Platform, const RARE: bool>(
    p: P,
    control: u64,
    entry: Entry,
    shape: Shape,
    active: u32,
    pending: u32,
    begin: impl FnOnce(u64, u32, u32),
) -> (u64, u32) {
    let cells = shape.lane_cells;
    let group = p.peers(active, entry.address() ^ u64::from(cells ^ 1) << 48) & pending;
    let (mut position, mut site, mut lanes) = (NOWHERE, 0, group);
    if !RARE {
        let id = entry.id();
        let (found, number) = p.cached_pair(control + ctl::place(id, 0));
        site = number as u32;
        // Only the leader's view counts, so the usual case needs no vote. All is worked out from `group` and
        // `pending`: what depended on `active` alone would be hoisted out of the loop, and held in registers.
        let usual = (p.rank(group) == 0)
            & (group == active)
            & (found == id)
            & (site != 0)
            & (site != NO_SITE)
            & (shape.size(group) <= p.setting(control + ctl::MAX_USUAL));
        position = p.broadcast(active, reserve_at_once(p, control, shape.size(group), usual), p.leader(pending));
    }
    if position == NOWHERE {
        // A new site, a filter, a full ring, several groups, or one too large for a record.
        core::hint::cold_path();
        if !p.is_among(pending) {
            return (NOWHERE, 0);
        }
        if group & pending & pending.wrapping_neg() == 0 {
            return (LATER, 0);
        }
        let max = p.setting(control + ctl::MAX_RECORD);
        // A lane that is too large alone stays, to be counted.
        let stays = (record_cells(p.rank(group) + 1, cells) <= max) | (record_cells(1, cells) > max);
        lanes = p.ballot(group, stays);
        if !stays {
            return (LATER, 0);
        }
        (site, lanes) = prepare(p, control, entry, cells, lanes);
        if !p.is_among(lanes) {
            return (NOWHERE, 0);
        }
        if p.rank(lanes) == 0 {
            position = reserve(p, control, lanes, shape);
        }
        position = p.broadcast(lanes, position, p.leader(lanes));
    }
    if position != NOWHERE {
        begin(position, site, lanes);
    }
    (position, lanes)
}

/// Filters, and announces the site. Returns its number and the lanes that are left.
#[inline(always)]
fn prepare<P: Platform>(p: P, control: u64, entry: Entry, cells: u32, group: u32) -> (u32, u32) {
    let passes = filter::thread_passes(p, control) && filter::place_passes(p, control, entry);
    let lanes = p.ballot(group, passes);
    if !passes {
        return (0, 0);
    }
    let mut answer = 0;
    if p.rank(lanes) == 0 {
        let (place, site) = announce(p, control, entry);
        let mut kept = lanes.count_ones();
        if site != NO_SITE {
            kept = filter::within_cap(p, control, place, kept);
        }
        let too_large = record_cells(1, cells) > p.setting(control + ctl::MAX_RECORD);
        if too_large || site == NO_SITE {
            count_lost(p, control, if too_large { ctl::LOST_TOO_LARGE } else { ctl::LOST_NO_SITE }, kept);
            kept = 0;
        }
        answer = u64::from(kept) << 32 | u64::from(site);
    }
    answer = p.broadcast(lanes, answer, p.leader(lanes));
    (answer as u32, p.ballot(lanes, p.rank(lanes) < (answer >> 32) as u32))
}

/// Collects a message of at most three words, in registers.
struct OneCell {
    words: [u32; 3],
    count: u32,
}

impl Words for OneCell {
    #[inline(always)]
    fn put(&mut self, word: u32) {
        let [a, b, c] = self.words;
        let pick = |index: u32, old: u32| if self.count == index { word } else { old };
        self.words = [pick(0, a), pick(1, b), pick(2, c)];
        self.count += 1;
    }
}

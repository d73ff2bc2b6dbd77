//! From the lanes that reach a site together to records.

use super::announce::announce;
use super::cells::{CellWriter, store_header};
use super::reserve::{count_lost, reserve, reserve_at_once};
use super::{Entry, Platform, filter};
use crate::encode::{Encode, Site, Words};
use gpulog_protocol::control::{self as ctl, NO_SITE};
use gpulog_protocol::record::{CELL_WORDS, MAX_RECORD_CELLS, record_cells};

/// In place of a position: this lane's message has none, and needs none.
pub(super) const NOWHERE: u64 = u64::MAX;
/// In place of a position: this lane goes in a later record.
const LATER: u64 = u64::MAX - 1;

/// Sends one message from each lane that is here.
#[inline(always)]
pub fn write<P: Platform, A: Encode>(p: P, site: Site, args: &A) {
    let cells = args.words().div_ceil(CELL_WORDS).min(MAX_RECORD_CELLS);
    if cells == 1 {
        let mut cell = OneCell { words: [0; 3], count: 0 };
        args.encode(&mut cell);
        let [a, b, c] = cell.words;
        write_one_cell(p, Entry::of(site), a, b, c);
    } else {
        let claim = |control, active, pending| claim_apart(p, control, Entry::of(site), cells, active, pending);
        each_group(p, cells, claim, |out| args.encode(out));
    }
}

/// Most messages fit a cell, and for those all but the moving of five registers is shared between sites.
#[inline(never)]
fn write_one_cell<P: Platform>(p: P, entry: Entry, a: u32, b: u32, c: u32) {
    let claim = |control, active, pending| claim(p, control, entry, 1, active, pending);
    each_group(p, 1, claim, |out| [a, b, c].into_iter().for_each(|word| out.put(word)));
}

#[inline(never)]
fn claim_apart<P: Platform>(p: P, control: u64, entry: Entry, cells: u32, active: u32, pending: u32) -> (u64, u32) {
    claim(p, control, entry, cells, active, pending)
}

/// Claims and fills one record after another, until every lane is served.
///
/// Lanes of different sites arrive together when the compiler merges their code. Were two groups to claim side by
/// side, one could be held at a point of reconvergence with its space unwritten while the other waited for room.
#[inline(always)]
fn each_group<P: Platform>(
    p: P,
    cells: u32,
    claim: impl Fn(u64, u32, u32) -> (u64, u32),
    encode: impl Fn(&mut CellWriter<P>),
) {
    let control = p.control();
    if control == 0 {
        return;
    }
    let active = p.active();
    let mut pending = active;
    loop {
        let (position, lanes) = claim(control, active, pending);
        if position < LATER {
            let mut out = CellWriter::new(p, control, position, lanes, cells);
            encode(&mut out);
            out.finish();
        }
        // Also keeps the lanes together to the end: one that left early could trap and cut the record short.
        pending = p.ballot(active, position == LATER);
        if pending == 0 {
            return;
        }
    }
}

/// Finds space for the first group among `pending`, and stores its header. Returns the record's position and lanes.
#[inline(always)]
fn claim<P: Platform>(p: P, control: u64, entry: Entry, cells: u32, active: u32, pending: u32) -> (u64, u32) {
    let group = p.peers(active, entry.address() ^ u64::from(cells ^ 1) << 48) & pending;
    let id = entry.id();
    let (found, site) = p.cached_pair(control + ctl::place(id, 0));
    let (mut site, mut lanes) = (site as u32, group);
    // Only the leader's view counts, so the usual case needs no vote. All is worked out from `group` and `pending`:
    // what depended on `active` alone would be hoisted out of the caller's loop, and held in registers.
    let usual = (p.rank(group) == 0)
        & (group == active)
        & (found == id)
        & (site != 0)
        & (site != NO_SITE)
        & (record_cells(group.count_ones(), cells) <= p.setting(control + ctl::MAX_USUAL));
    let mut position = reserve_at_once(p, control, group.count_ones(), cells, usual);
    position = p.broadcast(active, position, p.leader(pending));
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
            position = reserve(p, control, lanes, cells);
        }
        position = p.broadcast(lanes, position, p.leader(lanes));
    }
    if position != NOWHERE {
        store_header(p, control, position, site, lanes, cells);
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

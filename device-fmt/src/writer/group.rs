//! From the lanes that reach a site together to records.

use super::announce::announce;
use super::cells::{CellWriter, store_header};
use super::reserve::{count_lost, reserve};
use super::{Entry, Platform, filter};
use crate::encode::{Encode, Site, Words};
use gpulog_protocol::control::{self as ctl, NO_SITE};
use gpulog_protocol::record::{CELL_WORDS, MAX_RECORD_CELLS, record_cells};

/// In place of a position: this lane's message was filtered out or counted lost.
pub(super) const NOWHERE: u64 = u64::MAX;
/// In place of a position: this lane goes in a later record.
const LATER: u64 = u64::MAX - 1;

/// Sends one message from each lane that is here.
#[inline(always)]
pub fn write<P: Platform, A: Encode>(p: P, control: u64, site: Site, args: &A) {
    let cells = args.words().div_ceil(CELL_WORDS).min(MAX_RECORD_CELLS);
    let (id, entry) = (site.id, Entry::of(site));
    if cells == 1 {
        let mut cell = OneCell { words: [0; 3], count: 0 };
        args.encode(&mut cell);
        let [a, b, c] = cell.words;
        write_one_cell(p, control, id, entry, a, b, c);
    } else {
        each_group(p, id, cells, |group| {
            let (position, lanes) = claim_apart(p, control, id, entry, cells, group);
            fill(p, control, position, lanes, cells, |out| args.encode(out))
        });
    }
}

/// Most messages fit a cell, and for those all but the moving of three registers is shared between sites.
#[inline(never)]
fn write_one_cell<P: Platform>(p: P, control: u64, id: u64, entry: Entry, a: u32, b: u32, c: u32) {
    each_group(p, id, 1, |group| {
        let (position, lanes) = claim(p, control, id, entry, 1, group);
        fill(p, control, position, lanes, 1, |out| {
            out.put(a);
            out.put(b);
            out.put(c);
        })
    });
}

#[inline(never)]
fn claim_apart<P: Platform>(p: P, control: u64, id: u64, entry: Entry, cells: u32, group: u32) -> (u64, u32) {
    claim(p, control, id, entry, cells, group)
}

/// Calls `serve` in the lanes of one site and size, one group after another, until each lane has got `true`.
///
/// Lanes of different sites arrive together when the compiler merges their code. Were two groups to claim side by
/// side, one could be held at a point of reconvergence with its space unwritten while the other waited for room.
#[inline(always)]
fn each_group<P: Platform>(p: P, id: u64, cells: u32, mut serve: impl FnMut(u32) -> bool) {
    let active = p.active();
    let mut pending = active;
    loop {
        let key = id.wrapping_add(cells.into());
        let mut waiting = pending >> (p.lane() & 31) & 1 != 0;
        let member = (p.broadcast(active, key, p.leader(pending)) == key) & waiting;
        let group = p.ballot(active, member);
        if member {
            waiting = !serve(group);
        }
        // Also keeps the lanes together to the end: one that left early could trap and cut the record short.
        pending = p.ballot(active, waiting);
        if pending == 0 {
            return;
        }
    }
}

/// Finds space for `group`'s messages and stores their header. Returns the position and the lanes of the record.
#[inline(always)]
fn claim<P: Platform>(p: P, control: u64, id: u64, entry: Entry, cells: u32, group: u32) -> (u64, u32) {
    let (found, number) = p.cached_pair(control + ctl::place(id, 0));
    let (mut site, mut lanes) = (number as u32, group);
    let known = (found == id) & (site != 0) & (site != NO_SITE);
    let fits = record_cells(group.count_ones(), cells) <= p.setting(control + ctl::MAX_RECORD);
    // A vote, since lanes may see a site become known at different moments, and must take one path.
    if p.ballot(group, !(known & fits & (p.setting(control + ctl::FILTERED) == 0))) != 0 {
        // A lane that is too large alone stays, to be counted.
        let max = p.setting(control + ctl::MAX_RECORD);
        let stays = record_cells(p.rank(group) + 1, cells) <= max || record_cells(1, cells) > max;
        lanes = p.ballot(group, stays);
        if !stays {
            return (LATER, 0);
        }
        (site, lanes) = prepare(p, control, id, entry, cells, lanes);
        if lanes >> (p.lane() & 31) & 1 == 0 {
            return (NOWHERE, 0);
        }
    }
    let mut position = NOWHERE;
    if p.rank(lanes) == 0 {
        position = reserve(p, control, lanes.count_ones(), cells);
    }
    position = p.broadcast(lanes, position, p.leader(lanes));
    if position != NOWHERE {
        store_header(p, control, position, site, lanes, cells);
    }
    (position, lanes)
}

/// Filters, and announces the site. Returns its number and the lanes that are left.
#[inline(always)]
fn prepare<P: Platform>(p: P, control: u64, id: u64, entry: Entry, cells: u32, group: u32) -> (u32, u32) {
    let passes = filter::thread_passes(p, control) && filter::place_passes(p, control, entry);
    let lanes = p.ballot(group, passes);
    if !passes {
        return (0, 0);
    }
    let mut answer = 0;
    if p.rank(lanes) == 0 {
        let (place, site) = announce(p, control, id, entry);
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

/// Stores this lane's cells, if it has any. Returns whether it is done.
#[inline(always)]
fn fill<P: Platform>(
    p: P,
    control: u64,
    position: u64,
    lanes: u32,
    cells: u32,
    encode: impl FnOnce(&mut CellWriter<P>),
) -> bool {
    if position < LATER {
        let mut out = CellWriter::new(p, control, position, lanes, cells);
        encode(&mut out);
        out.finish();
    }
    position != LATER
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

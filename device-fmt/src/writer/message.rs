//! Sending a message: the little that is inlined at a site, and the functions that sites share.

use super::cells::{Ring, Shape, fill, packed_cell, store_header, store_header_singly, store_lone, store_packed};
use super::claim::{LATER, claim_at_once, claim_first_group, claim_for_one_group, leads_one_group, look_up};
use super::reserve::{NOWHERE, Request};
use super::{Entry, Platform};
use crate::encode::{Encode, Site, Words};
use core::mem::transmute_copy;
use gpulog_protocol::record::{CELL_WORDS, HEADER_CELLS, MAX_RECORD_CELLS};
use gpulog_protocol::site::Level;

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

/// With `RARE`, a leaner writer is called through a pointer. It is slower, but keeps to the calling convention, and
/// so saves the registers that it uses instead of adding them to the kernel's.
#[inline(always)]
fn write_as<P: Platform, A: Encode, const RARE: bool>(p: P, entry: Entry, args: &A) {
    let words = args.words();
    if (1..=CELL_WORDS).contains(&words) {
        let mut cell = OneCell { words: [0; 3], count: 0 };
        args.encode(&mut cell);
        let [a, b, c] = cell.words;
        if RARE {
            hidden::<_, _, RARE>(p, write_cell::<P, false, RARE> as fn(P, Entry, u32, u32, u32))(p, entry, a, b, c);
        } else if words < CELL_WORDS {
            if !write_cell_at_once::<P, true>(p, entry, a, b, 0) {
                write_cell::<P, true, RARE>(p, entry, a, b, 0);
            }
        } else if !write_cell_at_once::<P, false>(p, entry, a, b, c) {
            write_cell::<P, false, RARE>(p, entry, a, b, c);
        }
        return;
    }
    let (control, cells) = (p.control(), words.div_ceil(CELL_WORDS).min(MAX_RECORD_CELLS));
    if control == 0 {
        return;
    }
    let begin: fn(P, u64, Entry, u32, u32, u32) -> (u64, u32) = begin_record::<P, RARE>;
    each_group(p, |active, pending| {
        let (mut position, mut lanes) = (NOWHERE, active);
        if !RARE && pending == active {
            position = begin_record_at_once(p, control, entry, cells, active);
        }
        if position == NOWHERE {
            (position, lanes) = hidden::<_, _, RARE>(p, begin)(p, control, entry, cells, active, pending);
        }
        if position < LATER {
            fill(p, control, position, lanes, cells, |out| args.encode(out));
        }
        position
    });
}

/// `function`, which is a function pointer; with `RARE`, one whose target the compiler does not know.
#[inline(always)]
fn hidden<P: Platform, F: Copy, const RARE: bool>(p: P, function: F) -> F {
    const { assert!(size_of::<F>() == size_of::<*const ()>()) };
    // SAFETY: `F` is a function pointer, and gets its own value back.
    if RARE { unsafe { transmute_copy(&p.opaque_pointer(transmute_copy(&function))) } } else { function }
}

/// Sends messages of one cell in the usual case, or does nothing and returns `false`.
///
/// It is apart from [`write_cell`], in whose loops ptxas makes every access dearer. Inlining it would save a tenth of
/// the cycles, for fifteen times the code at each site.
#[inline(never)]
fn write_cell_at_once<P: Platform, const PAIR: bool>(p: P, entry: Entry, a: u32, b: u32, c: u32) -> bool {
    let (control, active) = (p.control(), p.active());
    if control == 0 {
        return true;
    }
    if Shape::of_cell(PAIR).packs(active) {
        return write_packed_at_once(p, control, entry, a, b);
    }
    // A lone record has no room for the high half of a launch's number.
    if PAIR && P::HAS_DEAR_STORES && active.is_power_of_two() && p.launch() >> 32 == 0 {
        let (position, site) = claim_for_one_group(p, control, entry, HEADER_CELLS, || true);
        if position != NOWHERE {
            store_lone(p, control, position, site, [a, b]);
        }
        return position != NOWHERE;
    }
    let (position, site) = claim_at_once(p, control, entry, Shape::of_cells(1), active);
    let position = p.broadcast(active, position, p.leader(active));
    if position != NOWHERE {
        store_record::<P, false>(p, control, (position, site, active), Shape::of_cells(1), || [a, b, c]);
    }
    // Keeps the lanes together to the end: one that left early could trap and cut the record short.
    p.ballot(active, position != NOWHERE) != 0
}

/// The same for a whole warp's pairs. Every lane works out the position from the leader's answer, so that under a grant
/// the lanes do not part.
#[inline(always)]
fn write_packed_at_once<P: Platform>(p: P, control: u64, entry: Entry, a: u32, b: u32) -> bool {
    let shape = Shape::of_cell(true);
    let (size, leads) = (shape.size(u32::MAX), leads_one_group(p, entry, shape, u32::MAX));
    let (asks, site) = look_up(p, control, entry, size, || leads);
    let request = Request::send_if(p, asks, control, size);
    // Made while the answer is on its way back; left alone, ptxas would put that off until it has come.
    let (own, ring) = (packed_cell(p, site, a, b), Ring::of(p, control));
    let request = request.after(p, own[0] ^ own[1] ^ own[2] ^ ring.mask).of_first_lane(p);
    let mut position = request.head_of_grant();
    if !request.is_granted(size) {
        position = p.broadcast(u32::MAX, if asks { request.settle(p, control, size) } else { NOWHERE }, 0);
        if position == NOWHERE {
            return false;
        }
    }
    store_packed(p, ring, position, own);
    // Keeps the lanes together, as above.
    p.rejoin(u32::MAX);
    true
}

/// Sends messages of one cell, in any case. `RARE` only gives the copy whose address is taken a name of its own.
#[inline(never)]
fn write_cell<P: Platform, const PAIR: bool, const RARE: bool>(p: P, entry: Entry, a: u32, b: u32, c: u32) {
    let (control, shape) = (p.control(), Shape::of_cell(PAIR));
    if control == 0 {
        return;
    }
    let held = [a, b, c];
    // With `RARE` they wait on the stack, which that copy has anyway, so that it fits into 32 registers.
    // SAFETY: reads a local.
    let words = || if RARE { unsafe { (&raw const held).read_volatile() } } else { held };
    each_group(p, |active, pending| {
        let claimed = claim_first_group(p, control, entry, shape, active, pending);
        if claimed.0 < LATER {
            store_record::<P, true>(p, control, claimed, shape, words);
        }
        claimed.0
    });
}

/// With `LEAN`, the header takes more transfers and fewer registers.
#[inline(always)]
fn store_record<P: Platform, const LEAN: bool>(
    p: P,
    control: u64,
    (position, site, lanes): (u64, u32, u32),
    shape: Shape,
    words: impl Fn() -> [u32; 3],
) {
    if shape.packs(lanes) {
        let [a, b, _] = words();
        return store_packed(p, Ring::of(p, control), position, packed_cell(p, site, a, b));
    }
    (if LEAN { store_header_singly } else { store_header })(p, control, position, site, lanes, 1);
    fill(p, control, position, lanes, 1, |out| words().into_iter().for_each(|word| out.put(word)));
}

/// In the usual case, claims a record for `active`, stores its header and returns its position.
#[inline(never)]
fn begin_record_at_once<P: Platform>(p: P, control: u64, entry: Entry, cells: u32, active: u32) -> u64 {
    let (position, site) = claim_at_once(p, control, entry, Shape::of_cells(cells), active);
    let position = p.broadcast(active, position, p.leader(active));
    if position != NOWHERE {
        store_header(p, control, position, site, active, cells);
    }
    position
}

/// Claims a record for the first group among `pending`, and stores its header. Returns its position and lanes.
#[inline(never)]
fn begin_record<P: Platform, const RARE: bool>(
    p: P,
    control: u64,
    entry: Entry,
    cells: u32,
    active: u32,
    pending: u32,
) -> (u64, u32) {
    let (position, site, lanes) = claim_first_group(p, control, entry, Shape::of_cells(cells), active, pending);
    if position < LATER {
        (if RARE { store_header_singly } else { store_header })(p, control, position, site, lanes, cells);
    }
    (position, lanes)
}

/// Calls `serve` in all lanes that are here, with those lanes and those that are still pending, until it returns [`LATER`] in none.
///
/// Lanes of different sites arrive together when the compiler merges their code. Were two groups to claim side by
/// side, one could be held at a point of reconvergence with its space unwritten while the other waited for room.
#[inline(always)]
fn each_group<P: Platform>(p: P, serve: impl Fn(u32, u32) -> u64) {
    let active = p.active();
    let mut pending = active;
    loop {
        // Also keeps the lanes together to the end, as above.
        pending = p.ballot(active, serve(active, pending) == LATER);
        if pending == 0 {
            return;
        }
    }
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

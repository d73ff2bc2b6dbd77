//! From the lanes that reach a site together to a record's place in the ring. All of `active` call these.

use super::announce::announce;
use super::cells::Shape;
use super::reserve::{NOWHERE, Request, count_lost, reserve};
use super::{Entry, Platform, filter};
use gpulog_protocol::control::{self as ctl, NO_SITE};
use gpulog_protocol::record::record_cells;

/// In place of a position: this lane goes in a later record.
pub(super) const LATER: u64 = u64::MAX - 1;

/// The lanes of `active` that have this one's site and size.
#[inline(always)]
fn group<P: Platform>(p: P, entry: Entry, shape: Shape, active: u32) -> u32 {
    p.peers(active, entry.address() ^ u64::from(shape.lane_cells ^ 1) << 48)
}

#[inline(always)]
pub(super) fn leads_one_group<P: Platform>(p: P, entry: Entry, shape: Shape, active: u32) -> bool {
    (p.rank(active) == 0) & (group(p, entry, shape, active) == active)
}

/// The usual case: one group, a known site, no filter or cap, and room. Returns, in the leader, the position and
/// the site's number; or [`NOWHERE`], with nothing changed.
#[inline(always)]
pub(super) fn claim_at_once<P: Platform>(p: P, control: u64, entry: Entry, shape: Shape, active: u32) -> (u64, u32) {
    claim_for_one_group(p, control, entry, shape.size(active), || leads_one_group(p, entry, shape, active))
}

/// The same for `size` cells. `leads` says whether this lane leads all that are here.
#[inline(always)]
pub(super) fn claim_for_one_group<P: Platform>(
    p: P,
    control: u64,
    entry: Entry,
    size: u32,
    leads: impl FnOnce() -> bool,
) -> (u64, u32) {
    let (asks, site) = look_up(p, control, entry, size, leads);
    (if asks { Request::send(p, control, size).settle(p, control, size) } else { NOWHERE }, site)
}

/// The first half of that: whether this lane is to ask for space at once, and the site's number.
#[inline(always)]
pub(super) fn look_up<P: Platform>(
    p: P,
    control: u64,
    entry: Entry,
    size: u32,
    leads: impl FnOnce() -> bool,
) -> (bool, u32) {
    let id = entry.id();
    let (found, site) = p.cached_pair(control + ctl::place(id, 0));
    let site = site as u32;
    // Only the leader's view counts, so there is no vote. With `&`, all of it is loaded side by side.
    let usual = (size <= p.setting(control + ctl::MAX_USUAL))
        & (found == id)
        & (site != 0)
        & (site != NO_SITE)
        & !entry.has_own_cap()
        & leads();
    (usual, site)
}

/// Any case, for the first group among `pending`. Returns the position, the site's number and the record's lanes.
/// [`NOWHERE`] means that this lane's message is done with: sent earlier, filtered out, or counted lost.
#[inline(always)]
pub(super) fn claim_first_group<P: Platform>(
    p: P,
    control: u64,
    entry: Entry,
    shape: Shape,
    active: u32,
    pending: u32,
) -> (u64, u32, u32) {
    let (group, cells) = (group(p, entry, shape, active) & pending, shape.lane_cells);
    if !p.is_among(pending) {
        return (NOWHERE, 0, 0);
    }
    if group & pending.wrapping_neg() == 0 {
        return (LATER, 0, 0);
    }
    // A group that is too large for one record is split. A lane that is too large alone stays, to be counted.
    let max = p.setting(control + ctl::MAX_RECORD);
    let stays = (record_cells(p.rank(group) + 1, cells) <= max) | (record_cells(1, cells) > max);
    let lanes = p.ballot(group, stays);
    if !stays {
        return (LATER, 0, 0);
    }
    let (site, lanes) = prepare(p, control, entry, cells, lanes);
    if !p.is_among(lanes) {
        return (NOWHERE, 0, 0);
    }
    let position = if p.rank(lanes) == 0 { reserve(p, control, lanes, shape) } else { NOWHERE };
    (p.broadcast(lanes, position, p.leader(lanes)), site, lanes)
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
            kept = filter::within_cap(p, control, entry, place, kept);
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

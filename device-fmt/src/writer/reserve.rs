//! Taking space in the ring: admit, then claim. One lane does this for its record.

use super::Platform;
use super::cells::Shape;
use super::claim::NOWHERE;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use gpulog_protocol::{control as ctl, file};

/// Whether `size` cells from `start` end within `limit`. The two are never 2^31 cells apart, so their low halves tell.
#[inline(always)]
fn fits(start: u64, size: u32, limit: u64) -> bool {
    (limit as u32).wrapping_sub(start as u32) as i32 >= size as i32
}

/// Returns the position of `size` cells if there is room for them now; otherwise [`NOWHERE`].
#[inline(always)]
pub(super) fn reserve_at_once<P: Platform>(p: P, control: u64, size: u32) -> u64 {
    // Acquires the release in `refresh`, and through it the reader's: its loads of the old lap are over.
    let limit = p.load(control + ctl::LIMIT, Acquire);
    if fits(p.add(control + ctl::ADMITTED, size.into(), Relaxed), size, limit) {
        // A writer that was admitted later, under a newer limit, may claim first and push this record past the limit
        // that this writer saw. AcqRel hands its knowledge on; without it the stores could race with the reader.
        return p.add(control + ctl::HEAD, size.into(), AcqRel);
    }
    // Take the size back before waiting: a waiter that kept it would make the ring look full to everyone.
    p.add(control + ctl::ADMITTED, u64::from(size).wrapping_neg(), Relaxed);
    NOWHERE
}

/// Returns the position of a record for `lanes`, or counts their messages lost and returns [`NOWHERE`].
#[inline(always)]
pub(super) fn reserve<P: Platform>(p: P, control: u64, lanes: u32, shape: Shape) -> u64 {
    if p.setting(control + ctl::WHEN_FULL) == ctl::WHEN_FULL_OVERWRITE {
        return overwrite(p, control, lanes.count_ones(), shape.size(lanes));
    }
    let position = wait_for_room(p, control, lanes, shape);
    if position == NOWHERE {
        count_lost(p, control, ctl::LOST_FULL, lanes.count_ones());
    }
    position
}

#[inline(always)]
fn overwrite<P: Platform>(p: P, control: u64, messages: u32, size: u32) -> u64 {
    let position = p.add(control + ctl::HEAD, size.into(), AcqRel);
    // Never true. The branch makes a GPU wait for the claim, or a flush could see a count that is ahead of the head.
    if position == NOWHERE {
        return position;
    }
    // Acquired by a flush, which reads this before the head: every message counted then lies below that head.
    let total = p.add(control + ctl::SENT, messages.into(), Release) + u64::from(messages);
    if (position as u32 ^ (position as u32).wrapping_add(size)) >> ctl::MIRROR_SHIFT != 0 {
        p.store(p.wide_setting(control + ctl::FILE) + file::SENT, total, Relaxed);
    }
    position
}

/// The clock in steps of about a microsecond, which fits one register.
#[inline(always)]
fn coarse(nanoseconds: u64) -> u32 {
    (nanoseconds >> 10) as u32
}

/// Microseconds, about, since the time in a word of the control block; a time in the future is long ago.
#[inline(always)]
fn age<P: Platform>(p: P, address: u64) -> u32 {
    // Acquires `refresh`, so that the limit read after this is at least as new as this says.
    let then = coarse(p.load(address, Acquire));
    coarse(p.waiting_clock()).wrapping_sub(then)
}

/// Returns a position, or [`NOWHERE`] when the policy or a bound says to give up.
#[inline(always)]
fn wait_for_room<P: Platform>(p: P, control: u64, lanes: u32, shape: Shape) -> u64 {
    let began = coarse(p.waiting_clock());
    let waited = || coarse(p.waiting_clock()).wrapping_sub(began);
    // Worked out afresh each time, since a value held across this loop costs every kernel a register.
    let size = || shape.size(p.opaque(lanes));
    let has_room = |counter: u64| {
        let limit = p.load(control + ctl::LIMIT, Relaxed);
        fits(p.load(control + counter, Relaxed), size(), limit)
    };
    loop {
        // Look before adding, or the sizes of thousands of waiters in flight would keep each other out.
        if has_room(ctl::ADMITTED) {
            let position = reserve_at_once(p, control, size());
            if position != NOWHERE {
                return position;
            }
        }
        refresh(p, control);
        let drops = p.setting(control + ctl::WHEN_FULL) == ctl::WHEN_FULL_DROP;
        if drops || p.load(control + ctl::STALLED_AT, Relaxed) == p.load(control + ctl::LIMIT, Relaxed) {
            // Only on a reading from after this call began. The head holds no size that is about to be taken back.
            let before = waited();
            if age(p, control + ctl::READ_AT) < before && !has_room(ctl::HEAD) {
                return NOWHERE;
            }
        }
        if waited() >= coarse(ctl::STALL) && age(p, control + ctl::MOVED_AT) >= coarse(ctl::STALL) {
            p.store(control + ctl::STALLED_AT, p.load(control + ctl::LIMIT, Relaxed), Relaxed);
            return NOWHERE;
        }
        if waited() >= coarse(ctl::MAX_WAIT) {
            return NOWHERE;
        }
        // As long again as it has waited: a crowd of waiters must leave the counters to those that have room.
        p.pause(waited().min(256) << 10);
    }
}

/// Copies the file's limit, if that is due and no other writer takes it on. A read across the bus is slow, and
/// thousands at once would hold up the records too.
#[inline(always)]
fn refresh<P: Platform>(p: P, control: u64) {
    let last = p.load(control + ctl::READ_BEGUN, Relaxed);
    let now = p.waiting_clock();
    if now.wrapping_sub(last) >= ctl::READ_EVERY && p.swap_if(control + ctl::READ_BEGUN, last, now) == last {
        // Acquires the reader's release of the space.
        let limit = p.load(p.wide_setting(control + ctl::FILE) + file::LIMIT, Acquire);
        if limit > p.load(control + ctl::LIMIT, Relaxed) {
            p.store(control + ctl::MOVED_AT, now, Relaxed);
            // Acquired in `reserve_at_once`.
            p.raise(control + ctl::LIMIT, limit, Release);
            // Without it a writer could take the old limit for a fresh one, and drop with room to spare.
            p.device_fence();
        }
        // Acquired in `age`.
        p.store(control + ctl::READ_AT, now, Release);
    }
}

/// Counts exactly on the device, and mirrors a lower bound to the file, where it outlives a fault.
#[inline(always)]
pub(super) fn count_lost<P: Platform>(p: P, control: u64, cause: u32, messages: u32) {
    let offset = u64::from(cause) * 8;
    let total = p.add(control + ctl::LOST + offset, messages.into(), Relaxed) + u64::from(messages);
    p.store(p.wide_setting(control + ctl::FILE) + file::LOST + offset, total, Relaxed);
}

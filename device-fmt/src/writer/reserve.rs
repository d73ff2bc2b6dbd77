//! Taking space in the ring: admit, then claim. One lane does this for its record.

use super::Platform;
use super::group::NOWHERE;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use gpulog_protocol::record::record_cells;
use gpulog_protocol::{control as ctl, file};

/// Returns the position of a record for `messages`, or counts them lost and returns [`NOWHERE`].
#[inline(always)]
pub(super) fn reserve<P: Platform>(p: P, control: u64, messages: u32, lane_cells: u32) -> u64 {
    let size = record_cells(messages, lane_cells);
    let overwrite = p.setting(control + ctl::WHEN_FULL) == ctl::WHEN_FULL_OVERWRITE;
    if !overwrite && !admit(p, control, size) && !wait_for_room(p, control, size) {
        count_lost(p, control, ctl::LOST_FULL, messages);
        return NOWHERE;
    }
    // A writer that was admitted later, under a newer limit, may claim first and push this record past the limit
    // that this writer saw. AcqRel hands its knowledge on; without it the stores could race with the reader.
    let position = p.add(control + ctl::HEAD, size.into(), AcqRel);
    if overwrite {
        count_sent(p, control, messages, (position ^ (position + u64::from(size))) >> ctl::MIRROR_SHIFT != 0);
    }
    position
}

#[inline(always)]
fn admit<P: Platform>(p: P, control: u64, size: u32) -> bool {
    // Acquires the release in `refresh`, and through it the reader's: its loads of the old lap are over.
    let limit = p.load(control + ctl::LIMIT, Acquire);
    let fits = p.add(control + ctl::ADMITTED, size.into(), Relaxed) + u64::from(size) <= limit;
    if !fits {
        // Take the size back before waiting: a waiter that kept it would make the ring look full to everyone.
        p.add(control + ctl::ADMITTED, u64::from(size).wrapping_neg(), Relaxed);
    }
    fits
}

/// The clock in steps of about a microsecond, which fits one register.
#[inline(always)]
fn coarse(nanoseconds: u64) -> u32 {
    (nanoseconds >> 10) as u32
}

/// Returns `true` once admitted, or `false` when the policy or a bound says to give up.
#[inline(always)]
fn wait_for_room<P: Platform>(p: P, control: u64, size: u32) -> bool {
    let began = coarse(p.now());
    let (mut moved_at, mut last_limit) = (began, 0);
    loop {
        refresh(p, control);
        // Read before the limit, and acquiring `refresh`, so that the limit is at least as new as this says.
        let read_after = coarse(p.load(control + ctl::READ_AT, Acquire)).wrapping_sub(began);
        let fresh = read_after != 0 && read_after <= coarse(p.now()).wrapping_sub(began);
        let limit = p.load(control + ctl::LIMIT, Relaxed);
        // Look before adding, or the sizes of thousands of waiters in flight would keep each other out.
        if p.load(control + ctl::ADMITTED, Relaxed) + u64::from(size) <= limit && admit(p, control, size) {
            return true;
        }
        let now = coarse(p.now());
        if limit as u32 != last_limit {
            (moved_at, last_limit) = (now, limit as u32);
        }
        // The head, unlike `admitted`, holds no size that is about to be taken back.
        if fresh && p.load(control + ctl::HEAD, Relaxed) + u64::from(size) > limit {
            let drops = p.setting(control + ctl::WHEN_FULL) == ctl::WHEN_FULL_DROP;
            if drops || p.load(control + ctl::STALLED_AT, Relaxed) == limit {
                return false;
            }
        }
        if now.wrapping_sub(moved_at) >= coarse(ctl::STALL) {
            p.store(control + ctl::STALLED_AT, limit, Relaxed);
            return false;
        }
        let waited = now.wrapping_sub(began);
        if waited >= coarse(ctl::MAX_WAIT) {
            return false;
        }
        // A quarter of the time waited so far: a crowd of waiters must leave the counters to those that have room.
        p.pause(waited.clamp(1, 256) << 8);
    }
}

/// Copies the file's limit, if that is due and no other writer takes it on. A read across the bus is slow, and
/// thousands at once would hold up the records too.
#[inline(always)]
fn refresh<P: Platform>(p: P, control: u64) {
    let due = p.load(control + ctl::READ_DUE, Relaxed);
    let now = p.now();
    // Due too if the clock was set back.
    if due.wrapping_sub(now) > ctl::STALL && p.swap_if(control + ctl::READ_DUE, due, now + ctl::READ_EVERY) == due {
        // Acquires the reader's release of the space.
        let limit = p.load(p.wide_setting(control + ctl::FILE) + file::LIMIT, Acquire);
        // Acquired in `admit`.
        p.raise(control + ctl::LIMIT, limit, Release);
        // Acquired in `wait_for_room`. On a GPU only the fence keeps this behind the limit.
        p.device_fence();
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

#[inline(always)]
fn count_sent<P: Platform>(p: P, control: u64, messages: u32, mirror: bool) {
    // Acquired by a flush, which reads this before the head: every message counted then lies below that head.
    let total = p.add(control + ctl::SENT, messages.into(), Release) + u64::from(messages);
    if mirror {
        p.store(p.wide_setting(control + ctl::FILE) + file::SENT, total, Relaxed);
    }
}

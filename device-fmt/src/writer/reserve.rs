//! Taking space in the ring: from a grant, or else admit and then claim. One lane does this for its record.

use super::Platform;
use super::cells::Shape;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use gpulog_protocol::{control as ctl, file, grant};

/// In place of a position: this lane has none.
pub(super) const NOWHERE: u64 = u64::MAX;

/// Whether `size` cells from `start` end within `limit`. The two are never 2^31 cells apart, so their low halves tell.
#[inline(always)]
fn fits(start: u64, size: u32, limit: u64) -> bool {
    (limit as u32).wrapping_sub(start as u32) as i32 >= size as i32
}

/// A try for space that has been sent off. It has to be settled, with no wait and no user code in between.
#[derive(Clone, Copy)]
#[must_use]
pub(super) struct Request {
    limit: u64,
    /// What `ADMITTED` was.
    before: u64,
}

impl Request {
    #[inline(always)]
    pub(super) fn send<P: Platform>(p: P, control: u64, size: u32) -> Request {
        Request::send_if(p, true, control, size)
    }

    /// A lane that does not ask gets the limit, and an answer that is no grant. It has nothing to settle.
    #[inline(always)]
    pub(super) fn send_if<P: Platform>(p: P, asks: bool, control: u64, size: u32) -> Request {
        // Acquires the release in `refresh`, and through it the reader's: its loads of the old lap are over.
        let limit = p.load(control + ctl::LIMIT, Acquire);
        Request { limit, before: if asks { admit(p, control, size) } else { 0 } }
    }

    /// The same request, whose answer a GPU does not wait for until it has `value`.
    #[inline(always)]
    pub(super) fn after<P: Platform>(self, p: P, value: u32) -> Request {
        Request { before: self.before | u64::from(p.zero_after(value)), ..self }
    }

    /// In every lane of a whole warp, the request with the answer that lane 0 has got.
    #[inline(always)]
    pub(super) fn of_first_lane<P: Platform>(self, p: P) -> Request {
        Request { before: p.broadcast(u32::MAX, self.before, 0), ..self }
    }

    /// Whether a grant had the `size` cells, which settles the request.
    #[inline(always)]
    pub(super) fn is_granted(self, size: u32) -> bool {
        grant::is_open(self.before) & (grant::room(self.before) >= size as i32)
    }

    /// The position of those cells.
    #[inline(always)]
    pub(super) fn head_of_grant(self) -> u64 {
        grant::head(self.before, self.limit)
    }

    /// Returns the position of the `size` cells if there was room for them; otherwise [`NOWHERE`].
    #[inline(always)]
    pub(super) fn settle<P: Platform>(self, p: P, control: u64, size: u32) -> u64 {
        if grant::is_open(self.before) {
            return claim_granted(p, control, self.before, size, self.limit);
        }
        if fits(self.before, size, self.limit) {
            return claim(p, control, size);
        }
        take_back(p, control, size);
        NOWHERE
    }
}

/// Returns what `ADMITTED` was.
#[inline(always)]
fn admit<P: Platform>(p: P, control: u64, size: u32) -> u64 {
    // Acquires the start of a grant, and so its limit; or its end, and so the head.
    p.add(control + ctl::ADMITTED, size.into(), Acquire)
}

/// For an admission that met the grant `before`: returns its position, or takes it back and returns [`NOWHERE`].
#[inline(always)]
fn claim_granted<P: Platform>(p: P, control: u64, before: u64, size: u32, limit: u64) -> u64 {
    let (position, room) = (grant::head(before, limit), grant::room(before));
    if room >= size as i32 {
        return position;
    }
    let mut change = u64::from(size).wrapping_neg();
    // The first that does not fit ends the grant. Until then its size stands, so no smaller record can fit behind it.
    if room >= 0 {
        p.store(control + ctl::HEAD, position, Relaxed);
        // Without it the next writer could claim from the head that the grant began with.
        p.device_fence();
        change = change.wrapping_add(position.wrapping_sub(before));
    }
    // Acquired in `admit`.
    p.add(control + ctl::ADMITTED, change, Release);
    NOWHERE
}

/// Starts a grant up to `limit`, unless a writer is between its admission and its claim.
#[inline(always)]
fn start_grant<P: Platform>(p: P, control: u64, limit: u64) {
    let head = p.load(control + ctl::HEAD, Relaxed);
    if fits(head, p.setting(control + ctl::MAX_RECORD), limit) {
        // Acquired in `admit`.
        p.swap_if(control + ctl::ADMITTED, head, grant::of(head, limit));
    }
}

/// Returns the position of `size` cells that were admitted within the limit.
#[inline(always)]
fn claim<P: Platform>(p: P, control: u64, size: u32) -> u64 {
    // A writer that was admitted later, under a newer limit, may claim first and push this record past the limit
    // that this writer saw. AcqRel hands its knowledge on; without it the stores could race with the reader.
    p.add(control + ctl::HEAD, size.into(), AcqRel)
}

/// Undoes an admission. While it stands, the ring looks that much fuller to everyone.
#[inline(always)]
fn take_back<P: Platform>(p: P, control: u64, size: u32) {
    p.add(control + ctl::ADMITTED, u64::from(size).wrapping_neg(), Relaxed);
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
pub(super) fn coarse(nanoseconds: u64) -> u32 {
    (nanoseconds >> 10) as u32
}

/// Microseconds, about, since the time in a word of the control block; a time in the future is long ago.
#[inline(always)]
pub(super) fn age<P: Platform>(p: P, address: u64) -> u32 {
    // Acquires `refresh`, so that the limit read after this is at least as new as this says.
    let then = coarse(p.load(address, Acquire));
    coarse(p.waiting_clock()).wrapping_sub(then)
}

/// Whether `size` cells fit above the head.
#[inline(always)]
fn has_room<P: Platform>(p: P, control: u64, size: u32) -> bool {
    let limit = p.load(control + ctl::LIMIT, Relaxed);
    fits(p.load(control + ctl::HEAD, Relaxed), size, limit)
}

#[inline(always)]
fn since<P: Platform>(p: P, began: u32) -> u32 {
    coarse(p.waiting_clock()).wrapping_sub(began)
}

/// Whether the limit has moved in the last `nanoseconds` of readings. The clock would not do, since it also runs while
/// another process has the GPU.
#[inline(always)]
fn has_moved_within<P: Platform>(p: P, control: u64, nanoseconds: u64) -> bool {
    // Acquires `refresh`, so that `MOVED_AT` is at least as new.
    p.load(control + ctl::READ_AT, Acquire) < p.load(control + ctl::MOVED_AT, Relaxed) + nanoseconds
}

/// Whether a waiter is to keep its admission, and so a place in line. Places are too far back once others before them
/// have been taken back; when that has stopped the line, there is room that nobody takes, and all leave it.
#[inline(always)]
fn is_to_queue<P: Platform>(p: P, control: u64, began: u32) -> bool {
    since(p, began) >= coarse(ctl::QUEUE_AFTER)
        && (has_moved_within(p, control, ctl::QUEUE_STOPPED)
            || !has_room(p, control, p.setting(control + ctl::MAX_RECORD)))
}

/// Look before adding, or the sizes of thousands of waiters in flight would keep each other out.
#[inline(always)]
fn is_to_try<P: Platform>(p: P, control: u64, size: u32, queues: bool) -> bool {
    let admitted = p.load(control + ctl::ADMITTED, Relaxed);
    // A grant is tried even if it has no room, since that is what ends it.
    grant::is_open(admitted) || queues || fits(admitted, size, p.load(control + ctl::LIMIT, Relaxed))
}

#[inline(always)]
fn is_to_give_up<P: Platform>(p: P, control: u64, began: u32, size: u32) -> bool {
    let drops = p.setting(control + ctl::WHEN_FULL) == ctl::WHEN_FULL_DROP;
    if drops || p.load(control + ctl::STALLED_AT, Relaxed) == p.load(control + ctl::LIMIT, Relaxed) {
        // Only on a reading from after this call began. The head holds no size that is about to be taken back.
        let before = since(p, began);
        if age(p, control + ctl::READ_AT) < before && !has_room(p, control, size) {
            return true;
        }
    }
    if since(p, began) < coarse(ctl::STALL) || was_stopped_within(p, control, ctl::STALL) {
        return false;
    }
    let is_reading_late_enough = age(p, control + ctl::READ_AT) <= since(p, began).wrapping_sub(coarse(ctl::STALL));
    if is_reading_late_enough && !has_moved_within(p, control, ctl::STALL) {
        p.store(control + ctl::STALLED_AT, p.load(control + ctl::LIMIT, Relaxed), Relaxed);
        return true;
    }
    since(p, began) >= coarse(ctl::MAX_WAIT) && !was_stopped_within(p, control, ctl::MAX_WAIT)
}

/// Whether the process was found stopped in the last `nanoseconds` of readings. Such time counts against no wait.
#[inline(always)]
fn was_stopped_within<P: Platform>(p: P, control: u64, nanoseconds: u64) -> bool {
    let stopped_at = p.load(control + ctl::STOPPED_AT, Relaxed);
    stopped_at != 0 && p.load(control + ctl::READ_AT, Relaxed) < stopped_at + nanoseconds
}

/// Notes whether the drain's heartbeat has stopped, as it does with the process under Ctrl-Z or a debugger.
#[inline(always)]
fn check_heartbeat<P: Platform>(p: P, control: u64, now: u64) {
    let heartbeat = p.load(p.wide_setting(control + ctl::FILE) + file::HEARTBEAT, Relaxed);
    if heartbeat != p.load(control + ctl::HEARTBEAT, Relaxed) {
        p.store(control + ctl::HEARTBEAT_AT, now, Relaxed);
        p.store(control + ctl::HEARTBEAT, heartbeat, Relaxed);
    } else if heartbeat != 0 && now >= p.load(control + ctl::HEARTBEAT_AT, Relaxed) + ctl::SILENCE {
        p.store(control + ctl::STOPPED_AT, now, Relaxed);
    }
}

/// Returns a position, or [`NOWHERE`] when the policy or a bound says to give up.
#[inline(always)]
fn wait_for_room<P: Platform>(p: P, control: u64, lanes: u32, shape: Shape) -> u64 {
    let began = coarse(p.waiting_clock());
    // Worked out afresh each time, since a value held across this loop costs every kernel a register.
    let size = || shape.size(p.opaque(lanes));
    // Where its admission ends. The limit has to come that far.
    let mut end: Option<u32> = None;
    loop {
        let queues = is_to_queue(p, control, began);
        if end.is_none() && is_to_try(p, control, size(), queues) {
            let before = admit(p, control, size());
            if grant::is_open(before) {
                let position = claim_granted(p, control, before, size(), p.load(control + ctl::LIMIT, Relaxed));
                if position != NOWHERE {
                    return position;
                }
            } else {
                end = Some((before as u32).wrapping_add(size()));
            }
        }
        // Acquires, as `Request::send` does.
        if end.is_some_and(|end| fits(end.into(), 0, p.load(control + ctl::LIMIT, Acquire))) {
            return claim(p, control, size());
        }
        if end.take_if(|_| !queues).is_some() {
            take_back(p, control, size());
        }
        refresh(p, control);
        if is_to_give_up(p, control, began, size()) {
            break;
        }
        // As long again as it has waited: a crowd of waiters must leave the counters to those that have room. In line,
        // it is the less the nearer its turn is.
        let ahead = |end: u32| end.wrapping_sub(p.load(control + ctl::LIMIT, Relaxed) as u32) / 64;
        p.pause(end.map_or_else(|| since(p, began), ahead).min(256) << 10);
    }
    if end.is_some() {
        take_back(p, control, size());
    }
    NOWHERE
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
            // Acquired in `Request::send`.
            p.raise(control + ctl::LIMIT, limit, Release);
            // Without it a writer could take the old limit for a fresh one, and drop with room to spare.
            p.device_fence();
            start_grant(p, control, limit);
        } else if now >= p.load(control + ctl::MOVED_AT, Relaxed) + ctl::SILENCE {
            check_heartbeat(p, control, now);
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

//! The run-time filter, apart from the level, which the gate holds.

use super::reserve::{age, coarse};
use super::{Entry, Platform};
use core::sync::atomic::Ordering::Relaxed;
use gpulog_protocol::record::LANES;
use gpulog_protocol::site::{ENTRY_FILE, ENTRY_FILE_LENGTH, ENTRY_LINE};
use gpulog_protocol::{control as ctl, file};

/// Whether the filter lets this block print.
#[inline(always)]
pub fn block_passes<P: Platform>(p: P, control: u64) -> bool {
    let range = p.wide_setting(control + ctl::FILTER_BLOCK_START)..p.wide_setting(control + ctl::FILTER_BLOCK_END);
    range.contains(&p.block())
}

#[inline(always)]
pub(super) fn thread_passes<P: Platform>(p: P, control: u64) -> bool {
    let range = p.setting(control + ctl::FILTER_THREAD_START)..p.setting(control + ctl::FILTER_THREAD_END);
    range.contains(&(p.warp().index * LANES + p.lane()))
}

#[inline(always)]
pub(super) fn place_passes<P: Platform>(p: P, control: u64, entry: Entry) -> bool {
    let mut wanted = p.setting(control + ctl::FILTER_FILE_LENGTH);
    if wanted == 0 {
        return true;
    }
    let line = p.setting(control + ctl::FILTER_LINE);
    let mut path = entry.word(ENTRY_FILE_LENGTH) & 0xffff;
    if (line != 0 && line != entry.word(ENTRY_LINE)) || path < wanted {
        return false;
    }
    // From the end, where paths differ soonest.
    while wanted != 0 {
        wanted -= p.opaque(1);
        path -= 1;
        let byte = (p.setting(control + ctl::FILTER_FILE + u64::from(wanted & !3)) >> (wanted % 4 * 8)) as u8;
        if byte != entry.byte(ENTRY_FILE + u64::from(path)).to_ascii_lowercase() {
            return false;
        }
    }
    path == 0 || entry.byte(ENTRY_FILE + u64::from(path - 1)) == b'/'
}

/// How many of `messages` the filter's cap and the site's own let through. The rest are counted at the site's `place`.
#[inline(always)]
pub(super) fn within_cap<P: Platform>(p: P, control: u64, entry: Entry, place: u32, messages: u32) -> u32 {
    let cap = p.wide_setting(control + ctl::FILTER_CAP).min(entry.own_cap());
    if cap == u64::MAX {
        return messages;
    }
    let place = control + u64::from(place);
    let seen = p.add(place + ctl::PLACE_SEEN, messages.into(), Relaxed);
    let kept = cap.saturating_sub(seen).min(messages.into()) as u32;
    if kept == messages {
        return kept;
    }
    // Only the group that meets the cap says so, since a write across the bus is dear.
    if seen <= cap {
        p.store(control + ctl::CAP_MET_AT, p.waiting_clock(), Relaxed);
        p.store(p.wide_setting(control + ctl::FILE) + file::ANY_OVER, 1, Relaxed);
    }
    let over = p.add(place + ctl::PLACE_OVER, (messages - kept).into(), Relaxed);
    // The test of `over` is never false. It makes a GPU wait for that atomic, by when the time above is stored.
    if kept == 0 && over != u64::MAX {
        await_kept_messages(p, control);
    }
    kept
}

/// A call that is over the cap has nothing to write. Were it to return at once, a trap behind it could cut off the last
/// messages that the cap has let through.
#[inline(always)]
fn await_kept_messages<P: Platform>(p: P, control: u64) {
    while age(p, control + ctl::CAP_MET_AT) < coarse(ctl::LINGER) {
        p.pause(50_000);
    }
}

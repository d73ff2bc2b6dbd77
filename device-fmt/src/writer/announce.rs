//! Telling the host about a site, once, and about a launch.

use super::{Entry, Platform};
use crate::encode::Site;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use gpulog_protocol::control::{self as ctl, NO_SITE};
use gpulog_protocol::record::{CELL_BYTES, LAUNCH_MASK, Mark};
use gpulog_protocol::site::ENTRY_ALIGN;

/// Returns the offset of the site's place in the set, and its number or [`NO_SITE`].
#[inline(always)]
pub(super) fn announce<P: Platform>(p: P, control: u64, entry: Entry) -> (u32, u32) {
    let mut probe = 0;
    while probe < ctl::SET_PROBES {
        let id = entry.id();
        let offset = ctl::place(id, probe) as u32;
        let place = control + u64::from(offset);
        let (mut found, site) = p.cached_pair(place);
        if found == id && site != 0 {
            return (offset, site as u32);
        }
        if found == 0 {
            found = p.swap_if(place + ctl::PLACE_ID, 0, id);
        }
        if found == 0 {
            let site = copy_to_table(p, control, entry);
            // Acquired by every other writer of this site.
            p.store(place + ctl::PLACE_SITE, site.into(), Release);
            return (offset, site);
        }
        if found == id {
            let site = wait_for(p, place + ctl::PLACE_SITE, 1);
            return (offset, if site == 0 { NO_SITE } else { site as u32 });
        }
        probe += p.opaque(1);
    }
    (0, NO_SITE)
}

#[inline(always)]
fn copy_to_table<P: Platform>(p: P, control: u64, entry: Entry) -> u32 {
    let bytes = u64::from((entry.words() * 4).next_multiple_of(ENTRY_ALIGN));
    let offset = p.add(control + ctl::SITE_BYTES_TAKEN, bytes, Relaxed);
    if offset + bytes > p.setting(control + ctl::SITE_BYTES).into() {
        return NO_SITE;
    }
    let site = offset as u32 / ENTRY_ALIGN + 1;
    entry.copy_to(p, p.wide_setting(control + ctl::SITES) + offset);
    // Without it a record could reach the host before the entry that explains it.
    p.fence();
    site
}

/// Waits, within a bound, until another writer has raised a word to `least`. Returns the word.
#[inline(always)]
pub(super) fn wait_for<P: Platform>(p: P, address: u64, least: u64) -> u64 {
    let mut ticks = 0;
    loop {
        let value = p.load(address, Acquire);
        if value >= least || ticks == ctl::STALL_TICKS {
            return value;
        }
        ticks = ctl::count_tick(ticks, p.now());
        p.pause(256);
    }
}

/// Notes in the file that this launch runs the kernel of `site`, or with `None` that its kernel is unknown.
#[inline(always)]
pub fn mark<P: Platform>(p: P, control: u64, site: Option<Site>) {
    let site = site.map_or(NO_SITE, |site| announce(p, control, Entry::of(site)).1);
    let mark = Mark { launch: p.launch() & LAUNCH_MASK, site: if site == NO_SITE { 0 } else { site }, time: p.now() };
    let index = mark.launch as u32 & p.setting(control + ctl::MARK_MASK);
    // One access and no fence, which would cost more than an empty kernel does.
    p.store_cell(p.wide_setting(control + ctl::MARKS) + u64::from(index) * CELL_BYTES, mark.pack(), Release);
}

//! The control block: setting it up, and reading its counters.

use super::{Driver, DriverError};
use gpulog_log::model::settings::WhenFull;
use gpulog_log::ring::header::FileHeader;
use gpulog_process::stopwatch::Stopwatch;
use gpulog_protocol::filter::Filter;
use gpulog_protocol::record::{LAUNCH_MASK, max_record_cells};
use gpulog_protocol::{control as ctl, grant};
use std::sync::Arc;
use std::time::Duration;

/// The device's exact counts at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counters {
    pub(crate) head: u64,
    /// Every message in it lies below `head`.
    pub(crate) sent: u64,
    pub(crate) lost: [u64; ctl::LOST_CAUSES as usize],
    pub(crate) unlisted: u64,
    pub(crate) slots_taken: u64,
}

/// The device's count for an error slot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tally {
    /// The slot's sequence number plus one, once it is whole.
    pub(crate) whole: u64,
    /// What failures fold by.
    pub(crate) launch: u64,
    pub(crate) key: u64,
    pub(crate) count: u64,
}

/// A site that has counted against a limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capped {
    place: u64,
    pub(crate) site: u32,
    pub(crate) over: u64,
}

/// It is freed only by [`free`](Control::free), since a kernel may outlive its owner.
pub(crate) struct Control {
    driver: Arc<dyn Driver>,
    address: u64,
    file: FileHeader,
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl Control {
    /// For the ring file that kernels find at `base`.
    pub(crate) fn new(driver: Arc<dyn Driver>, file: &FileHeader, base: u64) -> Result<Control, DriverError> {
        let address = driver.allocate(ctl::CONTROL_BYTES as usize)?;
        let geometry = file.geometry;
        let limit = file.start + geometry.ring_cells;
        // The whole ring is the first grant. Writers that overwrite need none, since they never ask for room.
        let admitted = if file.when_full == WhenFull::Overwrite { file.start } else { grant::of(file.start, limit) };
        let mut words = vec![0; ctl::CONTROL_BYTES as usize / 8];
        for (offset, value) in [
            (ctl::RING, base + geometry.ring_at()),
            (ctl::RING_MASK, geometry.ring_cells - 1),
            (ctl::RING_SHIFT, geometry.ring_cells.ilog2().into()),
            (ctl::MAX_RECORD, max_record_cells(geometry.ring_cells).into()),
            (ctl::WHEN_FULL, file.when_full as u64),
            (ctl::FILE, base),
            (ctl::SITES, base + geometry.sites_at()),
            (ctl::MARKS, base + geometry.marks_at()),
            (ctl::SLOTS, base + geometry.slots_at()),
            (ctl::SITE_BYTES, geometry.site_bytes),
            (ctl::MARK_MASK, geometry.marks - 1),
            (ctl::SLOT_MASK, geometry.slots - 1),
            (ctl::ADMITTED, admitted),
            (ctl::HEAD, file.start),
            (ctl::LIMIT, limit),
        ] {
            words[offset as usize / 8] |= value << (offset % 8 * 8);
        }
        let control = Control { driver, address, file: file.clone() };
        // SAFETY: no module is attached to it yet.
        control.write(0, &words).inspect_err(|_| unsafe { control.free() })?;
        Ok(control)
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    fn write(&self, offset: u64, words: &[u64]) -> Result<(), DriverError> {
        // SAFETY: the offsets in this file are the protocol's, which lie within the allocation.
        unsafe { self.driver.write(self.address + offset, words) }
    }

    fn read(&self, offset: u64, bytes: u64) -> Result<Vec<u64>, DriverError> {
        let mut words = vec![0; bytes as usize / 8];
        // SAFETY: the ranges in this file are the protocol's, which lie within the allocation.
        unsafe { self.driver.read(self.address + offset, &mut words) }?;
        Ok(words)
    }

    /// Sets all of the filter but its gate, and starts every site's limit afresh.
    pub(crate) fn set_filter(&self, filter: &Filter, capped: &[Capped]) -> Result<(), DriverError> {
        let words: Vec<u64> = filter.to_bytes().as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        self.write(ctl::FILTER, &words)?;
        self.set_fast_path(filter)?;
        capped.iter().try_for_each(|site| self.write(site.place + ctl::PLACE_SEEN, &[0]))
    }

    /// Lets writers take their fast path, if the filter and the policy allow it.
    fn set_fast_path(&self, filter: &Filter) -> Result<(), DriverError> {
        let is_ruled_out = filter.tests_each_message() || self.file.when_full == WhenFull::Overwrite;
        let max_cells = if is_ruled_out { 0 } else { max_record_cells(self.file.geometry.ring_cells) };
        const { assert!(ctl::ON_THROW == ctl::MAX_USUAL + 4) };
        self.write(ctl::MAX_USUAL, &[pair(max_cells, self.file.on_throw as u32)])
    }

    /// The grant, if there is one. While a writer ends it, neither word holds the head, so that is waited for.
    fn grant(&self) -> Result<Option<u64>, DriverError> {
        let mut waited = Stopwatch::start();
        loop {
            let admitted = self.read(ctl::ADMITTED, 8)?[0];
            if !grant::is_open(admitted) {
                return Ok(None);
            }
            if grant::room(admitted) >= 0 {
                return Ok(Some(admitted));
            }
            std::thread::yield_now();
            if waited.elapsed() >= Duration::from_nanos(ctl::STALL) {
                return Err(DriverError::passing("a kernel is stalled while reserving space in the ring"));
            }
        }
    }

    pub(crate) fn counters(&self) -> Result<Counters, DriverError> {
        let counts_sent = self.file.when_full == WhenFull::Overwrite;
        // On its own and first, since one copy reads its words in no particular order.
        let sent = if counts_sent { self.read(ctl::SENT, 8)?[0] } else { 0 };
        // Before the head too, which is right from the moment that a grant has ended.
        let grant = self.grant()?;
        let words = self.read(ctl::COUNTERS, ctl::COUNTERS_END - ctl::COUNTERS)?;
        let word = |offset: u64| words[(offset - ctl::COUNTERS) as usize / 8];
        // If it has ended meanwhile, the head is past it.
        let is_ahead = |granted: &u64| granted.wrapping_sub(word(ctl::HEAD)) <= self.file.geometry.ring_cells;
        let granted = grant.map(|grant| grant::head(grant, word(ctl::HEAD))).filter(is_ahead);
        Ok(Counters {
            head: granted.unwrap_or(word(ctl::HEAD)),
            sent,
            lost: std::array::from_fn(|cause| word(ctl::LOST + cause as u64 * 8)),
            unlisted: word(ctl::UNLISTED),
            slots_taken: word(ctl::SLOTS_TAKEN),
        })
    }

    pub(crate) fn tallies(&self) -> Result<Vec<Tally>, DriverError> {
        let words = self.read(ctl::TALLIES, self.file.geometry.slots * ctl::TALLY_BYTES)?;
        let tally = |words: &[u64]| Tally {
            whole: words[ctl::TALLY_WHOLE as usize / 8],
            launch: words[ctl::TALLY_LAUNCH as usize / 8] & LAUNCH_MASK,
            key: words[ctl::TALLY_KEY as usize / 8],
            count: words[ctl::TALLY_COUNT as usize / 8],
        };
        Ok(words.chunks(ctl::TALLY_BYTES as usize / 8).map(tally).collect())
    }

    pub(crate) fn capped_sites(&self) -> Result<Vec<Capped>, DriverError> {
        let words = self.read(ctl::SET, u64::from(ctl::SET_PLACES) * ctl::PLACE_BYTES)?;
        let places = (ctl::SET..).step_by(ctl::PLACE_BYTES as usize).zip(words.chunks(ctl::PLACE_BYTES as usize / 8));
        let capped = |(place, words): (u64, &[u64])| {
            let word = |offset: u64| words[offset as usize / 8];
            let site = word(ctl::PLACE_SITE) as u32;
            (word(ctl::PLACE_SEEN) != 0).then(|| Capped { place, site, over: word(ctl::PLACE_OVER) })
        };
        Ok(places.filter_map(capped).collect())
    }

    /// # Safety
    /// No kernel may reach it any more, and nothing here may be called after.
    pub(crate) unsafe fn free(&self) {
        // SAFETY: `new` allocated it, and the caller vouches that nothing reaches it any more.
        unsafe { self.driver.free(self.address) };
    }
}

/// A module's gate, as the word to write.
pub fn gate_word(filter: &Filter) -> u64 {
    let [level, blocks] = filter.gate();
    pair(level, blocks)
}

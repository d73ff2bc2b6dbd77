//! What writers find in device memory: a module's two symbols, and the `Logger`'s control block.
//!
//! Constants are byte offsets into the control block unless they say otherwise. Words that change often have a
//! 128-byte line each, away from the settings, which writers read through their caches.

/// The module global that leads to the control block.
pub const LINK_SYMBOL: &str = "gpulog_link";
/// The module constant that a site tests first. Constant memory makes a filtered-out site cost no load.
pub const GATE_SYMBOL: &str = "gpulog_gate";

constants! {
    /// In the link: the module's wire version, a `u64` set by its compiler. It stands here in every version.
    LINK_VERSION: u64 = 0;
    /// In the link: the control block's address, a `u64`; zero while no `Logger` is attached.
    LINK_CONTROL: u64 = 8;
    /// In the gate: the most verbose level that passes, a `u32`; zero passes none.
    GATE_LEVEL: u64 = 0;
    /// In the gate: a `u32`, not zero when the filter names blocks.
    GATE_BLOCKS: u64 = 4;
    /// In the gate: two `u64`, the same as `FILTER_BLOCK_START` and `FILTER_BLOCK_END`.
    GATE_BLOCK_RANGE: u64 = 8;

    /// `u64`: the address of the ring's first cell.
    RING: u64 = 0;
    /// `u32`: the ring's cells, less one.
    RING_MASK: u64 = 8;
    /// `u32`: the ring has `1 << RING_SHIFT` cells.
    RING_SHIFT: u64 = 12;
    /// `u32`: the most cells of a record.
    MAX_RECORD: u64 = 16;
    /// `u32`: one of the `WHEN_FULL_` values.
    WHEN_FULL: u64 = 20;
    /// `u32`: the most cells of a record that needs no more than admitting and claiming. It is `MAX_RECORD`, or zero
    /// under `overwrite` and when the filter names threads, a place or a cap.
    MAX_USUAL: u64 = 24;
    /// `u32`: one of the `ON_THROW_` values.
    ON_THROW: u64 = 28;
    /// `u64`: the address of the ring file's header.
    FILE: u64 = 32;
    /// `u64`: the address of the site table.
    SITES: u64 = 40;
    /// `u64`: the address of the launch marks.
    MARKS: u64 = 48;
    /// `u64`: the address of the error slots.
    SLOTS: u64 = 56;
    /// `u32`: the site table's bytes.
    SITE_BYTES: u64 = 64;
    /// `u32`: the number of marks, less one.
    MARK_MASK: u64 = 68;
    /// `u32`: the number of error slots, less one.
    SLOT_MASK: u64 = 72;

    /// Where the filter starts.
    FILTER: u64 = 128;
    /// `u64`: the first linear block index that passes.
    FILTER_BLOCK_START: u64 = 128;
    /// `u64`: the first that no longer does.
    FILTER_BLOCK_END: u64 = 136;
    /// `u32`: the first linear thread index in a block that passes.
    FILTER_THREAD_START: u64 = 144;
    /// `u32`: the first that no longer does.
    FILTER_THREAD_END: u64 = 148;
    /// `u64`: the most messages of one site; `u64::MAX` for no cap.
    FILTER_CAP: u64 = 152;
    /// `u32`: the line that passes; zero for any.
    FILTER_LINE: u64 = 160;
    /// `u32`: the bytes of the file name; zero for any file.
    FILTER_FILE_LENGTH: u64 = 164;
    /// The file name in ASCII lower case. It must end the site's path, and start it or follow a `/`.
    FILTER_FILE: u64 = 168;
    /// The most bytes of that name.
    MAX_FILTER_FILE: u32 = 216;

    /// `u64`: the position below which cells are free; a copy of the file's word that only grows.
    LIMIT: u64 = 512;
    /// `u64`: when the latest finished reading of the file's limit began.
    READ_AT: u64 = 520;
    /// `u64`: when the latest reading began.
    READ_BEGUN: u64 = 528;
    /// `u64`: the limit at which a writer last gave up waiting.
    STALLED_AT: u64 = 536;
    /// `u64`: when the reading began that last raised the limit.
    MOVED_AT: u64 = 544;
    /// `u64`: the file's heartbeat, as it was last read.
    HEARTBEAT: u64 = 552;
    /// `u64`: when the reading began that first found that value.
    HEARTBEAT_AT: u64 = 560;
    /// `u64`: when the latest reading began that found the process stopped; zero if none has.
    STOPPED_AT: u64 = 568;
    /// `u64`: when a site last went over its cap.
    CAP_MET_AT: u64 = 576;

    /// Where the words that the host copies at a flush start.
    COUNTERS: u64 = 640;
    /// `u64`: the position of the next record; during a grant, where that began.
    HEAD: u64 = 640;
    /// `u64`: the messages that claimed space, counted only under `overwrite`.
    SENT: u64 = 768;
    /// A `u64` for each `LOST_` cause: the messages not written.
    LOST: u64 = 776;
    /// `u64`: the failed threads that got no error slot.
    UNLISTED: u64 = 800;
    /// `u64`: the error slots ever taken.
    SLOTS_TAKEN: u64 = 808;
    /// `u64`: the site table's bytes handed out, which may pass its size.
    SITE_BYTES_TAKEN: u64 = 816;
    /// Where those words end.
    COUNTERS_END: u64 = 824;

    /// A tally for each error slot.
    TALLIES: u64 = 1024;
    /// The bytes of a tally.
    TALLY_BYTES: u64 = 64;
    /// In a tally, `u64`: the slot's sequence number plus one, once the words below are set.
    TALLY_OPEN: u64 = 0;
    /// In a tally, `u64`: the launch.
    TALLY_LAUNCH: u64 = 8;
    /// In a tally, `u64`: what failures fold by; the site's ID, mixed with the place for a panic.
    TALLY_KEY: u64 = 16;
    /// In a tally, `u64`: the threads that failed.
    TALLY_COUNT: u64 = 24;
    /// In a tally, `u64`: the groups of lanes that failed.
    TALLY_GROUPS: u64 = 32;
    /// In a tally, `u64`: the slot's sequence number plus one, once the slot is whole in the file.
    TALLY_WHOLE: u64 = 40;

    /// The site set: open addressing, from bits 32 and up of the ID.
    SET: u64 = TALLIES + TALLY_BYTES * crate::slot::MAX_SLOTS as u64;
    /// The places of the set.
    SET_PLACES: u32 = 8_192;
    /// The places tried before the set counts as full.
    SET_PROBES: u32 = 64;
    /// The bytes of a place.
    PLACE_BYTES: u64 = 32;
    /// In a place, `u64`: the ID; zero while empty.
    PLACE_ID: u64 = 0;
    /// In a place, `u64`: the site's number; zero until its entry is in the table, or `NO_SITE`.
    PLACE_SITE: u64 = 8;
    /// In a place, `u64`: the messages tested against the cap.
    PLACE_SEEN: u64 = 16;
    /// In a place, `u64`: the messages over the cap.
    PLACE_OVER: u64 = 24;
    /// The number of a site for which the table had no room.
    NO_SITE: u32 = u32::MAX;
    /// `u64`: the cells admitted, with those of writers that are about to take theirs back; or a grant. It is far from
    /// `HEAD`, since an atomic takes much longer in the far half of a large GPU's cache, and neighbours share a half.
    ADMITTED: u64 = SET + PLACE_BYTES * SET_PLACES as u64;
    /// The bytes of the control block.
    CONTROL_BYTES: u64 = ADMITTED + 128;

    /// Policy: wait for room, within the bounds below.
    WHEN_FULL_WAIT: u32 = 0;
    /// Policy: count the message lost.
    WHEN_FULL_DROP: u32 = 1;
    /// Policy: write over the oldest records.
    WHEN_FULL_OVERWRITE: u32 = 2;
    /// A failure stops the kernel.
    ON_THROW_TRAP: u32 = 0;
    /// A failure ends its own thread.
    ON_THROW_EXIT: u32 = 1;
    /// Cause: the ring was full.
    LOST_FULL: u32 = 0;
    /// Cause: the message alone is larger than a record may be.
    LOST_TOO_LARGE: u32 = 1;
    /// Cause: its site could not be announced.
    LOST_NO_SITE: u32 = 2;
    /// The number of causes.
    LOST_CAUSES: u32 = 3;

    /// Nanoseconds between readings of the file's limit, while the ring is full.
    READ_EVERY: u64 = 2_000;
    /// Nanoseconds after which a waiter keeps its admission, and so a place in line.
    QUEUE_AFTER: u64 = 100_000_000;
    /// Nanoseconds without a new limit after which a reading counts that line as stopped, if the ring has room.
    QUEUE_STOPPED: u64 = 10_000_000;
    /// Nanoseconds without a heartbeat after which the process counts as stopped.
    SILENCE: u64 = 100_000_000;
    /// Nanoseconds that a writer waits for something that does not move.
    STALL: u64 = 2_000_000_000;
    /// The bit of the clock whose every change is a *tick*. See [`count_tick`].
    TICK_SHIFT: u32 = 27;
    /// The ticks that a writer waits for another writer. The first two may come at once, and the rest span `STALL`.
    STALL_TICKS: u32 = 17;
    /// Nanoseconds that a writer waits for room at the most, while the process runs.
    MAX_WAIT: u64 = 10_000_000_000;
    /// Nanoseconds that a thread holds back a possible trap, so that what other warps are writing gets out.
    LINGER: u64 = 1_000_000;
    /// Under `overwrite`, a record that crosses a multiple of `1 << MIRROR_SHIFT` cells mirrors the sent count.
    MIRROR_SHIFT: u32 = 7;
}

/// Counts one more tick if the clock has ticked since the last call. A wait starts with zero ticks.
///
/// Time in which the waiting thread does not run adds one tick at the most, however long it is. The writer that it
/// waits for was not running either: another process had the GPU, or the driver was recovering from a fault.
#[inline(always)]
pub const fn count_tick(ticks: u32, now: u64) -> u32 {
    ticks + ((ticks ^ (now as u32 >> TICK_SHIFT)) & 1)
}

/// The offset in the control block of the `probe`-th place to try for `id`.
#[inline(always)]
pub const fn place(id: u64, probe: u32) -> u64 {
    SET + (((id >> 32) as u32).wrapping_add(probe) % SET_PLACES) as u64 * PLACE_BYTES
}

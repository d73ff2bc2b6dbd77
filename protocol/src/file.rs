//! The ring file: a header, the site table, launch marks, error slots and the ring, in that order. Sections that
//! only the host touches follow the ring.
//!
//! Constants are byte offsets into the header unless they say otherwise. Each word has one writing side.

use crate::record::CELL_BYTES;
use crate::slot::{MAX_SLOTS, SLOT_BYTES};

constants! {
    /// The value of a ring file's first eight bytes.
    MAGIC: u64 = u64::from_le_bytes(*b"GPULOGRF");
    /// The bytes of the header.
    HEADER_BYTES: u64 = 4_096;

    /// `u64`: the version of the file's format. It stands here in every version.
    VERSION: u64 = 8;
    /// `u64`: the site table's bytes.
    SITE_BYTES: u64 = 16;
    /// `u64`: the number of launch marks.
    MARK_COUNT: u64 = 24;
    /// `u64`: the number of error slots.
    SLOT_COUNT: u64 = 32;
    /// `u64`: the ring's cells.
    RING_CELLS: u64 = 40;
    /// `u64`: the position of the first record.
    START: u64 = 48;
    /// `u64`: the policy for a full ring, as in the control block.
    WHEN_FULL: u64 = 56;
    /// `u64`: what a failure does, as in the control block.
    ON_THROW: u64 = 64;
    /// `u64`: the process ID.
    PID: u64 = 72;
    /// `u64`: the process's rank in its job, or `NONE`.
    RANK: u64 = 80;
    /// `u64`: the device's ordinal, or `NONE` on the CPU.
    DEVICE: u64 = 88;
    /// `u64`: when the file was made, in nanoseconds since 1970.
    CREATED: u64 = 96;
    /// Host's `u64`: added to the device's clock, wrapping, it gives nanoseconds since 1970. It follows the drift.
    CLOCK_OFFSET: u64 = 104;
    /// The value that stands for no rank or device.
    NONE: u64 = u64::MAX;

    /// Host's `u64`: the position below which cells are free. All below it less the ring's cells was delivered.
    LIMIT: u64 = 128;
    /// Host's `u64`: it changes every few milliseconds while the drain runs, and is zero before and after.
    HEARTBEAT: u64 = 192;
    /// Host's `u64`: the error slots freed, which is the sequence number of the oldest in use.
    SLOTS_FREED: u64 = 256;
    /// Host's `u64`: one of the `STATE_` values.
    STATE: u64 = 384;
    /// Host's `u64`: the messages that the drain has read.
    DELIVERED: u64 = 392;
    /// Host's `u64`: the messages that the drain has reported lost before it could read them.
    REPORTED_LOST: u64 = 400;
    /// Host's `u64`: the messages that the drain read but a stuck or broken output did not write.
    UNWRITTEN: u64 = 408;
    /// Host's `u64`: the position up to which the drain has read.
    POSITION: u64 = 416;
    /// Host's `u64`: the messages that the drain has read and an output has yet to write.
    PENDING: u64 = 424;
    /// Host's `u64`: while there are any, a position that none of them lies below.
    PENDING_FROM: u64 = 432;
    /// Host's `u64`: one of the `FAULT_` values, set with the fault's words.
    FAULT_KIND: u64 = 440;

    /// Device's `u64`: a lower bound of the control block's sent count.
    SENT: u64 = 512;
    /// Device's `u64` for each cause: a lower bound of the messages not written.
    LOST: u64 = 520;
    /// Device's `u64`: a lower bound of the failed threads that got no error slot.
    UNLISTED: u64 = 544;
    /// Device's `u64`: not zero once a captured `printf` was left to the vendor's.
    PASSED_ON: u64 = 552;
    /// Device's `u64`: not zero once a site has had a message over its cap.
    ANY_OVER: u64 = 560;

    /// Text: the program's name.
    PROGRAM: u64 = 1_024;
    /// Text: the host's name.
    HOST: u64 = 1_280;
    /// Text: the device's name.
    DEVICE_NAME: u64 = 1_536;
    /// Text: the driver's words for a fault, set before the state says so.
    FAULT: u64 = 1_792;
    /// The bytes of each text: UTF-8, ended by a zero byte or by its room.
    TEXT_BYTES: u64 = 256;

    /// The `Logger` is alive, or its process was killed. A live one holds a `flock` on the file.
    STATE_RUNNING: u64 = 0;
    /// The `Logger` ended with the device idle, or its process called `exit`.
    STATE_EXITED: u64 = 1;
    /// A kernel trapped or faulted.
    STATE_FAULTED: u64 = 2;
    /// The `Logger` ended while a kernel may still have been running.
    STATE_ABANDONED: u64 = 3;

    /// The fault is a trap. Under `ON_THROW_TRAP`, the failures in the slots explain it.
    FAULT_TRAP: u64 = 0;
    /// The fault is an error of its own, whatever the slots hold.
    FAULT_UNEXPLAINED: u64 = 1;

    /// The fewest cells of a ring: 4 KiB.
    MIN_RING_CELLS: u64 = 1 << 8;
    /// The most cells of a ring: 16 GiB.
    MAX_RING_CELLS: u64 = 1 << 30;
    /// The most bytes of a site table. Its sites' numbers fit the 16 bits of a mark.
    MAX_SITE_BYTES: u64 = (1 << 20) - 4_096;
    /// The most launch marks.
    MAX_MARKS: u64 = 4_096;
}

/// The version of the ring files that this gpulog writes. It is independent of the wire's version.
pub const CURRENT_VERSION: u32 = 3;

/// Host's `u64`: not zero once it has found that the process uses graphs, whose replays share a launch number. No
/// writer needs it, so it is not in the C++ header.
pub const MAY_HAVE_GRAPHS: u64 = 448;

/// Host's `u64`: the time of the newest mark when a wait last succeeded with no error, in a process that uses graphs.
pub const MARKED_BEFORE_WAIT: u64 = 456;

/// Host's `u64`: the threads of a captured assertion exit if its slot's sequence number is below this, and else trap.
pub const ASSERTIONS_EXIT_BELOW: u64 = 464;

/// Host's `u64`: the number of sections, below a CRC-32 of that `u32` and their entries.
pub const DIRECTORY: u64 = 2_048;
/// An entry for each section, in their order: its name, padded with zeros, and its size as a `u64`.
pub const SECTION_ENTRIES: u64 = 2_080;
/// The bytes of a name.
pub const SECTION_NAME_BYTES: u64 = 24;
/// The most sections. Their entries fill the header.
pub const MAX_SECTIONS: u64 = (HEADER_BYTES - SECTION_ENTRIES) / (SECTION_NAME_BYTES + 8);
/// A section's size is a multiple of this, so that each starts on a page boundary.
pub const SECTION_ALIGN: u64 = 4_096;
/// The most bytes of a section: 16 GiB.
pub const MAX_SECTION_BYTES: u64 = 1 << 34;
/// The size of the section with the last words of silent warps.
pub const LAST_WORDS_BYTES: u64 = 128 << 10;

/// The sizes of a ring file's parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The site table's bytes: a multiple of 16.
    pub site_bytes: u64,
    /// The launch marks: a power of two.
    pub marks: u64,
    /// The error slots: a power of two.
    pub slots: u64,
    /// The ring's cells: a power of two.
    pub ring_cells: u64,
}

impl Geometry {
    /// A file with tables of full size.
    pub const fn with_ring(ring_cells: u64) -> Geometry {
        Geometry { site_bytes: MAX_SITE_BYTES, marks: MAX_MARKS, slots: MAX_SLOTS as u64, ring_cells }
    }

    /// Whether every size is within its limits. The offsets below mean nothing otherwise.
    pub const fn is_valid(&self) -> bool {
        self.site_bytes.is_multiple_of(16)
            && self.site_bytes <= MAX_SITE_BYTES
            && self.marks.is_power_of_two()
            && self.marks <= MAX_MARKS
            && self.slots.is_power_of_two()
            && self.slots <= MAX_SLOTS as u64
            && self.ring_cells.is_power_of_two()
            && self.ring_cells >= MIN_RING_CELLS
            && self.ring_cells <= MAX_RING_CELLS
    }

    /// The offset of the site table.
    pub const fn sites_at(&self) -> u64 {
        HEADER_BYTES
    }

    /// The offset of the launch marks.
    pub const fn marks_at(&self) -> u64 {
        self.sites_at() + self.site_bytes
    }

    /// The offset of the error slots.
    pub const fn slots_at(&self) -> u64 {
        self.marks_at() + self.marks * CELL_BYTES
    }

    /// The offset of the ring, on a page boundary.
    pub const fn ring_at(&self) -> u64 {
        (self.slots_at() + self.slots * SLOT_BYTES).next_multiple_of(4_096)
    }

    /// The bytes of the file without its sections, which is where those start.
    pub const fn file_bytes(&self) -> u64 {
        self.ring_at() + self.ring_cells * CELL_BYTES
    }
}

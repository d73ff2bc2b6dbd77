//! Error slots: room in the ring file that a full ring or site table can't take from a failure.
//!
//! Slots are taken in sequence, and the host frees them in sequence. Constants are byte offsets into a slot unless
//! they say otherwise.

constants! {
    /// The bytes of a slot.
    SLOT_BYTES: u64 = 8_192;
    /// The most slots of a file.
    MAX_SLOTS: u32 = 256;
    /// The most slots that one launch holds, so `MAX_SLOTS / SLOTS_A_LAUNCH` launches always find one.
    SLOTS_A_LAUNCH: u32 = 4;

    /// `u64`: the slot's sequence number plus one. Stored last, behind a fence.
    WHOLE: u64 = 0;
    /// `u64`: a lower bound of the threads that failed.
    COUNT: u64 = 8;
    /// `u64`: the launch.
    LAUNCH: u64 = 16;
    /// `u64`: nanoseconds on the device's clock.
    TIME: u64 = 24;
    /// A cell: the packed warp of the thread whose arguments these are, then its lane.
    THREAD: u64 = 32;
    /// `u32`: the words of the arguments. Those that pass the slot's end are not stored.
    WORDS: u64 = 48;
    /// A cell for each of the first groups to fail: the packed warp, then its lanes. Zero where there is none.
    GROUPS: u64 = 64;
    /// The groups that a slot lists.
    MAX_GROUPS: u32 = 32;
    /// The site's entry, then the words of the arguments.
    ENTRY: u64 = GROUPS + 16 * MAX_GROUPS as u64;
}

/// Host's `u64`, for a captured assertion whose threads exit. Its low half is the trail's text with the kernel's name.
/// Bit 32 says that the count is exact, and the bits above are the low ones of `WHOLE`. No writer needs it.
pub const EXIT: u64 = 56;

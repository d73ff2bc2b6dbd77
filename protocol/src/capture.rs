//! What the writer that stands in for the vendor's `printf` and `assert` needs beside the control block.
//!
//! It learns its sites at run time, and keeps their entries in device memory: the *catalogue*. That writer and the host
//! always come from one build, so none of this is part of a release's wire.

/// The symbol that is added to a module whose calls are captured. It starts as a link does, and is zero until attached.
pub const SYMBOL: &str = "gpulog_capture";

constants! {
    /// Byte offset in that symbol of the catalogue's address, once all the rest is set. It stays zero if no byte beside
    /// a text may be read, since a tool checks each access. The usual call tests only this.
    LINK_SHORTCUT: u64 = 16;
    /// Byte offset in it of a gate. The usual call reads only its first word, and so only the symbol's first 32 bytes.
    LINK_GATE: u64 = 24;
    /// Byte offset in it of the catalogue's address.
    LINK_CATALOGUE: u64 = 48;
    /// Its size.
    LINK_BYTES: u64 = 56;

    /// Catalogue, `u64`: how many threads have asked to be the one that calls the vendor's `assert`.
    ASSERTED: u64 = 0;
    /// Catalogue, `u64`: how many different texts of failed assertions have been met.
    ASSERTION_TEXTS: u64 = 8;
    /// How many of them are kept.
    MAX_ASSERTION_TEXTS: u64 = 32;
    /// Catalogue, `u32`: not zero if a failed assertion is to end in a trap, and not in the vendor's `assert`.
    ASSERTIONS_TRAP: u64 = 16;
    /// Catalogue, `u32`: not zero if failed threads may exit. A slot then has its thread's own text for arguments.
    ASSERTIONS_EXIT: u64 = 20;
    /// Catalogue, `u64`: the address of the *mailbox*, in host memory; zero if failed threads are not to ask the host.
    MAILBOX: u64 = 24;
    /// Catalogue, `u64`: how often a group of failed lanes has begun to wait for the host. Each gets the next number.
    TICKETS: u64 = 32;
    /// Catalogue, `u64`: the host's latest answer.
    RELEASED: u64 = 40;
    /// Catalogue, `u64`: not zero while one group speaks to the host for all.
    SPEAKER: u64 = 48;
    /// Catalogue, `u64`: that group's copy of `MAIL_ASKED`.
    QUESTION: u64 = 56;
    /// Catalogue, `u64`: its copy of `MAIL_ASKED_AT`.
    QUESTION_TIME: u64 = 64;
    /// Catalogue, `u32`: the length of the filter's text; zero for none.
    TEXT_LENGTH: u64 = 128;
    /// Catalogue: that text, in ASCII lower case.
    TEXT: u64 = 136;
    /// The most bytes of it.
    MAX_TEXT: u32 = 240;
    /// Catalogue: the table of sites that have one format each.
    FORMATS: u64 = 384;
    /// Catalogue: the table of assertions, and of sites whose messages bring their formats along.
    OTHERS: u64 = FORMATS + TABLE_BYTES;
    /// The catalogue's size.
    CATALOGUE_BYTES: u64 = OTHERS + TABLE_BYTES;

    /// Table, `u64`: the bytes of its entries that were handed out.
    TABLE_TAKEN: u64 = 0;
    /// Table: its places, found by a hash.
    TABLE_PLACES: u64 = 128;
    /// Their number.
    PLACES: u32 = 8_192;
    /// The size of each.
    PLACE_BYTES: u64 = 32;
    /// How many of them are tried.
    PROBES: u32 = 32;
    /// Table: its entries. All before them starts as zero.
    TABLE_ENTRIES: u64 = TABLE_PLACES + PLACES as u64 * PLACE_BYTES;
    /// Their room. That of both tables together leaves a quarter of the site table to gpulog's own macros.
    ENTRY_BYTES: u64 = 384 << 10;
    /// Each starts a cache line, so that no multiprocessor has cached any of it before it is written.
    ENTRY_ALIGN: u32 = 128;
    /// A table's size.
    TABLE_BYTES: u64 = TABLE_ENTRIES + ENTRY_BYTES;

    /// Mailbox, the device's `u64`: the tickets up to this one wait for an answer.
    MAIL_ASKED: u64 = 0;
    /// Mailbox, the device's `u64`: when it asked.
    MAIL_ASKED_AT: u64 = 8;
    /// Mailbox, the host's `u64`: the tickets up to this one may go on.
    MAIL_ANSWERED: u64 = 128;
    /// The answer that has every failed thread end its launch, as it would with no mailbox.
    ANSWER_TRAP: u64 = u64::MAX;
    /// Mailbox, the host's `u64`: the device address that the speaker is to copy from.
    MAIL_COPY_FROM: u64 = 136;
    /// Mailbox, the host's `u64`: the one to copy to.
    MAIL_COPY_TO: u64 = 144;
    /// Mailbox, `u64`: the bytes to copy. The host sets it last, and the speaker clears it when they have arrived.
    MAIL_COPY_BYTES: u64 = 256;
    /// Mailbox: the host's end of a copy.
    MAIL_BUFFER: u64 = 4_096;
    /// Its size.
    MAIL_BUFFER_BYTES: u64 = 256 << 10;
    /// Nanoseconds after which threads that have no answer end their launch.
    LONGEST_HOLD: u64 = 10_000_000_000;

    /// The most arguments that the vendor's `printf` reads.
    MAX_ARGS: u32 = 32;
    /// The widest field that a reader fills.
    MAX_WIDTH: u32 = 65_535;
}

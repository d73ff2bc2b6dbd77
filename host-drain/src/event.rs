//! What subscribers and sinks get.

use crate::error::Error;
use crate::origin::Origin;
use crate::records::{Context, Head, Records};
use crate::wording::{Count, escaped};
use gpulog_decode::{Arg, Site};
use gpulog_protocol::site::Level;
use std::fmt;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// One thing that happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A thread printed.
    Message(Message),
    /// Messages are missing from this stream.
    Lost(Lost),
    /// A kernel failed.
    Error(Error),
    /// gpulog has something to say about itself, such as that a sink broke.
    Notice(String),
}

/// What one thread printed. Its text is made only when asked for.
///
/// A clone is cheap, and keeps the batch that the message came in: at most about a megabyte.
#[derive(Clone)]
pub struct Message {
    records: Arc<Records>,
    record: u32,
    /// The record's lanes from this message's on; never zero.
    lanes: u32,
    rank: u32,
}

impl Message {
    #[doc(hidden)]
    #[inline]
    pub fn first_of(records: Arc<Records>, record: usize) -> Message {
        Message { lanes: records.heads[record].header.lanes, records, record: record as u32, rank: 0 }
    }

    /// Becomes the next message of its batch, or returns `false` and stays the last.
    #[doc(hidden)]
    #[inline]
    pub fn advance(&mut self) -> bool {
        self.advance_in_record()
            || self.records.heads.get(self.record as usize + 1).is_some_and(|next| {
                (self.record, self.lanes, self.rank) = (self.record + 1, next.header.lanes, 0);
                true
            })
    }

    /// The same, as far as the end of its record.
    #[inline]
    pub(crate) fn advance_in_record(&mut self) -> bool {
        let rest = self.lanes & (self.lanes - 1);
        if rest != 0 {
            (self.lanes, self.rank) = (rest, self.rank + 1);
        }
        rest != 0
    }

    /// How many messages of its record come before it.
    pub(crate) fn rank(&self) -> u32 {
        self.rank
    }

    #[doc(hidden)]
    #[inline]
    pub fn head(&self) -> &Head {
        &self.records.heads[self.record as usize]
    }

    #[doc(hidden)]
    #[inline]
    pub fn context(&self) -> &Context {
        &self.records.contexts[self.head().context as usize]
    }

    #[doc(hidden)]
    #[inline]
    pub fn site(&self) -> Option<&Site> {
        self.context().site.as_deref()
    }

    #[doc(hidden)]
    #[inline]
    pub fn words(&self) -> &[u32] {
        self.records.words(self.head(), self.rank)
    }

    #[doc(hidden)]
    #[inline]
    pub fn lane(&self) -> u32 {
        self.lanes.trailing_zeros()
    }

    /// The position in the ring below which all is done with, once this message and those before it are.
    #[inline]
    pub(crate) fn passed(&self) -> u64 {
        let head = self.head();
        if self.lanes.is_power_of_two() { head.end } else { head.end.saturating_sub(head.header.cells().into()) }
    }

    /// The known sites of its whole batch.
    pub(crate) fn batch_sites(&self) -> impl Iterator<Item = &Site> {
        self.records.contexts.iter().filter_map(|context| context.site.as_deref())
    }

    /// The known kernels of its whole batch, oldest first.
    pub(crate) fn batch_kernels(&self) -> impl Iterator<Item = &str> {
        self.records.contexts.iter().filter_map(|context| context.kernel.as_deref().map(Site::format))
    }

    /// This message and the rest of its batch.
    pub(crate) fn left(&self) -> usize {
        let later = &self.records.heads[self.record as usize + 1..];
        (self.lanes.count_ones() + later.iter().map(|head| head.header.lanes.count_ones()).sum::<u32>()) as usize
    }

    /// The same message, without the rest of its batch.
    #[doc(hidden)]
    pub fn detached(&self) -> Message {
        let header = gpulog_protocol::record::Header { lanes: 1 << self.lane(), packed: false, ..self.head().header };
        Records::single(Arc::clone(&self.records.origin), self.context().clone(), header, self.words())
    }

    /// Appends the text, as UTF-8. With `escape`, nothing in it can forge a line or command a terminal.
    #[doc(hidden)]
    #[inline]
    pub fn write_text(&self, escape: bool, out: &mut Vec<u8>) {
        match self.site() {
            Some(site) => site.write_text(self.words(), escape, out),
            None => self.write_unknown(out),
        }
    }

    #[cold]
    fn write_unknown(&self, out: &mut Vec<u8>) {
        let _ = write!(out, "<unknown site {}; bytes:", self.head().header.site);
        for byte in self.words().iter().flat_map(|word| word.to_le_bytes()) {
            let _ = write!(out, " {byte:02x}");
        }
        out.push(b'>');
    }

    pub(crate) fn text_with(&self, escape: bool) -> String {
        let mut text = Vec::new();
        self.write_text(escape, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    /// The text, exactly as `format!` (or in C++ `snprintf`) gives it.
    pub fn text(&self) -> String {
        self.text_with(false)
    }

    /// The arguments, with their names and types.
    #[inline]
    pub fn args(&self) -> impl Iterator<Item = Arg<'_>> {
        let mut args = self.site().map(|site| site.args(self.words()));
        std::iter::from_fn(move || args.as_mut()?.next())
    }

    /// The level. A message whose site is unknown, which takes a damaged file, is a warning.
    #[inline]
    pub fn level(&self) -> Level {
        self.site().map_or(Level::Warn, Site::level)
    }

    /// The source file, as its compiler named it; empty if the site is unknown.
    pub fn file(&self) -> &str {
        self.site().map_or("", Site::file)
    }

    /// The line in that file; zero if the site is unknown.
    pub fn line(&self) -> u32 {
        self.site().map_or(0, Site::line)
    }

    /// The Rust module's path; empty if there is none.
    pub fn module(&self) -> &str {
        self.site().map_or("", Site::module)
    }

    /// The block's coordinates in the grid.
    #[inline]
    pub fn block(&self) -> [u32; 3] {
        self.head().header.warp.block
    }

    /// The thread's coordinates in its block.
    #[inline]
    pub fn thread(&self) -> [u32; 3] {
        self.head().header.warp.thread(self.lane())
    }

    /// A number that tells the launches of one context apart. Replays of a CUDA graph share theirs.
    #[inline]
    pub fn launch(&self) -> u64 {
        self.head().header.launch
    }

    /// The kernel's name, if its launch was marked.
    pub fn kernel(&self) -> Option<&str> {
        self.context().kernel.as_deref().map(Site::format)
    }

    /// The GPU's ordinal; `None` on the CPU.
    pub fn device(&self) -> Option<u32> {
        self.origin().device
    }

    /// When it was printed, by the device's clock.
    #[inline]
    pub fn time(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.head().header.time)
    }

    /// The process and device that it comes from.
    pub fn origin(&self) -> &Origin {
        &self.records.origin
    }
}

/// The text, as [`Message::text`] gives it.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text())
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("text", &self.text())
            .field("level", &self.level())
            .field("file", &self.file())
            .field("line", &self.line())
            .field("block", &self.block())
            .field("thread", &self.thread())
            .field("launch", &self.launch())
            .finish_non_exhaustive()
    }
}

/// Messages that are missing. Each is counted in one `Lost` only, so counts add up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lost {
    /// How many.
    pub count: u64,
    /// `false` if there may be more, which no later event will count: after a fault or a kill.
    pub exact: bool,
    /// Why.
    pub cause: LossCause,
    /// The file and line of their site, for [`LossCause::Limit`].
    pub place: Option<(String, u32)>,
    #[doc(hidden)]
    pub origin: Arc<Origin>,
}

/// Why messages are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LossCause {
    /// The ring was full.
    RingFull,
    /// One message was larger than a record may be.
    TooLarge,
    /// The site table was full.
    SiteTableFull,
    /// Newer messages took their place.
    Overwritten,
    /// Their record was cut short by a fault or a kill, or damaged.
    Incomplete,
    /// Their site was over the filter's `limit`.
    Limit,
    /// This subscriber or sink did not keep up. Others may have had them.
    Slow,
}

impl LossCause {
    /// The name that JSON uses.
    pub const fn as_str(self) -> &'static str {
        match self {
            LossCause::RingFull => "ring_full",
            LossCause::TooLarge => "too_large",
            LossCause::SiteTableFull => "site_table_full",
            LossCause::Overwritten => "overwritten",
            LossCause::Incomplete => "incomplete",
            LossCause::Limit => "limit",
            LossCause::Slow => "slow",
        }
    }
}

impl Lost {
    #[doc(hidden)]
    pub fn new(cause: LossCause, count: u64, exact: bool, origin: &Arc<Origin>) -> Lost {
        Lost { count, exact, cause, place: None, origin: Arc::clone(origin) }
    }

    /// The process and device whose messages they were.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }
}

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "lost {}{}", Count(self.count, "message"), if self.exact { "" } else { " or more" })?;
        if let Some((file, line)) = &self.place {
            write!(f, " at {}:{line}", escaped(file))?;
        }
        f.write_str(match self.cause {
            LossCause::RingFull => ": the ring was full (print less, or raise GPULOG_CAPACITY)",
            LossCause::TooLarge => ": too large for a record, which takes at most an eighth of the ring and 128 KiB",
            LossCause::SiteTableFull => ": the site table is full",
            LossCause::Overwritten => ": overwritten by newer ones",
            LossCause::Incomplete => ": a record is incomplete or damaged",
            LossCause::Limit => ": over the filter's limit",
            LossCause::Slow => ": this output did not keep up",
        })
    }
}

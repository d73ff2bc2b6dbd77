//! One thread's part of a record.

use super::origin::Origin;
use super::records::{Context, Head, Records};
use gpulog_decode::{Arg, Escaping, Site};
use gpulog_protocol::record::Header;
use gpulog_protocol::site::Level;
use std::fmt;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A message that one kernel thread printed. The text is formatted only when you ask for it.
///
/// Cloning a message is cheap. A message keeps the batch that it arrived in alive, which is at most about a megabyte.
#[derive(Clone)]
pub struct Message {
    records: Arc<Records>,
    record: u32,
    /// The record's lanes from this message's on; never zero.
    lanes: u32,
    rank: u32,
}

impl Message {
    /// The thread and the words of this message, and of each that follows in its record.
    #[inline]
    pub(crate) fn rest_of_record(&self) -> impl Iterator<Item = ([u32; 3], &[u32])> {
        let (head, mut lanes) = (self.head(), self.lanes);
        let (warp, length) = (head.header.warp, self.words().len());
        let mut rest = self.records.words_from(head, self.rank);
        std::iter::from_fn(move || {
            let lane = (lanes != 0).then(|| lanes.trailing_zeros())?;
            lanes &= lanes - 1;
            Some((warp.thread(lane), rest.split_off(..length)?))
        })
    }

    /// The headers of its whole batch, with their times since 1970.
    pub(crate) fn batch_headers(&self) -> impl Iterator<Item = Header> {
        self.records
            .heads
            .iter()
            .map(|head| Header { time: self.records.clock.to_host(head.header.time), ..head.header })
    }

    /// The known kernels of its whole batch, oldest first.
    pub(crate) fn batch_kernels(&self) -> impl Iterator<Item = &str> {
        self.records.contexts.iter().filter_map(|context| context.kernel.as_deref().map(Site::format))
    }

    /// The memory of its whole batch.
    pub(crate) fn batch_weight(&self) -> usize {
        self.records.weight()
    }

    #[cold]
    fn write_unknown(&self, out: &mut Vec<u8>) {
        let _ = write!(out, "<unknown site {}; bytes:", self.head().header.site);
        for byte in self.words().iter().flat_map(|word| word.to_le_bytes()) {
            let _ = write!(out, " {byte:02x}");
        }
        out.push(b'>');
    }

    /// Returns the text, exactly as `format!` (or `snprintf`, for C++) produces it.
    pub fn text(&self) -> String {
        self.text_with(Escaping::None)
    }

    /// Returns the arguments, with their names and types.
    #[inline]
    pub fn args(&self) -> impl Iterator<Item = Arg<'_>> {
        let mut args = self.site().map(|site| site.args(self.words()));
        std::iter::from_fn(move || args.as_mut()?.next())
    }

    /// Returns the level.
    ///
    /// A damaged file may lack the description of the message's *site*, the macro call that printed it. Such a message
    /// has the level `Warn`.
    #[inline]
    pub fn level(&self) -> Level {
        self.site().map_or(Level::Warn, Site::level)
    }

    /// Returns the source file of the macro call, as the compiler named it, or an empty string if the call is unknown.
    pub fn file(&self) -> &str {
        self.site().map_or("", Site::file)
    }

    /// Returns the source line of the macro call, or zero if the call is unknown.
    pub fn line(&self) -> u32 {
        self.site().map_or(0, Site::line)
    }

    /// Returns the path of the Rust module that contains the macro call, or an empty string if there is none.
    pub fn module(&self) -> &str {
        self.site().map_or("", Site::module)
    }

    /// Returns the block's coordinates in the grid: CUDA's `blockIdx`.
    #[inline]
    pub fn block(&self) -> [u32; 3] {
        self.head().header.warp.block
    }

    /// Returns the thread's coordinates in its block: CUDA's `threadIdx`.
    #[inline]
    pub fn thread(&self) -> [u32; 3] {
        self.head().header.warp.thread(self.lane())
    }

    /// Returns a number that identifies the launch within its context. All replays of a kernel in a CUDA graph share
    /// one number.
    #[inline]
    pub fn launch(&self) -> u64 {
        self.head().header.launch
    }

    /// Returns the kernel's name, if it is known. `#[kernel]` in Rust and `GPULOG_KERNEL()` in C++ record the name.
    pub fn kernel(&self) -> Option<&str> {
        self.context().kernel.as_deref().map(Site::format)
    }

    /// Returns the GPU's ordinal, or `None` on the CPU.
    pub fn device(&self) -> Option<u32> {
        self.origin().device
    }

    /// Returns the time at which the message was printed. The time comes from the device's clock, calibrated against
    /// the host's clock.
    #[inline]
    pub fn time(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.nanoseconds())
    }

    /// Returns the process and the device that the message comes from.
    pub fn origin(&self) -> &Origin {
        &self.records.origin
    }
}

impl Records {
    /// Makes these, which are empty, a message that stands alone. `header` has one lane, and its `lane_cells` is set
    /// here.
    pub fn into_single(mut self, context: Context, header: Header, words: &[u32]) -> Message {
        self.contexts.push(context);
        self.cells.resize(words.len().div_ceil(3), [0; 3]);
        self.cells.as_flattened_mut()[..words.len()].copy_from_slice(words);
        self.push(Header { lane_cells: self.cells.len() as u32, ..header }, 0, 0);
        Message::first_of(Arc::new(self), 0)
    }
}

/// What gpulog's other crates need of a [`Message`]. `gpulog` does not re-export it.
pub trait MessageExt {
    /// The first message of the record at this index.
    fn first_of(records: Arc<Records>, record: usize) -> Message;

    /// Becomes the next message of its batch, or returns `false` and stays the last.
    fn advance(&mut self) -> bool;

    /// The same, as far as the end of its record.
    fn advance_in_record(&mut self) -> bool;

    /// The batch that it is part of.
    fn records(&self) -> &Records;

    /// How many messages of its record come before it.
    fn rank(&self) -> u32;

    /// Its record.
    fn head(&self) -> &Head;

    /// Its site and its kernel.
    fn context(&self) -> &Context;

    /// Its site, unless the file is damaged.
    fn site(&self) -> Option<&Site>;

    /// Its arguments, as the kernel wrote them.
    fn words(&self) -> &[u32];

    /// Its lane in the warp.
    fn lane(&self) -> u32;

    /// Whether the same thread of the same launch has printed both.
    fn is_of_thread(&self, other: &Message) -> bool;

    /// The ring position up to which nothing is pending, once this message and those before it are written.
    fn passed(&self) -> u64;

    /// The known sites of its whole batch.
    fn batch_sites(&self) -> impl Iterator<Item = &Site>;

    /// The number of messages from this one to the end of its batch.
    fn left(&self) -> usize;

    /// The same message, without the rest of its batch.
    fn detached(&self) -> Message;

    /// Whether it is a piece of a line, as `printf`'s messages are.
    fn is_fragment(&self) -> bool;

    /// When it was printed, in nanoseconds since 1970.
    fn nanoseconds(&self) -> u64;

    /// Appends the text.
    fn write_text(&self, escaping: Escaping, out: &mut Vec<u8>);

    /// The text, with control characters escaped as asked.
    fn text_with(&self, escaping: Escaping) -> String;
}

impl MessageExt for Message {
    #[inline]
    fn first_of(records: Arc<Records>, record: usize) -> Message {
        Message { lanes: records.heads[record].header.lanes, records, record: record as u32, rank: 0 }
    }

    #[inline]
    fn advance(&mut self) -> bool {
        if self.advance_in_record() {
            return true;
        }
        let Some(next) = self.records.heads.get(self.record as usize + 1) else { return false };
        (self.record, self.lanes, self.rank) = (self.record + 1, next.header.lanes, 0);
        true
    }

    #[inline]
    fn advance_in_record(&mut self) -> bool {
        let rest = self.lanes & (self.lanes - 1);
        if rest != 0 {
            (self.lanes, self.rank) = (rest, self.rank + 1);
        }
        rest != 0
    }

    fn records(&self) -> &Records {
        &self.records
    }

    fn rank(&self) -> u32 {
        self.rank
    }

    #[inline]
    fn head(&self) -> &Head {
        &self.records.heads[self.record as usize]
    }

    #[inline]
    fn context(&self) -> &Context {
        &self.records.contexts[self.head().context as usize]
    }

    #[inline]
    fn site(&self) -> Option<&Site> {
        self.context().site.as_deref()
    }

    #[inline]
    fn words(&self) -> &[u32] {
        self.records.words(self.head(), self.rank)
    }

    #[inline]
    fn lane(&self) -> u32 {
        self.lanes.trailing_zeros()
    }

    fn is_of_thread(&self, other: &Message) -> bool {
        let thread = |message: &Message| (message.launch(), message.head().header.warp, message.lane());
        thread(self) == thread(other)
    }

    #[inline]
    fn passed(&self) -> u64 {
        if self.lanes.is_power_of_two() { self.head().end } else { self.head().start() }
    }

    fn batch_sites(&self) -> impl Iterator<Item = &Site> {
        self.records.contexts.iter().filter_map(|context| context.site.as_deref())
    }

    fn left(&self) -> usize {
        let later = &self.records.heads[self.record as usize + 1..];
        (self.lanes.count_ones() + later.iter().map(|head| head.header.lanes.count_ones()).sum::<u32>()) as usize
    }

    fn detached(&self) -> Message {
        let header = Header { lanes: 1 << self.lane(), packed: false, ..self.head().header };
        let mut alone = Records::new(Arc::clone(&self.records.origin));
        alone.clock = self.records.clock;
        alone.into_single(self.context().clone(), header, self.words())
    }

    #[inline]
    fn is_fragment(&self) -> bool {
        self.site().is_some_and(|site| site.syntax().has_fragments())
    }

    #[inline]
    fn nanoseconds(&self) -> u64 {
        self.records.clock.to_host(self.head().header.time)
    }

    #[inline]
    fn write_text(&self, escaping: Escaping, out: &mut Vec<u8>) {
        match self.site() {
            Some(site) => site.write_text(self.words(), escaping, out),
            None => self.write_unknown(out),
        }
    }

    fn text_with(&self, escaping: Escaping) -> String {
        let mut text = Vec::new();
        self.write_text(escaping, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }
}

/// Writes the text that [`Message::text`] returns.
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

//! Noting each launch in the trail.

use super::clock::LaunchClock;
use super::operators::OperatorWriter;
use super::printers::{Printer, Printers};
use foldhash::HashMap;
use gpulog_log::model::memory::Tick;
use gpulog_log::model::stack::StoredStack;
use gpulog_log::model::trail::{StoredLaunch, Text, Traits};
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::region::{Memory, Region, Word};
use gpulog_log::ring::trail::calls::{self, Cursor, Record};
use gpulog_log::ring::trail::layout::{Place, entry_at, pack_entry, passed, read_entry, stream_at};
use gpulog_log::ring::trail::packed;
use gpulog_log::ring::trail::sections::TrailSections;
use gpulog_process::sync::Mutex;
use gpulog_protocol::trail::{self, Marker, View, has_passed};
use gpulog_stacks::{Requests, StackId, StackWriter};
use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

/// A kernel's symbol is cut here.
const MAX_SYMBOL: usize = 8 << 10;
/// Other texts leave this much of the room to kernels' symbols.
const KEPT_FOR_SYMBOLS: u64 = 512 << 10;

/// Whether launches get markers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Markers {
    /// They do.
    On,
    /// They are only listed.
    Off,
}

/// Whose messages a launch may write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Prints {
    /// None.
    #[default]
    Nothing,
    /// Only this kernel's.
    As(Text),
    /// Several kernels', or unknown ones'.
    Unnamed,
}

/// What a launch runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    /// Its kernels' symbols, one a line. An empty line stands for any that are unknown.
    pub kernels: Text,
    /// What else is known of it.
    pub traits: Traits,
    /// Its messages.
    pub prints: Prints,
}

/// What a launch has to wait for.
#[derive(Clone, Copy, Debug)]
pub struct Queueing {
    /// The driver's ID for the stream in whose order it is noted. That is its own, or one that it is ordered with.
    pub stream: u64,
    /// Whether it is a programmatic dependent launch, which may start before the one in front of it has ended.
    pub may_start_early: bool,
}

/// How the program has asked for a launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallSite {
    /// The calling thread's stack.
    pub stack: StackId,
    /// The dynamic shared memory of each block.
    pub shared_bytes: u32,
    /// The allocations' clock.
    pub tick: Tick,
    /// The words that its arguments take when they are packed, if they are to be known.
    pub argument_words: Option<usize>,
}

#[derive(Debug, Default)]
struct Row {
    /// The ID of the stream that has it.
    stream: u64,
    /// What its last launch waits for.
    behind: u32,
}

/// The issuing of one row's markers, which needs no lock on the [`Tables`].
#[derive(Debug, Default)]
struct Issuing {
    /// Held while a launch gets its marker and its event, so that both keep one order.
    order: Mutex<()>,
    /// The marker of the last launch whose call has returned.
    issued: AtomicU32,
}

/// A stream's row, and a marker in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    /// Below [`trail::MAX_STREAMS`].
    pub row: u8,
    /// It stands for its launch and all before that.
    pub marker: u32,
}

/// The writer's own record of the trail's tables, so that it need not search them.
#[derive(Debug, Default)]
struct Tables {
    launched: u64,
    clock: LaunchClock,
    /// The entry that is tried next, and the same for a row.
    next_entry: u64,
    next_row: u8,
    /// That of the latest launch, which is likely that of the next.
    latest_row: u8,
    rows: Vec<Row>,
    /// By the stream's ID.
    row_of: HashMap<u64, u8>,
    texts: HashMap<Box<str>, Text>,
    text_bytes: u64,
    next_arguments: Cursor,
    /// For each entry. Another context's ring may need it, and has numbers of its own for stacks.
    stacks: Vec<StackId>,
}

type FaultHandler = Box<dyn Fn(bool) + Send + Sync>;

/// The writer of one context's trail. No lock is held during a launch call, which may wait for another thread's.
pub struct TrailWriter {
    pub(super) region: Region,
    pub(super) sections: TrailSections,
    /// The section of that name.
    calls: Option<Region>,
    stacks: StackWriter,
    operators: Option<OperatorWriter>,
    pub(super) requests: Option<Arc<Requests>>,
    markers: Markers,
    /// Taken before `printers`.
    tables: Mutex<Tables>,
    /// For each row.
    issuing: Vec<Issuing>,
    /// The rows that have ever had a stream.
    rows_used: AtomicUsize,
    pub(super) printers: Mutex<Printers>,
    /// How often launches that can print were forgotten, since they had finished and their messages were read.
    pub(super) printers_forgotten: AtomicU64,
    /// Whether a kernel has reported a failure that leads to a trap. Its launch will never finish.
    pub(super) has_failure: AtomicBool,
    pub(super) fault_handler: OnceLock<FaultHandler>,
    is_closed: AtomicBool,
}

impl fmt::Debug for TrailWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrailWriter").field("markers", &self.markers).finish_non_exhaustive()
    }
}

/// A launch call that is being made. If this is dropped, the launch stays unfinished for good.
#[derive(Debug)]
pub struct Ticket<'a> {
    writer: &'a TrailWriter,
    number: u64,
    /// `None` if every entry is unfinished.
    entry: Option<u64>,
    /// `None` if it is to have no marker.
    row: Option<u8>,
    may_print: bool,
    arguments: Record,
}

impl TrailWriter {
    /// For a trail of zeros.
    pub fn new(sections: TrailSections, markers: Markers) -> TrailWriter {
        let region = sections.trail.clone();
        region.set(trail::VIEW, View::Polled as u64);
        let stacks = vec![StackId::default(); trail::MAX_LAUNCHES as usize];
        TrailWriter {
            region,
            calls: sections.get(Section::CALLS),
            stacks: StackWriter::new(&sections),
            operators: OperatorWriter::new(&sections),
            requests: Requests::new(&sections),
            sections,
            markers,
            tables: Mutex::new(Tables { text_bytes: 8, stacks, ..Tables::default() }),
            issuing: (0..trail::MAX_STREAMS).map(|_| Issuing::default()).collect(),
            rows_used: AtomicUsize::new(0),
            printers: Mutex::default(),
            printers_forgotten: AtomicU64::new(0),
            has_failure: AtomicBool::new(false),
            fault_handler: OnceLock::new(),
            is_closed: AtomicBool::new(false),
        }
    }

    /// The sections that it writes.
    pub fn sections(&self) -> &TrailSections {
        &self.sections
    }

    /// The writer of its stacks.
    #[inline]
    pub fn stacks(&self) -> &StackWriter {
        &self.stacks
    }

    /// The writer of its launches' operators, under `--operators`.
    #[inline]
    pub fn operators(&self) -> Option<&OperatorWriter> {
        self.operators.as_ref()
    }

    /// Records that the driver was told to dump core after a fault.
    pub fn note_dumps_core(&self) {
        self.region.set(trail::DUMPS_CORE, 1);
    }

    /// Whether its launches get markers.
    pub fn markers(&self) -> Markers {
        self.markers
    }

    #[inline]
    fn issuing(&self, row: u8) -> &Issuing {
        &self.issuing[usize::from(row)]
    }

    /// The marker of a row's last launch whose call has returned.
    #[inline]
    pub fn issued(&self, row: u8) -> u32 {
        self.issuing(row).issued.load(Acquire)
    }

    /// The last marker that a row is known to have passed.
    #[inline]
    pub fn passed(&self, row: u8) -> u32 {
        passed(&self.region, row)
    }

    /// Whether a row has a launch that is being made, or is not known to have finished.
    fn is_row_busy(&self, row: u8) -> bool {
        // First, since a call counts its launch as issued before it ends.
        let is_in_call = self.region.load(stream_at(row) + trail::STREAM_IN_CALL, SeqCst) != 0;
        is_in_call || !has_passed(self.passed(row), self.issued(row))
    }

    /// The rows that are so.
    pub fn busy_rows(&self) -> impl Iterator<Item = u8> {
        (0..=u8::MAX).take(self.rows_used.load(SeqCst)).filter(|&row| self.is_row_busy(row))
    }

    /// Whether any is.
    pub fn is_busy(&self) -> bool {
        self.busy_rows().next().is_some()
    }

    /// The number of its latest launch.
    pub fn launched(&self) -> u64 {
        self.region.get(trail::LAUNCHED)
    }

    /// Stores a kernel's symbol, unless it is there.
    pub fn symbol(&self, symbol: &str) -> Text {
        self.store(&symbol[..symbol.floor_char_boundary(MAX_SYMBOL)], 0)
    }

    /// The same for any other text.
    pub fn text(&self, text: &str) -> Text {
        self.store(text, KEPT_FOR_SYMBOLS)
    }

    fn store(&self, text: &str, spare: u64) -> Text {
        let mut tables = self.tables.lock();
        if let Some(&known) = tables.texts.get(text) {
            return known;
        }
        let (at, length) = (trail::TEXTS + tables.text_bytes, text.len() as u64);
        if length == 0
            || length > trail::MAX_TEXT
            || at + 8 + length + spare > trail::BYTES
            || self.is_closed.load(Relaxed)
        {
            return Text::default();
        }
        self.region.set(at, length);
        self.region.set_bytes(at + 8, text.as_bytes());
        let stored = Text(tables.text_bytes as u32);
        tables.text_bytes += 8 + length.next_multiple_of(8);
        tables.texts.insert(text.into(), stored);
        stored
    }

    #[inline(always)]
    fn row_for(&self, tables: &mut Tables, stream: u64) -> Option<u8> {
        if tables.rows.get(usize::from(tables.latest_row)).is_some_and(|latest| latest.stream == stream) {
            return Some(tables.latest_row);
        }
        let row = tables.row_of.get(&stream).copied().or_else(|| self.take_idle_row(tables, stream))?;
        tables.latest_row = row;
        Some(row)
    }

    #[cold]
    fn take_idle_row(&self, tables: &mut Tables, stream: u64) -> Option<u8> {
        if tables.rows.len() < trail::MAX_STREAMS as usize {
            tables.rows.push(Row::default());
            self.rows_used.store(tables.rows.len(), SeqCst);
        }
        let is_idle = |&row: &u8| usize::from(row) < tables.rows.len() && !self.is_row_busy(row);
        let row = (0..=u8::MAX).map(|step| tables.next_row.wrapping_add(step)).find(is_idle)?;
        tables.next_row = row.wrapping_add(1);
        tables.row_of.retain(|_, other| *other != row);
        tables.row_of.insert(stream, row);
        tables.rows[usize::from(row)] = Row { stream, behind: self.issued(row) };
        Some(row)
    }

    /// A hung stream's launches stay, however many others follow.
    #[inline(always)]
    fn free_entry(&self, tables: &mut Tables) -> Option<u64> {
        for step in 0..trail::MAX_LAUNCHES {
            let index = (tables.next_entry + step) % trail::MAX_LAUNCHES;
            let is_free = read_entry(&self.region, index).is_none_or(|(_, place)| match place.marker {
                Marker::ToCome => false,
                Marker::Issued(marker) => has_passed(self.passed(place.row), marker),
                Marker::Missing => true,
            });
            if is_free {
                tables.next_entry = index + 1;
                self.region.expect(entry_at(index + 1), 1);
                return Some(index);
            }
        }
        None
    }

    #[inline(always)]
    fn write_entry(&self, index: u64, words: [u64; 8]) {
        let row = self.region.words(entry_at(index), 8);
        // The launch's number stands in the first word and the last. They differ until the entry is whole.
        row[7].store(0, Relaxed);
        for word in [1, 2, 3, 4, 5, 6, 7, 0] {
            row[word].store(words[word], Release);
        }
    }

    /// Writes an entry's row of the section `calls`, and takes room for its arguments.
    #[inline(always)]
    fn write_call(&self, tables: &mut Tables, index: u64, number: u64, site: CallSite, stack: StoredStack) -> Record {
        let Some(region) = &self.calls else { return Record::default() };
        let record = site.argument_words.map(|words| tables.next_arguments.reserve(region, words)).unwrap_or_default();
        tables.stacks[index as usize] = site.stack;
        calls::Row { stack, shared_bytes: site.shared_bytes, tick: site.tick, record }.write(region, index, number);
        record
    }

    /// How the launch in this entry was asked for, and its packed arguments.
    pub(super) fn call_of(&self, index: u64, number: u64) -> Option<(CallSite, Option<Vec<u8>>)> {
        let (region, tables) = (self.calls.as_ref()?, self.tables.lock());
        let calls::Row { shared_bytes, tick, record, .. } = calls::Row::read(region, index, number)?;
        let arguments = record.read(region, number);
        let argument_words = arguments.as_ref().map(|bytes| bytes.len() / 8);
        Some((CallSite { stack: tables.stacks[index as usize], shared_bytes, tick, argument_words }, arguments))
    }

    #[inline]
    fn count_call(&self, row: u8, change: i64) {
        self.region.update(stream_at(row) + trail::STREAM_IN_CALL, |calls| Some(calls.wrapping_add_signed(change)));
    }

    /// Lists a launch of another context's, which is a candidate for this one's fault. It has this trail's texts.
    pub(super) fn add_foreign(&self, mut launch: StoredLaunch, site: CallSite, arguments: Option<&[u8]>) {
        let stack = self.stacks.store(site.stack);
        let mut tables = self.tables.lock();
        tables.launched += 1;
        launch.number = tables.launched;
        let place = Place { row: 0, behind: 0, marker: Marker::ToCome };
        match self.free_entry(&mut tables) {
            Some(index) => {
                let record = self.write_call(&mut tables, index, launch.number, site, stack);
                if let Some((region, values)) = self.calls.as_ref().zip(arguments.and_then(packed::unpack)) {
                    record.write(region, launch.number, values.into_iter());
                }
                self.write_entry(index, pack_entry(&launch, place));
            }
            None => self.note_gap(),
        }
        self.region.set(trail::LAUNCHED, tables.launched);
    }

    /// The place of a launch whose call begins now; `None` if it is to have no marker.
    #[inline(always)]
    fn place_for(&self, tables: &mut Tables, queueing: Queueing) -> Option<Place> {
        if self.markers == Markers::Off {
            return None;
        }
        let row = self.row_for(tables, queueing.stream)?;
        let known = &mut tables.rows[usize::from(row)];
        if !queueing.may_start_early {
            known.behind = self.issued(row);
        }
        self.count_call(row, 1);
        Some(Place { row, behind: known.behind, marker: Marker::ToCome })
    }

    /// Notes a launch, and gives it its number and time. `None` once its `Logger` is ending.
    ///
    /// This comes before the driver's call, since a call that blocks may never return.
    #[inline(always)]
    pub fn begin(
        &self,
        mut launch: StoredLaunch,
        site: CallSite,
        queueing: Queueing,
        prints: Prints,
    ) -> Option<Ticket<'_>> {
        let stack = self.stacks.store(site.stack);
        let mut tables = self.tables.lock();
        if self.is_closed() {
            return None;
        }
        tables.launched += 1;
        launch.number = tables.launched;
        launch.time = tables.clock.now();
        self.region.set(trail::LAUNCHED, tables.launched);
        let marked = self.place_for(&mut tables, queueing);
        if marked.is_none() {
            self.note_gap();
        }
        let place = marked.unwrap_or(Place { row: 0, behind: 0, marker: Marker::Missing });
        let entry = self.free_entry(&mut tables);
        let mut arguments = Record::default();
        if let Some(index) = entry {
            arguments = self.write_call(&mut tables, index, launch.number, site, stack);
            self.write_entry(index, pack_entry(&launch, place));
        }
        let (number, may_print) = (launch.number, prints != Prints::Nothing);
        if may_print {
            let Place { row, marker, .. } = place;
            let kernel = if let Prints::As(text) = prints { Some(text.0) } else { None };
            self.printers.lock().add(Printer { number, row, marker, kernel, is_graph: launch.is_graph() });
        }
        Some(Ticket { writer: self, number, entry, row: marked.map(|place| place.row), may_print, arguments })
    }

    /// Something may run that is no candidate here.
    pub fn note_gap(&self) {
        self.region.set(trail::ANY_UNMARKED, 1);
    }

    /// Whether its `Logger` is ending.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    /// No launch is noted from now on.
    pub(super) fn stop_noting(&self) {
        let _tables = self.tables.lock();
        self.is_closed.store(true, Relaxed);
    }

    /// What a wait that begins now is for: the unfinished launches of one stream, or with none of all.
    pub fn awaited(&self, stream: Option<u64>) -> Vec<Point> {
        let tables = self.tables.lock();
        let last = |&row: &u8| Point { row, marker: self.issued(row) };
        let is_ahead = |point: &Point| !has_passed(self.passed(point.row), point.marker);
        match stream {
            Some(stream) => tables.row_of.get(&stream).map(last).into_iter().filter(is_ahead).collect(),
            None => tables.row_of.values().map(last).filter(is_ahead).collect(),
        }
    }
}

/// The launches that can print.
impl TrailWriter {
    /// Whether a launch that can print has yet to be forgotten.
    pub fn has_printers(&self) -> bool {
        !self.printers.lock().is_empty()
    }

    /// A number that changes whenever one is forgotten. `None` if one may have finished whose messages are not read yet.
    pub fn printers_done(&self) -> Option<u64> {
        let printers = self.printers.lock();
        (!printers.any_may_have_finished(&self.region)).then(|| self.printers_forgotten.load(Relaxed))
    }
}

impl Ticket<'_> {
    /// The launch's number.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Its entry in the table of launches, if it has got one.
    pub fn entry(&self) -> Option<u64> {
        self.entry
    }

    /// Stores the launch's arguments. They stay unknown unless they take the words that its [`CallSite`] has said.
    #[inline(always)]
    pub fn note_arguments<'v>(&self, values: impl Iterator<Item = &'v [u8]>) {
        if let Some(region) = &self.writer.calls {
            self.arguments.write(region, self.number, values);
        }
    }

    /// The call has succeeded. `watch` says whether the host will learn when the stream has come to this point.
    #[inline(always)]
    pub fn launched(self, watch: impl FnOnce(Point) -> bool) {
        let (Some(row), writer) = (self.row, self.writer) else { return };
        let _order = writer.issuing(row).order.lock();
        let next = writer.issued(row).wrapping_add(1);
        let is_watched = watch(Point { row, marker: next });
        let marker = if is_watched { Marker::Issued(next) } else { Marker::Missing };
        // With no lock, since no other launch takes an entry whose marker is still to come.
        if let Some(index) = self.entry {
            writer.region.set(entry_at(index) + Marker::AT, marker.pack());
        }
        if is_watched {
            writer.region.set(stream_at(row) + trail::STREAM_ISSUED, next.into());
            writer.issuing(row).issued.store(next, Release);
        } else {
            writer.note_gap();
        }
        self.end_call(Some(marker));
    }

    /// The call has failed, so nothing was launched.
    pub fn refused(self) {
        let (tables, region) = (self.writer.tables.lock(), &self.writer.region);
        // One with no marker may have been overwritten meanwhile.
        if let Some(index) = self.entry.filter(|&index| region.get(entry_at(index)) == self.number) {
            region.set(entry_at(index), 0);
        }
        drop(tables);
        self.end_call(None);
    }

    #[inline(always)]
    fn end_call(&self, marker: Option<Marker>) {
        if let Some(row) = self.row {
            self.writer.count_call(row, -1);
        }
        if self.may_print {
            self.writer.printers.lock().settle(self.number, marker);
        }
    }
}

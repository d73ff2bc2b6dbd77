//! Noting each launch in the trail, and how far each stream has come.
//!
//! A launch's marker goes into its stream only in front of the next launch, which waits for the same work. Any sooner,
//! it would hold up other streams that share its queue on the GPU. So the host notes the end of a stream's last launch.

pub(crate) use super::printers::Speaker;
use super::printers::{Printer, Printers};
use super::{entry, entry_at, named_at, passed, stream_at};
use crate::process::sync::Mutex;
use crate::ring::region::{Memory, Region, Word};
use foldhash::HashMap;
use gpulog_protocol::trail::{self, Entry, Marker, has_passed};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::time::UNIX_EPOCH;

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

/// A text in the trail. The default is the empty one, which also stands for any that found no room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Text(u32);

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
    /// Whether it is a graph.
    pub is_graph: bool,
    /// Whether it has an assertion that gpulog would report.
    pub can_fail: bool,
    /// Its messages.
    pub prints: Prints,
}

/// A launch call that is about to be made.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The driver's ID for its stream.
    pub stream: u64,
    /// What it runs.
    pub work: Work,
    /// Zeros for a graph, or if unknown.
    pub grid: [u32; 3],
    /// Likewise.
    pub block: [u32; 3],
    /// The line of a script that makes it.
    pub caller: Text,
}

#[derive(Debug, Default)]
struct Row {
    in_call: u64,
    /// One that it has passed. The word itself is slow to read, since the GPU keeps writing it.
    known_passed: u32,
}

/// The part of a row that needs no lock on the [`Book`].
#[derive(Debug, Default)]
struct Markings {
    /// Held while a marker is put into the stream or given to a launch, so that they keep their order.
    turn: Mutex<()>,
    /// The ID of the stream that has the row.
    stream: AtomicU64,
    /// The marker of the last launch whose call has returned.
    issued: AtomicU32,
    /// The last marker that is in the stream or has been passed, so that every later launch comes behind it.
    enqueued: AtomicU32,
}

/// A stream's row, and a marker in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    /// Below [`trail::MAX_STREAMS`].
    pub row: u8,
    /// It stands for its launch and all before that.
    pub marker: u32,
}

/// What is known of the trail without reading it.
#[derive(Debug, Default)]
struct Book {
    launched: u64,
    /// The entry that is tried next, and the same for a row.
    next_entry: u64,
    next_row: u8,
    rows: Vec<Row>,
    /// By the stream's ID.
    row_of: HashMap<u64, u8>,
    texts: HashMap<Box<str>, Text>,
    text_bytes: u64,
}

/// See the module. No lock is held during a launch call, which may wait for another thread's.
#[derive(Debug)]
pub struct TrailWriter {
    region: Region,
    /// Its address for the device.
    address: u64,
    markers: Markers,
    /// Taken before `printers`.
    book: Mutex<Book>,
    /// For each row.
    markings: Vec<Markings>,
    /// That of the latest launch, which is likely that of the next.
    latest_row: AtomicU8,
    printers: Mutex<Printers>,
    is_closed: AtomicBool,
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
    prints: bool,
}

impl TrailWriter {
    /// For a trail of zeros, which the device finds at `address`.
    pub(crate) fn new(region: Region, address: u64, markers: Markers) -> TrailWriter {
        let book = Mutex::new(Book { text_bytes: 8, ..Book::default() });
        let markings = (0..trail::MAX_STREAMS).map(|_| Markings::default()).collect();
        let (latest_row, printers, is_closed) = Default::default();
        TrailWriter { region, address, markers, book, markings, latest_row, printers, is_closed }
    }

    fn markings(&self, row: u8) -> &Markings {
        &self.markings[usize::from(row)]
    }

    fn issued(&self, row: u8) -> u32 {
        self.markings(row).issued.load(Relaxed)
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
        let mut book = self.book.lock();
        if let Some(&known) = book.texts.get(text) {
            return known;
        }
        let (at, length) = (trail::TEXTS + book.text_bytes, text.len() as u64);
        if length == 0
            || length > trail::MAX_TEXT
            || at + 8 + length + spare > trail::BYTES
            || self.is_closed.load(Relaxed)
        {
            return Text::default();
        }
        self.region.set(at, length);
        self.region.set_bytes(at + 8, text.as_bytes());
        let stored = Text(book.text_bytes as u32);
        book.text_bytes += 8 + length.next_multiple_of(8);
        book.texts.insert(text.into(), stored);
        stored
    }

    fn row_for(&self, book: &mut Book, stream: u64) -> Option<u8> {
        if let Some(&row) = book.row_of.get(&stream) {
            return Some(row);
        }
        if book.rows.len() < trail::MAX_STREAMS as usize {
            book.rows.push(Row::default());
        }
        let is_idle = |row: &u8| {
            let known = book.rows.get(usize::from(*row));
            known.is_some_and(|known| known.in_call == 0 && has_passed(self.passed(*row), self.issued(*row)))
        };
        let row = (0..=u8::MAX).map(|step| book.next_row.wrapping_add(step)).find(is_idle)?;
        book.next_row = row.wrapping_add(1);
        book.row_of.retain(|_, other| *other != row);
        book.row_of.insert(stream, row);
        self.markings(row).stream.store(stream, Relaxed);
        Some(row)
    }

    /// A hung stream's launches stay, however many others follow.
    fn free_entry(&self, book: &mut Book) -> Option<u64> {
        let Book { rows, next_entry, .. } = book;
        let is_free = |index: &u64| {
            entry(&self.region, *index).is_none_or(|old| match old.marker {
                Marker::ToCome => false,
                Marker::Issued(marker) => rows.get_mut(usize::from(old.row)).is_none_or(|row| {
                    if !has_passed(row.known_passed, marker) {
                        row.known_passed = passed(&self.region, old.row);
                    }
                    has_passed(row.known_passed, marker)
                }),
                Marker::Missing => true,
            })
        };
        let index = (0..trail::MAX_LAUNCHES).map(|step| (*next_entry + step) % trail::MAX_LAUNCHES).find(is_free)?;
        *next_entry = index + 1;
        self.region.expect(entry_at(index + 1), 1);
        Some(index)
    }

    fn write_entry(&self, index: u64, words: [u64; 8]) {
        let row = self.region.words(entry_at(index), 8);
        row[7].store(0, Relaxed);
        for word in [1, 2, 3, 4, 5, 6, 7, 0] {
            row[word].store(words[word], Release);
        }
    }

    fn count_call(&self, book: &mut Book, row: u8, change: i64) {
        let in_call = &mut book.rows[usize::from(row)].in_call;
        *in_call = in_call.wrapping_add_signed(change);
        self.region.set(stream_at(row) + trail::STREAM_IN_CALL, *in_call);
    }

    /// In front of a launch that waits for all before it in its stream. `enqueue` is to have the stream store a marker
    /// at an address, and says whether that will happen unless the context ends first.
    pub fn put_marker(&self, stream: u64, enqueue: impl FnOnce(u64, u32) -> bool) {
        let has_row = |&row: &u8| self.markings(row).stream.load(Relaxed) == stream;
        let latest = Some(self.latest_row.load(Relaxed)).filter(has_row);
        let Some(row) = latest.or_else(|| self.book.lock().row_of.get(&stream).copied()) else { return };
        let Markings { turn, enqueued, .. } = self.markings(row);
        let _turn = turn.lock();
        let marker = self.issued(row);
        // The row may have gone to another stream meanwhile.
        let is_owed = marker != enqueued.load(Relaxed) && has_row(&row) && !self.is_closed();
        if is_owed && enqueue(self.address + stream_at(row) + trail::STREAM_PASSED, marker) {
            enqueued.store(marker, Relaxed);
        }
    }

    /// Before the call, since one that blocks may never return. `None` once its `Logger` is ending.
    pub fn begin(&self, call: &Call) -> Option<Ticket<'_>> {
        let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let mut book = self.book.lock();
        (!self.is_closed.load(Relaxed)).then_some(())?;
        book.launched += 1;
        self.region.set(trail::LAUNCHED, book.launched);
        let row = (self.markers == Markers::On).then(|| self.row_for(&mut book, call.stream)).flatten();
        match row {
            Some(row) => {
                self.latest_row.store(row, Relaxed);
                self.count_call(&mut book, row, 1);
            }
            None => self.region.set(trail::ANY_UNMARKED, 1),
        }
        let entry = Entry {
            number: book.launched,
            time,
            stream: call.stream as u32,
            row: row.unwrap_or(0),
            behind: row.map_or(0, |row| self.markings(row).enqueued.load(Relaxed)),
            marker: if row.is_some() { Marker::ToCome } else { Marker::Missing },
            kernels: call.work.kernels.0,
            caller: call.caller.0,
            is_graph: call.work.is_graph,
            can_fail: call.work.can_fail,
            grid: call.grid,
            block: call.block,
        };
        let index = self.free_entry(&mut book).inspect(|&index| self.write_entry(index, entry.pack()));
        let prints = call.work.prints != Prints::Nothing;
        if prints {
            let Entry { number, row, behind, marker, is_graph, .. } = entry;
            let kernel = if let Prints::As(text) = call.work.prints { Some(text.0) } else { None };
            self.printers.lock().add(Printer { number, row, behind, marker, kernel, is_graph });
        }
        Some(Ticket { writer: self, number: entry.number, entry: index, row, prints })
    }

    /// Whether its `Logger` is ending.
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    /// No launch is noted from now on.
    pub(crate) fn close(&self) {
        let _book = self.book.lock();
        self.is_closed.store(true, Relaxed);
    }
}

/// What the host learns from the driver.
impl TrailWriter {
    /// The last marker that a row has passed.
    pub fn passed(&self, row: u8) -> u32 {
        passed(&self.region, row)
    }

    /// What a wait that begins now is for: the unfinished launches of one stream, or with none of all.
    pub fn awaited(&self, stream: Option<u64>) -> Vec<Point> {
        let book = self.book.lock();
        let last = |&row: &u8| Point { row, marker: self.issued(row) };
        let is_ahead = |point: &Point| !has_passed(self.passed(point.row), point.marker);
        match stream {
            Some(stream) => book.row_of.get(&stream).map(last).into_iter().filter(is_ahead).collect(),
            None => book.row_of.values().map(last).filter(is_ahead).collect(),
        }
    }

    /// The driver has said that a stream has come so far.
    pub fn note_passed(&self, Point { row, marker }: Point) {
        // First, so that a row that looks idle owes no marker.
        let raise = |enqueued| (!has_passed(enqueued, marker)).then_some(marker);
        let _ = self.markings(row).enqueued.fetch_update(Relaxed, Relaxed, raise);
        // In one step, since the GPU may store a later marker meanwhile.
        let raise = |word: u64| (!has_passed(word as u32, marker)).then_some(marker.into());
        self.region.update(stream_at(row) + trail::STREAM_PASSED, raise);
    }
}

/// The drain's side.
impl TrailWriter {
    /// Whether a launch that can print has yet to be forgotten.
    pub(crate) fn has_printers(&self) -> bool {
        !self.printers.lock().is_empty()
    }

    /// Those that have finished. Once the ring is found empty after this, they can be forgotten.
    pub(crate) fn finished_printers(&self) -> Vec<(u64, Marker)> {
        self.printers.lock().finished(&self.region)
    }

    pub(crate) fn forget_printers(&self, finished: &[(u64, Marker)]) {
        self.printers.lock().forget(finished);
    }

    /// For records that were just read.
    pub(crate) fn speaker(&self) -> Option<Speaker> {
        self.printers.lock().speaker(&self.region)
    }

    /// Notes that the records with this launch number are that kernel's.
    pub(crate) fn name_launch(&self, launch: u64, kernel: u32) {
        for (word, value) in [(0, 0), (8, kernel.into()), (0, launch + 1)] {
            self.region.store(named_at(launch) + word, value, Release);
        }
    }
}

impl Ticket<'_> {
    fn set_marker(&self, marker: Marker) {
        self.entry.inspect(|&index| self.writer.region.set(entry_at(index) + Marker::AT, marker.pack()));
    }

    /// The call has succeeded. `watch` says whether the host will learn when the stream has come to this point.
    pub fn launched(self, watch: impl FnOnce(Point) -> bool) {
        let (Some(row), writer) = (self.row, self.writer) else { return };
        let _turn = writer.markings(row).turn.lock();
        let next = writer.issued(row).wrapping_add(1);
        let marker = if watch(Point { row, marker: next }) { Marker::Issued(next) } else { Marker::Missing };
        let mut book = writer.book.lock();
        self.set_marker(marker);
        if marker == Marker::Missing {
            writer.region.set(trail::ANY_UNMARKED, 1);
        } else {
            writer.region.set(stream_at(row) + trail::STREAM_ISSUED, next.into());
            writer.markings(row).issued.store(next, Relaxed);
        }
        self.end_call(&mut book, Some(marker));
    }

    /// The call has failed, so nothing was launched.
    pub fn refused(self) {
        let (mut book, region) = (self.writer.book.lock(), &self.writer.region);
        // One with no marker may have been overwritten meanwhile.
        if let Some(index) = self.entry.filter(|&index| region.get(entry_at(index)) == self.number) {
            region.set(entry_at(index), 0);
        }
        self.end_call(&mut book, None);
    }

    fn end_call(&self, book: &mut Book, marker: Option<Marker>) {
        self.row.inspect(|&row| self.writer.count_call(book, row, -1));
        if self.prints {
            self.writer.printers.lock().settle(self.number, marker);
        }
    }
}

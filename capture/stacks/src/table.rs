//! The process's stacks, as the records that ring files hold. Equal pieces of stacks are stored once.

use crate::unwind::NativeStack;
use foldhash::HashMap;
use gpulog_log::ring::region::Region;
use gpulog_log::ring::trail::stacks::Stamp;
use gpulog_log::ring::trail::stacks::records::{KEPT_WORDS, MAX_RECORD_BYTES, PART_WORDS, Record, header, word_of};
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// A longer name or path of Python's is cut here.
const MAX_TEXT_BYTES: usize = 4096;
/// The first record, which stands for any stack that can't be stored.
const NO_ROOM: StackId = StackId(1);

/// The number of a stack in this process. The default stands for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StackId(pub(crate) u32);

#[derive(Clone, Copy, Debug)]
pub struct PythonFrame<'a> {
    pub function: &'a str,
    pub file: &'a str,
    pub stamp: Option<Stamp>,
    pub line: Option<u32>,
}

#[derive(Debug)]
struct Records {
    /// Laid out as in a file's section.
    words: Vec<u64>,
    /// The position of the next record, and the end of the part that it goes to.
    next: u32,
    part_end: u32,
    /// The numbers of the records that are never overwritten, by their bodies.
    kept: HashMap<Vec<u8>, u32>,
    /// The same for the part that is being written, if that is a later one.
    recent: HashMap<Vec<u8>, u32>,
}

#[derive(Debug, Default)]
pub struct Table {
    records: Mutex<Records>,
    /// Where the part that is being written starts.
    part_start: AtomicU32,
}

static TABLE: PerProcess<Table> = PerProcess::new();

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

impl Default for Records {
    fn default() -> Records {
        let (kept, recent) = (HashMap::default(), HashMap::default());
        let mut records = Records { words: Vec::new(), next: NO_ROOM.0, part_end: KEPT_WORDS, kept, recent };
        records.put(Record::Stack { native: 0, python: 0, missing: "gpulog had no room for the stack" });
        records
    }
}

impl Records {
    /// Gives a record's number. `None` if it is new, and does not fit in this part.
    fn put(&mut self, record: Record<'_>) -> Option<u32> {
        let body = record.to_bytes();
        if let Some(&known) = self.kept.get(&body).or_else(|| self.recent.get(&body)) {
            return Some(known);
        }
        let (number, length) = (self.next, 1 + body.len().div_ceil(8));
        if body.len() > MAX_RECORD_BYTES || length > (self.part_end - number) as usize {
            return None;
        }
        let at = word_of(number) as usize;
        self.words.resize(self.words.len().max(at + length), 0);
        self.words[at] = header(number, &body);
        for (word, bytes) in self.words[at + 1..].iter_mut().zip(body.chunks(8)) {
            *word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        }
        self.next += length as u32;
        if number < KEPT_WORDS { &mut self.kept } else { &mut self.recent }.insert(body, number);
        Some(number)
    }

    fn put_stack(&mut self, native: &NativeStack, python: &[PythonFrame<'_>], missing: &str) -> Option<StackId> {
        let native = native.frames.iter().rev().try_fold(0, |caller, frame| {
            let (path, build_id, stamp) = (&frame.library.path, &frame.library.build_id, frame.library.stamp);
            let library = self.put(Record::Library { path, build_id, stamp })?;
            self.put(Record::Native { caller, library, address: frame.address })
        })?;
        let python = python.iter().rev().try_fold(0, |caller, frame| {
            let script = self.put(Record::Script { path: cut(frame.file), stamp: frame.stamp })?;
            let function = self.put(Record::Function { script, name: cut(frame.function) })?;
            self.put(Record::Python { caller, function, line: frame.line.unwrap_or(0) })
        })?;
        self.put(Record::Stack { native, python, missing: cut(missing) }).map(StackId)
    }

    /// `None` once the numbers are used up, after 32 GiB of records.
    fn start_part(&mut self) -> Option<u32> {
        (self.next, self.part_end) = (self.part_end, self.part_end.checked_add(PART_WORDS)?);
        self.recent.clear();
        Some(self.next)
    }
}

impl Table {
    /// A forked child has its own.
    #[inline]
    pub fn of_process() -> &'static Table {
        TABLE.get_quickly()
    }

    /// Stores a stack, unless it is there. The frames are innermost first.
    pub fn intern(&self, native: &NativeStack, python: &[PythonFrame<'_>], missing: &str) -> StackId {
        let mut records = self.records.lock();
        let stored = records.put_stack(native, python, missing).or_else(|| {
            self.part_start.store(records.start_part()?, Relaxed);
            records.put_stack(native, python, missing)
        });
        stored.unwrap_or(NO_ROOM)
    }

    /// Whether a stack will outlast a whole part of later records. If not, it has to be stored again for a new call.
    #[inline]
    pub fn will_last(&self, StackId(number): StackId) -> bool {
        number < KEPT_WORDS || number >= self.part_start.load(Relaxed)
    }

    /// Brings a file's section up to date, which has the records before `from`. Returns where its records end now.
    pub fn copy_to(&self, section: &Region, from: u32) -> u32 {
        let records = self.records.lock();
        let oldest_recent = records.next.saturating_sub(2 * PART_WORDS).max(KEPT_WORDS);
        for position in (from..records.next.min(KEPT_WORDS)).chain(from.max(oldest_recent)..records.next) {
            let word = word_of(position);
            section.set(u64::from(word) * 8, records.words.get(word as usize).copied().unwrap_or(0));
        }
        records.next
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use gpulog_log::model::stack::{Stack, StoredStack};
    use gpulog_log::ring::directory::Section;
    use gpulog_log::ring::trail::sections::TrailSections;
    use gpulog_log::ring::trail::stacks::StackReader;

    /// Forty frames, of which the innermost `own` are this stack's alone.
    fn intern(table: &Table, number: u32, own: usize, function: &str) -> StackId {
        let line = |depth| Some(if depth < own { number + 2 } else { 1 });
        let frames =
            Vec::from_iter((0..40).map(|depth| PythonFrame { function, file: "a.py", stamp: None, line: line(depth) }));
        table.intern(&NativeStack::default(), &frames, "")
    }

    fn section() -> Region {
        Region::anonymous(Section::STACKS.bytes).unwrap()
    }

    fn read(section: &Region, stack: StackId) -> Stack {
        let sections = TrailSections::collect(|_| Some(section.clone())).unwrap();
        StackReader::new(&sections).read(StoredStack(stack.0)).unwrap()
    }

    /// `None` if it is reported as lost. It is never another stack.
    fn number_in(stack: &Stack) -> Option<u32> {
        assert_eq!(stack.frames.len(), if stack.missing.is_some() { 0 } else { 40 });
        Some(stack.frames.first()?.line? - 2)
    }

    #[test]
    fn stacks_share_their_outer_frames() {
        let table = Table::default();
        let stacks = Vec::from_iter((0..1_000).map(|number| intern(&table, number, 2, "forward")));
        assert_eq!(intern(&table, 7, 2, "forward"), stacks[7]);
        assert!(table.records.lock().next * 8 < 1_000 * 64);
    }

    #[test]
    fn a_long_run_keeps_its_first_stacks_and_its_latest() {
        let (table, steady, late) = (Table::default(), section(), section());
        let (mut stacks, mut copied) = (Vec::new(), 0);
        // Long names fill the table several times over.
        let name = |number: u32| format!("{number:x<2000}");
        for number in 0..2_000 {
            stacks.push(intern(&table, number, 1, &name(number)));
            assert!(table.will_last(stacks[number as usize]));
            copied = table.copy_to(&steady, copied);
        }
        assert!(copied > 2 * KEPT_WORDS + 2 * PART_WORDS);
        assert!(table.records.lock().words.len() as u64 * 8 <= Section::STACKS.bytes);
        table.copy_to(&late, 0);
        for section in [&steady, &late] {
            for number in (0..2_000).step_by(10) {
                let found = number_in(&read(section, stacks[number as usize]));
                assert!(found.is_none_or(|found| found == number));
                assert!(found.is_some() || (300..1_850).contains(&number), "{number}");
            }
            assert!(read(section, stacks[1_000]).missing.unwrap().contains("no longer"));
        }
        assert!(table.will_last(stacks[0]) && !table.will_last(stacks[1_000]));
        let again = intern(&table, 1_000, 1, &name(1_000));
        table.copy_to(&steady, copied);
        assert_eq!(number_in(&read(&steady, again)), Some(1_000));
    }

    #[test]
    fn a_stack_with_no_room_says_so() {
        let (table, section) = (Table::default(), section());
        let mut records = table.records.lock();
        records.part_end = u32::MAX - PART_WORDS + 1;
        records.next = records.part_end;
        drop(records);
        let stack = intern(&table, 1, 1, "f");
        table.copy_to(&section, 0);
        assert_eq!(read(&section, stack).missing.unwrap(), "gpulog had no room for the stack");
    }

    #[test]
    fn damage_never_gives_another_stack() {
        let (table, section, mut random) = (Table::default(), section(), fastrand::Rng::with_seed(1));
        let stacks = Vec::from_iter((0..8).map(|number| intern(&table, number, 30, "forward")));
        let end = u64::from(table.copy_to(&section, 0));
        let whole = Vec::from_iter(stacks.iter().map(|&stack| read(&section, stack)));
        let mut lost = 0;
        for _ in 0..200 {
            let at = random.u64(..end) * 8;
            let word = section.get(at);
            section.set(at, word ^ random.u64(1..=255) << (8 * random.u64(..8)));
            for (&stack, whole) in stacks.iter().zip(&whole) {
                let found = read(&section, stack);
                assert!(found == *whole || number_in(&found).is_none());
                lost += usize::from(found != *whole);
            }
            section.set(at, word);
            // Nor does a number that is no stack's.
            let other = StackId(random.u32(1..));
            assert!(read(&section, other).frames.is_empty());
        }
        assert!(lost > 100, "{lost}");
    }

    #[test]
    fn frames_that_call_each_other_in_a_circle_are_damage() {
        let (table, section) = (Table::default(), section());
        let mut records = table.records.lock();
        let own_number = records.next;
        let python = records.put(Record::Python { caller: own_number, function: 0, line: 1 }).unwrap();
        let stack = records.put(Record::Stack { native: 0, python, missing: "" }).unwrap();
        drop(records);
        table.copy_to(&section, 0);
        assert_eq!(read(&section, StackId(stack)).missing.unwrap(), "the stack is damaged in the file");
    }
}

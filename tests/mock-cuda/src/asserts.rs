//! The kernels that call the vendor's `assert`, once their module's catalogue has a mailbox. Each block that fails does
//! what `capture/writer/hold.hpp` has a warp do: it asks the host, counts itself in an error slot, and asks again.

use crate::boundary::words;
use crate::state::{ASSERT, Code};
use gpulog_device::cpu::Launch;
use gpulog_protocol::descriptor::Descriptor;
use gpulog_protocol::record::Warp;
use gpulog_protocol::site::{self, Kind, Level, Syntax};
use gpulog_protocol::{capture, control as ctl, file, slot};
use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, UNIX_EPOCH};

/// Held by the block that speaks to the host, and by one that takes a slot.
static TURN: Mutex<()> = Mutex::new(());

/// A kernel whose threads fail if their index is not below its argument.
pub struct Check {
    condition: String,
    /// What each thread prints first.
    prints: fn(u32),
    /// Whether its other threads wait for the failed ones for ever.
    needs_all_threads: bool,
}

fn load(address: u64) -> u64 {
    words(address, 8)[0].load(SeqCst)
}

fn store(address: u64, word: u64) {
    words(address, 8)[0].store(word, SeqCst);
}

fn store_bytes(address: u64, bytes: &[u8]) {
    for (at, part) in (address..).step_by(8).zip(bytes.chunks(8)) {
        store(at, part.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

/// Returns whether the threads may go on.
fn await_host(catalogue: u64) -> bool {
    let (_turn, began, mailbox) = (TURN.lock().unwrap(), Instant::now(), load(catalogue + capture::MAILBOX));
    let ticket = load(catalogue + capture::TICKETS) + 1;
    store(catalogue + capture::TICKETS, ticket);
    store(mailbox + capture::MAIL_ASKED_AT, now());
    store(mailbox + capture::MAIL_ASKED, ticket);
    while load(mailbox + capture::MAIL_ANSWERED) < ticket {
        assert!(began.elapsed() < Duration::from_nanos(capture::LONGEST_HOLD), "the host does not answer");
        let bytes = load(mailbox + capture::MAIL_COPY_BYTES) as usize;
        if bytes != 0 {
            let [from, to] = [capture::MAIL_COPY_FROM, capture::MAIL_COPY_TO].map(|at| load(mailbox + at) as *mut u8);
            // SAFETY: as on a GPU, the host answers for both ranges.
            unsafe { to.copy_from(from, bytes) };
            store(mailbox + capture::MAIL_COPY_BYTES, 0);
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    load(mailbox + capture::MAIL_ANSWERED) != capture::ANSWER_TRAP
}

impl Check {
    /// `None` if the kernel has no such assertion, or its threads are not held.
    pub fn find(name: &CStr, argument: u32, catalogue: u64) -> Option<Check> {
        let plain = Check { condition: "index < length".to_owned(), prints: |_| {}, needs_all_threads: false };
        let check = match name.to_bytes() {
            b"check_index" | b"check_all" | b"check_then_sync" => plain,
            b"check_then_spin" | b"check_then_count" => Check { needs_all_threads: true, ..plain },
            b"check_in_words" => Check { condition: format!("below {argument:02}"), ..plain },
            b"check_values" => Check { condition: "0".to_owned(), prints: crate::causes::print_values, ..plain },
            _ => return None,
        };
        (catalogue != 0 && load(catalogue + capture::MAILBOX) != 0).then_some(check)
    }

    pub fn run(&self, launch: Launch, length: u32, catalogue: u64) -> Result<(), Code> {
        // SAFETY: a `Logger` has set the module's link.
        unsafe { launch.run(&|| (self.prints)(length)) }.unwrap();
        let (threads, mut has_failed) = (launch.block[0], false);
        for block in 0..launch.grid[0] {
            let first = length.saturating_sub(block * threads);
            if first >= threads {
                continue;
            }
            let is_held = await_host(catalogue);
            self.count(&launch, block, first, catalogue);
            if !(is_held && await_host(catalogue)) {
                return Err(ASSERT);
            }
            has_failed = true;
        }
        if has_failed && self.needs_all_threads { crate::state::await_fault() } else { Ok(()) }
    }

    /// Counts a block's threads from `first` on.
    fn count(&self, launch: &Launch, block: u32, first: u32, catalogue: u64) {
        let (_turn, control) = (TURN.lock().unwrap(), launch.control);
        let index = |sequence: u64| sequence % u64::from(slot::MAX_SLOTS);
        let tally = |sequence| control + ctl::TALLIES + index(sequence) * ctl::TALLY_BYTES;
        let (freed, taken) = (load(load(control + ctl::FILE) + file::SLOTS_FREED), load(control + ctl::SLOTS_TAKEN));
        let sequence = (freed..taken).find(|&one| load(tally(one) + ctl::TALLY_LAUNCH) == launch.number);
        let (is_new, sequence) = (sequence.is_none(), sequence.unwrap_or(taken));
        let (tally, at) = (tally(sequence), load(control + ctl::SLOTS) + index(sequence) * slot::SLOT_BYTES);
        let count = u64::from(launch.block[0] - first) + if is_new { 0 } else { load(tally + ctl::TALLY_COUNT) };
        store(tally + ctl::TALLY_COUNT, count);
        if !is_new {
            // On a GPU the slot's count may lag too.
            return;
        }
        store(control + ctl::SLOTS_TAKEN, taken + 1);
        store(tally + ctl::TALLY_LAUNCH, launch.number);
        let warp = Warp { block: [block, 0, 0], block_dim: [launch.block[0], 1], index: first / 32 }.pack();
        store_bytes(at + slot::THREAD, [warp[0], warp[1], warp[2], first % 32].map(u32::to_le_bytes).as_flattened());
        let group = [warp[0], warp[1], warp[2], 1 << (first % 32)];
        store_bytes(at + slot::GROUPS, group.map(u32::to_le_bytes).as_flattened());
        self.describe(at, load(catalogue + capture::ASSERTIONS_EXIT - 4) >> 32 != 0);
        for (offset, word) in [(slot::LAUNCH, launch.number), (slot::TIME, now()), (slot::COUNT, count)] {
            store(at + offset, word);
        }
        store(at + slot::WHOLE, sequence + 1);
        store(tally + ctl::TALLY_WHOLE, sequence + 1);
    }

    /// Stores a slot's entry. Threads that may exit give their text behind it, and the entry has an earlier one's.
    fn describe(&self, at: u64, may_exit: bool) {
        let descriptor = Descriptor {
            kind: Kind::Assertion,
            level: Level::Error,
            syntax: Syntax::Vendor,
            line: 7,
            file: "asserts.cu",
            module: "check",
            condition: if may_exit { "an earlier text" } else { &self.condition },
            ..Descriptor::new("", &[])
        };
        let descriptor = descriptor.to_bytes();
        let mut entry = site::id(&descriptor).to_le_bytes().to_vec();
        entry.resize(site::ENTRY_LENGTH as usize, 0);
        entry.extend((descriptor.len() as u32).to_le_bytes());
        entry.resize(site::ENTRY_DESCRIPTOR as usize, 0);
        entry.extend(descriptor);
        entry.resize(entry.len().next_multiple_of(4), 0);
        let text = [&(self.condition.len() as u32).to_le_bytes(), self.condition.as_bytes()].concat();
        let text = if may_exit { &text[..] } else { &[] };
        store(at + slot::WORDS, text.len().div_ceil(4) as u64);
        store_bytes(at + slot::ENTRY, &[&entry, text].concat());
    }
}

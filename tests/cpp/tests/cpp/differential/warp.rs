//! Runs one call of either writer on the warp of `writer.cpp`.

use std::cell::Cell;
use std::ffi::c_void;
use std::path::Path;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use gpulog_device::encode::{Encode, Site, Words};
use gpulog_device::writer::{self, Platform, failure};
use gpulog_protocol::record::Warp;
use libloading::Library;

use super::calls::{Action, Call};

/// All that a writer can ask its machine, beside memory.
#[repr(C)]
pub struct Surroundings {
    control: u64,
    launch: u64,
    now: Cell<u64>,
    /// The time at which the reader stores `limit_after_waking` in the file, and ends its heartbeat.
    reader_wakes_at: u64,
    limit_after_waking: u64,
    time_away: u64,
    block: [u32; 3],
    block_dim: [u32; 2],
    warp_index: u32,
    active: u32,
    /// The lane that is running.
    lane: Cell<u32>,
}

/// The functions of `writer.cpp`, which describes them.
pub struct Harness {
    run: unsafe extern "C" fn(&Surroundings, extern "C" fn(*const c_void), *const c_void) -> bool,
    exchange: unsafe extern "C" fn(u32, u64) -> *const [u64; 32],
    pause: unsafe extern "C" fn(u32),
    print: unsafe extern "C" fn(*const u32, *const u32, u32),
    print_captured: unsafe extern "C" fn(*const u32, *const u32),
    fail: unsafe extern "C" fn(*const u32, *const u32, u32) -> bool,
    mark: unsafe extern "C" fn(*const u32),
    _library: Library,
}

#[derive(Clone, Copy, Debug)]
pub enum Language {
    Rust,
    Cpp,
}

/// What a call gives beside the bytes that it writes.
#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub trapped_lanes: u32,
    pub ended_at: u64,
}

impl Harness {
    /// # Safety
    /// The file must be `writer.cpp`, built as a shared library.
    pub unsafe fn load(path: &Path) -> Result<Harness> {
        // SAFETY: that library has no constructors with effects, and defines these functions with these types.
        unsafe {
            let library = Library::new(path)?;
            Ok(Harness {
                run: *library.get("warp_run")?,
                exchange: *library.get("warp_exchange")?,
                pause: *library.get("warp_pause")?,
                print: *library.get("writer_print")?,
                print_captured: *library.get("writer_print_captured")?,
                fail: *library.get("writer_fail")?,
                mark: *library.get("writer_mark")?,
                _library: library,
            })
        }
    }

    /// # Safety
    /// `control` must be the address of a control block whose addresses are valid, and that no other thread uses.
    pub unsafe fn make_call(&self, language: Language, control: u64, call: &Call) -> Result<Outcome> {
        let around = Surroundings {
            control,
            launch: call.launch,
            now: Cell::new(call.time),
            reader_wakes_at: call.reader_wakes_at,
            limit_after_waking: call.limit_after_waking,
            time_away: call.time_away,
            block: call.warp.block,
            block_dim: call.warp.block_dim,
            warp_index: call.warp.index,
            active: call.active,
            lane: Cell::new(0),
        };
        let (lane, trapped_lanes) = (Lane { harness: self, around: &around }, Cell::new(0));
        let body: &dyn Fn() = &|| {
            let (site, words) = &call.messages[lane.lane() as usize];
            let has_trapped = match language {
                Language::Rust => lane.call_rust(call.action, *site, words),
                Language::Cpp => lane.call_cpp(call.action, *site, words),
            };
            trapped_lanes.set(trapped_lanes.get() | u32::from(has_trapped) << lane.lane());
        };
        extern "C" fn enter(body: *const c_void) {
            // SAFETY: it is the address of `body`, which outlives the run.
            unsafe { (*body.cast::<&dyn Fn()>())() }
        }
        // SAFETY: `enter` takes this pointer, and the caller vouches for the memory that the writers reach.
        let has_ended = unsafe { (self.run)(&around, enter, (&raw const body).cast()) };
        ensure!(has_ended, "the lanes of the {language:?} writer wait for each other for ever");
        Ok(Outcome { trapped_lanes: trapped_lanes.get(), ended_at: around.now.get() })
    }
}

struct Raw<'a>(&'a [u32]);

impl Encode for Raw<'_> {
    fn words(&self) -> u32 {
        self.0.len() as u32
    }

    fn encode<W: Words>(&self, out: &mut W) {
        self.0.iter().for_each(|&word| out.put(word));
    }
}

/// The lane that is running. One exists only within [`Harness::make_call`].
#[derive(Clone, Copy)]
struct Lane<'a> {
    harness: &'a Harness,
    around: &'a Surroundings,
}

impl Lane<'_> {
    /// Returns whether this lane is to trap.
    fn call_rust(self, action: Action, site: Site, words: &[u32]) -> bool {
        match action {
            Action::Print | Action::PrintCaptured => writer::write(self, site, &Raw(words)),
            Action::Mark => writer::mark(self, self.control(), Some(site)),
            Action::Fail => return failure::finish(self, failure::report(self, site, 0, &Raw(words))),
        }
        false
    }

    /// Returns whether this lane has trapped.
    fn call_cpp(self, action: Action, site: Site, words: &[u32]) -> bool {
        let (harness, entry, count) = (self.harness, site.entry.as_ptr(), words.len() as u32);
        // SAFETY: a lane is running, the entry is whole, and a captured call has three words.
        unsafe {
            match action {
                Action::Print => (harness.print)(entry, words.as_ptr(), count),
                Action::PrintCaptured => (harness.print_captured)(entry, words.as_ptr()),
                Action::Mark => (harness.mark)(entry),
                Action::Fail => return (harness.fail)(entry, words.as_ptr(), count),
            }
        }
        false
    }

    fn exchange(self, lanes: u32, offer: u64) -> [u64; 32] {
        // SAFETY: a lane is running, and the values stay until its next exchange.
        unsafe { *(self.harness.exchange)(lanes, offer) }
    }

    fn lanes_that_offer(self, lanes: u32, offer: u64, wanted: u64) -> u32 {
        let offers = self.exchange(lanes, offer);
        (0..32).filter(|&lane| offers[lane] == wanted).map(|lane| 1 << lane).sum::<u32>() & lanes
    }

    fn at<T>(&self, address: u64) -> &Cell<T> {
        // SAFETY: the writer takes its addresses from the control block, for which `make_call`'s caller vouches.
        unsafe { &*with_exposed_provenance_mut(address as usize) }
    }
}

/// As on a GPU.
impl Platform for Lane<'_> {
    const TRAP_CUTS_SHORT: bool = true;
    const HAS_DEAR_STORES: bool = true;

    fn control(self) -> u64 {
        self.around.control
    }
    fn setting(self, address: u64) -> u32 {
        self.at(address).get()
    }
    fn wide_setting(self, address: u64) -> u64 {
        self.at(address).get()
    }
    fn cached_pair(self, address: u64) -> (u64, u64) {
        (self.at(address).get(), self.at(address + 8).get())
    }
    fn load(self, address: u64, _: Ordering) -> u64 {
        self.at(address).get()
    }
    fn store(self, address: u64, value: u64, _: Ordering) {
        self.at(address).set(value);
    }
    fn store_word(self, address: u64, value: u32) {
        self.at(address).set(value);
    }
    fn store_cell(self, address: u64, cell: [u32; 4], _: Ordering) {
        self.at(address).set(cell);
    }
    fn add(self, address: u64, value: u64, order: Ordering) -> u64 {
        self.at(address).replace(self.load(address, order).wrapping_add(value))
    }
    fn raise(self, address: u64, value: u64, order: Ordering) {
        self.at(address).set(self.load(address, order).max(value));
    }
    fn swap_if(self, address: u64, expected: u64, value: u64) -> u64 {
        let word = self.at(address);
        word.replace(if word.get() == expected { value } else { word.get() })
    }
    fn fence(self) {}
    fn now(self) -> u64 {
        self.around.now.get()
    }
    fn pause(self, nanoseconds: u32) {
        // SAFETY: a lane is running.
        unsafe { (self.harness.pause)(nanoseconds) }
    }
    fn launch(self) -> u64 {
        self.around.launch
    }
    fn block(self) -> u64 {
        unreachable!("a site tests its block before it calls the writer")
    }
    fn warp(self) -> Warp {
        Warp { block: self.around.block, block_dim: self.around.block_dim, index: self.around.warp_index }
    }
    fn lane(self) -> u32 {
        self.around.lane.get()
    }
    fn active(self) -> u32 {
        self.around.active
    }
    fn shuffle(self, lanes: u32, value: u32, from: u32) -> u32 {
        self.exchange(lanes, value.into())[from as usize] as u32
    }
    fn ballot(self, lanes: u32, vote: bool) -> u32 {
        self.lanes_that_offer(lanes, vote.into(), 1)
    }
    fn peers(self, lanes: u32, key: u64) -> u32 {
        self.lanes_that_offer(lanes, key, key)
    }
}

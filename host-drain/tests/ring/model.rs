//! The real writer and reader under loom, in every interleaving with two preemptions.
//!
//! Records fill a ring of eight, or all but one place. Two writers then want a place each, while the reader reads the
//! oldest records, frees them, and reads what has come. The half of a cell that has no tag is an `UnsafeCell`, so loom
//! fails wherever the orderings leave a store and a load of it unordered.

use crate::rig::{Raw, site_at};
use gpulog_device::encode::Site;
use gpulog_device::writer::{self, Platform};
use gpulog_log::ring::reader::{Found, Reader};
use gpulog_log::ring::region::{Memory, Word};
use gpulog_protocol::file::{self, Geometry};
use gpulog_protocol::record::Warp;
use gpulog_protocol::site::Level;
use gpulog_protocol::{control as ctl, grant};
use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, Relaxed};

const GEOMETRY: Geometry = Geometry { site_bytes: 1_024, marks: 1, slots: 1, ring_cells: 32 };
/// The file is at address zero, so that its offsets are addresses.
const CONTROL: u64 = 1 << 32;

/// The access whose ordering is replaced by `Relaxed`.
#[derive(Clone, Copy, PartialEq)]
enum Weakened {
    Nothing,
    Loads(u64),
    Stores(u64),
    TagLoads,
    TagStores,
}

#[derive(Clone, Copy)]
struct Scene {
    /// Without, every try to start a grant fails, as it does while another writer holds an admission.
    has_grants: bool,
    /// The records that are there at first, and how many of them the reader frees.
    filled: u32,
    freed: u32,
    /// Where both writers wait, the orders would be too many. So each gets two rounds at most, and the words that hold
    /// times are left out of the model, which takes their ordering away from the rest too.
    both_wait: bool,
}

/// One writer needs the space that is freed.
const ADMITTING: Scene = Scene { has_grants: false, filled: 7, freed: 1, both_wait: false };
/// That one also ends the grant.
const LAST_OF_A_GRANT: Scene = Scene { has_grants: true, ..ADMITTING };
/// One writer ends the grant while the other is past its end, and either may start the next.
const BETWEEN_GRANTS: Scene = Scene { has_grants: true, filled: 8, freed: 2, both_wait: true };

enum Modelled {
    Atomic { word: AtomicU64, relaxed_loads: bool, relaxed_stores: bool },
    Untagged(UnsafeCell<u64>),
}

impl Modelled {
    fn update(&self, order: Ordering, update: impl FnOnce(&AtomicU64, Ordering) -> u64) -> u64 {
        let Modelled::Atomic { word, relaxed_stores, .. } = self else { panic!("not an atomic") };
        update(word, if *relaxed_stores { Relaxed } else { order })
    }
}

impl Word for Modelled {
    fn load(&self, order: Ordering) -> u64 {
        match self {
            Modelled::Atomic { word, relaxed_loads, .. } => word.load(if *relaxed_loads { Relaxed } else { order }),
            // SAFETY: loom runs one thread at a time, and reports a race instead of having one.
            Modelled::Untagged(cell) => cell.with(|value| unsafe { *value }),
        }
    }

    fn store(&self, value: u64, order: Ordering) {
        match self {
            Modelled::Atomic { word, relaxed_stores, .. } => {
                word.store(value, if *relaxed_stores { Relaxed } else { order })
            }
            // SAFETY: loom runs one thread at a time, so nothing else uses the value now.
            Modelled::Untagged(cell) => cell.with_mut(|place| unsafe { *place = value }),
        }
    }
}

struct Machine {
    ring: Vec<Modelled>,
    counters: BTreeMap<u64, Modelled>,
    /// Settings, and the site, which is announced before the threads start.
    plain: RefCell<BTreeMap<u64, u64>>,
    clock: Cell<u64>,
    /// The nanoseconds that a waiter's pause takes.
    pause: u64,
    has_grants: bool,
}

impl Machine {
    fn new(scene: Scene, weakened: Weakened) -> Machine {
        let atomic = |value, loads, stores| Modelled::Atomic {
            word: AtomicU64::new(value),
            relaxed_loads: weakened == loads,
            relaxed_stores: weakened == stores,
        };
        let cell = |_| [Modelled::Untagged(UnsafeCell::new(0)), atomic(0, Weakened::TagLoads, Weakened::TagStores)];
        let admitted = if scene.has_grants { grant::of(0, 32) } else { 0 };
        let times = [ctl::READ_AT, ctl::READ_BEGUN, ctl::MOVED_AT].into_iter().filter(|_| !scene.both_wait);
        let zeroed = times.chain([ctl::HEAD, ctl::STALLED_AT, ctl::LOST]);
        let counters = zeroed.map(|offset| (CONTROL + offset, 0)).chain([
            (CONTROL + ctl::ADMITTED, admitted),
            (CONTROL + ctl::LIMIT, 32),
            (file::LIMIT, 32),
        ]);
        let settings = [
            (ctl::RING, GEOMETRY.ring_at()),
            (ctl::RING_MASK, 5 << 32 | 31),
            (ctl::MAX_RECORD, u64::from(ctl::WHEN_FULL_DROP) << 32 | 4),
            (ctl::MAX_USUAL, 4),
            (ctl::SITES, GEOMETRY.sites_at()),
            (ctl::SITE_BYTES, GEOMETRY.site_bytes),
            (ctl::FILTER_THREAD_START, 1_024 << 32),
            (ctl::FILTER_CAP, u64::MAX),
        ];
        Machine {
            ring: (0..GEOMETRY.ring_cells).flat_map(cell).collect(),
            counters: counters
                .map(|(at, value)| (at, atomic(value, Weakened::Loads(at), Weakened::Stores(at))))
                .collect(),
            plain: RefCell::new(settings.map(|(offset, value)| (CONTROL + offset, value)).into()),
            clock: Cell::new(0),
            pause: if scene.both_wait { ctl::MAX_WAIT } else { 0 },
            has_grants: scene.has_grants,
        }
    }

    fn plain(&self, address: u64, change: impl FnOnce(u64) -> u64) -> u64 {
        let mut plain = self.plain.borrow_mut();
        let word = plain.entry(address).or_default();
        std::mem::replace(word, change(*word))
    }
}

impl Memory for &Machine {
    fn words(&self, offset: u64, count: u64) -> &[impl Word] {
        match offset.checked_sub(GEOMETRY.ring_at()) {
            Some(offset) => &self.ring[offset as usize / 8..][..count as usize],
            None => std::slice::from_ref(&self.counters[&offset]),
        }
    }
}

impl Platform for &Machine {
    fn control(self) -> u64 {
        CONTROL
    }
    fn setting(self, address: u64) -> u32 {
        (self.wide_setting(address & !7) >> (address % 8 * 8)) as u32
    }
    fn wide_setting(self, address: u64) -> u64 {
        self.plain(address, |word| word)
    }
    fn cached_pair(self, address: u64) -> (u64, u64) {
        (self.wide_setting(address), self.wide_setting(address + 8))
    }
    fn load(self, address: u64, order: Ordering) -> u64 {
        self.counters.get(&address).map_or_else(|| self.wide_setting(address), |word| word.load(order))
    }
    fn store(self, address: u64, value: u64, order: Ordering) {
        self.counters.get(&address).map_or_else(|| _ = self.plain(address, |_| value), |word| word.store(value, order));
    }
    fn store_word(self, _: u64, _: u32) {}
    fn store_cell(self, address: u64, [a, b, c, d]: [u32; 4], order: Ordering) {
        Memory::store(&self, address, u64::from(b) << 32 | u64::from(a), Relaxed);
        Memory::store(&self, address + 8, u64::from(d) << 32 | u64::from(c), order);
    }
    fn add(self, address: u64, value: u64, order: Ordering) -> u64 {
        match self.counters.get(&address) {
            Some(word) => word.update(order, |word, order| word.fetch_add(value, order)),
            None => self.plain(address, |old| old + value),
        }
    }
    fn raise(self, address: u64, value: u64, order: Ordering) {
        self.counters[&address].update(order, |word, order| word.fetch_max(value, order));
    }
    fn swap_if(self, address: u64, expected: u64, value: u64) -> u64 {
        if address == CONTROL + ctl::ADMITTED && !self.has_grants {
            return !expected;
        }
        let swap =
            |word: &AtomicU64, order| word.compare_exchange(expected, value, order, Relaxed).unwrap_or_else(|old| old);
        match self.counters.get(&address) {
            Some(word) => word.update(Ordering::Release, swap),
            None => self.plain(address, |old| if old == expected { value } else { old }),
        }
    }
    fn fence(self) {}
    /// Quick enough for every bounded wait to end within a few rounds.
    fn now(self) -> u64 {
        self.clock.replace(self.clock.get() + ctl::STALL / 16)
    }
    /// A yield would keep loom from trying the orders in which this thread goes on.
    fn pause(self, _: u32) {
        self.clock.set(self.clock.get() + self.pause);
    }
    fn launch(self) -> u64 {
        1
    }
    fn block(self) -> u64 {
        0
    }
    fn warp(self) -> Warp {
        Warp { block_dim: [1, 1], ..Warp::default() }
    }
    fn lane(self) -> u32 {
        0
    }
    fn active(self) -> u32 {
        1
    }
    fn shuffle(self, _: u32, value: u32, _: u32) -> u32 {
        value
    }
    fn ballot(self, _: u32, vote: bool) -> u32 {
        vote.into()
    }
    fn peers(self, _: u32, _: u64) -> u32 {
        1
    }
}

fn send(machine: &Machine, site: Site, number: u32) {
    writer::write(machine, site, &Raw(&[number, !number, number]));
}

/// The number of the record at `position`, if it is whole.
fn receive(machine: &Machine, position: u64) -> Option<u32> {
    let mut words = Vec::new();
    let Found::Record(_) = Reader::new(machine, GEOMETRY).read(position, &mut words) else { return None };
    let number = words[0][0];
    assert_eq!(words, [[number, !number, number]]);
    Some(number)
}

/// Returns in how many executions no message was lost, one, and both.
fn explore(scene: Scene, weakened: Weakened) -> [usize; 3] {
    let site = site_at(1, Level::Info);
    let outcomes = std::sync::Arc::new(std::sync::Mutex::new([0; 3]));
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(2), 10_000);
    let counted = std::sync::Arc::clone(&outcomes);
    model.check(move || {
        let (machine, Scene { filled, freed, .. }) = (Rc::new(Machine::new(scene, weakened)), scene);
        let record = |index: u32| receive(&machine, u64::from(index) * 4);
        (0..filled).for_each(|number| send(&machine, site, number));
        let writers = [filled, filled + 1].map(|number| {
            let machine = Rc::clone(&machine);
            loom::thread::spawn(move || send(&machine, site, number))
        });
        (0..freed).for_each(|index| assert_eq!(record(index), Some(index)));
        Reader::new(&*machine, GEOMETRY).free(u64::from(freed) * 4);
        let early = record(filled);
        writers.into_iter().for_each(|writer| writer.join().unwrap());

        (freed..filled).for_each(|index| assert_eq!(record(index), Some(index)));
        let arrived = [record(filled), record(filled + 1)].map(|number| number.map(|number| number - filled));
        let lost = Platform::load(&*machine, CONTROL + ctl::LOST, Relaxed);
        assert!(matches!(
            (arrived, lost),
            ([Some(0), Some(1)] | [Some(1), Some(0)], 0) | ([Some(0 | 1), None], 1) | ([None, None], 2)
        ));
        assert!(early.is_none() || early == record(filled));
        counted.lock().unwrap()[lost as usize] += 1;
    });
    *outcomes.lock().unwrap()
}

#[test]
fn every_message_is_whole_or_counted() {
    for scene in [ADMITTING, LAST_OF_A_GRANT] {
        assert_eq!(explore(scene, Weakened::Nothing).map(|executions| executions > 0), [true, true, false]);
    }
}

#[test]
fn the_same_between_grants() {
    assert_eq!(explore(BETWEEN_GRANTS, Weakened::Nothing).map(|executions| executions > 0), [true; 3]);
}

macro_rules! needed {
    ($($name:ident: $scene:expr, $weakened:expr;)*) => {$(
        #[test]
        #[should_panic(expected = "Causality violation")]
        fn $name() {
            explore($scene, $weakened);
        }
    )*};
}

needed! {
    the_store_of_a_tag_must_release: ADMITTING, Weakened::TagStores;
    the_load_of_a_tag_must_acquire: ADMITTING, Weakened::TagLoads;
    freeing_must_release: ADMITTING, Weakened::Stores(file::LIMIT);
    reading_the_files_limit_must_acquire: ADMITTING, Weakened::Loads(file::LIMIT);
    the_claim_must_acquire_and_release: ADMITTING, Weakened::Stores(CONTROL + ctl::HEAD);
    starting_a_grant_must_release: BETWEEN_GRANTS, Weakened::Stores(CONTROL + ctl::ADMITTED);
}

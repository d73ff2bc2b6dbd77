//! Long runs, full tables and damage.

use crate::rig::{BASE, MIB, Rig, TAKES_A_POINTER};
use fastrand::Rng;
use gpulog_host::launch_tracker::LaunchTracker;
use gpulog_log::model::memory::MemoryKind::Device;
use gpulog_log::model::memory::Pointee;
use gpulog_log::render::arguments::lines;
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::trail::calls::RING_WORDS;
use gpulog_process::clock::unix_nanos;
use gpulog_trail::Freed;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// As `docs/reference/report-memory.md` has it.
const MAX_LIVE: usize = 32_768;

thread_local! {
    /// The bytes that this thread holds, and how often it has allocated.
    static HEAP: Cell<(isize, u64)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.set((HEAP.get().0 + layout.size() as isize, HEAP.get().1 + 1));
        // SAFETY: the caller's promises are those that the system's allocator asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HEAP.set((HEAP.get().0 - layout.size() as isize, HEAP.get().1));
        // SAFETY: the memory came from the system's allocator, with this layout.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[test]
fn ten_million_launches_allocate_nothing() {
    let rig = Rig::new();
    rig.launch_and_finish(&[]);
    let before = HEAP.get();
    (0..10_000_000u64).for_each(|step| rig.launch_and_finish(&[&step.to_le_bytes()]));
    assert_eq!(HEAP.get(), before);
    assert_eq!(rig.words_for(0), "null");
}

#[test]
fn a_million_allocations_keep_the_live_ones_and_the_latest_frees() {
    let (rig, address) = (Rig::new(), |step: u64| BASE + step * 16 * MIB);
    rig.allocate(address(0), MIB, Device);
    rig.allocate(address(1), MIB, Device);
    let early = rig.launch_with(address(1));
    let before = HEAP.get().0;
    for step in 2..1_000_000 {
        rig.free(Freed::At(address(step - 1)));
        rig.allocate(address(step), MIB, Device);
    }
    assert!(HEAP.get().0 - before < 8 << 20, "{} bytes", HEAP.get().0 - before);
    assert_eq!(rig.words_for(address(0)), "the start of 1 MiB allocated");
    assert_eq!(rig.words_for(address(960_000)), "the start of 1 MiB that were freed");
    assert_eq!(rig.words_for(address(5)), "in no allocation that gpulog has seen");
    // Its memory was live, and the table no longer says so.
    assert_eq!(rig.pointee(early), Pointee::Unknown);
}

#[test]
fn an_allocation_with_no_slot_is_never_taken_for_freed_memory() {
    let (rig, address) = (Rig::new(), |step: usize| BASE + step as u64 * MIB);
    rig.allocate(address(0), MIB, Device);
    rig.free(Freed::At(address(0)));
    (1..=MAX_LIVE).for_each(|step| rig.allocate(address(step), MIB, Device));
    assert_eq!(rig.words_for(address(0)), "the start of 1 MiB that were freed");
    rig.allocate(address(0), MIB, Device);
    assert_eq!([rig.words_for(address(0)), rig.words_for(BASE / 2)], ["unknown"; 2]);
    rig.free(Freed::At(address(7)));
    assert_eq!(rig.words_for(address(7)), "the start of 1 MiB that were freed");
}

#[test]
fn arguments_that_were_lapped_are_unknown() {
    for size in [8, 1_000, 32_764] {
        let (rig, ours, theirs) = (Rig::new(), vec![1; size], vec![2; size]);
        let hung = rig.launch("k", &[&ours]);
        let record_words = 4 + size.div_ceil(8);
        (1..RING_WORDS as usize / record_words).for_each(|_| rig.launch_and_finish(&[&theirs]));
        assert_eq!(rig.arguments(hung).unwrap()[0].bytes, ours);
        rig.launch_and_finish(&[&theirs]);
        assert_eq!(rig.arguments(hung), None);
    }
}

#[test]
fn damage_gives_no_panic_and_no_other_values() {
    let rig = Rig::new();
    let pointers: Vec<[u8; 8]> = (0..8).map(|index| (BASE + index * MIB).to_le_bytes()).collect();
    for (index, pointer) in (0..).zip(&pointers) {
        rig.allocate(BASE + index * MIB, MIB, Device);
        rig.free(Freed::At(BASE + index / 2 * MIB));
        rig.launch(if index % 2 == 0 { TAKES_A_POINTER } else { "untyped" }, &[pointer]);
    }
    rig.trail.before_fault_report(false);
    let regions = [Section::CALLS, Section::ALLOCATIONS].map(|section| rig.trail.sections().get(section).unwrap());
    let written = regions.iter().flat_map(|region| {
        (0..region.bytes()).step_by(8).filter(|&at| region.get(at) != 0).map(move |at| (region, at, region.get(at)))
    });
    let (written, mut random, mut known) = (written.collect::<Vec<_>>(), Rng::with_seed(22), 0);
    for _ in 0..300 {
        for _ in 0..=random.u64(..6) {
            let (region, at, word) = written[random.usize(..written.len())];
            let damaged = [0, u64::MAX, random.u64(..), word ^ 1 << random.u64(..64), word.wrapping_add(5)];
            region.set(at, damaged[random.usize(..5)]);
        }
        for (&number, details) in &rig.read().details {
            let Some(arguments) = &details.call.arguments else { continue };
            assert_eq!(arguments[0].bytes, pointers[number as usize - 1]);
            assert_eq!(lines(arguments, 1).len(), 1);
            known += 1;
        }
        written.iter().for_each(|&(region, at, word)| region.set(at, word));
    }
    assert!((1..300 * 8).contains(&known), "{known}");
}

#[test]
fn each_launch_of_a_long_burst_has_the_time_of_its_call() {
    let rig = Rig::new();
    let launch = |_| (unix_nanos(), rig.launch(TAKES_A_POINTER, &[]), unix_nanos());
    let calls: Vec<(u64, u64, u64)> = (0..5_000).map(launch).collect();
    let trail = rig.read();
    assert_eq!(trail.launches.len(), calls.len());
    for (launch, (before, number, after)) in trail.launches.iter().zip(calls) {
        assert_eq!(launch.number, number);
        assert!((before - 10_000..=after + 10_000).contains(&launch.time), "{before} {} {after}", launch.time);
    }
}

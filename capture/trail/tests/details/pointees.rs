//! What an address was in when a launch was made.

use crate::rig::{BASE, MIB, Rig};
use fastrand::Rng;
use gpulog_host::launch_tracker::LaunchTracker;
use gpulog_log::model::memory::MemoryKind::*;
use gpulog_log::model::memory::Pointee;
use gpulog_log::render::memory::place;
use gpulog_stacks::StackId;
use gpulog_trail::{Freed, Owner};

const UNSEEN: &str = "in no allocation that gpulog has seen";

#[test]
fn addresses_in_and_around_an_allocation() {
    let rig = Rig::new();
    rig.allocate(BASE, 64 * MIB, Device);
    for (address, words) in [
        (0, "null"),
        (16, "in no allocation"),
        (u64::MAX, "in no allocation"),
        (BASE, "the start of 64 MiB allocated"),
        (BASE + 1000, "1000 bytes into 64 MiB allocated"),
        (BASE + 64 * MIB - 1, "about 64.0 MiB into 64 MiB allocated"),
        (BASE + 64 * MIB, "just past the end of the 64 MiB allocated"),
        (BASE + 64 * MIB + 4096, "4 KiB past the end of the 64 MiB allocated"),
        (BASE - 1, "1 byte before the 64 MiB allocated"),
        (BASE + 200 * MIB, UNSEEN),
    ] {
        assert_eq!(rig.words_for(address), words);
    }
}

#[test]
fn a_pointer_is_judged_as_of_its_launch() {
    let rig = Rig::new();
    let before_allocation = rig.launch_with(BASE);
    rig.allocate(BASE, MIB, StreamOrdered);
    let before_free = rig.launch_with(BASE);
    rig.free(Freed::At(BASE));
    let after_free = rig.launch_with(BASE);
    let words = |launch| place(BASE, &rig.pointee(launch));
    assert_eq!(words(after_free).unwrap(), "the start of 1 MiB from a memory pool that were freed");

    rig.allocate(BASE, 2 * MIB, Device);
    assert_eq!(words(before_allocation), None);
    assert_eq!(words(before_free).unwrap(), "the start of 1 MiB from a memory pool");
    assert!(words(after_free).unwrap().ends_with("were freed; the address was used again later"));
    assert_eq!(rig.words_for(BASE), "the start of 2 MiB allocated");
}

#[test]
fn a_free_that_returns_late_leaves_the_next_allocation_alone() {
    let rig = Rig::new();
    rig.allocate(BASE, 2 * MIB, Device);
    let began = rig.allocations.now();
    rig.allocate(BASE, MIB, Device);
    rig.allocations.note_freed(Freed::At(BASE), began, StackId::default());
    assert_eq!(rig.words_for(BASE), "the start of 1 MiB allocated");
    assert_eq!(rig.words_for(BASE + MIB), "unknown");
}

#[test]
fn virtual_memory_is_reserved_mapped_and_unmapped() {
    let rig = Rig::new();
    rig.allocate(BASE, 1024 * MIB, Reserved);
    (0..3).for_each(|index| rig.allocate(BASE + index * 2 * MIB, 2 * MIB, Mapped));
    rig.free(Freed::Mappings(BASE + 2 * MIB..BASE + 6 * MIB));
    assert_eq!(rig.words_for(BASE), "the start of 2 MiB mapped");
    assert_eq!(rig.words_for(BASE + 4 * MIB), "the start of 2 MiB that were unmapped");
    assert_eq!(rig.words_for(BASE + 6 * MIB), "6 MiB into 1 GiB of addresses, where nothing is mapped");
    rig.free(Freed::Reservation(BASE));
    assert_eq!(rig.words_for(BASE + 6 * MIB), "6 MiB into 1 GiB of addresses that were freed");
}

#[test]
fn memory_that_may_still_be_there_is_not_freed() {
    let rig = Rig::new();
    rig.allocate(BASE, MIB, Graph);
    rig.free(Freed::At(BASE));
    assert_eq!(rig.words_for(BASE), "in memory that a graph allocates");

    let opened_twice = BASE + MIB;
    (0..2).for_each(|_| rig.allocate(opened_twice, MIB, Imported));
    rig.free(Freed::At(opened_twice));
    assert_eq!(rig.words_for(opened_twice), "the start of 1 MiB of imported memory");
    rig.allocations.lose_track_of(Owner::Context(1));
    assert_eq!(rig.words_for(opened_twice), "unknown");
}

#[test]
fn only_the_address_space_at_a_fault_shows_that_there_is_no_allocation() {
    let (rig, on_the_heap) = (Rig::new(), Box::new(0u8));
    let host = std::ptr::from_ref(&*on_the_heap).addr() as u64;
    assert_eq!([rig.words_for(BASE), rig.words_for(host)], [UNSEEN; 2]);
    rig.trail.before_fault_report(false);
    assert_eq!(rig.words_for(BASE), "in no allocation");
    assert_eq!(rig.words_for(host), "in ordinary host memory, which this GPU can't access");
    // This shows a driver whose addresses are not reserved in the process.
    rig.allocate(BASE + 1024 * MIB, MIB, Device);
    assert_eq!(rig.words_for(BASE), UNSEEN);
}

/// For each unit of memory: the start and size of the last allocation that had it, and whether that was freed.
type Model = [Option<(u64, u64, bool)>; 64];

#[test]
fn random_programs_agree_with_a_plain_model() {
    for seed in 0..20 {
        let (rig, mut random, mut model, mut expected): (_, _, Model, _) =
            (Rig::new(), Rng::with_seed(seed), [None; 64], Vec::new());
        for step in 0..600 {
            let (unit, units) = (random.usize(..56), random.usize(1..=8));
            let address = BASE + unit as u64 * MIB;
            let is_live = |unit: &Option<(u64, u64, bool)>| matches!(unit, Some((_, _, false)));
            if step % 10 == 0 {
                expected.push((rig.launch_with(address + random.u64(..MIB)), model[unit]));
            } else if let Some((start, bytes, false)) = model[unit] {
                rig.free(Freed::At(start));
                model[((start - BASE) / MIB) as usize..][..(bytes / MIB) as usize].fill(Some((start, bytes, true)));
            } else if !model[unit..][..units].iter().any(is_live) {
                rig.allocate(address, units as u64 * MIB, Device);
                model[unit..][..units].fill(Some((address, units as u64 * MIB, false)));
            }
        }
        let trail = rig.read();
        for (launch, expected) in expected {
            let found = match &trail.details[&launch].call.arguments.as_ref().unwrap()[0].pointers[0].pointee {
                Pointee::Within(found) => Some((found.address, found.bytes, found.is_freed)),
                _ => None,
            };
            assert_eq!(found, expected, "seed {seed}, launch {launch}");
        }
    }
}

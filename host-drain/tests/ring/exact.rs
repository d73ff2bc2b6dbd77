//! The worked example of `docs/reference/protocol.md`, byte for byte.

use crate::rig::{Raw, Rig, attach, site_of};
use crate::warp::Lanes;
use gpulog_decode::build::{Descriptor, Field, Leaf, Type};
use gpulog_device::writer;
use gpulog_host::logger::builder::starting_at;
use gpulog_protocol::WIRE_VERSION;
use std::sync::atomic::{AtomicU64, Ordering};

const ARGS: &[Field] = &[Field("i", Type::Leaf(Leaf::U32)), Field("x", Type::Leaf(Leaf::F32))];

fn cells(rig: &Rig, from: u64, count: u64) -> Vec<[u32; 4]> {
    (from..from + count).map(|position| rig.file.cell(rig.geometry.ring_at() + position % 256 * 16).unwrap()).collect()
}

#[test]
fn two_lanes_across_the_end_of_the_ring() {
    let mut rig = Rig::new(256, |builder| starting_at(builder, 764));
    let site = site_of(Descriptor { line: 12, file: "k.rs", module: "k", ..Descriptor::new("{i}={x}", ARGS) });
    Lanes::new(rig.control, 0b10010).run(|lane| writer::write(lane, site, &Raw(&[lane.lane, 1.5f32.to_bits()])));

    assert_eq!(
        cells(&rig, 764, 5),
        [
            // Site 1; lanes 1 and 4; one cell a lane, under the launch's high bits; lap 2, written, first.
            [0x0000_0001, 0x0000_0012, 0x0102_0001, 0x0000_000b],
            // The time; the launch's low bits.
            [0x3d85_cd15, 0x1797_9cfe, 0x0304_0506, 0x0000_000a],
            // Block x; y under z; a block 16 wide and 8 high, and its warp 3.
            [0x0000_0007, 0x0001_0002, 0x00c0_4010, 0x0000_000a],
            // Lane 1: its two words, and padding.
            [0x0000_0001, 0x3fc0_0000, 0x0000_0000, 0x0000_000a],
            // Lane 4, at the start of the ring: lap 3.
            [0x0000_0004, 0x3fc0_0000, 0x0000_0000, 0x0000_000e],
        ]
    );
    let descriptor = b"\x00\x03\x00\x00\x0c\0\0\0\x04\0k.rs\x01\0k\x07\0{i}={x}\0\0\0\0\x02\x01\0i\x05\x01\0x\x11";
    let id = descriptor
        .iter()
        .fold(0xcbf2_9ce4_8422_2325u64, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let entry = [&id.to_le_bytes()[..], &(descriptor.len() as u32).to_le_bytes(), descriptor].concat();
    assert_eq!(rig.file.copy(4_096, entry.len() as u64), entry);

    let seen: Vec<_> = rig.flush().0.iter().map(|message| (message.text(), message.thread())).collect();
    assert_eq!(seen, [("1=1.5".to_owned(), [1, 6, 0]), ("4=1.5".to_owned(), [4, 6, 0])]);
}

#[test]
fn a_packed_record() {
    let rig = Rig::new(512, |builder| builder);
    let site = site_of(Descriptor::new("{i}={x}", ARGS));
    Lanes::new(rig.control, u32::MAX).run(|lane| writer::write(lane, site, &Raw(&[lane.lane, 32 + lane.lane])));

    let cells = cells(&rig, 0, 26);
    // Site 1; all lanes; packed, with one cell a lane.
    assert_eq!(cells[0], [1, u32::MAX, 0x0102_8001, 3]);
    // Each word here is its own place in the sequence of 64. The last two places repeat the second word of lanes 0 and 1.
    for (cell, place) in cells[3..25].iter().zip(0..) {
        assert_eq!(*cell, [place, place + 22, if place < 20 { place + 44 } else { place + 12 }, 2]);
    }
    assert_eq!(cells[25], [0; 4]);
}

#[test]
fn a_lone_record() {
    let mut rig = Rig::new(256, |builder| builder);
    let site = site_of(Descriptor::new("{i}={x}", ARGS));
    let mut lane_five = Lanes::new(rig.control, 1 << 5);
    // The first announces its site, and the last has a launch number that needs more than a word.
    for (i, launch) in [(1, 9), (2, 9), (3, 1 << 32)] {
        lane_five.launch = launch;
        lane_five.run(|lane| writer::write(lane, site, &Raw(&[i, 1.5f32.to_bits()])));
    }

    assert_eq!(
        cells(&rig, 4, 4),
        [
            // Lone, lane 5 and site 1; then its two words.
            [0x8005_0001, 0x0000_0002, 0x3fc0_0000, 3],
            [0x3d85_cd15, 0x1797_9cfe, 0x0000_0009, 2],
            [0x0000_0007, 0x0001_0002, 0x00c0_4010, 2],
            // The next record, in the usual form.
            [0x0000_0001, 0x0000_0020, 0x0001_0001, 3],
        ]
    );
    let seen: Vec<_> = rig.flush().0.iter().map(|message| (message.text(), message.thread())).collect();
    assert_eq!(seen, ["1=1.5", "2=1.5", "3=1.5"].map(|text| (text.to_owned(), [5, 6, 0])));
}

#[test]
fn a_gate_gets_the_level_and_the_blocks() {
    let rig = Rig::new(256, |builder| builder.filter("warn,block=3..7"));
    let module = [WIRE_VERSION.into(), 0, 0, 0, 0].map(AtomicU64::new);
    // SAFETY: it is detached before it goes.
    let link = unsafe { attach(&rig.log, &module) }.unwrap();
    assert_eq!([2, 3, 4].map(|word| module[word].load(Ordering::Relaxed)), [1 << 32 | 2, 3, 7]);
    gpulog_host::logger::core_of(&rig.log).detach_symbols(link).unwrap();
    assert_eq!(module[2].load(Ordering::Relaxed), 0);
}

//! Any bytes in the ring file leave the reader calm.

use crate::rig::{Rig, seeded, site_at};
use gpulog_host::logger::Waited;
use gpulog_log::ring::reader::{Found, Reader};
use gpulog_log::ring::region::Region;
use gpulog_log::{Event, LineFormat, OnThrow, WhenFull};
use gpulog_protocol::file::{self, Geometry};
use gpulog_protocol::record::{Header, Warp, tag};
use gpulog_protocol::site::Level;
use gpulog_protocol::slot;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use std::cell::Cell;

const CELLS: u64 = 256;

/// Runs of cells that get past the first checks, which random bits never would.
fn cells() -> impl Strategy<Value = Vec<[u32; 4]>> {
    let word = || prop_oneof![any::<u32>(), 0..4u32, Just(u32::MAX)];
    let lap = prop_oneof![8 => Just(0u64), 1 => 0..3u64, 1 => 0..1u64 << 30];
    let run = (word(), word(), word(), any::<bool>(), prop::collection::vec([word(), word(), word()], 0..30), lap);
    let run = run.prop_map(|(site, lanes, cells, packed, body, lap)| {
        let warp = Warp { block_dim: [1 + site % 32, 1], ..Warp::default() };
        let header = Header { site, lanes, lane_cells: cells & 0x7fff, packed, launch: 0, time: u64::MAX, warp };
        let data = header.pack().into_iter().chain(body).enumerate();
        data.map(|(at, [a, b, c])| [a, b, c, tag(lap * CELLS, 8) | u32::from(at == 0)]).collect::<Vec<_>>()
    });
    let runs = prop::collection::vec(prop_oneof![4 => run, 1 => any::<[u32; 4]>().prop_map(|cell| vec![cell])], 1..30);
    runs.prop_map(|runs| runs.concat())
}

fn scribble(file: &Region, geometry: Geometry, from: u64, cells: &[[u32; 4]]) {
    for (position, [a, b, c, d]) in (from..).zip(cells.iter().map(|cell| cell.map(u64::from))) {
        let at = geometry.ring_at() + position % CELLS * 16;
        file.set(at, b << 32 | a);
        file.set(at + 8, d << 32 | c);
    }
}

#[test]
fn the_reader_copies_a_whole_record_or_nothing() {
    let records = Cell::new(0);
    let inputs = (cells(), prop_oneof![Just(0), Just(u64::MAX - 300)]);
    let result = TestRunner::new(seeded(300)).run(&inputs, |(cells, base)| {
        let geometry = Geometry { site_bytes: 0, marks: 1, slots: 1, ring_cells: CELLS };
        let file = Region::anonymous(geometry.file_bytes()).unwrap();
        scribble(&file, geometry, 0, &cells);
        let reader = Reader::new(file, geometry);
        for position in base..base + 300 {
            let mut words = Vec::new();
            let expected = match reader.read(position, &mut words) {
                Found::Record(header) => header.lanes.count_ones() * header.lane_cells,
                _ => 0,
            };
            prop_assert!(words.len() == expected as usize && expected <= 32);
            records.set(records.get() + u32::from(!words.is_empty()));
        }
        Ok(())
    });
    result.unwrap();
    assert!(records.get() >= 20, "only {} runs of cells passed for records", records.get());
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_logger_outlives_stray_writes(
        cells in cells(),
        strays in prop::collection::vec((any::<u64>(), prop_oneof![any::<u64>(), 0..3u64]), 0..400),
        policy in prop_oneof![Just(WhenFull::Drop), Just(WhenFull::Overwrite)],
    ) {
        let mut rig = Rig::new(CELLS, |builder| builder.when_full(policy).on_throw(OnThrow::Exit));
        let (site, geometry) = (site_at(1, Level::Info), rig.geometry);
        rig.send(site, &[1]);
        for (place, value) in strays {
            // Half of them where they matter most: the header's counters, the first site, the marks, and a slot.
            let hot = [file::LIMIT, file::SENT, geometry.sites_at(), geometry.marks_at(), geometry.slots_at() + slot::WHOLE];
            let offset = if place % 2 == 0 { hot[place as usize / 2 % hot.len()] + place % 61 } else { place % geometry.ring_at() };
            rig.file.set(offset & !7, value);
        }
        scribble(&rig.file, geometry, 4, &cells);
        let mut lines = Vec::new();
        for _ in 0..2 {
            if let Err(error) = gpulog_host::logger::core_of(&rig.log).conclude(Waited::Device(Ok(()))) {
                lines.extend(error.to_string().bytes());
            }
            while let Some(batch) = rig.events.try_recv_batch() {
                batch.write_lines(LineFormat::Text, &mut lines);
                let mut json = Vec::new();
                batch.write_lines(LineFormat::Json, &mut json);
                for line in String::from_utf8(json).unwrap().lines() {
                    prop_assert!(serde_json::from_str::<serde_json::Value>(line).is_ok(), "{line}");
                }
            }
        }
        prop_assert!(String::from_utf8(lines).unwrap().chars().all(|c| c == '\n' || !c.is_control()));

        // What is sent afterwards arrives, or something is said to be lost.
        rig.send(site_at(2, Level::Info), &[77]);
        rig.log.flush().unwrap();
        let arrived = std::iter::from_fn(|| rig.events.try_recv()).any(|event| match event {
            Event::Message(message) => message.text() == "77",
            _ => false,
        });
        prop_assert!(arrived || rig.log.stats().lost != 0);
    }
}

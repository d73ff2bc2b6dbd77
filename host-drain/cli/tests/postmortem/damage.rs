//! Files that are cut, damaged or no logs at all.

use crate::bench::{Bench, assert_says, count, fixture, texts};
use gpulog::{LineFormat, LossCause, Postmortem, State};
use gpulog_protocol::file;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::cell::RefCell;
use std::fs;

fn three_records(bench: &Bench) -> (Vec<u8>, usize) {
    let log = bench.builder().cpu().unwrap();
    log.run(1, 1, || count(1, 4)).unwrap();
    let bytes = fs::read(log.path().unwrap()).unwrap();
    let second = bytes.len() - gpulog_protocol::file::LAST_WORDS_BYTES as usize - (64 << 10) + 64;
    (bytes, second)
}

#[test]
fn an_unknown_site_shows_its_number_and_bytes() {
    let bench = Bench::new();
    let (mut bytes, second) = three_records(&bench);
    bytes[second] = 200;
    let ring = bench.open_bytes(&bytes).unwrap();
    ring.save(bench.path("saved")).unwrap();
    for log in [ring, Postmortem::open(bench.path("saved")).unwrap()] {
        assert_eq!(texts(&log), ["n = 1", "<unknown site 200; bytes: 02 00 00 00 00 00 00 00 00 00 00 00>", "n = 3"]);
    }
}

#[test]
fn a_hole_is_counted_and_hides_nothing() {
    let bench = Bench::new();
    for cell in 0..4 {
        let (mut bytes, second) = three_records(&bench);
        bytes[second + cell * 16..][..16].fill(0);
        let log = bench.open_bytes(&bytes).unwrap();
        assert_eq!(texts(&log), ["n = 1", "n = 3"]);
        assert_eq!(
            log.losses().iter().map(|lost| (lost.cause, lost.count)).collect::<Vec<_>>(),
            [(LossCause::Incomplete, 1)]
        );
    }
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_records_and_is_called_incomplete() {
    let bench = Bench::new();
    for name in ["trap.ring", "trap.rec"] {
        let bytes = fs::read(fixture(name)).unwrap();
        let whole = bench.open_bytes(&bytes).unwrap();
        let (all, mut most) = (texts(&whole), usize::MAX);
        let file = fs::OpenOptions::new().write(true).open(bench.path("bytes")).unwrap();
        for length in (1..bytes.len()).rev() {
            file.set_len(length as u64).unwrap();
            match Postmortem::open(bench.path("bytes")) {
                Ok(log) => {
                    let found = texts(&log);
                    assert!(all.starts_with(&found) && found.len() <= most, "{name} at {length}");
                    assert!(most != usize::MAX || found == all);
                    most = found.len();
                    assert_eq!(log.state(), State::Faulted);
                    assert_says(&log, &["incomplete"]);
                    assert!(
                        log.errors()
                            .iter()
                            .all(|error| error.line().is_none() || error.text() == whole.errors()[0].text()),
                        "{log}"
                    );
                }
                Err(error) => assert!(length < 4_096 && error.text().contains("incomplete"), "{length}: {error}"),
            }
        }
        // This one was opened before the file was cut under it.
        assert_eq!((texts(&whole).len(), most), (0, 0));
    }
}

#[test]
fn a_damaged_frame_costs_only_itself() {
    let bench = Bench::new();
    let mut bytes = fs::read(bench.record("run", |log| log.run(1, 1, || count(0, 5_000)).unwrap())).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..][..40].fill(0xff);
    let log = bench.open_bytes(&bytes).unwrap();
    assert!((4_400..5_000).contains(&log.messages()) && texts(&log).last().unwrap() == "n = 4999", "{log}");
    assert_says(&log, &["exited", "or more: a record is incomplete or damaged"]);
}

#[test]
fn what_is_no_log_is_named_for_what_it_is() {
    let bench = Bench::new();
    let changed = |name: &str, at: u64| {
        let mut bytes = fs::read(fixture(name)).unwrap();
        bytes[at as usize] = 99;
        bytes
    };
    for (bytes, what) in [
        (changed("trap.ring", file::VERSION), "ring file has a newer format, version 99"),
        (changed("trap.rec", 16), "recording has a newer format, version 99"),
        ([&b"GPULOGRF"[..], &[0; 4_096]].concat(), "the header is damaged: no ring file has version 0"),
        (changed("trap.ring", file::RING_CELLS + 7), "not within a ring file's limits"),
        (changed("trap.rec", 23), "exceeds the limit of 8 MiB"),
        (b"hello\n".to_vec(), "not a gpulog ring file or recording"),
        (Vec::new(), "the file is empty"),
    ] {
        fs::write(bench.path("input"), bytes).unwrap();
        assert_says(bench.refusal(&["dump", "input"]), &["gpulog: input: ", what]);
    }
    assert_says(bench.refusal(&["dump", "."]), &["a folder with no ring file or recording"]);
    assert_says(bench.refusal(&["dump"]), &["there is no ring file"]);
    assert_says(Postmortem::open(bench.path("")).unwrap_err(), &["this is a folder"]);
}

/// Gives each frame the CRCs of its bytes, so that the damage gets past them.
fn reseal(bytes: &mut [u8]) {
    let mut rest = &mut bytes[16..];
    while let Some((head, after)) = rest.split_first_chunk_mut::<16>()
        && let Some((payload, after)) = after.split_at_mut_checked(u32::from_le_bytes(head.as_chunks().0[1]) as usize)
    {
        head[8..12].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
        let check = crc32fast::hash(&head[..12]);
        head[12..].copy_from_slice(&check.to_le_bytes());
        rest = after;
    }
}

#[test]
fn no_bytes_upset_a_reader() {
    let names = [["trap.ring", "trap.rec"].repeat(4), vec!["fault.rec", "fault_v3.rec"]].concat();
    let seeds = prop::collection::vec(prop::collection::vec(any::<(usize, u64, u8)>(), 1..12), names.len());
    let config = Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() };
    let opened = RefCell::new(Vec::new());
    let result = TestRunner::new(config).run(&seeds, |seeds| {
        let bench = Bench::new();
        for (changes, &name) in seeds.iter().zip(&names) {
            let mut bytes = fs::read(fixture(name)).unwrap();
            let used: Vec<usize> =
                (0..bytes.len() - 8).filter(|&at| bytes[at] != 0 || (at < 560 && at % 8 == 0)).collect();
            for &(at, value, how) in changes {
                let (value, width) =
                    ([value, u64::MAX, 0, value % 4][usize::from(how % 4)], [1, 1, 4, 8][usize::from(how / 64)]);
                bytes[used[at % used.len()]..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
            }
            if name.ends_with(".rec") {
                reseal(&mut bytes);
            }
            let Ok(log) = bench.open_bytes(&bytes) else { continue };
            opened.borrow_mut().push(name);
            let mut shown = format!("{log}\n{}\n{:?}", log.whereabouts().unwrap(), log.errors()).into_bytes();
            for batch in log.batches().map(Result::unwrap) {
                batch.write_lines(LineFormat::Text, &mut shown);
                batch.write_lines(LineFormat::Json, &mut Vec::new());
            }
            prop_assert!(!shown.contains(&0x1b) && !shown.contains(&b'\r'));
            let _ = fs::remove_file(bench.path("again"));
            log.save(bench.path("again")).unwrap();
            prop_assert_eq!(texts(&Postmortem::open(bench.path("again")).unwrap()), texts(&log));
        }
        Ok(())
    });
    result.unwrap();
    // A file that is refused tests nothing more.
    for name in names {
        let times = opened.borrow().iter().filter(|&&other| other == name).count();
        assert!(times >= 20, "{name} opened only {times} times");
    }
}

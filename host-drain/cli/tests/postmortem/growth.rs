//! Files with sections, frames, fields and types from a later gpulog. Their bytes are built here by
//! `docs/reference/files.md`.

use crate::bench::{Bench, assert_says, count, counted, json, texts};
use gpulog::{Event, LossCause, OnThrow, Postmortem, dprint, dthrow};
use gpulog_log::postmortem::follow::Follower;
use gpulog_protocol::{file, site};
use std::fs;
use std::os::unix::fs::FileExt;

const SKIPPED: &str = "skipped parts that only a newer gpulog can read: ";
const LAST_WORDS: (&str, u64) = ("last_words", 128 << 10);

fn notices(log: &Postmortem) -> Vec<String> {
    let notice = |event: Result<_, _>| if let Event::Notice(text) = event.unwrap() { Some(text) } else { None };
    log.events().filter_map(notice).collect()
}

fn set_directory(ring: &mut [u8], sections: &[(&str, u64)]) {
    let entry = |(name, bytes): &(&str, u64)| [format!("{name:\0<24}").as_bytes(), &bytes.to_le_bytes()].concat();
    let entries: Vec<u8> = sections.iter().flat_map(entry).collect();
    let count = (sections.len() as u32).to_le_bytes();
    let crc = crc32fast::hash(&[&count[..], &entries].concat()).to_le_bytes();
    ring[2_048..2_056].copy_from_slice(&[count, crc].concat());
    ring[2_080..][..entries.len()].copy_from_slice(&entries);
}

/// A ring that has lapped over the only message of its first launch.
fn lapped_ring(bench: &Bench) -> Vec<u8> {
    let log = bench.builder().cpu().unwrap();
    log.run(1, 1, || dprint!("long ago")).unwrap();
    log.run(1, 1, || count(0, 2_000)).unwrap();
    log.flush().unwrap();
    fs::read(log.path().unwrap()).unwrap()
}

fn frame(payload: &[u8]) -> Vec<u8> {
    let head = [3, payload.len() as u32, crc32fast::hash(payload)].map(u32::to_le_bytes).concat();
    [&head, &crc32fast::hash(&head).to_le_bytes()[..], payload].concat()
}

/// A recording of three messages, with frames of these payloads behind its first frame.
fn recording_with(bench: &Bench, payloads: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let path = bench.record("run", |log| log.run(1, 1, || count(0, 3)).unwrap());
    let mut bytes = fs::read(&path).unwrap();
    fs::remove_file(path).unwrap();
    let second = 32 + u32::from_le_bytes(bytes.as_chunks().0[5]) as usize;
    bytes.splice(second..second, payloads.iter().flat_map(|payload| frame(payload.as_ref())));
    bytes
}

/// Every way to read the file `bytes` names `parts` once, and so does every way to read a saved copy.
#[track_caller]
fn assert_tells_of(bench: &Bench, parts: &[&str]) {
    let (log, list) = (Postmortem::open(bench.path("bytes")).unwrap(), parts.join(", "));
    assert_eq!(notices(&log).iter().filter(|&notice| *notice == format!("{SKIPPED}{list}")).count(), 1, "{log}");
    let saving = bench.command(&["dump", "bytes", "--save", "copy"]).output().unwrap();
    assert!(saving.status.success(), "{saving:?}");
    assert_says(String::from_utf8(saving.stderr).unwrap(), &["copy omits", &list, "keep the original"]);
    let copy = Postmortem::open(bench.path("copy")).unwrap();
    assert_eq!(texts(&copy), texts(&log));
    assert_eq!(
        notices(&copy).last(),
        Some(&format!("this copy omits parts that the gpulog that saved it could not read: {list}"))
    );
    copy.save(bench.path("second_copy")).unwrap();
    for (name, has, lacks) in [("bytes", "skipped", "left_out"), ("second_copy", "left_out", "skipped")] {
        for options in [&[][..], &["--where"], &["--last=1"]] {
            let text = bench.gpulog(&[&["dump", name], options].concat());
            assert_eq!(text.matches(&list).count(), 1, "{text}");
        }
        let summary = &json(&bench.gpulog(&["dump", name, "--format=json"]))[0];
        assert_eq!((&summary[has], &summary[lacks]), (&serde_json::json!(parts), &serde_json::json!([])));
    }
}

#[test]
fn todays_files_are_of_version_3_and_nothing_in_them_is_skipped() {
    let bench = Bench::new();
    let (ring, recording) = (lapped_ring(&bench), recording_with(&bench, &[[0; 0]; 0]));
    let mut rebuilt = ring.clone();
    set_directory(&mut rebuilt, &[LAST_WORDS]);
    assert!(ring == rebuilt && ring[8] == 3 && recording[16] == 3);
    for bytes in [ring, recording] {
        assert!(!bench.open_bytes(&bytes).unwrap().to_string().contains("skipped"));
    }
}

#[test]
fn an_unknown_section_is_skipped_and_those_behind_it_are_read() {
    let bench = Bench::new();
    let mut ring = lapped_ring(&bench);
    let before = texts(&bench.open_bytes(&ring).unwrap());
    let ring_end = ring.len() - LAST_WORDS.1 as usize;
    ring.splice(ring_end..ring_end, [0xa5; 8_192]);
    ring.extend([0x5a; 4_096]);
    set_directory(&mut ring, &[("weather", 8_192), LAST_WORDS, ("tides", 4_096)]);
    let log = bench.open_bytes(&ring).unwrap();
    assert_eq!((texts(&log), log.losses()), (before, &[][..]));
    assert_says(log.whereabouts().unwrap(), &["warp 0: long ago"]);
    assert_tells_of(&bench, &["section `weather`", "section `tides`"]);
    assert_eq!(bench.gpulog(&["tail", "bytes"]).matches("section `weather`").count(), 1);
    let as_json = bench.command(&["tail", "bytes", "--format=json"]).output().unwrap();
    assert_says(String::from_utf8(as_json.stderr).unwrap(), &["gpulog: the log has ended"]);

    assert!(!log.to_string().contains("incomplete"));
    assert_says(bench.open_bytes(&ring[..ring.len() - 1]).unwrap(), &["the file is incomplete"]);
}

#[test]
fn a_damaged_directory_is_refused_with_the_reason() {
    let bench = Bench::new();
    let ring = lapped_ring(&bench);
    let with = |sections: &[(&str, u64)]| {
        let mut ring = ring.clone();
        set_directory(&mut ring, sections);
        ring
    };
    let overwritten = |at: usize, bytes: &[u8]| [&ring[..at], bytes, &ring[at + bytes.len()..]].concat();
    for (bytes, why) in [
        (overwritten(2_048, &[0xff; 4]), "it counts 4294967295 sections, and has room for 63"),
        (overwritten(2_048, &[0; 8]), "it fails its CRC"),
        (overwritten(2_080, b"m"), "it fails its CRC"),
        (with(&[("last_words", 4_096)]), "section `last_words` can't have 4096 bytes"),
        (with(&[("weather", 100)]), "section `weather` can't have 100 bytes"),
        (with(&[("weather", 1 << 63), ("more", 1 << 63)]), "section `weather` can't have 9223372036854775808 bytes"),
        (with(&[LAST_WORDS, LAST_WORDS]), "it lists section `last_words` twice"),
        (with(&[("\x1b[2J", 4_096)]), "is not a section's name"),
        (with(&[("", 4_096)]), "is not a section's name"),
    ] {
        let error = bench.open_bytes(&bytes).unwrap_err();
        assert_says(&error, &["the directory of sections is damaged: ", why]);
        assert!(!error.to_string().contains('\x1b'));
    }
}

#[test]
fn unknown_frames_and_fields_are_skipped_and_the_known_fields_are_read() {
    // [40, "abc"]
    let new_frame = b"\x82\x18\x28\x63abc";
    // [3, 0, 5, true, null, ["abc"]]
    let loss_with_a_new_field = b"\x86\x03\x00\x05\xf5\xf6\x81\x63abc";
    // [7, [["k", ""], [[1, 2, 3, 0, 1, [0, false, false, false], [4, 1, 1], [5, 1, 1], 1, "abc"]], false, [0]]]
    let launch_with_a_new_field = b"\x82\x07\x84\x82\x61k\x60\x81\x8a\x01\x02\x03\x00\x01\x84\x00\xf4\xf4\xf4\
                                    \x83\x04\x01\x01\x83\x05\x01\x01\x01\x63abc\xf4\x81\x00";
    let bench = Bench::new();
    let payloads = [&new_frame[..], loss_with_a_new_field, new_frame, launch_with_a_new_field];
    let log = bench.open_bytes(&recording_with(&bench, &payloads)).unwrap();
    assert_eq!(texts(&log), counted(0..3));
    let [lost] = log.losses() else { panic!("{log}") };
    assert_eq!((lost.cause, lost.count, lost.exact), (LossCause::RingFull, 5, true));
    assert_says(&log, &["> #1 `k`, grid (4,1,1), block (5,1,1), stream 3"]);
    assert_tells_of(&bench, &["frames of kind 40", "fields of `Lost` frames", "fields of `Trail` frames"]);
}

#[test]
fn of_many_unknown_parts_a_few_are_named() {
    let bench = Bench::new();
    let payloads: Vec<[u8; 3]> = (100..200).map(|kind| [0x81, 0x18, kind]).collect();
    let log = bench.open_bytes(&recording_with(&bench, &payloads)).unwrap();
    let named: String = (100..108).map(|kind| format!("frames of kind {kind}, ")).collect();
    assert_eq!(notices(&log), [format!("{SKIPPED}{named}other parts")]);
    log.save(bench.path("copy")).unwrap();
    assert_says(Postmortem::open(bench.path("copy")).unwrap(), &[&format!("{named}other parts\n")]);
}

#[test]
fn a_length_that_no_writer_gives_is_damage() {
    let bench = Bench::new();
    // A notice, and the texts of a trail, that claim to be 2⁶⁴ - 1 long; and a trail that does have 20,000 texts.
    let endless_notice = [&b"\x82\x05\x7b"[..], &[0xff; 8]].concat();
    let endless_trail = [&b"\x82\x07\x84\x9b"[..], &[0xff; 8]].concat();
    let long_trail = [&b"\x82\x07\x84\x99\x4e\x20"[..], &[0x60; 20_000], b"\x80\xf4\x81\x00"].concat();
    for payload in [endless_notice, endless_trail, long_trail, Vec::new()] {
        let log = bench.open_bytes(&recording_with(&bench, &[payload])).unwrap();
        assert_eq!((texts(&log), notices(&log)), (counted(0..3), Vec::new()));
        assert_says(&log, &["lost 1 message or more: a record is incomplete or damaged"]);
    }
}

/// Gives an unknown type to the last argument of the site whose format is `format`, wherever its entry stands.
fn make_type_unknown(ring: &mut [u8], format: &str) {
    let format_at = ring.windows(format.len()).position(|bytes| bytes == format.as_bytes()).unwrap();
    let descriptor_of = |entry: usize| {
        let length = u32::from_le_bytes(*ring[entry + site::ENTRY_LENGTH as usize..].first_chunk()?) as usize;
        let start = entry + site::ENTRY_DESCRIPTOR as usize;
        let id = site::id(ring.get(start..start + length)?);
        (ring[entry..][..8] == id.to_le_bytes()).then_some((entry, start..start + length))
    };
    let (entry, descriptor) = (0..format_at / 8).rev().find_map(|word| descriptor_of(word * 8)).unwrap();
    ring[descriptor.end - 1] = 0xee;
    let id = site::id(&ring[descriptor]);
    ring[entry..][..8].copy_from_slice(&id.to_le_bytes());
}

#[test]
fn a_message_with_an_unknown_type_shows_its_bytes() {
    let bench = Bench::new();
    let log = bench.builder().cpu().unwrap();
    log.run(1, 1, || count(7, 8)).unwrap();
    let mut ring = fs::read(log.path().unwrap()).unwrap();
    make_type_unknown(&mut ring, "n = {n}");
    assert_says(&texts(&bench.open_bytes(&ring).unwrap())[0], &["<unknown site ", "bytes: 07 00 00 00"]);
    assert_tells_of(&bench, &["site descriptors"]);

    // [1, 9, h'ee']
    let recording = bench.open_bytes(&recording_with(&bench, &[b"\x83\x01\x09\x41\xee"])).unwrap();
    assert_eq!((notices(&recording), recording.losses()), (vec![format!("{SKIPPED}site descriptors")], &[][..]));
}

#[test]
fn a_failure_with_an_unknown_type_is_not_called_overwritten() {
    let bench = Bench::new();
    let log = bench.builder().on_throw(OnThrow::Exit).cpu().unwrap();
    log.run(1, 1, || dthrow!("bad value {}", 7u32)).unwrap_err();
    let mut ring = fs::read(log.path().unwrap()).unwrap();
    make_type_unknown(&mut ring, "bad value {}");
    assert_says(bench.open_bytes(&ring).unwrap(), &["this gpulog can't read its report", "site descriptors"]);
}

#[test]
fn a_follower_tells_once_of_an_unknown_type_that_comes_later() {
    let bench = Bench::new();
    let log = bench.builder().cpu().unwrap();
    let path = log.path().unwrap();
    let (_, mut follower) = Follower::open(path).unwrap();
    log.run(1, 1, || count(0, 3)).unwrap();
    let mut ring = fs::read(path).unwrap();
    make_type_unknown(&mut ring, "n = {n}");
    let (sites, writable) = (file::HEADER_BYTES, fs::OpenOptions::new().write(true).open(path).unwrap());
    writable.write_all_at(&ring[sites as usize..][..4_096], sites).unwrap();
    let (mut messages, mut notices) = (0, Vec::new());
    while let Some(batch) = follower.poll().unwrap() {
        messages += batch.messages();
        batch.for_each(|event| notices.extend(if let Event::Notice(text) = event { Some(text.clone()) } else { None }));
    }
    assert_eq!((messages, notices), (3, vec![format!("{SKIPPED}site descriptors")]));
}

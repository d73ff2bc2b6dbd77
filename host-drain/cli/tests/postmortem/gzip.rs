//! Files that gzip has compressed read as they did before.

use crate::bench::{Bench, assert_says, count, counted, fixture, stdout, texts};
use flate2::Compression;
use flate2::write::GzEncoder;
use gpulog::Postmortem;
use std::fs;
use std::io::Write;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn recording(bench: &Bench, messages: u32) -> Vec<u8> {
    fs::read(bench.record("plain.rec", |log| log.run(1, 1, move || count(0, messages)).unwrap())).unwrap()
}

#[test]
fn a_folder_s_core_dump_ring_and_recording_are_read() {
    let bench = Bench::new();
    fs::create_dir(bench.path("logs")).unwrap();
    for name in ["fault.core.gz", "fault.ring.gz"] {
        fs::copy(fixture(name), bench.path("logs").join(name)).unwrap();
    }
    // In two members, as `pigz -i` and `cat` make them.
    let whole = recording(&bench, 3);
    fs::write(bench.path("logs/a.rec.gz"), [gzip(&whole[..5]), gzip(&whole[5..])].concat()).unwrap();
    fs::write(bench.path("logs/notes.gz"), gzip(b"no log at all")).unwrap();
    assert_says(bench.gpulog(&["dump", "logs"]), &["in `stray` at /tmp/gpulog/kernels.cu:39", "hello 0:1", "n = 2"]);
    assert_says(bench.refusal(&["dump", "logs/notes.gz"]), &["not a gpulog ring file or recording"]);
    assert_eq!(texts(&Postmortem::open(bench.path("logs/a.rec.gz")).unwrap()), counted(0..3));
}

#[test]
fn a_cut_file_gives_its_start_and_a_damaged_one_an_error() {
    let bench = Bench::new();
    let mut packed = gzip(&recording(&bench, 20_000));
    let log = bench.open_bytes(&packed[..packed.len() * 3 / 4]).unwrap();
    assert!(log.messages() > 0 && texts(&log) == counted(0..log.messages() as u32));
    assert_says(&log, &["the file is incomplete"]);
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    assert_says(bench.open_bytes(&packed).unwrap_err(), &["its gzip data is damaged"]);
}

#[test]
fn memory_does_not_grow_with_the_contents_and_no_file_is_left() {
    let bench = Bench::new();
    let (ring, zeros) = (fs::read(fixture("fault.ring.gz")).unwrap(), gzip(&vec![0; 1 << 20]));
    fs::write(bench.path("large.gz"), [ring, zeros.repeat(128)].concat()).unwrap();
    let dump_within = |limit: &str| {
        let script = format!("ulimit {limit} && exec \"$0\" dump large.gz");
        let mut shell = bench.program("/bin/sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_gpulog")]).env("TMPDIR", bench.path("")).output().unwrap()
    };
    assert_says(stdout(dump_within("-d 65536")), &["hello 0:1"]);
    assert_says(String::from_utf8_lossy(&dump_within("-f 1024").stderr), &["can't be unpacked", "too large"]);
    assert_eq!(fs::read_dir(bench.path("")).unwrap().count(), 1);
}

#[test]
fn a_copy_of_a_live_log_is_not_simply_called_killed() {
    let bench = Bench::new();
    let log = bench.builder().cpu().unwrap();
    let ring = fs::read_dir(bench.path("")).unwrap().next().unwrap().unwrap().path();
    let packed = gzip(&fs::read(ring).unwrap());
    drop(log);
    assert_says(bench.open_bytes(&packed).unwrap(), &["or this is a copy from before its end"]);
}

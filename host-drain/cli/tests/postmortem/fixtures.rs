//! Files of every version stay readable. `docs/design/compatibility.md` says how they were made.

use crate::bench::{Bench, assert_says, fixture, texts};
use gpulog::{ErrorKind, Event, LineFormat, LossCause, Postmortem, State};
use std::fs::File;

/// Unpacks a fixture into the bench's folder, under this name.
fn unpack<'a>(bench: &Bench, name: &'a str) -> &'a str {
    let mut packed = flate2::read::GzDecoder::new(File::open(fixture(&format!("{name}.gz"))).unwrap());
    std::io::copy(&mut packed, &mut File::create(bench.path(name)).unwrap()).unwrap();
    name
}

#[test]
fn core_dumps_give_their_lines() {
    let bench = Bench::new();
    assert_says(
        bench.gpulog(&["dump", unpack(&bench, "fault.core")]),
        &["kernel `stray` faulted on GPU 0: an illegal address", "in `stray` at /tmp/gpulog/kernels.cu:39"],
    );
    assert_says(
        bench.gpulog(&["dump", unpack(&bench, "long_hang.core")]),
        &["3 warps of kernel `stall`", "inlined in `pass_time` at /tmp/gpulog/kernels.cu:32", "block (2,0,0), warp 0"],
    );
    assert_says(
        bench.gpulog(&["dump", unpack(&bench, "overflow.core")]),
        &["kernel `too_deep` faulted on GPU 0: a stack overflow", "overflow.cu:5, 10 times", "cudaLimitStackSize"],
    );
}

#[test]
fn files_of_version_2_keep_their_launches() {
    let bench = Bench::new();
    for path in [bench.path(unpack(&bench, "fault.ring")), fixture("fault.rec")] {
        let log = Postmortem::open(path).unwrap();
        let mut found = texts(&log);
        found.sort();
        assert_eq!(found, [0, 0, 0, 1, 1, 1].map(|thread| format!("hello 0:{thread}\n")));
        assert_eq!((log.state(), log.losses()), (State::Faulted, &[][..]));
        assert_says(&log, &["CUDA_ERROR_ILLEGAL_ADDRESS", "> #2 a graph", "with `idle<float>`", "with `stray`"]);
    }
}

#[test]
fn files_of_version_3_keep_their_nodes_arguments_and_stacks() {
    for name in ["node_v3.ring.gz", "node_v3.rec"] {
        let log = Postmortem::open(fixture(name)).unwrap();
        let mut found = texts(&log);
        found.sort();
        assert_eq!(found, [0, 0, 0, 1, 1, 1].map(|thread| format!("hello 0:{thread}\n")));
        assert_eq!((log.state(), log.losses()), (State::Faulted, &[][..]));
        let launch =
            ["> #2 a graph", "> node 2 of 3: `stray`", "with the arguments 0", "captured from", "launched from"];
        assert_says(&log, &launch);
        assert_says(&log, &["CUDA_ERROR_ILLEGAL_ADDRESS", "a write to the page at 0x0, null", "/run/failing"]);
        assert!(!log.to_string().contains("skipped"), "{log}");
    }
    // A ring has only addresses, and their program is not here. A recording has the names.
    assert_says(Postmortem::open(fixture("node_v3.rec")).unwrap(), &["`fault_in_a_graph` in", "`main` in"]);
}

#[test]
fn both_formats_read_exactly() {
    let first = (0..40).map(|i| format!("x[{i}] = {:.2}", i as f32 / 4.0));
    let wide = (0..40).step_by(8).map(|i: u32| format!("wide {:?}", (u64::MAX - u64::from(i), -f64::from(i))));
    let mut expected: Vec<String> = first.chain(wide).chain(["name zero".into(), "name line\nbreak".into()]).collect();
    expected.sort();
    for name in ["trap.ring", "trap.rec"] {
        let log = Postmortem::open(fixture(name)).unwrap();
        let mut found = texts(&log);
        found.sort();
        assert_eq!(found, expected);
        assert_eq!((log.state(), log.origin().device, log.losses()), (State::Faulted, Some(0), &[][..]));
        for event in log.events() {
            if let Event::Message(message) = event.unwrap() {
                assert_eq!((message.kernel(), message.block()), (Some("a_bit_of_everything"), [0; 3]));
                let text = message.text();
                assert!(!text.starts_with('x') || text.starts_with(&format!("x[{}]", message.thread()[0])));
            }
        }
        let [error] = log.errors() else { panic!("{log}") };
        assert_eq!((error.kind(), error.text(), error.count()), (ErrorKind::Assertion, "i < n: index 38 of 38", 2));
        assert_says(&log, &["GPU 0, NVIDIA H", "postmortem.rs:29, block (0,0,0), thread (38,0,0); also thread 39"]);
    }
}

#[test]
fn files_of_version_2_keep_their_last_words_and_losses() {
    for name in ["lapped.ring.gz", "lapped.rec"] {
        let log = Postmortem::open(fixture(name)).unwrap();
        let found = texts(&log);
        assert_eq!((found.len(), log.overwritten(), log.state()), (128, 478, State::Killed));
        assert_eq!(found[125..], ["round 199", "step 0", "step 1"]);
        let ([lost], [error]) = (log.losses(), log.errors()) else { panic!("{log}") };
        assert_eq!((lost.cause, lost.count, error.text()), (LossCause::TooLarge, 1, "index < 100: index 444"));
        assert_eq!(error.last_messages().len(), 8);
        assert_eq!(log.last_kernels(), ["check", "step", "wide", "rounds"]);
        // The ring itself has lapped over this message.
        assert_says(log.whereabouts().unwrap(), &["block (2,0,0), warp 0: block 2 starts"]);
    }
}

/// All that a reader can learn from a file, but for its path.
fn contents(log: &Postmortem) -> String {
    let verdict = log.to_string();
    assert!(!verdict.contains("skipped") && !verdict.contains("incomplete"), "{verdict}");
    let mut all =
        verdict.split_once('\n').unwrap().1.replace(", or this is a copy from before its end", "").into_bytes();
    all.extend(format!("\n{}\n{:?}\n", log.whereabouts().unwrap(), log.errors()).bytes());
    log.batches().for_each(|batch| batch.unwrap().write_lines(LineFormat::Json, &mut all));
    String::from_utf8(all).unwrap()
}

#[test]
fn every_file_is_saved_whole_as_version_3() {
    let bench = Bench::new();
    for name in ["trap.ring", "trap.rec", "fault.ring.gz", "fault.rec", "lapped.ring.gz", "lapped.rec"] {
        let (original, copy) = (Postmortem::open(fixture(name)).unwrap(), bench.path(name));
        original.save(&copy).unwrap();
        assert_eq!(std::fs::read(&copy).unwrap()[16], 3);
        assert_eq!(contents(&Postmortem::open(copy).unwrap()), contents(&original));
    }
}

#[test]
fn recordings_of_version_3_read_as_the_rings_that_they_were_saved_from() {
    for name in ["fault", "lapped"] {
        let [recording, ring] = [format!("{name}_v3.rec"), format!("{name}.ring.gz")]
            .map(|name| contents(&Postmortem::open(fixture(&name)).unwrap()));
        assert_eq!(recording, ring);
    }
}

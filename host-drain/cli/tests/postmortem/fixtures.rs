//! Files that a real GPU wrote stay readable. `docs/postmortem.md` says how they are made.

use crate::bench::{assert_says, fixture, texts};
use gpulog::{ErrorKind, Event, Postmortem, State};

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

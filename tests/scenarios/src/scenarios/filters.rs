//! The run-time filter, on the device.

use gpulog::{ErrorKind, LossCause};

use crate::launch::{Launch, launch};
use crate::rig::Rig;
use crate::seen::{Seen, sorted};

scenarios! {
    both: filter_terms, filter_cap, first_messages, filter_and_arguments, throws_ignore_filters, rare_levels;
    gpu: filter_between_queued_launches;
}

/// Six blocks of 40 threads, in shapes whose linear indices are not `x`.
const GRID: Launch = Launch { grid: [2, 3, 1], block: [10, 2, 2], ..launch!(filters::three_levels, 0, 0, 0) };

fn texts(levels: &[&str], threads: impl Iterator<Item = u32>) -> Vec<String> {
    sorted(threads.flat_map(|i| levels.iter().map(move |level| format!("{level} {i}"))))
}

fn filter_terms(rig: &Rig) {
    let (log, mut events) = rig.start(rig.builder());
    let mut printed = || {
        rig.run(&log, GRID).unwrap();
        let seen = Seen::queued(&mut events);
        assert_eq!(seen.lost, []);
        sorted(seen.texts())
    };
    assert_eq!(printed(), texts(&["warn", "info"], 0..240));

    let line = rig.board().get(0);
    for (filter, expected) in [
        ("debug", texts(&["warn", "info", "debug"], 0..240)),
        ("off", vec![]),
        ("warn,block=3", texts(&["warn"], 120..160)),
        ("warn,block=1..3", texts(&["warn"], 40..120)),
        ("warn,thread=30..34", texts(&["warn"], (0..240).filter(|i| (30..34).contains(&(i % 40))))),
        ("file=filters.rs", texts(&["warn", "info"], 0..240)),
        ("file=ters.rs", vec![]),
        ("debug, text = BUG", texts(&["debug"], 0..240)),
        ("text='n {',block=0", texts(&["warn"], 0..40)),
        ("text=\"a,b\"", vec![]),
        (&format!("debug,block=3,thread=0..4,file=src/filters.rs:{line},limit=100"), texts(&["info"], 120..124)),
        (" WARN , Block = 5 ", texts(&["warn"], 200..240)),
    ] {
        log.set_filter(filter).unwrap();
        assert_eq!(printed(), expected, "{filter}");
    }
    assert_eq!(log.set_filter("block=x").unwrap_err().kind(), ErrorKind::Setting);
    assert_eq!(printed(), texts(&["warn"], 200..240));
}

fn filter_cap(rig: &Rig) {
    let (log, mut events) = rig.start(rig.builder().filter("limit=100"));
    let mut counts = || {
        rig.run(&log, GRID).unwrap();
        let seen = Seen::queued(&mut events);
        let of_level = |level| seen.texts().iter().filter(|text| text.starts_with(level)).count();
        assert!(seen.lost.iter().all(|lost| lost.place.as_ref().is_some_and(|(file, _)| file.ends_with("filters.rs"))));
        (of_level("warn"), of_level("info"), seen.lost_to(LossCause::Limit))
    };
    assert_eq!(counts(), (100, 100, 280));
    assert_eq!(counts(), (0, 0, 480));
    log.set_filter("limit=7").unwrap();
    assert_eq!(counts(), (7, 7, 466));
}

fn first_messages(rig: &Rig) {
    let (log, mut events) = rig.start(rig.builder().filter("debug"));
    let mut counts = |rounds| {
        rig.run(&log, launch!(filters::first_few, 3, 64, rounds)).unwrap();
        let seen = Seen::queued(&mut events);
        let of = |wanted| seen.texts().iter().filter(|text| *text == wanted).count();
        (["once", "forty 0", "three times"].map(of), seen.lost_to(LossCause::Limit))
    };
    assert_eq!(counts(5), ([1, 40, 3], 3 * 960 - 44));
    assert_eq!(counts(1), ([0; 3], 3 * 192));
    log.set_filter("debug,thread=7,block=0,limit=4").unwrap();
    assert_eq!(counts(5), ([1, 4, 3], 3 * 5 - 8));
}

fn filter_and_arguments(rig: &Rig) {
    // What each of two blocks of two threads adds: 1 for evaluating an argument of `ddebug!`, and 10 for `ddbg!`.
    for (filter, evaluated, messages) in [
        ("off", [10, 10, 10, 10], 0),
        ("info", [10, 10, 10, 10], 4),
        ("debug,block=1", [10, 10, 11, 11], 4),
        ("debug,thread=1", [11, 11, 11, 11], 4),
        ("debug,limit=1", [11, 11, 11, 11], 2),
    ] {
        (0..4).for_each(|i| rig.board().set(i, 0));
        let (result, seen) = rig.observe(rig.builder().filter(filter), launch!(filters::evaluations, 2, 2, 0));
        result.unwrap();
        assert_eq!(([0, 1, 2, 3].map(|i| rig.board().get(i)), seen.messages.len()), (evaluated, messages), "{filter}");
    }
}

fn throws_ignore_filters(rig: &Rig) {
    let builder = rig.exiting().filter("off,block=9,thread=9,file=other.rs,limit=0");
    let error = rig.failure(builder, launch!(errors::bounds, 2, 32, 60));
    assert_eq!((error.kind(), error.count(), error.kernel()), (ErrorKind::Assertion, 4, Some("bounds")));
}

fn filter_between_queued_launches(rig: &Rig) {
    let (log, mut events) = rig.start(rig.builder().filter("warn,block=0"));
    rig.gpu().launch(GRID);
    log.set_filter("warn,block=5").unwrap();
    rig.run(&log, GRID).unwrap();
    assert_eq!(sorted(Seen::queued(&mut events).texts()), texts(&["warn"], (0..40).chain(200..240)));
}

/// Debug and trace sites have a writer of their own, and their kernel a copy without them.
fn rare_levels(rig: &Rig) {
    const ROUNDS: u32 = 20;
    for filter in ["info", "debug", "trace"] {
        (0..80).for_each(|i| rig.board().set(i, 0));
        let (result, seen) =
            rig.observe(rig.builder().filter(filter).capacity(4 << 10), launch!(filters::rare_levels, 1, 80, ROUNDS));
        result.unwrap();
        for i in 0..80 {
            let sum = |round: u32| i * round * (round + 1) / 2;
            let expected = (0..ROUNDS).filter_map(|round| match (i % 3, filter) {
                (0, "trace") => {
                    Some(format!("{round} {} {}", &"abcdefghijklmnopqrstuvwxyz"[..i as usize % 27], sum(round)))
                }
                (0, _) | (_, "info") => None,
                _ => Some(format!("{round} {}", sum(round))),
            });
            assert_eq!(seen.texts_of([0; 3], [i, 0, 0]), expected.collect::<Vec<_>>(), "{filter}");
            assert_eq!(rig.board().get(i), sum(ROUNDS - 1));
        }
    }
}

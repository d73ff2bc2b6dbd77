//! Rings and recordings through the library.

use crate::bench::{Bench, assert_says, count, counted, greet, texts};
use gpulog::{ErrorKind, Event, LossCause, OnThrow, Postmortem, State, WhenFull, dprint, dthrow};
use gpulog_host::logger::builder::starting_at;
use gpulog_log::postmortem::follow::Follower;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

#[test]
fn a_ring_that_went_round_gives_its_last_lap_in_order_and_counts_the_rest() {
    // The second start is just short of where the tags' lap number wraps.
    for (policy, start) in [(WhenFull::Wait, 0), (WhenFull::Wait, (1 << 42) - 19_001), (WhenFull::Overwrite, 0)] {
        let bench = Bench::new();
        let log = starting_at(bench.builder().when_full(policy), start).cpu().unwrap();
        log.run(1, 1, || count(0, 5_000)).unwrap();
        let found = Postmortem::open(log.path().unwrap()).unwrap();
        assert_eq!(texts(&found), counted(5_000 - 1_024..5_000));
        assert_eq!((found.state(), found.last_kernels()), (State::Running, &["count".to_owned()][..]));
        assert!((3_940..=3_976).contains(&found.overwritten()), "{found}");
        assert_eq!(found.losses().iter().map(|lost| lost.count).sum::<u64>(), log.stats().lost);
        assert_says(found.whereabouts().unwrap(), &["1 warp seen", "history was overwritten, so the culprit may be"]);
    }
}

/// Keeps a kernel from ending before the test has looked at its ring, however the threads are scheduled.
fn wait_for(flag: &AtomicBool) {
    let began = Instant::now();
    while !flag.load(SeqCst) {
        assert!(began.elapsed() < Duration::from_secs(60), "the test has read nothing");
        std::thread::yield_now();
    }
}

#[test]
fn a_ring_being_written_gives_only_whole_messages_and_is_not_disturbed() {
    let bench = Bench::new();
    let log = bench.builder().cpu().unwrap();
    let has_read = AtomicBool::new(false);
    let kernel = || {
        for n in 0..200_000u64 {
            dprint!("{n} {} {}", n * 3, n * 7);
            if n == 100_000 {
                wait_for(&has_read);
            }
        }
    };
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| log.run(1, 1, kernel));
        while !writer.is_finished() {
            let mut last = None;
            for text in texts(&Postmortem::open(log.path().unwrap()).unwrap()) {
                has_read.store(true, SeqCst);
                let n: u64 = text.split(' ').next().unwrap().parse().unwrap();
                assert_eq!(text, format!("{n} {} {}", n * 3, n * 7));
                assert!(last.replace(n) < Some(n));
            }
        }
        writer.join().unwrap().unwrap();
    });
    assert_eq!((log.stats().delivered, log.stats().lost), (200_000, 0));
}

#[test]
fn a_healthy_live_ring_and_its_recording_show_no_damage() {
    let bench = Bench::new();
    let log = bench.builder().record(bench.path("run")).cpu().unwrap();
    let (_, mut follower) = Follower::open(log.path().unwrap()).unwrap();
    let (mut followed, mut missed) = (0, 0);
    let mut follow = || {
        while let Some(batch) = follower.poll().unwrap() {
            batch.for_each(|event| match event {
                Event::Message(_) => followed += 1,
                Event::Lost(lost) if lost.cause == LossCause::Slow => missed += lost.count,
                other => panic!("{other:?}"),
            });
        }
    };
    let has_read_both = AtomicBool::new(false);
    let kernel = || {
        (0..20_000u64).for_each(|n| dprint!("{:?}", [n; 8]));
        wait_for(&has_read_both);
    };
    std::thread::scope(|scope| {
        let writers = scope.spawn(|| log.run(4, 4, kernel));
        for round in (0u32..).take_while(|_| !writers.is_finished()) {
            let found =
                Postmortem::open(if round.is_power_of_two() { bench.path("run") } else { log.path().unwrap().into() });
            has_read_both.store(round > 0, SeqCst);
            let found = found.unwrap();
            assert!(found.losses().is_empty() && !found.to_string().contains("incomplete"), "{found}");
            follow();
        }
    });
    follow();
    assert!(followed > 0 && followed + missed <= 320_000, "{followed} and {missed}");
}

#[test]
fn a_follower_says_how_many_messages_it_missed() {
    let bench = Bench::new();
    let log = bench.builder().cpu().unwrap();
    let (_, mut follower) = Follower::open(log.path().unwrap()).unwrap();
    let mut poll = || {
        let (mut texts, mut missed) = (Vec::new(), 0);
        while let Some(batch) = follower.poll().unwrap() {
            batch.for_each(|event| match event {
                Event::Message(message) => texts.push(message.text()),
                Event::Lost(lost) => missed += lost.count,
                other => panic!("{other:?}"),
            });
        }
        (texts, missed)
    };
    log.run(1, 1, || count(0, 10)).unwrap();
    assert_eq!(poll(), (counted(0..10), 0));
    log.run(1, 1, || count(10, 5_000)).unwrap();
    assert_eq!(poll(), (counted(3_976..5_000), 3_966));
    log.run(1, 1, || count(5_000, 5_003)).unwrap();
    drop(log);
    assert_eq!(poll(), (counted(5_000..5_003), 0));
    assert_eq!(follower.ended(), Some(State::Exited));
}

#[test]
fn a_recording_holds_the_whole_stream_and_a_ring_its_freed_errors() {
    let bench = Bench::new();
    let log = bench.builder().on_throw(OnThrow::Exit).record(bench.path("%p-%r-%%")).cpu().unwrap();
    log.run(1, 1, || count(0, 20_000)).unwrap();
    log.run(1, 3, || dthrow!(code = 7, "bad {}", 1.5)).unwrap_err();
    let ring = Postmortem::open(log.path().unwrap()).unwrap();
    let path = bench.path(&format!("{}-{}-%", std::process::id(), ring.origin().rank.unwrap_or(0)));
    assert_eq!(Postmortem::open(&path).unwrap().state(), State::Running);
    drop(log);
    let recording = Postmortem::open(&path).unwrap();
    assert_eq!((recording.state(), texts(&recording)), (State::Exited, counted(0..20_000)));
    for found in [ring, recording] {
        let [error] = found.errors() else { panic!("{found}") };
        assert_eq!((error.text(), error.code()), ("bad 1.5", Some(7)));
        assert_eq!(error.last_messages().last().unwrap().text(), "n = 19999");
    }
}

#[test]
fn a_recording_overwrites_nothing_and_loggers_do_not_mix() {
    let bench = Bench::new();
    fs::write(bench.path("old"), "precious").unwrap();
    assert_says(bench.builder().record(bench.path("old")).cpu().unwrap_err(), &["old: it exists", "%p"]);
    assert_eq!(fs::read_to_string(bench.path("old")).unwrap(), "precious");
    assert_says(bench.builder().record(bench.path("%q")).cpu().unwrap_err(), &["%p (process)"]);
    assert_says(bench.builder().save(bench.path("old/in")).cpu().unwrap_err(), &["can't save the log in"]);

    let [first, second] = [(); 2].map(|()| bench.builder().record(bench.path("run")).cpu().unwrap());
    std::thread::scope(|scope| {
        scope.spawn(move || first.run(1, 1, || count(0, 3_000)).unwrap());
        scope.spawn(move || second.run(1, 1, || count(3_000, 6_000)).unwrap());
    });
    assert_eq!(texts(&Postmortem::open(bench.path("run")).unwrap()), counted(0..3_000));
    assert_eq!(texts(&Postmortem::open(bench.path("run.1")).unwrap()), counted(3_000..6_000));
}

#[test]
fn a_timeout_reports_the_warps_and_keeps_its_files() {
    let bench = Bench::new();
    let log = bench.builder().save(bench.path("saved")).cpu().unwrap();
    let ring = log.path().unwrap().to_owned();
    log.run(2, 64, greet).unwrap();
    let [_, error] = [(); 2].map(|()| gpulog_host::logger::core_of(&log).timed_out(Duration::from_secs(3)));
    assert_eq!(error.kind(), ErrorKind::Timeout);
    assert_says(&error, &["within 3s", "4 warps seen in kernel `greet`", "the log is kept: gpulog dump", "/saved/"]);
    drop(log);
    assert_says(Postmortem::open(error.kept_file().unwrap()).unwrap(), &["running, when this file was saved", "128"]);
    assert_eq!((ring.exists(), fs::read_dir(bench.path("saved")).unwrap().count()), (true, 1));
}

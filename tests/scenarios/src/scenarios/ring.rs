//! Every message is delivered once and whole, or counted as lost.

use std::sync::mpsc;

use gpulog::{Event, LossCause, WhenFull};

use crate::launch::{Launch, launch};
use crate::rig::Rig;
use crate::seen::{Seen, assert_says, sorted};

scenarios! {
    both: every_thread_once, flood_wait, flood_drop, oversized, divergent_lanes, three_dimensions, early_return;
    gpu: graph_replay;
}

fn every_thread_once(rig: &Rig) {
    let expected = sorted((0..6400).map(|i| format!("{i} 0")));
    for _ in 0..5 {
        assert_eq!(sorted(rig.printed(launch!(ring::count, 200, 32, 1)).texts()), expected);
    }
}

/// A million messages, from blocks whose last warp is partial.
const FLOOD: Launch = launch!(ring::count, 125, 80, 100);

fn flood_wait(rig: &Rig) {
    let (result, seen) = rig.observe(rig.builder().capacity(64 << 10), FLOOD);
    result.unwrap();
    assert_eq!((seen.messages.len(), &seen.lost[..]), (1_000_000, &[][..]));
    let counters = seen.counters(80);
    assert!(counters.len() == 10_000 && counters.values().all(|own| own.iter().copied().eq(0..100)));
}

fn flood_drop(rig: &Rig) {
    // A sink that stays at its first message keeps the ring full, however quick the drain.
    let (go_on, held) = mpsc::channel::<()>();
    let sink = move |_: &Event| _ = held.recv();
    let (log, mut events) = rig.start(rig.builder().capacity(64 << 10).when_full(WhenFull::Drop).sink(sink));
    rig.run(&log, FLOOD).unwrap();
    drop(go_on);
    let seen = Seen::queued(&mut events);
    assert!(seen.lost.iter().any(|lost| lost.cause == LossCause::RingFull) && seen.lost.iter().all(|lost| lost.exact));
    let delivered = seen.counters(80).values().map(|own| own.len() as u64).sum::<u64>();
    assert_eq!(delivered + seen.lost.iter().map(|lost| lost.count).sum::<u64>(), 1_000_000);
}

fn oversized(rig: &Rig) {
    let seen = rig.printed(launch!(ring::oversized, 1, 32, 10_000));
    for i in 0..32 {
        let own: Vec<_> = seen.messages.iter().filter(|message| message.thread()[0] == i).collect();
        let omitted: Vec<Vec<_>> =
            own.iter().map(|message| message.args().map(|arg| arg.omitted()).collect()).collect();
        assert_eq!(omitted, [vec![], vec![10_000 - 4096], vec![10_000 - 1024], vec![]]);
        let string = own[1].text();
        let mark = string.strip_prefix(&format!("string {}", "x".repeat(4096))).expect("the string's start");
        assert_eq!(mark, "...<5904 more bytes>");
        assert_says(own[2].text(), &["8976 more"]);
    }

    // Larger than this whole ring. A writer that waited for room would end by calling the ring full.
    let (result, seen) = rig.observe(rig.builder().capacity(4 << 10), launch!(ring::oversized, 1, 32, 10_000));
    result.unwrap();
    (0..32).for_each(|i| assert_eq!(seen.texts_of([0; 3], [i, 0, 0]), ["first", "last"]));
    assert_eq!(seen.lost_to(LossCause::TooLarge), 64);
}

fn divergent_lanes(rig: &Rig) {
    let seen = rig.printed(launch!(ring::divergent, 2, 45, 0));
    for (block, i) in (0..90).map(|i| (i / 45, i % 45)) {
        let parity = format!("{} {i}", ["even", "odd"][i as usize % 2]);
        let third = if i % 3 == 0 { format!("third {i} {:?}", [i; 4]) } else { "rest".to_owned() };
        assert_eq!(seen.texts_of([block, 0, 0], [i, 0, 0]), [parity, third]);
    }
    assert_eq!(seen.messages.len(), 180);
}

fn three_dimensions(rig: &Rig) {
    let seen = rig.printed(Launch { grid: [2, 3, 2], block: [5, 3, 3], ..launch!(ring::coordinates, 0, 0, 0) });
    for (b, t) in (0..12 * 45).map(|i| (i / 45, i % 45)) {
        let (block, thread) = ([b % 2, b / 2 % 3, b / 6], [t % 5, t / 5 % 3, t / 15]);
        let expected =
            [format!("{block:?} {thread:?} of [2, 3, 2] [5, 3, 3]"), format!("{b} {t} {} {}", b * 45 + t, t % 32)];
        assert_eq!(seen.texts_of(block, thread), expected);
    }
    assert_eq!(seen.messages.len(), 2 * 12 * 45);
}

fn early_return(rig: &Rig) {
    let seen = rig.printed(launch!(ring::early_return, 1, 96, 41));
    for i in 0..96 {
        let expected =
            if i < 41 { vec!["before".to_owned(), format!("after {}", 140 - i)] } else { vec!["left".into()] };
        assert_eq!(seen.texts_of([0; 3], [i, 0, 0]), expected);
    }
}

fn graph_replay(rig: &Rig) {
    let (log, mut events) = rig.start(rig.builder());
    let stream = &rig.gpu().stream;
    let graph = rig.gpu().capture(launch!(ring::count, 1, 1, 1));
    log.synchronize(stream).unwrap();
    assert_eq!(Seen::queued(&mut events).texts(), [""; 0]);

    (0..3).for_each(|_| graph.launch().unwrap());
    log.synchronize(stream).unwrap();
    assert_eq!(Seen::queued(&mut events).texts(), ["0 0"; 3]);
}

//! An output that is stuck or broken holds up neither the kernel nor the others, and one that catches up loses
//! nothing.

use std::sync::{Arc, Mutex, mpsc};

use gpulog::Event;

use crate::launch::{Launch, launch};
use crate::rig::Rig;
use crate::seen::{Seen, assert_says};

scenarios! {
    both: blocked_sink, panicking_sink, subscriber_on_a_blocked_runtime;
    gpu: ;
}

/// More messages than a queue of 32 MiB holds. The GPU's records are the smaller.
fn more_than_a_queue(rig: &Rig) -> (Launch, u64) {
    let each = if rig.on_gpu { 500 } else { 100 };
    (launch!(ring::count, 100, 100, each), 10_000 * u64::from(each))
}

fn blocked_sink(rig: &Rig) {
    let (go_on, held) = mpsc::channel::<()>();
    let seen = Arc::new(Mutex::new(Seen::default()));
    let kept = Arc::clone(&seen);
    let sink = move |event: &Event| {
        _ = held.recv();
        kept.lock().unwrap().add(event.clone());
    };
    let log = rig.try_start(rig.builder().capacity(64 << 10).sink(sink)).unwrap();
    rig.run(&log, launch!(ring::count, 100, 100, 10)).unwrap();
    drop((go_on, log));

    let seen = seen.lock().unwrap();
    assert_eq!((seen.messages.len(), seen.lost.len()), (100_000, 0));
}

fn panicking_sink(rig: &Rig) {
    let builder = rig.builder().capacity(64 << 10).sink(|_: &Event| panic!("this sink is broken"));
    let (result, seen) = rig.observe(builder, launch!(ring::count, 100, 100, 10));
    result.unwrap();
    assert_eq!((seen.messages.len(), seen.notices.len()), (100_000, 1));
    assert_says(&seen.notices[0], &["sink", "panicked"]);
}

/// The runtime's only thread is busy with the launch, so the subscriber's task starts only after that.
fn subscriber_on_a_blocked_runtime(rig: &Rig) {
    let (launch, sent) = more_than_a_queue(rig);
    let (log, mut events) = rig.start(rig.builder());
    let seen = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let subscriber = tokio::spawn(async move {
            let mut seen = Seen::default();
            while let Some(event) = events.recv_async().await {
                seen.add(event);
            }
            seen
        });
        rig.run(&log, launch).unwrap();
        drop(log);
        subscriber.await.unwrap()
    });
    assert_eq!((seen.messages.len() as u64, &seen.lost[..], &seen.notices[..]), (sent, &[][..], &[][..]));
    assert_eq!(seen.counters(100).len(), 10_000);
}

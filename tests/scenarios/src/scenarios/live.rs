//! Messages and errors arrive while the kernel runs. Each kernel here ends only once the host has seen them.

use std::thread;

use futures_util::StreamExt;
use gpulog::{ErrorKind, Event};

use crate::launch::launch;
use crate::rig::Rig;
use crate::seen::{Seen, sorted};

scenarios! {
    both: line_during_synchronize, flush_during_kernel, tokio_stream_then_trap, error_before_synchronize;
    gpu: async_synchronize;
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

fn line_during_synchronize(rig: &Rig) {
    let (log, mut events) = rig.start(rig.builder());
    thread::scope(|scope| {
        let synchronizing = scope.spawn(|| rig.run(&log, launch!(ring::print_and_wait, 1, 1, 0)));
        assert!(matches!(events.recv(), Some(Event::Message(message)) if message.text() == "before 0"));
        assert!(!synchronizing.is_finished());
        rig.board().release();
        synchronizing.join().unwrap().unwrap();
    });
    assert_eq!(Seen::queued(&mut events).texts(), ["after 0"]);
}

fn flush_during_kernel(rig: &Rig) {
    let (log, mut events) = rig.start(rig.builder());
    let board = rig.board();
    thread::scope(|scope| {
        let running = scope.spawn(|| rig.run(&log, launch!(ring::print_until_told, 1, 1, 0)));
        let mut seen = Seen::default();
        for round in 1..=4 {
            while board.get(0) < 10 * round && !running.is_finished() {
                thread::yield_now();
            }
            let returned = board.get(0) as usize;
            if round % 2 == 0 { log.flush() } else { block_on(log.flush_async()) }.unwrap();
            // Bounded, since the kernel goes on printing.
            while seen.messages.len() < returned {
                seen.add(events.try_recv().expect("a flush delivers every call that has returned"));
            }
        }
        board.set(1, 1);
        running.join().unwrap().unwrap();
    });
}

fn tokio_stream_then_trap(rig: &Rig) {
    let (log, mut events) = rig.start(rig.builder());
    let mut seen = Seen::default();
    let error = thread::scope(|scope| {
        let running = scope.spawn(|| rig.run(&log, launch!(ring::print_and_wait, 1, 64, 1)));
        block_on(async {
            let task = tokio::spawn(async move { (events.by_ref().take(64).collect::<Vec<_>>().await, events) });
            let (early, mut events) = task.await.unwrap();
            early.into_iter().for_each(|event| seen.add(event));
            assert_eq!(sorted(seen.texts()), sorted((0..64).map(|i| format!("before {i}"))));
            rig.board().release();
            let error = running.join().unwrap().unwrap_err();
            seen.take(&mut events);
            error
        })
    });
    (0..64).for_each(|i| assert_eq!(seen.texts_of([0; 3], [i, 0, 0]), [format!("before {i}"), format!("after {i}")]));
    assert_eq!((error.kind(), seen.errors.len()), (ErrorKind::Fault, 1));
}

fn error_before_synchronize(rig: &Rig) {
    let (log, mut events) = rig.start(rig.exiting());
    log.check().unwrap();
    thread::scope(|scope| {
        let running = scope.spawn(|| rig.run(&log, launch!(errors::fail_and_wait, 1, 64, 0)));
        let Some(Event::Error(told)) = events.recv() else { panic!("the first event should be the error") };
        for error in [told, log.check().unwrap_err()] {
            assert_eq!((error.kind(), error.text()), (ErrorKind::Assertion, "thread::index() != 0: gone"));
            assert_eq!(error.kernel(), Some("fail_and_wait"));
        }
        assert!(!running.is_finished());
        rig.board().release();
        // An error is returned once.
        running.join().unwrap().unwrap();
    });
}

fn async_synchronize(rig: &Rig) {
    let (log, mut events) = rig.start(rig.builder());
    rig.gpu().launch(launch!(ring::print_and_wait, 1, 1, 1));
    // One thread runs both, so a synchronize that blocked it would never let the kernel end.
    let (result, ()) = block_on(async {
        tokio::join!(biased; log.synchronize_async(&rig.gpu().stream), async {
            assert!(matches!(events.next().await, Some(Event::Message(_))));
            rig.board().release();
        })
    });
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Fault);
    assert_eq!(Seen::queued(&mut events).texts(), ["after 0"]);
}

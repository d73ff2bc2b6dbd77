//! Throws and assertions reach the host as typed errors.

use std::sync::mpsc;

use gpulog::{Error, ErrorKind, Event, OnThrow, Value, WhenFull};
use kernels::errors::BOUNDS_LINE;

use crate::launch::launch;
use crate::rig::Rig;
use crate::seen::{Seen, assert_says, sorted};

scenarios! {
    both: assertion_traps, exit_then_good_launch, million_failures, shared_helper, comparisons, evaluated_once,
        two_failures_at_once, failure_outside_a_launch;
    gpu: many_failed_launches, failing_graph;
}

fn with_others(error: &Error) -> impl Iterator<Item = &Error> {
    [error].into_iter().chain(error.others())
}

fn assert_out_of_bounds(error: &Error) {
    assert_eq!((error.kind(), error.kernel(), error.count()), (ErrorKind::Assertion, Some("bounds"), 4), "{error}");
    assert_eq!((error.file(), error.line()), (Some("tests/kernels/src/errors.rs"), Some(BOUNDS_LINE)));
    let threads: Vec<_> = error.threads().iter().map(|at| (at.block, at.thread)).collect();
    assert_eq!(threads, [28, 29, 30, 31].map(|x| ([1, 0, 0], [x, 0, 0])));
    let args: Vec<_> = error.args().map(|arg| (arg.name().unwrap(), arg.value().as_u64().unwrap())).collect();
    let [("index", index @ 60..64), ("len", 60)] = args[..] else { panic!("{args:?}") };
    assert_eq!(error.text(), format!("index < len: index {index} of 60"));
    assert!(error.code().is_none() && error.others().is_empty(), "{error}");
    assert_says(error, &["kernel `bounds` failed an assertion in 4 threads", "block (1,0,0)", "; also threads "]);
}

fn assertion_traps(rig: &Rig) {
    let (result, seen) = rig.observe(rig.builder(), launch!(errors::bounds, 2, 32, 60));
    let error = result.unwrap_err();
    assert_out_of_bounds(&error);
    assert_says(&error, &["gpulog dump "]);
    assert_eq!(seen.errors.iter().map(Error::kind).collect::<Vec<_>>(), [ErrorKind::Assertion]);
    assert!((60..64).all(|i| rig.board().get(i) == 0));
}

fn exit_then_good_launch(rig: &Rig) {
    let (log, mut events) = rig.start(rig.exiting());
    let stored = || (0..64).filter(|&i| rig.board().get(i) == i + 1).count();
    let error = rig.run(&log, launch!(errors::bounds, 2, 32, 60)).unwrap_err();
    assert_out_of_bounds(&error);
    assert!(error.count_is_exact());
    assert_eq!(stored(), 60);

    rig.run(&log, launch!(errors::bounds, 2, 32, 64)).unwrap();
    log.check().unwrap();
    assert_eq!((stored(), Seen::queued(&mut events).errors.len()), (64, 1));
}

fn million_failures(rig: &Rig) {
    for on_throw in [OnThrow::Exit, OnThrow::Trap] {
        // A sink that stays at its first message keeps the ring full.
        let (go_on, held) = mpsc::channel::<()>();
        let builder = rig.builder().capacity(4 << 10).when_full(WhenFull::Drop).on_throw(on_throw);
        let (log, mut events) = rig.start(builder.sink(move |_: &Event| _ = held.recv()));
        let error = rig.run(&log, launch!(errors::print_then_fail, 4096, 256, 1)).unwrap_err();
        drop(go_on);

        assert_eq!((error.kind(), error.text()), (ErrorKind::Assertion, "n == u32::MAX: after 1 steps"));
        assert!(error.others().is_empty() && error.to_string().lines().count() <= 20, "{error}");
        let seen = Seen::queued(&mut events);
        assert!(seen.errors.len() == 1 && !seen.lost.is_empty(), "{:?} {:?}", seen.errors, seen.lost);
        assert_eq!(error.count_is_exact(), on_throw == OnThrow::Exit);
        assert!(
            if error.count_is_exact() { 1 << 20..=1 << 20 } else { 1..=1 << 20 }.contains(&error.count()),
            "{error}"
        );
    }
}

fn shared_helper(rig: &Rig) {
    let launches = [
        launch!(errors::kernel_a, 4, 32, 10),
        launch!(errors::kernel_b, 1, 32, 10),
        launch!(errors::kernel_c, 4, 32, 10),
    ];
    for on_throw in [OnThrow::Exit, OnThrow::Trap] {
        let (log, _events) = rig.start(rig.builder().on_throw(on_throw));
        let error = if rig.on_gpu {
            let (gpu, second) = (rig.gpu(), rig.gpu().context.new_stream().unwrap());
            gpu.launch(launches[0]);
            gpu.launch_on(&second, launches[1]).unwrap();
            // After a trap, this one may be refused.
            gpu.launch_on(&gpu.stream, launches[2])
                .or_else(|e| (on_throw == OnThrow::Trap).then_some(()).ok_or(e))
                .unwrap();
            log.synchronize(&second).unwrap_err()
        } else {
            let [a, b, c] = launches.map(|launch| rig.run(&log, launch));
            a.and(c).unwrap();
            b.unwrap_err()
        };
        assert_eq!((error.kind(), error.kernel(), error.code()), (ErrorKind::Throw, Some("kernel_b"), Some(7)));
        assert_eq!((error.text(), error.count(), error.others().len()), ("pressure -1.5 in cell 5", 1, 0));
        assert!(error.args().any(|arg| (arg.name(), arg.value()) == (Some("pressure"), Value::F32(-1.5))));
    }
}

fn comparisons(rig: &Rig) {
    let text = |n| rig.failure(rig.exiting(), launch!(errors::comparisons, 1, 1, n)).text().to_owned();
    assert_eq!(text(5), "n == 4: at step 9 (left 5, right 4)");
    assert_eq!(text(4), "n * 2 != 8: left 8, right 8");
}

fn evaluated_once(rig: &Rig) {
    let counts = || [0, 1].map(|cell| rig.board().get(cell));
    rig.printed(launch!(errors::counted_assertion, 1, 1, 0));
    assert_eq!(counts(), [1, 0]);
    assert_eq!(rig.failure(rig.exiting(), launch!(errors::counted_assertion, 1, 1, 9)).text(), "tick(0) == 0: 9");
    assert_eq!(counts(), [2, 1]);
}

fn two_failures_at_once(rig: &Rig) {
    let error = rig.failure(rig.exiting(), launch!(errors::two_failures, 3, 40, 0));
    let failures = sorted(with_others(&error).map(|error| (error.text(), error.count())));
    assert_eq!(failures, [("one in four", 30), ("the rest", 90)]);
}

fn failure_outside_a_launch(rig: &Rig) {
    let panic = std::panic::catch_unwind(|| kernels::errors::bounds(&Default::default(), 0)).unwrap_err();
    assert_says(panic.downcast_ref::<String>().unwrap(), &["index < len: index 0 of 0"]);
    assert_eq!(rig.folder.read_dir().unwrap().count(), 0);
}

fn many_failed_launches(rig: &Rig) {
    let (log, _events) = rig.start(rig.exiting());
    let fail = |launches, launch| {
        (0..launches).for_each(|_| rig.gpu().launch(launch));
        log.synchronize(&rig.gpu().stream).unwrap_err()
    };
    let error = fail(64, launch!(errors::two_failures, 3, 40, 0));
    let mut launches = sorted(with_others(&error).map(|error| error.launch().unwrap()));
    launches.dedup();
    assert_eq!((launches.len(), with_others(&error).map(Error::count).sum::<u64>()), (64, 64 * 120));
    assert!(error.to_string().lines().count() <= 20, "{error}");

    // More than there are slots: the rest are counted.
    let error = fail(1000, launch!(errors::bounds, 2, 32, 63));
    let listed = with_others(&error).count();
    assert!(listed >= 64);
    assert_says(&error, &[&format!("{} more threads failed", 1000 - listed)]);

    rig.run(&log, launch!(errors::bounds, 2, 32, 64)).unwrap();
    assert_out_of_bounds(&fail(1, launch!(errors::bounds, 2, 32, 60)));
}

/// Replays share a launch number, and must not be taken for the one whose error was returned.
fn failing_graph(rig: &Rig) {
    let (log, _events) = rig.start(rig.exiting());
    let graph = rig.gpu().capture(launch!(errors::bounds, 2, 32, 60));
    for _ in 0..3 {
        graph.launch().unwrap();
        assert_out_of_bounds(&log.synchronize(&rig.gpu().stream).unwrap_err());
    }
}

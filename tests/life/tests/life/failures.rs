//! When a count of failures is exact, and that a post-mortem says what the live error did.

use crate::gpu::{MISALIGNED_ADDRESS, Rig, TRAPPED, quiet};
use gpulog::{Error, ErrorKind, OnThrow, Postmortem, dassert, dprint, dthrow, thread};
use std::sync::{Arc, Barrier, mpsc};

#[test]
fn a_count_is_exact_only_once_its_launch_has_ended() {
    let log = quiet().on_throw(OnThrow::Exit).cpu().unwrap();
    let (mut events, go_on) = (log.subscribe(), Barrier::new(2));
    let fail = || dthrow!("in four");
    let one_and_then_three = || {
        if thread::index() == 0 {
            fail()
        }
        if thread::index() == 1 {
            go_on.wait();
        }
        thread::sync_block();
        fail()
    };
    std::thread::scope(|scope| {
        let failing = scope.spawn(|| log.run(1, 4, one_and_then_three));
        events.recv();
        let early = log.run(1, 1, || {}).unwrap_err();
        go_on.wait();
        let late = failing.join().unwrap().unwrap_err();
        assert_eq!([early, late].map(|error| (error.count(), error.count_is_exact())), [(1, false), (4, true)]);
    });
}

/// Each error's own part of the report, and its last messages.
fn parts<'a>(errors: impl IntoIterator<Item = &'a Error>) -> Vec<String> {
    let part = |error: &Error| {
        let last: Vec<String> = error.last_messages().iter().map(ToString::to_string).collect();
        let words = (error.kind(), error.text(), error.line(), error.driver_error(), error.last_kernels());
        format!("{words:?} {:?} {last:?}", (error.count(), error.count_is_exact(), error.device()))
    };
    errors.into_iter().map(part).collect()
}

#[track_caller]
fn assert_agree(live: &Error, kinds: &[ErrorKind]) {
    let all: Vec<&Error> = [live].into_iter().chain(live.others()).collect();
    assert_eq!(all.iter().map(|error| error.kind()).collect::<Vec<_>>(), kinds);
    let (ring, saved) = (Postmortem::open(live.kept_file().unwrap()).unwrap(), tempfile::tempdir().unwrap());
    ring.save(saved.path().join("saved")).unwrap();
    for found in [ring, Postmortem::open(saved.path().join("saved")).unwrap()] {
        assert_eq!(parts(found.errors()), parts(all.iter().copied()));
    }
}

fn fail_at_two_sites() {
    dprint!("before");
    thread::sync_block();
    dassert!(thread::index() == 0, "first");
    dassert!(thread::index() == 1, "second");
}

#[test]
fn a_trap_has_the_drivers_words_on_its_first_error_live_and_after() {
    let rig = Rig::new(quiet());
    rig.gpu.launch(2, fail_at_two_sites);
    let live = rig.synchronize().unwrap_err();
    assert_eq!((live.driver_error(), live.others()[0].driver_error()), (Some(TRAPPED), None));
    assert_agree(&live, &[ErrorKind::Assertion; 2]);
}

#[test]
fn a_fault_beside_a_failure_stands_alone_live_and_after() {
    let rig = Rig::new(quiet());
    let (gpu, (has_ended, ended)) = (Arc::clone(&rig.gpu), mpsc::channel::<()>());
    rig.gpu.launch(1, move || {
        let _is_dropped_with_the_kernel = &has_ended;
        gpu.end_at_once(MISALIGNED_ADDRESS);
        dthrow!("too late");
    });
    // No call of the driver waits once the context has ended.
    ended.recv().unwrap_err();
    assert_agree(&rig.synchronize().unwrap_err(), &[ErrorKind::Throw, ErrorKind::Fault]);
}

#[test]
fn the_cpus_trap_reads_the_same_live_and_after() {
    for (kernel, kinds) in
        [(fail_at_two_sites as fn(), &[ErrorKind::Assertion; 2][..]), (|| thread::trap(), &[ErrorKind::Fault])]
    {
        let folder = tempfile::tempdir().unwrap();
        let log = quiet().dir(folder.path()).cpu().unwrap();
        assert_agree(&log.run(1, 2, kernel).unwrap_err(), kinds);
    }
}

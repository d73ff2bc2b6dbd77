//! Calls that the driver refuses, and contexts that end.

use crate::assert_says;
use crate::gpu::{CONTEXT_IS_DESTROYED, Call, MISALIGNED_ADDRESS, REFUSED, Rig, load_library, quiet};
use gpulog::{ErrorKind, Event, Postmortem, State, Subscription, dprint};

fn notices(events: &mut Subscription) -> String {
    let notice = |event| if let Event::Notice(notice) = event { Some(notice + "\n") } else { None };
    std::iter::from_fn(|| events.try_recv()).filter_map(notice).collect()
}

#[test]
fn a_refused_call_fails_once_and_the_next_works() {
    let rig = Rig::new(quiet().filter("limit=1"));
    for call in [Call::Read, Call::Wait] {
        rig.gpu.launch(2, || dprint!("one"));
        rig.gpu.wait();
        rig.gpu.refuse(call, 1);
        let error = rig.synchronize().unwrap_err();
        assert_eq!((error.kind(), error.driver_error(), error.device()), (ErrorKind::Driver, Some(REFUSED), Some(0)));
        rig.synchronize().unwrap();
    }
    let stats = rig.log.stats();
    assert_eq!((stats.delivered, stats.limited, stats.exact), (1, 3, true));

    // The limit starts afresh only if its counts could be read.
    rig.gpu.refuse(Call::Read, 1);
    assert_eq!(rig.log.set_filter("limit=1").unwrap_err().kind(), ErrorKind::Driver);
    rig.log.set_filter("limit=1").unwrap();
    assert_eq!(Postmortem::open(rig.log.path().unwrap()).unwrap().state(), State::Running);
}

#[test]
fn a_library_prints_only_in_the_contexts_that_have_attached_it() {
    let (rigs, library) = ([Rig::new(quiet()), Rig::new(quiet())], load_library());
    let delivered_after_a_launch = || {
        rigs.each_ref().map(|rig| {
            rig.gpu.flood(library, 2);
            rig.synchronize().unwrap();
            rig.log.stats().delivered
        })
    };
    // SAFETY: the library is never unloaded.
    unsafe {
        rigs[0].log.attach_library(library).unwrap();
        assert_eq!(delivered_after_a_launch(), [2, 0]);
        rigs[1].log.attach_library(library).unwrap();
        rigs[0].log.detach_library(library).unwrap();
        assert_eq!(delivered_after_a_launch(), [2, 2]);
        assert_says(quiet().cpu().unwrap().attach_library(library).unwrap_err(), &["for an NVIDIA GPU"]);
    }
    // Its end has detached the library, or the memory would have been freed too soon.
    let [_, Rig { log, gpu, folder: _folder }] = rigs;
    drop(log);
    assert!(gpu.frees().all > 0 && gpu.frees().too_soon == 0);
}

#[test]
fn a_context_that_was_destroyed_is_no_success_and_no_fault() {
    let rig = Rig::new(quiet());
    rig.gpu.end_with(CONTEXT_IS_DESTROYED);
    assert_eq!(rig.synchronize().unwrap_err().kind(), ErrorKind::Driver);
    assert!(!rig.log.stats().exact);
}

#[test]
fn counts_that_a_fault_takes_with_it_are_not_left_looking_exact() {
    let rig = Rig::new(quiet().filter("limit=1").capacity(4 << 10));
    let mut events = rig.log.subscribe();
    rig.gpu.launch(1, || dprint!("too large: {:?}", [0u64; 100]));
    assert!(matches!(events.recv(), Some(Event::Lost(lost)) if lost.exact));
    rig.gpu.end_with(MISALIGNED_ADDRESS);
    assert_eq!(rig.synchronize().unwrap_err().kind(), ErrorKind::Fault);
    assert_says(notices(&mut events), &["more messages may be lost", "limit has suppressed since the last flush"]);
}

#[test]
fn an_end_that_cannot_detach_keeps_the_memory_and_says_so() {
    let Rig { log, gpu, folder: _folder } = Rig::new(quiet());
    let (mut events, path) = (log.subscribe(), log.path().unwrap().to_owned());
    gpu.refuse(Call::Write, u32::MAX);
    drop(log);
    assert_says(notices(&mut events), &["could not detach a module, so later messages are not shown: error 999"]);
    assert_eq!(gpu.frees().all, 0);

    gpu.launch(1, || dprint!("late"));
    gpu.wait();
    assert_says(Postmortem::open(path).unwrap(), &["abandoned", "1, of which the program may not have written out 1"]);
}

#[test]
fn a_call_that_outlives_its_logger_gets_what_the_end_found() {
    let Rig { log, gpu, folder: _folder } = Rig::new(quiet());
    let mut events = log.subscribe();
    gpu.launch(1, || dprint!("last"));
    let flushed = log.flush_async();
    drop(log);
    let mut flushed = std::pin::pin!(flushed);
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    loop {
        if let std::task::Poll::Ready(result) = flushed.as_mut().poll(&mut context) {
            break result.unwrap();
        }
    }
    assert!(matches!(events.recv(), Some(Event::Message(_))) && events.recv().is_none());
}

//! Users' code on gpulog's threads, and those threads among several devices.

use crate::gpu::{Gpu, Rig, quiet};
use futures_core::Stream;
use gpulog::{Event, LineFormat, Sink, dprint};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};

struct OnWake<F>(Mutex<F>);

impl<F: FnMut() + Send> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0.lock().unwrap()();
    }
}

fn waker(on_wake: impl FnMut() + Send + 'static) -> Waker {
    Arc::new(OnWake(Mutex::new(on_wake))).into()
}

#[test]
fn a_waker_that_blocks_panics_or_calls_back_holds_nothing_up() {
    let log = Arc::new(quiet().cpu().unwrap());
    let ((_never_sent, held), (woken, wakes), inner) = (mpsc::channel::<()>(), mpsc::channel(), Arc::downgrade(&log));
    let wakers = [
        waker(move || _ = held.recv()),
        waker(|| std::panic::resume_unwind(Box::new(()))),
        waker(move || woken.send(inner.upgrade().unwrap().stats()).unwrap()),
    ];
    let mut subscriptions = wakers.each_ref().map(|waker| {
        let mut events = log.subscribe();
        assert!(Pin::new(&mut events).poll_next(&mut Context::from_waker(waker)).is_pending());
        events
    });
    log.run(1, 1, || (0..10_000).for_each(|n| dprint!("{n}"))).unwrap();
    wakes.recv().unwrap();
    for events in &mut subscriptions {
        assert_eq!(std::iter::from_fn(|| events.try_recv()).count(), 10_000);
    }
}

#[test]
fn messages_in_a_buffer_that_cannot_be_flushed_count_as_missed() {
    struct FullDisk;
    impl Sink for FullDisk {
        fn event(&mut self, _: &Event) -> io::Result<()> {
            Ok(())
        }
        fn flush(&mut self) -> io::Result<()> {
            Err(io::ErrorKind::StorageFull.into())
        }
    }
    let log = quiet().sink(FullDisk).cpu().unwrap();
    log.run(1, 1, || (0..100).for_each(|n| dprint!("{n}"))).unwrap();
    assert_eq!(log.stats().skipped, 100);
}

/// Counts lines, and notes the most threads of the process that have formatted at once.
struct Census(Arc<Mutex<(usize, usize)>>);

impl io::Write for Census {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let name = |task: io::Result<std::fs::DirEntry>| std::fs::read_to_string(task.ok()?.path().join("comm")).ok();
        let threads = std::fs::read_dir("/proc/self/task")?.filter_map(name).filter(|name| name == "gpulog-format\n");
        let (all_lines, most_threads) = &mut *self.0.lock().unwrap();
        *all_lines += lines.iter().filter(|&&byte| byte == b'\n').count();
        *most_threads = threads.count().max(*most_threads);
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn eight_devices_share_the_threads_that_format() {
    let seen = Arc::new(Mutex::new((0, 0)));
    let device = |ordinal| {
        let builder = quiet().capacity(16 << 20).writer(Census(Arc::clone(&seen)), LineFormat::Full);
        Rig::on(Gpu { ordinal, ..Gpu::default() }, builder)
    };
    let rigs: Vec<Rig> = (0..8).map(device).collect();
    // While this is held no output moves, so each falls behind.
    let held = seen.lock().unwrap();
    let launches: Vec<_> =
        rigs.iter().map(|rig| rig.gpu.launch(1, || (0..50_000).for_each(|n| dprint!("{n}")))).collect();
    launches.into_iter().for_each(|launch| launch.join().unwrap());
    drop(held);
    drop(rigs);
    let (lines, most_threads) = *seen.lock().unwrap();
    assert_eq!(lines, 8 * 50_000);
    assert!((1..=7).contains(&most_threads), "{most_threads} threads");
}

//! Users' code on gpulog's threads, and those threads among several devices.

use crate::gpu::{Gpu, Rig, quiet};
use futures_core::Stream;
use gpulog::{ErrorKind, Event, LineFormat, Sink, dprint, dthrow};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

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
fn a_sink_that_crawls_holds_no_kernel_up_and_gets_what_a_fast_one_gets() {
    const SENT: u64 = 400_000;
    /// A digest of all that the messages say, and their number.
    fn sink(has_ended: Arc<AtomicBool>, seen: Arc<[AtomicU64; 2]>) -> impl Sink {
        let mut hasher = DefaultHasher::new();
        move |event: &Event| {
            let Event::Message(message) = event else { panic!("{event:?}") };
            (message.text(), message.thread(), message.launch(), message.time(), message.line()).hash(&mut hasher);
            seen[0].store(hasher.finish(), SeqCst);
            seen[1].fetch_add(1, SeqCst);
            // It never stands still for long enough to count as stuck.
            if !has_ended.load(SeqCst) {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }
    let (has_ended, slow, fast) = (Arc::new(AtomicBool::new(false)), Arc::default(), Arc::default());
    let builder = quiet().sink(sink(Arc::clone(&has_ended), Arc::clone(&slow)));
    let rig = Rig::new(builder.sink(sink(Arc::new(true.into()), Arc::clone(&fast))));
    let kernel = || {
        for n in 0..SENT as usize / 4 {
            dprint!("{n}");
            dprint!("{}", &"abcdefghijklmnopqrstuvwxyz"[n % 26..]);
        }
    };
    rig.gpu.launch(2, kernel);
    rig.gpu.wait();
    has_ended.store(true, SeqCst);
    drop(rig);
    let [slow, fast] = [slow, fast].map(|seen: Arc<[AtomicU64; 2]>| seen.each_ref().map(|word| word.load(SeqCst)));
    assert_eq!((slow, fast[1]), (fast, SENT));
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (thread, mut future) = (std::thread::current(), pin!(future));
    let waker = waker(move || thread.unpark());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}

#[test]
fn run_async_leaves_its_thread_free_and_returns_the_kernels_error() {
    let log = quiet().cpu().unwrap();
    let (mut events, was_heard) = (log.subscribe(), Arc::new(AtomicBool::new(false)));
    let flag = Arc::clone(&was_heard);
    let run = log.run_async(1, 1, move || {
        dprint!("anyone there?");
        while !flag.load(SeqCst) {
            std::thread::yield_now();
        }
        dthrow!("heard");
    });
    assert!(matches!(block_on(events.recv_async()), Some(Event::Message(_))));
    was_heard.store(true, SeqCst);
    assert_eq!(block_on(run).unwrap_err().text(), "heard");
    assert_eq!(block_on(log.run_async(1, 2_048, || {})).unwrap_err().kind(), ErrorKind::Launch);
}

#[test]
fn a_logger_that_is_dropped_waits_for_run_async() {
    let log = quiet().cpu().unwrap();
    let (mut events, run) = (log.subscribe(), log.run_async(1, 1, || dprint!("in time")));
    drop(log);
    assert_eq!(std::iter::from_fn(|| events.recv()).count(), 1);
    block_on(run).unwrap();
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
    // Two contexts on each of the mock's GPUs.
    let device = |number| {
        let builder = quiet().capacity(16 << 20).writer(Census(Arc::clone(&seen)), LineFormat::Full);
        let gpu = Gpu::new(number % 4);
        Rig::on(gpu.driver(), gpu, builder)
    };
    let rigs: Vec<Rig> = (0..8).map(device).collect();
    // While this is held no output moves, so each falls behind.
    let held = seen.lock().unwrap();
    rigs.iter().for_each(|rig| rig.gpu.launch(1, || (0..50_000).for_each(|n| dprint!("{n}"))));
    rigs.iter().for_each(|rig| rig.gpu.wait());
    drop(held);
    drop(rigs);
    let (lines, most_threads) = *seen.lock().unwrap();
    assert_eq!(lines, 8 * 50_000);
    assert!((1..=7).contains(&most_threads), "{most_threads} threads");
}

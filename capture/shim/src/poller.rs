//! The thread that polls every busy stream, so that the trail is fresh when a fault comes.
//!
//! The driver goes on answering for a moment after a fault, and then refuses every query. `culprits` relies on
//! the times that this thread keeps. It also reads the kernel log once a second, which dates that log's entries.

use crate::events::Events;
use crate::exiting::unless_exiting;
use crate::kernel_log::{self, KernelLog};
use gpulog_cuda::{Device, Error, Event, Status};
use gpulog_log::kernel_log::interpret;
use gpulog_log::model::kernel_log::Xid;
use gpulog_log::ring::trail::xid;
use gpulog_process::sync::Mutex;
use gpulog_process::threads;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// The pause between two polls. It has to be well below the time for which the driver answers after a fault.
const PAUSE: Duration = Duration::from_micros(200);
/// The thread sleeps until the next launch after so many polls that found nothing busy. To wake it takes a system call.
const IDLE_POLLS: u32 = 25;

/// When the thread has asked about one context.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    /// When its latest whole poll began.
    pub polled: Option<Instant>,
    /// When it made the query that has not been answered yet, or was refused.
    pub unanswered: Option<Instant>,
}

/// A context that is polled.
pub struct Polled {
    pub events: Events,
    pub device: Device,
    times: Mutex<Times>,
    /// Whether the driver has refused a call for good, so that nothing runs any more.
    is_dead: AtomicBool,
    /// Whether the context was destroyed. It is read-locked during a poll.
    has_ended: RwLock<bool>,
    /// `None` if it can't be read, and once the fault's entry was looked for.
    kernel_log: Mutex<Option<KernelLog>>,
}

/// While this lives, the context is not polled.
pub struct Pause<'a>(RwLockWriteGuard<'a, bool>);

impl Pause<'_> {
    /// The context was destroyed, and is never polled again.
    pub fn forever(mut self) {
        *self.0 = true;
    }
}

impl Polled {
    pub fn new(events: Events, device: Device) -> Polled {
        Polled {
            events,
            device,
            times: Mutex::default(),
            is_dead: AtomicBool::new(false),
            has_ended: RwLock::default(),
            kernel_log: Mutex::new(KernelLog::open(device)),
        }
    }

    pub fn times(&self) -> Times {
        *self.times.lock()
    }

    #[inline]
    pub fn is_dead(&self) -> bool {
        self.is_dead.load(Relaxed)
    }

    pub fn note_dead(&self) {
        self.is_dead.store(true, Relaxed);
    }

    /// For a call that may destroy the context.
    pub fn pause(&self) -> Pause<'_> {
        Pause(self.has_ended.write().unwrap_or_else(PoisonError::into_inner))
    }

    /// For a context that has faulted: stores in its trail the entry of the kernel log that explains the fault, if any
    /// does. Only the first call looks, and other callers wait for it.
    pub fn note_kernel_log_entry(&self) {
        let mut kernel_log = self.kernel_log.lock();
        let Some(log) = kernel_log.take() else { return };
        if let Some(entry) = self.fault().and_then(|error| log.explain(error)) {
            xid::write(self.events.trail.sections(), &entry);
        }
    }

    /// For an error that is no fault: the hardware error that has ended the GPU, if the kernel log has one.
    pub fn end_of_the_gpu(&self) -> Option<Xid> {
        let entry = self.kernel_log.lock().as_mut()?.end_of_the_gpu()?;
        Some(interpret(entry.number, entry.text))
    }

    fn fault(&self) -> Option<Error> {
        let _alive = self.keep_alive()?;
        // SAFETY: the guard keeps the context from ending.
        unsafe { self.events.fault() }
    }

    /// Returns whether the context has a kernel log.
    fn read_kernel_log(&self) -> bool {
        !self.is_dead() && self.kernel_log.lock().as_mut().map(KernelLog::read).is_some()
    }

    fn is_worth_polling(&self) -> bool {
        !self.is_dead() && self.events.trail.is_busy() && !self.events.trail.is_closed()
    }

    /// `None` if the context has ended or may be ending. Otherwise a call that may end it waits for this guard.
    fn keep_alive(&self) -> Option<RwLockReadGuard<'_, bool>> {
        self.has_ended.try_read().ok().filter(|has_ended| !**has_ended)
    }

    /// A poll from one of the program's threads, which keeps no times.
    pub fn poll_now(&self) -> Status {
        let Some(_alive) = self.keep_alive() else { return Ok(()) };
        // SAFETY: the guard keeps the context from ending.
        unsafe { self.events.poll(&mut |event| event.query()) }
    }

    /// The same for a caller that leaves any fault to the poller or the program.
    pub fn poll_if_busy(&self) {
        if self.is_worth_polling() {
            let _ = self.poll_now();
        }
    }

    /// The poller's own poll.
    fn poll_and_keep_times(&self) -> Status {
        let Some(_alive) = self.keep_alive() else { return Ok(()) };
        let (poll, began) = (self.events.trail.begin_poll(), Instant::now());
        let mut query = |event: Event<'_>| {
            self.times.lock().unanswered = Some(Instant::now());
            let status = event.query();
            if !status.is_err_and(Error::is_sticky) {
                self.times.lock().unanswered = None;
            }
            status
        };
        // SAFETY: the guard keeps the context from ending.
        unsafe { self.events.poll(&mut query) }?;
        self.times.lock().polled = Some(began);
        self.events.trail.end_poll(poll);
        Ok(())
    }
}

/// See the module.
#[derive(Default)]
pub struct Poller {
    contexts: Mutex<Vec<Arc<Polled>>>,
    thread: OnceLock<Thread>,
    is_asleep: AtomicBool,
}

impl Poller {
    /// Starts the thread, unless it runs. It calls `report` when it finds a fault. Only one thread at a time may call
    /// this.
    pub fn start(self: &Arc<Self>, report: fn()) -> io::Result<()> {
        if self.thread.get().is_none() {
            let poller = Arc::clone(self);
            let spawned = threads::spawn("gpulog-poller", move || poller.run(report))?;
            self.thread.get_or_init(|| spawned.thread().clone());
        }
        Ok(())
    }

    pub fn add(&self, context: Arc<Polled>) {
        self.contexts.lock().push(context);
    }

    pub fn remove(&self, context: &Arc<Polled>) {
        self.contexts.lock().retain(|other| !Arc::ptr_eq(other, context));
    }

    pub fn contexts(&self) -> Vec<Arc<Polled>> {
        self.contexts.lock().clone()
    }

    /// Call it once a launch is in its trail.
    #[inline]
    pub fn wake(&self) {
        // Either this finds the thread asleep, or that finds the launch before it sleeps.
        if self.is_asleep.load(SeqCst) && self.is_asleep.swap(false, SeqCst) {
            self.thread.get().inspect(|thread| thread.unpark());
        }
    }

    fn busy_contexts(&self) -> Vec<Arc<Polled>> {
        self.contexts.lock().iter().filter(|context| context.is_worth_polling()).cloned().collect()
    }

    fn run(&self, report: fn()) {
        let (mut idle_polls, mut logs_read_at) = (0, Instant::now());
        loop {
            if logs_read_at.elapsed() >= kernel_log::READ_EVERY {
                self.read_kernel_logs();
                logs_read_at = Instant::now();
            }
            let busy = self.busy_contexts();
            idle_polls = if busy.is_empty() { idle_polls + 1 } else { 0 };
            unless_exiting(|| Poller::poll_all(&busy, report));
            drop(busy);
            if idle_polls >= IDLE_POLLS {
                self.sleep_until_launch();
                idle_polls = 0;
            } else {
                thread::sleep(PAUSE);
            }
        }
    }

    fn poll_all(contexts: &[Arc<Polled>], report: fn()) {
        for context in contexts {
            let Err(error) = context.poll_and_keep_times() else { continue };
            if error.is_sticky() {
                context.note_dead();
            }
            if error.is_fault() {
                report();
            }
        }
    }

    /// Returns whether any context has one.
    fn read_kernel_logs(&self) -> bool {
        self.contexts().iter().filter(|context| context.read_kernel_log()).count() != 0
    }

    fn sleep_until_launch(&self) {
        self.is_asleep.store(true, SeqCst);
        while self.is_asleep.load(SeqCst) && self.busy_contexts().is_empty() {
            if self.read_kernel_logs() { thread::park_timeout(kernel_log::READ_EVERY) } else { thread::park() }
        }
        self.is_asleep.store(false, SeqCst);
    }
}

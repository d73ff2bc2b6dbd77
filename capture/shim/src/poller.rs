//! The thread that looks at every busy stream, so that the trail is fresh when a fault comes.
//!
//! The driver goes on answering for a moment after a fault, and then refuses every question. `culprits` relies on
//! the times that this thread keeps.

use crate::events::Events;
use crate::exiting::before_the_exit;
use gpulog_capture::cuda::{self, Code, NOT_READY, SUCCESS};
use gpulog_host::driver::cuda::describe;
use gpulog_process::sync::Mutex;
use gpulog_process::threads;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockWriteGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// The pause between two looks. It has to be well below the time for which the driver answers after a fault.
const PAUSE: Duration = Duration::from_micros(200);
/// The thread sleeps until the next launch after so many looks that found nothing busy. To wake it takes a system call.
const IDLE_LOOKS: u32 = 25;

/// When the thread has asked about one context.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    /// When its latest whole look began.
    pub looked: Option<Instant>,
    /// When it put the question that has not been answered yet, or was refused.
    pub unanswered: Option<Instant>,
}

/// A context that is looked at.
pub struct Polled {
    pub events: Events,
    pub device: u32,
    times: Mutex<Times>,
    /// Whether the driver has refused a call for good, so that nothing runs any more.
    is_dead: AtomicBool,
    /// Whether the context was destroyed. It is read-locked during a look.
    has_ended: RwLock<bool>,
}

/// While this lives, no look is made at the context.
pub struct Pause<'a>(RwLockWriteGuard<'a, bool>);

impl Pause<'_> {
    /// The context was destroyed.
    pub fn for_good(mut self) {
        *self.0 = true;
    }
}

impl Polled {
    pub fn new(events: Events, device: u32) -> Polled {
        Polled {
            events,
            device,
            times: Mutex::default(),
            is_dead: AtomicBool::new(false),
            has_ended: RwLock::default(),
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

    fn is_worth_a_look(&self) -> bool {
        !self.is_dead() && self.events.trail.is_busy() && !self.events.trail.is_closed()
    }

    /// Makes `calls`, unless the context has ended or may be ending.
    fn if_valid(&self, calls: impl FnOnce() -> Result<(), Code>) -> Result<(), Code> {
        match self.has_ended.try_read() {
            Ok(has_ended) if !*has_ended => calls(),
            _ => Ok(()),
        }
    }

    /// A look from one of the program's threads, which keeps no times.
    pub fn look_now(&self) -> Result<(), Code> {
        // SAFETY: the context is valid, and so are its events.
        self.if_valid(|| unsafe { self.events.look(&mut |event| cuda::cuEventQuery(event)) })
    }

    /// The same for a caller that leaves any fault to the poller or the program.
    pub fn look_if_busy(&self) {
        if self.is_worth_a_look() {
            let _ = self.look_now();
        }
    }

    fn look(&self) -> Result<(), Code> {
        self.if_valid(|| {
            let (look, began) = (self.events.trail.begin_look(), Instant::now());
            let mut query = |event| {
                self.times.lock().unanswered = Some(Instant::now());
                // SAFETY: the event is one of a valid context's.
                let code = unsafe { cuda::cuEventQuery(event) };
                if matches!(code, SUCCESS | NOT_READY) || !describe(code).is_sticky() {
                    self.times.lock().unanswered = None;
                }
                code
            };
            // SAFETY: the context is valid.
            unsafe { self.events.look(&mut query) }?;
            self.times.lock().looked = Some(began);
            self.events.trail.end_look(look);
            Ok(())
        })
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
    /// Starts the thread, unless it runs. It calls `report` when it finds a fault. Only one thread at a time may call this.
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
        self.contexts.lock().iter().filter(|context| context.is_worth_a_look()).cloned().collect()
    }

    fn run(&self, report: fn()) {
        let mut idle_looks = 0;
        loop {
            let busy = self.busy_contexts();
            idle_looks = if busy.is_empty() { idle_looks + 1 } else { 0 };
            before_the_exit(|| Poller::look_at_all(&busy, report));
            drop(busy);
            if idle_looks >= IDLE_LOOKS {
                self.sleep_until_launch();
                idle_looks = 0;
            } else {
                thread::sleep(PAUSE);
            }
        }
    }

    fn look_at_all(contexts: &[Arc<Polled>], report: fn()) {
        for context in contexts {
            let Err(error) = context.look().map_err(describe) else { continue };
            if error.is_sticky() {
                context.note_dead();
            }
            if error.is_fault() {
                report();
            }
        }
    }

    fn sleep_until_launch(&self) {
        self.is_asleep.store(true, SeqCst);
        if self.busy_contexts().is_empty() {
            thread::park();
        }
        self.is_asleep.store(false, SeqCst);
    }
}

//! What `--nans` needs of the shim: a scanner in each context, a thread that collects findings, and a way out for the
//! report.

use crate::context_state::ContextState;
use crate::contexts::Contexts;
use crate::{exiting, settings};
use gpulog_capture::frontend;
use gpulog_capture::journal::Topic;
use gpulog_capture::plan::Plan;
use gpulog_cuda::{Context, Device, PrimaryContext};
use gpulog_log::model::event::Event;
use gpulog_log::model::nan::{FirstNan, FirstNanExt, NanDetails};
use gpulog_log::model::origin;
use gpulog_log::{render, ring};
use gpulog_nans::{Failure, Gpu, Host, Scanner, Watcher};
use gpulog_process::sync::Mutex;
use gpulog_process::threads;
use gpulog_trail::TrailWriter;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// How often findings are collected while the program calls no operator, as when it only replays graphs.
const POLL_EVERY: Duration = Duration::from_millis(2);
/// How long the exit waits for kernels whose results have yet to be scanned.
const EXIT_WAIT: Duration = Duration::from_secs(1);

/// A context's scanner, or why it has none.
struct Prepared {
    context: usize,
    trail: Arc<TrailWriter>,
    scanner: Result<Arc<Scanner>, Failure>,
}

/// What the watcher calls.
#[derive(Clone)]
struct Services {
    plan: &'static Plan,
    contexts: &'static Contexts,
    prepared: Arc<Mutex<Vec<Prepared>>>,
    /// The context whose outputs have the report, until they are known to have written it.
    reported_in: Arc<Mutex<Weak<ContextState>>>,
}

impl Services {
    fn scanner(&self, context: Context<'_>, trail: &Arc<TrailWriter>) -> Result<Arc<Scanner>, Failure> {
        let mut prepared = self.prepared.lock();
        prepared.retain(|known| !known.trail.is_closed());
        if let Some(known) = prepared.iter().find(|known| known.context == context.addr()) {
            return known.scanner.clone();
        }
        let scanner = Scanner::new(context, trail).map(Arc::new);
        prepared.push(Prepared { context: context.addr(), trail: Arc::clone(trail), scanner: scanner.clone() });
        scanner
    }
}

impl Host for Services {
    fn gpu(&self, ordinal: u8) -> Result<Arc<dyn Gpu>, Failure> {
        // PyTorch has a tensor there, so the context exists.
        let primary = PrimaryContext::retain(Device(ordinal.into())).map_err(|_| Failure::Ended)?;
        let no_ring = |why| Failure::Other(format!("GPU {ordinal} has no ring: {why}"));
        let polled = self.contexts.polled(primary.context()).map_err(no_ring)?;
        Ok(self.scanner(primary.context(), &polled.events.trail)?)
    }

    fn report(&self, details: NanDetails, ordinal: Option<u8>) {
        let Some(context) = self.contexts.primary_or_any(ordinal.map(|ordinal| Device(ordinal.into()))) else {
            let origin = Arc::new(origin::of_this_process(None, "CPU".to_owned()));
            let format = settings::flags(self.plan).settings().ok().and_then(|settings| settings.format);
            // Each worker of a data loader would say the same, in every epoch.
            let place = details.stack.as_ref().and_then(render::stack::place).unwrap_or_default();
            let is_new = self.plan.journal.add(Topic::Notice, format!("a NaN on the CPU at {place}"));
            return frontend::show_without_logger(Event::Nan(FirstNan::of(details, &origin)), &origin, format, is_new);
        };
        let nan = FirstNan::of(details, context.core().origin());
        ring::nans::write(context.trail().sections(), &nan);
        context.core().send(Event::Nan(nan));
        *self.reported_in.lock() = Arc::downgrade(&context);
    }

    fn notice(&self, notice: &str) {
        self.plan.journal.say(notice);
    }
}

/// The search for this process's first NaN.
pub struct Nans {
    pub watcher: Watcher,
    services: Services,
    /// Whether the thread runs.
    has_started: Mutex<bool>,
}

impl Nans {
    pub fn new(plan: &'static Plan, contexts: &'static Contexts) -> Nans {
        let services = Services { plan, contexts, prepared: Arc::default(), reported_in: Arc::default() };
        Nans { watcher: Watcher::new(services.clone()), services, has_started: Mutex::default() }
    }

    /// Call it before a context's first launch, since loading the scanner waits for the kernels that run.
    pub fn prepare(&'static self, context: Context<'_>, trail: &Arc<TrailWriter>, at_exit: extern "C" fn()) {
        if self.watcher.is_done() {
            return;
        }
        // The watcher hears of a failure when it asks for this GPU.
        let _ = self.services.scanner(context, trail);
        // SAFETY: the hook takes nothing and does not unwind. Hooks run in reverse, so the context's `Logger` is open.
        unsafe { libc::atexit(at_exit) };
        if !std::mem::replace(&mut *self.has_started.lock(), true) {
            // Without it, findings are collected only at operators and waits.
            let _ = threads::spawn("gpulog-nans", || self.collect());
        }
    }

    fn collect(&self) {
        while !self.watcher.is_done() {
            std::thread::sleep(POLL_EVERY);
            self.watcher.poll();
        }
        let prepared = self.services.prepared.lock();
        let scanners: Vec<_> = prepared.iter().filter_map(|known| known.scanner.clone().ok()).collect();
        drop(prepared);
        exiting::unless_exiting(|| scanners.iter().for_each(|scanner| scanner.stop()));
    }

    /// After a wait, the report of a NaN in the kernels that it was for is out.
    pub fn after_wait(&self) {
        self.watcher.poll();
        let reported_in = self.services.reported_in.lock().upgrade();
        if let Some(context) = reported_in.filter(|context| context.core().usable().is_ok()) {
            context.core().flush_outputs();
            context.core().await_console();
            *self.services.reported_in.lock() = Weak::new();
        }
    }

    /// At the process's exit.
    pub fn finish(&self) {
        let began = Instant::now();
        let is_busy = || self.services.prepared.lock().iter().any(|known| known.trail.is_busy());
        while !self.watcher.is_done() && is_busy() && began.elapsed() < EXIT_WAIT {
            std::thread::sleep(POLL_EVERY);
        }
        // The scan behind the last launch is in no trail.
        std::thread::sleep(POLL_EVERY);
        self.watcher.finish();
    }
}

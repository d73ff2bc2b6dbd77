//! What the shim knows in one process.

use crate::attacher::Attacher;
use crate::bad_values;
use crate::contexts::{Contexts, HAS_UNSEEN_CALLS};
use crate::follower::Follower;
use crate::loads::Loads;
use crate::nans::Nans;
use crate::refusals::Refusals;
use crate::settings;
use crate::torch::Torch;
use gpulog_capture::journal::Topic;
use gpulog_capture::plan::Plan;
use gpulog_cuda::Context;
use gpulog_settings::NANS;
use gpulog_torch::{Call, Observer, Value};
use gpulog_trail::TrailWriter;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release, SeqCst};
use std::sync::{Arc, OnceLock};

pub struct State {
    pub loads: &'static Loads,
    pub contexts: &'static Contexts,
    pub attacher: &'static Attacher,
    pub follower: Follower,
    pub torch: Torch,
    /// Only under `--nans`.
    nans: Option<Nans>,
}

impl State {
    fn new(plan: &'static Plan) -> State {
        bad_values::start(plan);
        let loads = Box::leak(Box::new(Loads::new(plan)));
        let contexts = Box::leak(Box::new(Contexts::new(plan, report_faults, is_allocated)));
        let attacher = Box::leak(Box::new(Attacher::new(loads, contexts, note_load)));
        let refusals = Refusals::new(&plan.journal, &loads.handles, contexts);
        State {
            loads,
            contexts,
            attacher,
            follower: Follower::new(plan, contexts, attacher, refusals, prepare_scans),
            torch: Torch::new(plan, &NanObserver),
            nans: settings::flags(plan).is_on(NANS).then(|| Nans::new(plan, contexts)),
        }
    }

    /// Reports a NaN in the kernels that a wait was for. It comes before any failure that the NaN has led to.
    #[inline]
    pub fn collect_nans(&self) {
        self.nans.iter().for_each(Nans::after_wait);
    }

    /// The driver is about to use handles again for other functions and contexts.
    pub fn forget_handles(&self) {
        self.attacher.forget_handles();
        self.follower.forget_handles();
    }
}

/// What the poller calls when it meets a fault.
fn report_faults() {
    with(|state| state.contexts.report_faults());
}

fn is_allocated(range: Range<u64>, context: usize) -> bool {
    with(|state| state.follower.allocations.is_allocated(range, context)) == Some(true)
}

/// What the follower calls before a context's first launch.
fn prepare_scans(context: Context<'_>, trail: &Arc<TrailWriter>) {
    extern "C" fn at_exit() {
        if_started(|state| state.nans.iter().for_each(Nans::finish));
    }
    with(|state| state.nans.iter().for_each(|nans| nans.prepare(context, trail, at_exit)));
}

/// PyTorch keeps its callbacks in a forked child, whose state is its own.
struct NanObserver;

impl Observer for NanObserver {
    fn wants_inner_calls(&self) -> bool {
        false
    }

    fn start(&self, call: &Arc<Call>) {
        with(|state| state.nans.iter().for_each(|nans| nans.watcher.start(call)));
    }

    fn end(&self, call: &Arc<Call>, outputs: Option<&[Value]>) {
        with(|state| state.nans.iter().for_each(|nans| nans.watcher.end(call, outputs)));
    }
}

/// The driver may just have loaded a module.
pub fn note_load() {
    with(|state| state.follower.allocations.note_load());
}

/// From now on, a fault may be that of a launch which is in no trail.
pub fn note_unseen_calls() {
    HAS_UNSEEN_CALLS.store(true, SeqCst);
    if_started(|state| state.contexts.mark_gaps());
}

/// Without one, every call only passes through.
static PLAN: OnceLock<Plan> = OnceLock::new();
/// Made at the first call, and never freed: calls come until the process's last moment.
static STATE: AtomicPtr<State> = AtomicPtr::new(null_mut());

/// Before `main`, which may change the environment.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = at_start;

extern "C" fn at_start() {
    if let Some(plan) = Plan::given() {
        PLAN.get_or_init(|| plan);
    }
}

/// The parent's locks may be held for ever here, and its `Logger`s are its own.
extern "C" fn in_forked_child() {
    STATE.store(null_mut(), Release);
}

pub fn plan() -> Option<&'static Plan> {
    // Another library's constructor may come before this one's.
    if PLAN.get().is_none() {
        at_start();
    }
    PLAN.get()
}

#[cold]
fn start() -> Option<()> {
    let plan = plan()?;
    gpulog_cuda::load_past_shim().ok()?;
    plan.journal.add(Topic::UsedCuda, "");
    // SAFETY: the handler takes nothing and does not unwind.
    unsafe { libc::pthread_atfork(None, None, Some(in_forked_child)) };
    // A thread that loses this race leaks an empty one.
    let _ = STATE.compare_exchange(null_mut(), Box::into_raw(Box::new(State::new(plan))), AcqRel, Acquire);
    Some(())
}

#[inline]
fn state() -> Option<&'static State> {
    if STATE.load(Acquire).is_null() {
        start()?;
    }
    // SAFETY: what was stored is never freed.
    unsafe { STATE.load(Acquire).as_ref() }
}

/// Runs a piece of the shim's own work, if there is a plan. A panic in it does not reach the program.
#[inline(always)]
pub fn with<R>(work: impl FnOnce(&'static State) -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(|| state().map(work))).ok().flatten()
}

/// The same, but only if the program has reached the driver.
pub fn if_started<R>(work: impl FnOnce(&'static State) -> R) -> Option<R> {
    if STATE.load(Acquire).is_null() { None } else { with(work) }
}

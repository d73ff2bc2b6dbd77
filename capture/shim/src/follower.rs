//! Noting each launch in its context's trail, with the marker of the one before it in front, and an event behind.

use crate::arguments::Config;
use crate::contexts::Contexts;
use crate::followed::Followed;
use crate::graphs::Graphs;
use crate::kernels::{Kernel, Kernels};
use crate::launches::Launches;
use crate::loads::Loads;
use crate::routes::{self, Era, Route};
use crate::{settings, streams};
use foldhash::HashMap;
use gpulog_capture::cuda::{self, Code, Object, SUCCESS, check};
use gpulog_capture::options::STACKS;
use gpulog_capture::plan::Plan;
use gpulog_capture::prepare::Why;
use gpulog_host::driver::DriverErrorKind;
use gpulog_host::driver::cuda::describe;
use gpulog_host::process::sync::Mutex;
use gpulog_host::ring::trail::writer::{Call, Prints, Text, Work};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The driver fences before it stores a marker, so that the messages of the launch are there first.
const WRITE_AFTER_FENCE: u32 = 0;
/// A program can make streams without end, so past this many they are all looked up again.
const MAX_KNOWN_STREAMS: usize = 4_096;

#[derive(Clone, Copy)]
pub enum Launched {
    Kernel(Object),
    Graph(Object),
}

/// What else of the shim a launch needs.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub loads: &'a Loads,
    pub launches: &'a Launches,
    pub contexts: &'a Contexts,
}

#[derive(Default)]
struct Known {
    /// By the driver's ID, which it never uses again. `None` if its context has no trail.
    streams: HashMap<u64, Option<Arc<Followed>>>,
    /// By handle.
    contexts: HashMap<usize, Option<Arc<Followed>>>,
}

pub struct Follower {
    plan: &'static Plan,
    /// Whether a launch call waits for its kernel, and gives that kernel's own fault.
    launches_block: bool,
    /// Whether each launch gets its line of Python.
    notes_callers: bool,
    known: Mutex<Known>,
    pub kernels: Kernels,
    pub graphs: Graphs,
    /// Whether the user was told of a launch that got no marker.
    has_complained: AtomicBool,
}

fn is_fault(code: Code) -> bool {
    matches!(describe(code).kind, DriverErrorKind::Trap | DriverErrorKind::Fault)
}

impl Follower {
    pub fn new(plan: &'static Plan) -> Follower {
        let notes_callers = settings::flags(plan).switch(STACKS) == Ok(Some(true));
        let launches_block = std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1");
        let (known, kernels, graphs, has_complained) = Default::default();
        // In a forked child, a thread still remembers its parent's.
        routes::forget_all();
        Follower { plan, launches_block, notes_callers, known, kernels, graphs, has_complained }
    }

    /// Handles are about to be used again for other functions and contexts.
    pub fn forget_handles(&self) {
        *self.known.lock() = Known::default();
        self.kernels.forget_all();
        routes::forget_all();
    }

    fn complain(&self, why: impl std::fmt::Display) {
        if !self.has_complained.swap(true, Relaxed) {
            self.plan.journal.say(&format!("some launches are not followed: {why}").replace("\n ", ","));
        }
    }

    /// After a fault every call is refused, the program's too, and that needs no notice.
    #[inline]
    fn succeeded(&self, what: &str, code: Code) -> bool {
        if code != SUCCESS
            && !is_fault(code)
            && let Err(refused) = check(what, code)
        {
            self.complain(refused.text);
        }
        code == SUCCESS
    }

    /// For valid handles. Returns the stream's ID and the route, unless the launch is not to be noted. In either case
    /// a kernel's module is attached.
    #[inline]
    unsafe fn route(&self, launched: Launched, stream: Object, parts: Parts) -> Option<(u64, Rc<Route>)> {
        // SAFETY: the caller's promise.
        let id = unsafe { streams::id_unless_capturing(stream) };
        let (id, era) = (id.inspect_err(|&code| _ = self.succeeded("name a stream", code)).ok().flatten(), Era::now());
        if let (Some(id), Launched::Kernel(function)) = (id, launched)
            && let Some(route) = era.recall((id, function.addr()))
        {
            return Some((id, route));
        }
        // SAFETY: the caller's promise.
        id.zip(unsafe { self.new_route(launched, stream, id, era, parts) })
    }

    /// There is no `id` while the stream captures a graph, when nothing runs.
    unsafe fn new_route(
        &self,
        launched: Launched,
        stream: Object,
        id: Option<u64>,
        era: Era,
        Parts { loads, launches, contexts }: Parts,
    ) -> Option<Rc<Route>> {
        // SAFETY: the caller's promise.
        unsafe {
            match launched {
                Launched::Kernel(function) => {
                    let is_ready = launches.prepare(function, loads, contexts);
                    let followed = self.followed(stream, id?, contexts)?;
                    let work = followed.kernel_work(self.kernels.get(function, loads));
                    let route = Rc::new(Route { followed, work });
                    // What was attached is the current context's module.
                    if is_ready && streams::is_of_current_context(stream) {
                        era.remember((id?, function.addr()), Rc::clone(&route));
                    }
                    Some(route)
                }
                Launched::Graph(handle) => {
                    let followed = self.followed(stream, id?, contexts)?;
                    let contents = self.graphs.contents(handle).unwrap_or_else(|| [Arc::new(Kernel::UNKNOWN)].into());
                    Some(Rc::new(Route { work: followed.graph_work(handle, contents), followed }))
                }
            }
        }
    }

    /// For a valid stream, with its ID.
    unsafe fn followed(&self, stream: Object, id: u64, contexts: &Contexts) -> Option<Arc<Followed>> {
        if let Some(known) = self.known.lock().streams.get(&id) {
            return known.clone();
        }
        // SAFETY: the caller's promise.
        let followed = unsafe { self.find_context(stream, contexts) }.unwrap_or_else(|why| {
            if !contexts.has_any_faulted() {
                // With no ring nothing is captured either, and one notice serves for both.
                self.plan.journal.say_unchanged(why.to_string().replace("\n ", ","));
            }
            None
        });
        let mut known = self.known.lock();
        if known.streams.len() >= MAX_KNOWN_STREAMS {
            known.streams.clear();
        }
        known.streams.insert(id, followed.clone());
        followed
    }

    /// Only the first try for a context gives an error.
    unsafe fn find_context(&self, stream: Object, contexts: &Contexts) -> Result<Option<Arc<Followed>>, Why> {
        // SAFETY: the caller's promise.
        let context = unsafe { streams::context_of(stream) }?;
        if let Some(known) = self.known.lock().contexts.get(&context.addr()) {
            return Ok(known.clone());
        }
        // SAFETY: the stream keeps its context.
        let followed = unsafe { contexts.finishes_of(context) }.map(Followed::new);
        // Another thread's stays, so that all see one `has_faulted`.
        let kept = self.known.lock().contexts.entry(context.addr()).or_insert(followed.as_ref().ok().cloned()).clone();
        followed.map(|_| kept)
    }

    /// Makes a launch call, which `call` does.
    ///
    /// # Safety
    /// The handles must be those that the call gives the driver.
    pub unsafe fn around(&self, launched: Launched, config: &Config, parts: Parts, call: &mut dyn FnMut() -> Code) {
        // SAFETY: the caller's promise.
        let route = unsafe { self.route(launched, config.stream, parts) };
        let Some((stream, route)) = route.filter(|(_, route)| !route.followed.has_faulted.load(Relaxed)) else {
            call();
            return;
        };
        let (followed, mut work) = (&route.followed, route.work);
        if parts.loads.has_launchers() {
            work = Work { prints: Prints::Unnamed, can_fail: true, ..work };
        }
        let caller = if self.notes_callers { followed.caller() } else { Text::default() };
        // SAFETY: as above.
        if !unsafe { config.may_start_early() } {
            // SAFETY: as above.
            followed
                .trail
                .put_marker(stream, |address, marker| unsafe { self.put_marker(config.stream, address, marker) });
        }
        let ticket = followed.trail.begin(&Call { stream, work, grid: config.grid, block: config.block, caller });
        let (code, Some(ticket)) = (call(), ticket) else { return };
        if code == SUCCESS {
            return ticket.launched(|point| {
                // SAFETY: as above, and it is this launch's turn in its row.
                let code = unsafe { followed.finishes.watch(config.stream, point) };
                // A launch that has faulted already keeps the marker that it will never pass.
                self.succeeded("record an event", code) || is_fault(code)
            });
        }
        followed.has_faulted.fetch_or(is_fault(code), Relaxed);
        if !(self.launches_block && is_fault(code)) {
            ticket.refused();
        }
    }

    unsafe fn put_marker(&self, stream: Object, address: u64, marker: u32) -> bool {
        // SAFETY: the caller's promise, and the address is of memory that stays registered as long as the context.
        let code = unsafe { cuda::cuStreamWriteValue32_v2(stream, address, marker, WRITE_AFTER_FENCE) };
        self.succeeded("put a marker in a stream", code)
    }
}

//! Noting each launch in its context's trail, with an event behind it.

use crate::arguments::{Config, NullStream};
use crate::contexts::Contexts;
use crate::followed::Followed;
use crate::graphs::Graphs;
use crate::kernels::Kernel;
use crate::launches::{Launches, Target};
use crate::loads::Loads;
use crate::routes::{self, Era, Key, Route, Stream};
use crate::{settings, streams};
use foldhash::HashMap;
use gpulog_capture::cuda::{Code, Object, Refused, SUCCESS, check};
use gpulog_capture::options::STACKS;
use gpulog_capture::plan::Plan;
use gpulog_host::driver::cuda::describe;
use gpulog_process::sync::Mutex;
use gpulog_trail::{Call, Operation, Text, Traits, Work};
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub enum Launched {
    Kernel(Object),
    Graph(Object),
    /// A copy or a memset.
    Transfer {
        operation: Operation,
        /// Whether the call may wait for it, and so give its own fault.
        blocks: bool,
    },
}

/// What else of the shim a launch needs.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub loads: &'a Loads,
    pub launches: &'a Launches,
    pub contexts: &'a Contexts,
}

pub struct Follower {
    plan: &'static Plan,
    /// Whether a kernel's launch call waits for it, and gives that kernel's own fault.
    pub launches_block: bool,
    /// Whether each launch gets its line of Python.
    notes_callers: bool,
    /// By handle. `None` for one that could get no ring.
    contexts: Mutex<HashMap<usize, Option<Arc<Followed>>>>,
    pub graphs: Graphs,
    /// Whether the user was told of a launch that is not followed.
    has_complained: AtomicBool,
}

impl Follower {
    pub fn new(plan: &'static Plan) -> Follower {
        // In a forked child, a thread still remembers its parent's.
        routes::forget_all();
        Follower {
            plan,
            launches_block: std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1"),
            notes_callers: settings::flags(plan).switch(STACKS) == Ok(Some(true)),
            contexts: Mutex::default(),
            graphs: Graphs::default(),
            has_complained: AtomicBool::new(false),
        }
    }

    /// Handles are about to be used again for other functions and contexts.
    pub fn forget_handles(&self) {
        self.contexts.lock().clear();
        routes::forget_all();
    }

    /// After a fault every call is refused, the program's too, and that needs no notice.
    #[cold]
    fn complain(&self, refused: &Refused) {
        if !describe(refused.code).is_sticky() && !self.has_complained.swap(true, Relaxed) {
            self.plan.journal.say(&format!("some launches are not followed: {}", refused.text).replace("\n ", ","));
        }
    }

    /// For valid handles. `None` if the launch is not to be noted. In either case a kernel's module is attached.
    #[inline]
    unsafe fn route(&self, launched: Launched, stream: Object, parts: Parts) -> Option<Rc<Route>> {
        let function = if let Launched::Kernel(function) = launched { function } else { null_mut() };
        // A default stream's handle stands for another stream in each context.
        let context = if NullStream::is_default(stream) { streams::current_context() } else { null_mut() };
        let (key, era) =
            (Key { stream: stream.addr(), context: context.addr(), function: function.addr() }, Era::now());
        let known = era.recall(key);
        if known.as_ref().is_some_and(|route| route.stream.followed.polled.is_dead()) {
            return None;
        }
        // SAFETY: the caller's promise.
        let is_live = unsafe { streams::is_live(stream) };
        if known.is_some() {
            return known.filter(|_| is_live);
        }
        // SAFETY: the caller's promise.
        let (route, is_final) = unsafe { self.new_route(function, stream, is_live, parts) }?;
        let route = Rc::new(route);
        if is_final {
            era.remember(key, Rc::clone(&route));
        }
        Some(route)
    }

    /// For valid handles, and a null function for anything but a kernel. With the route comes whether it will stay so.
    unsafe fn new_route(&self, function: Object, stream: Object, is_live: bool, parts: Parts) -> Option<(Route, bool)> {
        // SAFETY: the caller's promise. Where the stream has no context, the program's own call fails too.
        let context = unsafe { streams::context_of(stream) }.ok()?;
        // SAFETY: the stream keeps its context alive.
        let kernel = unsafe { parts.launches.prepare(Target { function, context }, parts.loads, parts.contexts) };
        if !is_live {
            return None;
        }
        // SAFETY: the same.
        let stream =
            unsafe { self.find_stream(stream, context, parts.contexts) }.map_err(|why| self.complain(&why)).ok()??;
        let is_final = kernel.is_some() || function.is_null();
        let work = stream.followed.kernel_work(&kernel.unwrap_or_else(|| Arc::new(Kernel::UNKNOWN)));
        Some((Route { stream, work }, is_final))
    }

    /// For a live stream of this context. `None` if that has no ring.
    unsafe fn find_stream(
        &self,
        handle: Object,
        context: Object,
        contexts: &Contexts,
    ) -> Result<Option<Stream>, Refused> {
        // SAFETY: the caller's promise.
        unsafe {
            let ring_context = streams::ring_context_of(handle, context)?;
            let Some(followed) = self.followed(ring_context, contexts) else { return Ok(None) };
            let id = streams::id(handle).inspect_err(|_| followed.trail().note_gap())?;
            let is_blocking = ring_context == context && streams::is_blocking(handle);
            Ok(Some(Stream { id, is_blocking, followed }))
        }
    }

    /// For a valid context. Only the first try gives a notice.
    unsafe fn followed(&self, context: Object, contexts: &Contexts) -> Option<Arc<Followed>> {
        if let Some(known) = self.contexts.lock().get(&context.addr()) {
            return known.clone();
        }
        // With no ring nothing is captured either, and one notice serves for both.
        // SAFETY: the caller's promise.
        let polled = unsafe { contexts.polled(context) }.map_err(|why| contexts.say_unchanged(&why)).ok();
        self.contexts.lock().entry(context.addr()).or_insert(polled.map(Followed::new)).clone()
    }

    fn work(&self, launched: Launched, route: &Route) -> Work {
        match launched {
            Launched::Kernel(_) => route.work,
            Launched::Graph(handle) => {
                let contents = self.graphs.contents(handle).unwrap_or_else(|| [Arc::new(Kernel::UNKNOWN)].into());
                route.stream.followed.graph_work(handle, contents)
            }
            Launched::Transfer { operation, .. } => {
                Work { traits: Traits { operation, ..Traits::default() }, ..Work::default() }
            }
        }
    }

    /// Makes a launch call, which `call` does.
    ///
    /// # Safety
    /// The handles must be those that the call gives the driver.
    #[inline]
    pub unsafe fn around(&self, launched: Launched, config: &Config, parts: Parts, call: &mut dyn FnMut() -> Code) {
        // SAFETY: the caller's promise.
        let Some(route) = (unsafe { self.route(launched, config.stream, parts) }) else {
            call();
            return;
        };
        let (Stream { id, is_blocking, followed }, is_legacy) = (&route.stream, NullStream::is_legacy(config.stream));
        let queue = match launched {
            Launched::Transfer { .. } if *is_blocking && is_legacy => followed.queue_for_legacy_stream(*id),
            _ => *id,
        };
        if *is_blocking && !is_legacy {
            followed.note_blocking_stream(*id);
        }
        let ticket = followed.trail().begin(&Call {
            stream: *id,
            queue,
            work: self.work(launched, &route),
            grid: config.grid,
            block: config.block,
            caller: if self.notes_callers { followed.caller() } else { Text::default() },
            // SAFETY: the caller's promise.
            may_start_early: unsafe { config.may_start_early() },
        });
        parts.contexts.poller.wake();
        let (code, Some(ticket)) = (call(), ticket) else { return };
        if code == SUCCESS {
            // SAFETY: the driver has just taken the stream, and it is this launch's turn in its row.
            ticket.launched(|point| self.is_watched(unsafe { followed.polled.events.record(config.stream, point) }));
            if self.launches_block {
                followed.polled.look_if_busy();
            }
            return;
        }
        let may_be_its_own = match launched {
            Launched::Kernel(_) | Launched::Graph(_) => self.launches_block,
            Launched::Transfer { blocks, .. } => blocks,
        };
        // Otherwise the ticket is dropped, and its launch stays unfinished.
        if !(may_be_its_own && describe(code).is_fault()) {
            ticket.refused();
        }
    }

    /// Whether a launch keeps its marker, once the recording of its event has given `code`.
    #[inline]
    fn is_watched(&self, code: Code) -> bool {
        if code == SUCCESS {
            return true;
        }
        let _ = check("record an event", code).map_err(|refused| self.complain(&refused));
        // A launch that has faulted already keeps the marker that it will never pass.
        describe(code).is_fault()
    }
}

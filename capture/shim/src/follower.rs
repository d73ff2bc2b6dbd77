//! Noting each launch in its context's trail, with an event behind it.

use crate::attacher::Attacher;
use crate::contexts::Contexts;
use crate::followed::Followed;
use crate::graphs::{Graphs, Origin};
use crate::kernels::{Kernel, Target};
use crate::refusals::Refusals;
use crate::routes::{self, FollowedStream, Generation, Key, Route};
use crate::{operators, settings, streams};
use foldhash::HashMap;
use gpulog_capture::plan::Plan;
use gpulog_cuda::arguments::GivenArguments;
use gpulog_cuda::params::LaunchConfig;
use gpulog_cuda::{Context, Error, Function, Opaque, OrRefused, Refused, Status, Stream};
use gpulog_log::ring::trail::packed;
use gpulog_process::sync::Mutex;
use gpulog_settings::STACKS;
use gpulog_trail::{Allocations, CallSite, Operation, Queueing, StoredLaunch, Ticket, TrailWriter, Traits, Work};
use std::ffi::c_int;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The Python package's chance to load its kernels while no kernel runs. It is given the GPU's ordinal.
pub static BEFORE_FIRST_LAUNCH: OnceLock<extern "C" fn(c_int)> = OnceLock::new();

#[derive(Clone, Copy)]
pub enum Launched<'a> {
    Kernel(Function<'a>, GivenArguments<'a>),
    /// A `CUgraphExec`.
    Graph(Opaque),
    /// A copy or a memset.
    Transfer {
        operation: Operation,
        /// Whether the call may wait for it, and so give its own fault.
        blocks: bool,
        /// Its arguments, in the order that the reader names them. Empty if they are unknown.
        operands: &'a [[u8; 8]],
    },
}

/// Loads the kernel of `--nans` into a context, if that flag is on.
type PrepareScans = fn(Context<'_>, &Arc<TrailWriter>);

pub struct Follower {
    plan: &'static Plan,
    contexts: &'static Contexts,
    attacher: &'static Attacher,
    /// Whether a kernel's launch call waits for it, and gives that kernel's own fault.
    pub launches_block: bool,
    pub allocations: Allocations,
    /// By the context's address. `None` for a context that could get no ring.
    followed: Mutex<HashMap<usize, Option<Arc<Followed>>>>,
    pub graphs: Graphs,
    refusals: Refusals,
    prepare_scans: PrepareScans,
    /// Whether the user was told of a launch that is not followed.
    has_warned: AtomicBool,
}

impl Follower {
    pub fn new(
        plan: &'static Plan,
        contexts: &'static Contexts,
        attacher: &'static Attacher,
        refusals: Refusals,
        prepare_scans: PrepareScans,
    ) -> Follower {
        // In a forked child, a thread still remembers its parent's.
        routes::forget_all();
        gpulog_stacks::set_enabled(settings::flags(plan).is_on(STACKS));
        Follower {
            plan,
            contexts,
            attacher,
            launches_block: std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1"),
            allocations: Allocations::default(),
            followed: Mutex::default(),
            graphs: Graphs::new(contexts, attacher),
            refusals,
            prepare_scans,
            has_warned: AtomicBool::new(false),
        }
    }

    /// The driver is about to use handles again for other functions and contexts.
    pub fn forget_handles(&self) {
        self.followed.lock().clear();
        routes::forget_all();
    }

    /// After a fault every call is refused, the program's too, and that needs no notice.
    #[cold]
    fn warn_once(&self, refused: Refused) {
        if !refused.error.is_sticky() && !self.has_warned.swap(true, Relaxed) {
            self.plan.journal.say(&format!("some launches are not followed: {refused}").replace("\n ", ","));
        }
    }

    /// `None` if the launch is not to be noted. In either case a kernel's module is attached.
    #[inline(always)]
    fn route(&self, launched: Launched<'_>, stream: Stream<'_>) -> Option<Rc<Route>> {
        let function = if let Launched::Kernel(function, _) = launched { function } else { Function::NULL };
        let context = if stream.is_default() { Context::current_addr() } else { 0 };
        let key = Key { stream: stream.addr(), context, function: function.addr() };
        let generation = Generation::now();
        let Some(known) = generation.recall(key) else { return self.find_route(function, stream, generation, key) };
        // Even the legacy stream, which never captures, is asked. After a fault the driver refuses the query, and that
        // keeps a launch which can't run from being a candidate.
        let is_noted = !known.stream.followed.polled.is_dead() && streams::will_run(stream);
        is_noted.then_some(known)
    }

    /// The same for a launch whose route this thread does not remember.
    #[cold]
    fn find_route(
        &self,
        function: Function<'_>,
        stream: Stream<'_>,
        generation: Generation,
        key: Key,
    ) -> Option<Rc<Route>> {
        let will_run = streams::will_run(stream);
        // Where the stream has no context, the program's own call fails too.
        let context = stream.context().ok()?;
        let kernel = self.attacher.attach(Target { function, context });
        if !will_run {
            return None;
        }
        let stream = self.find_stream(stream, context).unwrap_or_else(|refused| {
            self.warn_once(refused);
            None
        })?;
        // A kernel whose module can't be had now may be known at its next launch.
        let is_final = kernel.is_some() || function == Function::NULL;
        let kernel = kernel.unwrap_or_else(|| Arc::new(Kernel::UNKNOWN));
        let work = stream.followed.kernel_work(&kernel);
        let route = Rc::new(Route { stream, work, argument_words: kernel.argument_words(), kernel });
        if is_final {
            generation.remember(key, Rc::clone(&route));
        }
        Some(route)
    }

    /// For a stream of this context that is not capturing. `None` if the context has no ring.
    fn find_stream(&self, stream: Stream<'_>, context: Context<'_>) -> Result<Option<FollowedStream>, Refused> {
        let ring_context = streams::ring_context_of(stream, context)?;
        let Some(followed) = self.followed(ring_context) else { return Ok(None) };
        // A kernel may have failed while the driver loaded this launch's module. Then the launch won't run either.
        let id = stream.id().inspect_err(|error| {
            if !error.is_sticky() {
                followed.trail().note_gap();
            }
        });
        let id = id.or_refused("name a stream")?;
        let is_blocking = ring_context == context && stream.is_blocking() == Ok(true);
        Ok(Some(FollowedStream { id, is_blocking, followed }))
    }

    /// `None` if the context can get no ring. Only the first try gives a notice.
    fn followed(&self, context: Context<'_>) -> Option<Arc<Followed>> {
        if let Some(known) = self.followed.lock().get(&context.addr()) {
            return known.clone();
        }
        // With no ring nothing is captured either, and one notice serves for both.
        let polled = self.contexts.polled(context).inspect_err(|why| self.contexts.say_unchanged(why)).ok();
        if let Some(polled) = &polled {
            self.allocations.mirror_in(&polled.events.trail, polled.device.may_reach_host_memory());
            self.graphs.prepare(context, &polled.events.trail);
            (self.prepare_scans)(context, &polled.events.trail);
            BEFORE_FIRST_LAUNCH.get().inspect(|prepare| prepare(polled.device.0));
        }
        self.followed.lock().entry(context.addr()).or_insert(polled.map(Followed::new)).clone()
    }

    #[inline(always)]
    fn work(&self, launched: Launched<'_>, route: &Route) -> Work {
        match launched {
            Launched::Kernel(..) => route.work,
            Launched::Graph(handle) => {
                let contents = self.graphs.contents(handle).unwrap_or_else(|| [Arc::new(Kernel::UNKNOWN)].into());
                route.stream.followed.graph_work(handle, contents)
            }
            Launched::Transfer { operation, .. } => {
                Work { traits: Traits { operation, ..Traits::default() }, ..Work::default() }
            }
        }
    }

    /// Notes a launch, around the program's own `call` of the driver.
    #[inline(always)]
    pub fn around(&self, launched: Launched<'_>, config: &LaunchConfig<'_>, call: &mut impl FnMut() -> Status) {
        let status = match self.route(launched, config.stream) {
            Some(route) => self.around_noted(&route, launched, config, call),
            None => self.around_unnoted(launched, config, call),
        };
        if let Err(error) = status {
            self.after_refusal(launched, config, error);
        }
    }

    /// For a launch that is in no trail: its stream captures a graph, or its context is dead or has no ring.
    #[cold]
    fn around_unnoted(
        &self,
        launched: Launched<'_>,
        config: &LaunchConfig<'_>,
        call: &mut dyn FnMut() -> Status,
    ) -> Status {
        let function = match launched {
            Launched::Graph(handle) => return call().map(|()| self.graphs.note_unnoted_launch(handle)),
            Launched::Kernel(function, _) => function,
            Launched::Transfer { .. } => Function::NULL,
        };
        let kernel = || self.attacher.attach(Target { function, context: config.stream.context().ok()? });
        self.graphs.capture(config.stream, || Origin::here(kernel()), call)
    }

    /// The program's call has failed, perhaps with the error of an earlier kernel.
    #[cold]
    fn after_refusal(&self, launched: Launched<'_>, config: &LaunchConfig<'_>, error: Error) {
        if let Launched::Kernel(function, _) = launched {
            self.refusals.explain(function, config, error);
        }
    }

    #[inline(always)]
    fn call_site(&self, launched: Launched<'_>, config: &LaunchConfig<'_>, route: &Route) -> CallSite {
        let argument_words = match launched {
            Launched::Kernel(..) => route.argument_words,
            Launched::Graph(_) | Launched::Transfer { operands: [], .. } => None,
            Launched::Transfer { operands, .. } => Some(packed::words_for(operands.iter().map(|word| word.len()))),
        };
        let (stack, tick) = (gpulog_stacks::capture_launch(), self.allocations.now());
        CallSite { stack, shared_bytes: config.shared_bytes, tick, argument_words }
    }

    /// Stores the arguments of a call that may wait for its work, since that may fault or hang before the call returns.
    /// So it does with those that may be out of reach afterwards.
    #[inline(always)]
    fn note_arguments_before_call(&self, ticket: &Ticket<'_>, launched: Launched<'_>, route: &Route) {
        match (launched, &route.kernel.parameters) {
            (Launched::Transfer { operands, .. }, _) => ticket.note_arguments(operands.iter().map(|word| &word[..])),
            (Launched::Kernel(_, given), Some(parameters))
                if self.launches_block || route.stream.followed.locks_managed_memory =>
            {
                if let Some(values) = given.copy_checked(parameters) {
                    ticket.note_arguments(values.iter().map(Vec::as_slice));
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn around_noted(
        &self,
        route: &Route,
        launched: Launched<'_>,
        config: &LaunchConfig<'_>,
        call: &mut impl FnMut() -> Status,
    ) -> Status {
        let FollowedStream { id, is_blocking, followed } = &route.stream;
        let is_legacy = config.stream == Stream::LEGACY;
        let queue = match launched {
            Launched::Transfer { .. } if *is_blocking && is_legacy => followed.queue_for_legacy_stream(*id),
            _ => *id,
        };
        if *is_blocking && !is_legacy {
            followed.note_blocking_stream(*id);
        }
        let work = self.work(launched, route);
        let launch = StoredLaunch {
            stream: *id as u32,
            kernels: work.kernels,
            traits: work.traits,
            grid: config.grid,
            block: config.block,
            ..StoredLaunch::default()
        };
        let queueing = Queueing { stream: queue, may_start_early: config.may_start_early() };
        let ticket = followed.trail().begin(launch, self.call_site(launched, config, route), queueing, work.prints);
        if let Some(ticket) = &ticket {
            self.note_arguments_before_call(ticket, launched, route);
            if let Some(writer) = followed.trail().operators() {
                operators::note(writer, ticket, work.traits.can_fail);
            }
        }
        self.contexts.poller.wake();
        let status = match launched {
            Launched::Graph(handle) => self.graphs.launch(handle, followed.trail(), ticket.as_ref(), call),
            _ => call(),
        };
        let Some(ticket) = ticket else { return status };
        let Err(error) = status else {
            if let (Launched::Kernel(_, given), Some(parameters)) = (launched, &route.kernel.parameters)
                && !followed.locks_managed_memory
            {
                // SAFETY: the driver has just accepted these arguments, for the kernel that has these parameters.
                ticket.note_arguments(unsafe { given.values(parameters) });
            }
            // SAFETY: the driver has just taken work for a stream of that context, so the context has not ended.
            ticket.launched(|point| self.keeps_marker(unsafe { followed.polled.events.record(config.stream, point) }));
            if self.launches_block {
                followed.polled.poll_if_busy();
            }
            return status;
        };
        let has_waited = match launched {
            Launched::Kernel(..) | Launched::Graph(_) => self.launches_block,
            Launched::Transfer { blocks, .. } => blocks,
        };
        // A call that has waited may give its own work's fault. Then the launch stays unfinished.
        if !(has_waited && error.is_fault()) {
            ticket.refused();
        }
        status
    }

    /// Whether a launch keeps its marker, once the recording of its event has ended so.
    #[inline(always)]
    fn keeps_marker(&self, recorded: Status) -> bool {
        let Err(refused) = recorded.or_refused("record an event") else { return true };
        self.warn_once(refused);
        // A launch that has faulted already keeps the marker that it will never pass.
        refused.error.is_fault()
    }
}

//! Noting each launch in its context's trail, with the marker of the one before it in front, and an event behind.

use crate::arguments::Config;
use crate::callers::Caller;
use crate::contexts::Contexts;
use crate::finishes::Finishes;
use crate::graphs::{Contents, Graphs};
use crate::kernels::{Kernel, Kernels};
use crate::loads::Loads;
use crate::{settings, streams};
use foldhash::HashMap;
use gpulog_capture::cuda::{self, Code, Object, SUCCESS, check};
use gpulog_capture::options::STACKS;
use gpulog_capture::plan::Plan;
use gpulog_capture::prepare::Why;
use gpulog_host::driver::DriverErrorKind;
use gpulog_host::driver::cuda::describe;
use gpulog_host::process::sync::Mutex;
use gpulog_host::ring::trail::writer::{Call, Prints, Text, TrailWriter, Work};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The driver fences before it stores a marker, so that the messages of the launch are there first.
const WRITE_AFTER_FENCE: u32 = 0;
/// A graph's symbols are listed up to this many bytes.
const MAX_GRAPH_SYMBOLS: usize = 24 << 10;
/// A program can make streams without end, so past this many they are all looked up again.
const MAX_KNOWN_STREAMS: usize = 4_096;

#[derive(Clone, Copy)]
pub enum Launched {
    Kernel(Object),
    Graph(Object),
}

/// A context whose launches are noted.
struct Followed {
    trail: Arc<TrailWriter>,
    finishes: Arc<Finishes>,
    /// By handle, with what each had in it then.
    graphs: Mutex<HashMap<usize, (Contents, Work)>>,
    callers: Mutex<HashMap<Caller, Text>>,
    /// Whether a launch has given a fault, so that no later one runs.
    has_faulted: AtomicBool,
}

#[derive(Default)]
struct Known {
    /// By the driver's ID, which it never uses again. `None` if its context has no trail.
    streams: HashMap<u64, Option<Arc<Followed>>>,
    /// By handle.
    contexts: HashMap<usize, Option<Arc<Followed>>>,
    /// By the addresses of a context's [`Followed`] and of a function.
    kernels: HashMap<(usize, usize), Work>,
}

/// Where a launch goes, and what it runs if that is known.
struct Found {
    stream: u64,
    followed: Arc<Followed>,
    work: Option<Work>,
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

impl Followed {
    fn new(finishes: Arc<Finishes>) -> Arc<Followed> {
        let (graphs, callers, has_faulted) = Default::default();
        Arc::new(Followed { trail: Arc::clone(finishes.trail()), finishes, graphs, callers, has_faulted })
    }

    fn key_of(&self, function: Object) -> (usize, usize) {
        (std::ptr::from_ref(self).addr(), function.addr())
    }

    /// This thread's.
    fn caller(&self) -> Text {
        let caller = Caller::current();
        *self.callers.lock().entry(caller).or_insert_with(|| self.trail.text(&caller.words()))
    }

    fn prints(&self, kernels: &[Arc<Kernel>]) -> Prints {
        match kernels.iter().filter(|kernel| kernel.prints).collect::<Vec<_>>()[..] {
            [] => Prints::Nothing,
            [only] => Prints::As(self.trail.symbol(&only.symbol)),
            _ => Prints::Unnamed,
        }
    }

    fn kernel_work(&self, kernel: Arc<Kernel>) -> Work {
        let (kernels, can_fail) = (self.trail.symbol(&kernel.symbol), kernel.can_fail);
        Work { kernels, is_graph: false, can_fail, prints: self.prints(&[kernel]) }
    }

    fn graph_work(&self, contents: &[Arc<Kernel>]) -> Work {
        let mut bytes = 0;
        let listed = contents.iter().take_while(|kernel| {
            bytes += kernel.symbol.len() + 1;
            bytes <= MAX_GRAPH_SYMBOLS
        });
        let mut symbols: Vec<&str> = listed.map(|kernel| &*kernel.symbol).collect();
        symbols.extend((symbols.len() < contents.len()).then_some(""));
        let (kernels, can_fail) = (self.trail.text(&symbols.join("\n")), contents.iter().any(|kernel| kernel.can_fail));
        Work { kernels, is_graph: true, can_fail, prints: self.prints(contents) }
    }
}

impl Follower {
    pub fn new(plan: &'static Plan) -> Follower {
        let notes_callers = settings::flags(plan).switch(STACKS) == Ok(Some(true));
        let launches_block = std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1");
        let (known, kernels, graphs, has_complained) = Default::default();
        Follower { plan, launches_block, notes_callers, known, kernels, graphs, has_complained }
    }

    /// Handles are about to be used again for other functions and contexts.
    pub fn forget_handles(&self) {
        *self.known.lock() = Known::default();
        self.kernels.forget_all();
    }

    fn complain(&self, why: impl std::fmt::Display) {
        if !self.has_complained.swap(true, Relaxed) {
            self.plan.journal.say(&format!("some launches are not followed: {why}").replace("\n ", ","));
        }
    }

    /// After a fault every call is refused, the program's too, and that needs no notice.
    fn succeeded(&self, what: &str, code: Code) -> bool {
        if let Err(refused) = check(what, code)
            && !is_fault(code)
        {
            self.complain(refused.text);
        }
        code == SUCCESS
    }

    /// For a valid stream. `None` while it captures a graph, when nothing runs. The usual launch takes one lock here.
    unsafe fn find(&self, launched: Launched, stream: Object, contexts: &Contexts) -> Option<Found> {
        // SAFETY: the caller's promise.
        let id = unsafe { streams::id_unless_capturing(stream) };
        let id = id.inspect_err(|&code| _ = self.succeeded("name a stream", code)).ok()??;
        let known = self.known.lock();
        if let Some(followed) = known.streams.get(&id) {
            let followed = followed.clone()?;
            let work = match launched {
                Launched::Kernel(function) => known.kernels.get(&followed.key_of(function)).copied(),
                Launched::Graph(_) => None,
            };
            return Some(Found { stream: id, followed, work });
        }
        drop(known);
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
        Some(Found { stream: id, followed: followed?, work: None })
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
        // Another thread's stays, since `kernels` may hold its address.
        let kept = self.known.lock().contexts.entry(context.addr()).or_insert(followed.as_ref().ok().cloned()).clone();
        followed.map(|_| kept)
    }

    unsafe fn work(&self, launched: Launched, followed: &Followed, loads: &Loads) -> Work {
        match launched {
            Launched::Kernel(function) => {
                // SAFETY: the caller's promise.
                let work = followed.kernel_work(unsafe { self.kernels.get(function, loads) });
                let mut known = self.known.lock();
                // Only while it is held there, since another could get its address.
                if known.contexts.values().flatten().any(|held| std::ptr::eq(&**held, followed)) {
                    known.kernels.insert(followed.key_of(function), work);
                }
                work
            }
            Launched::Graph(handle) => {
                let contents = self.graphs.contents(handle).unwrap_or_else(|| [Arc::new(Kernel::UNKNOWN)].into());
                let mut graphs = followed.graphs.lock();
                match graphs.get(&handle.addr()) {
                    Some((known, work)) if Arc::ptr_eq(known, &contents) => *work,
                    _ => {
                        let work = followed.graph_work(&contents);
                        graphs.insert(handle.addr(), (contents, work));
                        work
                    }
                }
            }
        }
    }

    /// Makes a launch call, which `call` does.
    ///
    /// # Safety
    /// The handles must be those that the call gives the driver.
    pub unsafe fn around(
        &self,
        launched: Launched,
        config: Config,
        loads: &Loads,
        contexts: &Contexts,
        call: impl FnOnce() -> Code,
    ) {
        // SAFETY: the caller's promise.
        let found = unsafe { self.find(launched, config.stream, contexts) };
        let Some(Found { stream, followed, work }) = found.filter(|found| !found.followed.has_faulted.load(Relaxed))
        else {
            call();
            return;
        };
        // SAFETY: as above.
        let work = work.unwrap_or_else(|| unsafe { self.work(launched, &followed, loads) });
        let work = if loads.has_launchers() { Work { prints: Prints::Unnamed, can_fail: true, ..work } } else { work };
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

//! Contexts, and what is running in them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Condvar, Mutex, MutexGuard};

pub type Code = u32;
pub const INVALID_VALUE: Code = 1;
pub const INVALID_DEVICE: Code = 101;
pub const INVALID_IMAGE: Code = 200;
pub const INVALID_CONTEXT: Code = 201;
pub const FILE_NOT_FOUND: Code = 301;
pub const INVALID_HANDLE: Code = 400;
pub const NOT_FOUND: Code = 500;
pub const NOT_READY: Code = 600;
pub const ILLEGAL_ADDRESS: Code = 700;
pub const ASSERT: Code = 710;
pub const LAUNCH_FAILED: Code = 719;
pub const CAPTURE_UNSUPPORTED: Code = 900;
pub const CAPTURE_INVALIDATED: Code = 901;

pub const DEVICES: i32 = 4;

pub fn arch(device: i32) -> u32 {
    if device == DEVICES - 1 && std::env::var_os("MOCK_CUDA_MIXED").is_some() { 80 } else { 90 }
}

/// Given its launch number. An error is a fault.
pub type Task = Box<dyn FnOnce(u64) -> Result<(), Code> + Send>;

/// The tasks that have not ended. The first is taken out while it runs.
#[derive(Default)]
pub struct Queue(pub VecDeque<(u64, Option<Task>)>);

/// Both handles of the legacy stream are one.
pub fn canonical(stream: usize) -> usize {
    if stream == 1 { 0 } else { stream }
}

#[derive(Default)]
pub struct Context {
    pub device: i32,
    /// The streams of the launches that are running, by their numbers.
    pub running: BTreeMap<u64, usize>,
    /// The streams that capture, with the code that each capture will end with.
    pub captures: BTreeMap<usize, Code>,
    /// By stream, while it has any work.
    pub queues: BTreeMap<usize, Queue>,
    pub fault: Option<Code>,
    /// A fault that has happened, and that the driver has yet to notice.
    pub unnoticed: Option<Code>,
    /// Whether it has had events such as the shim asks about.
    pub is_polled: bool,
    /// Whether a core dump is on its way, so that no kernel starts any more.
    pub is_halted: bool,
    /// Its references beyond the first.
    pub attachments: u32,
    /// The calls of `cuMemFree`, and those of them that came while a kernel could reach the memory.
    pub frees: u32,
    pub frees_too_soon: u32,
}

pub struct State {
    /// By handle.
    pub contexts: BTreeMap<usize, Context>,
    pub destroyed: BTreeSet<usize>,
    /// Each device's primary context, once it was retained.
    pub primaries: BTreeMap<i32, usize>,
    /// The context of each module, by its address.
    pub modules: BTreeMap<usize, usize>,
    /// The context and the flags of each stream that was created.
    pub streams: BTreeMap<usize, (usize, u32)>,
    pub registered: BTreeSet<usize>,
    /// For a function's name, in one context or in any, the code that it is to fail with, and how often.
    pub failures: BTreeMap<(Option<usize>, String), (Code, u32)>,
    pub graphs: usize,
    pub is_coming_apart: bool,
    last_number: usize,
}

static STATE: Mutex<State> = Mutex::new(State {
    contexts: BTreeMap::new(),
    destroyed: BTreeSet::new(),
    primaries: BTreeMap::new(),
    modules: BTreeMap::new(),
    streams: BTreeMap::new(),
    registered: BTreeSet::new(),
    failures: BTreeMap::new(),
    graphs: 0,
    is_coming_apart: false,
    last_number: 100,
});
pub static LAUNCH_ENDED: Condvar = Condvar::new();

thread_local! {
    /// With no destructor, since calls come during `exit` too.
    pub static STACK: std::mem::ManuallyDrop<RefCell<Vec<usize>>> = const { std::mem::ManuallyDrop::new(RefCell::new(Vec::new())) };
}

pub fn lock() -> MutexGuard<'static, State> {
    STATE.lock().unwrap()
}

pub fn current() -> Result<usize, Code> {
    STACK.with(|stack| stack.borrow().last().copied()).ok_or(INVALID_CONTEXT)
}

/// Calls `visit` with the current context, unless a fault has ended that.
pub fn in_context<R>(visit: impl FnOnce(&mut Context) -> R) -> Result<R, Code> {
    let mut state = lock();
    let context = state.contexts.get_mut(&current()?).ok_or(INVALID_CONTEXT)?;
    context.fault.map_or_else(|| Ok(visit(context)), Err)
}

/// Makes `calls` in a stream's context, which need not be the current one.
pub fn in_context_of<R>(stream: usize, calls: impl FnOnce() -> R) -> R {
    let Some((context, _)) = lock().streams.get(&stream).copied() else { return calls() };
    STACK.with(|stack| stack.borrow_mut().push(context));
    let result = calls();
    STACK.with(|stack| stack.borrow_mut().pop());
    result
}

/// Waits for the launches so far of one stream, or of all.
pub fn wait(stream: Option<usize>) -> Result<(), Code> {
    let (context, state) = (current()?, lock());
    let last = state.last_number as u64;
    let is_awaited =
        |(&launch, &on): (&u64, &usize)| launch <= last && stream.is_none_or(|stream| canonical(stream) == on);
    drop(LAUNCH_ENDED.wait_while(state, |state| {
        let context = &state.contexts[&context];
        context.fault != Some(ILLEGAL_ADDRESS) && context.running.iter().any(is_awaited)
    }));
    in_context(|_| ())
}

/// For a kernel that never ends by itself: returns once its context has a fault.
pub fn await_fault() -> Result<(), Code> {
    let has_none = |state: &mut State| state.contexts.values().all(|context| context.fault.is_none());
    drop(LAUNCH_ENDED.wait_while(lock(), has_none));
    Ok(())
}

impl State {
    /// For a handle or a launch.
    pub fn new_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }

    pub fn new_context(&mut self, device: i32) -> usize {
        let handle = self.new_number();
        self.contexts.insert(handle, Context { device, ..Context::default() });
        handle
    }

    /// The driver notices a context's fault. An illegal address ends every other context on that GPU too.
    pub fn notice_fault(&mut self, handle: usize) {
        let context = self.contexts.get_mut(&handle).unwrap();
        let (fault, device) = (context.unnoticed.take(), context.device);
        context.fault = context.fault.or(fault);
        for other in self.contexts.values_mut().filter(|other| other.device == device && fault == Some(ILLEGAL_ADDRESS))
        {
            other.fault = other.fault.or(fault);
        }
        LAUNCH_ENDED.notify_all();
    }

    /// The failure that a test has asked for, if any is left.
    pub fn injected(&mut self, name: &str) -> Result<(), Code> {
        assert!(!self.is_coming_apart, "{name} is called during the driver's exit");
        let asked = std::env::var("MOCK_CUDA_FAIL").unwrap_or_default();
        if let Some(how) = asked.strip_prefix(name).and_then(|rest| rest.strip_prefix('=')) {
            return Err(how.parse().unwrap_or_else(|_| std::process::abort()));
        }
        for context in [current().ok(), None] {
            if let Some((code, times @ 1..)) = self.failures.get_mut(&(context, name.to_owned())) {
                *times -= 1;
                return Err(*code);
            }
        }
        Ok(())
    }
}

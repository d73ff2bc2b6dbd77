//! The `backward()` call that one of PyTorch's autograd threads works for.
//!
//! Such a thread launches the kernels of a backward pass, while the thread that asked for the pass waits. PyTorch does
//! not say which thread that is, but it numbers the passes. So at the first launch of each pass, every other thread's
//! frames are searched for a call of the autograd engine. If there is exactly one, the pass is that call's.

use crate::frame::{self, Frame};
use crate::identity::Identities;
use crate::interpreter::Interpreter;
use crate::layout::OBJECT_TYPE;
use crate::memory::{Checked, Memory};
use crate::walk::{self, End, Fingerprint, RawFrame};
use crate::{objects, thread_list};
use foldhash::HashMap;
use gpulog_process::libraries::Library;
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int};
use std::time::{Duration, Instant};

/// What the names of the autograd threads start with.
const THREAD_NAME: &[u8] = b"pt_autograd_";
/// `torch::autograd::get_current_graph_task_id()`, which is negative outside a pass.
const CURRENT_PASS: &CStr = c"_ZN5torch8autograd25get_current_graph_task_idEv";
/// A function that starts a pass uses both names. That is PyTorch's `_engine_run_backward`, or one like Megatron's.
const ENGINE_NAMES: [&str; 2] = ["_execution_engine", "run_backward"];

/// Past this many code objects, what is known of them is dropped.
const MAX_CODES: usize = 4096;
/// How often a read of a running thread is tried.
const ATTEMPTS: usize = 4;
/// A search's system call takes about 1 µs. At one in this time, searches take at most about 5% of the thread's time.
const TIME_PER_SYSTEM_CALL: Duration = Duration::from_micros(20);
/// Searches may run this far ahead of that rate.
const BURST: Duration = Duration::from_secs(1);

/// Why no call is named.
#[derive(Clone, Copy)]
pub enum Unknown {
    NoCaller = 1,
    SeveralCallers,
    Unreadable,
    TooFrequent,
}

impl Unknown {
    pub fn reason(self) -> &'static str {
        match self {
            Unknown::NoCaller => "no Python thread was in it",
            Unknown::SeveralCallers => "several calls were in progress",
            Unknown::Unreadable => "the other threads' frames could not be read",
            Unknown::TooFrequent => "backward passes came too fast to look up each call",
        }
    }
}

/// The frames of the waiting thread, from its call of the engine outwards. They last as long as the pass.
struct Call {
    frames: Vec<RawFrame>,
    end: End,
}

struct Pass {
    number: c_int,
    call: Result<Call, Unknown>,
    fingerprint: u64,
}

/// What an autograd thread remembers.
#[derive(Default)]
struct Worker {
    pass: Option<Pass>,
    /// Whether a code object calls the engine, by its address and identity.
    calls_engine: HashMap<(usize, u32), bool>,
    /// When the searches so far are paid for.
    paid_at: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Role {
    NotChecked,
    Other,
    Autograd { current_pass: extern "C" fn() -> c_int },
}

thread_local! {
    static ROLE: Cell<Role> = const { Cell::new(Role::NotChecked) };
    static WORKER: RefCell<Worker> = RefCell::default();
}

#[cold]
fn find_role() -> Role {
    let mut name = [0u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    if !name.starts_with(THREAD_NAME) {
        return Role::Other;
    }
    // SAFETY: the symbol's name gives its parameters, and PyTorch's header its result. It only reads a thread-local.
    let found =
        Library::with_symbol(CURRENT_PASS, "libtorch_cpu").and_then(|torch| unsafe { torch.function(CURRENT_PASS) });
    found.map_or(Role::Other, |current_pass| Role::Autograd { current_pass })
}

/// Calls `visit` if this is an autograd thread within a pass. `own_thread` is its thread state.
#[inline]
fn with_pass<R>(interpreter: &Interpreter, own_thread: Option<usize>, visit: impl FnOnce(&Pass) -> R) -> Option<R> {
    let mut role = ROLE.get();
    if let Role::NotChecked = role {
        role = find_role();
        ROLE.set(role);
    }
    let Role::Autograd { current_pass } = role else { return None };
    let number = Some(current_pass()).filter(|&number| number >= 0)?;
    let visited = WORKER.try_with(|worker| {
        let mut worker = worker.try_borrow_mut().ok()?;
        if worker.pass.as_ref().is_none_or(|pass| pass.number != number) {
            worker.pass = Some(worker.look_up(interpreter, own_thread, number));
        }
        worker.pass.as_ref().map(visit)
    });
    visited.ok().flatten()
}

/// A hash of what [`call`] would give, unless that is `None`.
#[inline]
pub fn fingerprint(interpreter: &Interpreter, own_thread: Option<usize>) -> Option<u64> {
    with_pass(interpreter, own_thread, |pass| pass.fingerprint)
}

/// The frames of the `backward()` call, if this is an autograd thread within a pass.
pub fn call(interpreter: &Interpreter, own_thread: Option<usize>) -> Option<Result<(Vec<Frame>, End), Unknown>> {
    with_pass(interpreter, own_thread, |pass| {
        let call = pass.call.as_ref().map_err(|&unknown| unknown)?;
        let frames = frame::describe(interpreter, &Checked::default(), &call.frames).ok_or(Unknown::Unreadable)?;
        Ok((frames, call.end))
    })
}

impl Worker {
    #[cold]
    fn look_up(&mut self, interpreter: &Interpreter, own_thread: Option<usize>, number: c_int) -> Pass {
        let (now, memory) = (Instant::now(), Checked::default());
        let paid_at = self.paid_at.map_or(now, |paid_at| paid_at.max(now));
        let mut search = Search { interpreter, memory: &memory, calls_engine: &mut self.calls_engine };
        let found = if paid_at - now > BURST { Err(Unknown::TooFrequent) } else { search.only_call(own_thread) };
        let hashed = found.and_then(|call| Ok((search.fingerprint(&call).ok_or(Unknown::Unreadable)?, call)));
        self.paid_at = Some(paid_at + TIME_PER_SYSTEM_CALL * memory.system_calls());
        match hashed {
            Ok((fingerprint, call)) => Pass { number, call: Ok(call), fingerprint },
            Err(unknown) => Pass { number, call: Err(unknown), fingerprint: unknown as u64 },
        }
    }
}

/// One search. The other threads go on meanwhile, so whatever is read from them may be torn.
struct Search<'a> {
    interpreter: &'a Interpreter,
    memory: &'a Checked,
    calls_engine: &'a mut HashMap<(usize, u32), bool>,
}

impl Search<'_> {
    fn only_call(&mut self, own_thread: Option<usize>) -> Result<Call, Unknown> {
        let mut calls = Vec::new();
        // A pass that this thread has started itself, as a checkpoint does, is already among its own frames.
        for thread in self.retry(Search::threads)?.into_iter().filter(|&thread| Some(thread) != own_thread) {
            calls.extend(self.retry(|search| search.calls_of(thread))?);
            if calls.len() > 1 {
                return Err(Unknown::SeveralCallers);
            }
        }
        calls.pop().ok_or(Unknown::NoCaller)
    }

    fn retry<R>(&mut self, read: impl Fn(&mut Self) -> Option<R>) -> Result<R, Unknown> {
        for _ in 0..ATTEMPTS {
            if let Some(result) = read(self) {
                return Ok(result);
            }
            self.memory.forget();
        }
        Err(Unknown::Unreadable)
    }

    fn threads(&mut self) -> Option<Vec<usize>> {
        let (main, first) = self.interpreter.thread_list()?;
        thread_list::read(self.memory, main, first)
    }

    /// Each call of the engine in a thread's stack. It need not be the innermost frame: the waiting thread runs the
    /// pass's nodes for the CPU, which may be Python's.
    fn calls_of(&mut self, thread: usize) -> Option<Vec<Call>> {
        let (interpreter, memory) = (self.interpreter, self.memory);
        let mut innermost = walk::innermost(interpreter, memory, thread)?;
        if innermost == 0 {
            // In 3.11 and 3.12 that was read from the thread's C stack, which it may have left since.
            memory.forget();
            innermost = walk::innermost(interpreter, memory, thread)?;
        }
        let (mut frames, mut starts) = (Vec::new(), Vec::new());
        let end = walk::walk(interpreter, memory, innermost, |frame| {
            if self.is_engine_call(frame.code)? {
                starts.push(frames.len());
            }
            frames.push(frame);
            Some(())
        })?;
        if end == End::TooDeep && starts.is_empty() {
            return None;
        }
        Some(starts.into_iter().map(|start| Call { frames: frames[start..].to_vec(), end }).collect())
    }

    fn is_engine_call(&mut self, code: usize) -> Option<bool> {
        let (interpreter, memory, layout) = (self.interpreter, self.memory, &self.interpreter.layout);
        if memory.word(code, OBJECT_TYPE)? != interpreter.code_type {
            return None;
        }
        let key = (code, Identities::of(interpreter).get(interpreter, memory, code)?);
        if let Some(&known) = self.calls_engine.get(&key) {
            return Some(known);
        }
        let mut matches = 0;
        for name in objects::items(memory, layout, memory.word(code, layout.code.names)?)? {
            matches += usize::from(ENGINE_NAMES.contains(&objects::text(memory, layout, name)?.as_str()));
        }
        if self.calls_engine.len() == MAX_CODES {
            self.calls_engine.clear();
        }
        Some(*self.calls_engine.entry(key).or_insert(matches == ENGINE_NAMES.len()))
    }

    fn fingerprint(&self, call: &Call) -> Option<u64> {
        let (identities, mut fingerprint) = (Identities::of(self.interpreter), Fingerprint(call.end as u64));
        for &frame in &call.frames {
            fingerprint.add(identities.get(self.interpreter, self.memory, frame.code)?, frame);
        }
        Some(fingerprint.0)
    }
}

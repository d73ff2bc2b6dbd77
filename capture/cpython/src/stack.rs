//! A thread's Python frames, read without the GIL.
//!
//! Frameworks launch with the GIL released and their own locks held, so taking the GIL could deadlock. It is not
//! needed either: only a thread itself changes its frames, and they keep their code objects alive.

use crate::backward;
use crate::frame::{self, Frame};
use crate::identity::Identities;
use crate::interpreter::{Interpreter, Python};
use crate::memory::{Checked, Direct, Memory};
use crate::walk::{self, End, Fingerprint, MAX_FRAMES};

/// The fingerprints of a thread whose frames are not read.
const UNKNOWN_PYTHON: u64 = 1;
const UNREADABLE: u64 = 2;

/// The Python calls that have led to a moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stack {
    /// The thread's own frames, innermost first.
    pub frames: Vec<Frame>,
    /// On one of PyTorch's autograd threads: the frames of the thread that waits in `backward()`, innermost first.
    pub backward_call: Vec<Frame>,
    /// Why frames are missing, if any are.
    pub missing: Option<String>,
}

/// A hash of what [`stack`] would give now, which is zero if that is empty. Unequal hashes may stand for equal stacks.
///
/// It takes no lock and allocates nothing, except at a thread's first call and once for each backward pass.
#[inline(always)]
pub fn fingerprint() -> u64 {
    let Some(python) = Python::get() else { return 0 };
    let thread = python.this_thread();
    let Ok(interpreter) = &python.interpreter else { return thread.map_or(0, |_| UNKNOWN_PYTHON) };
    let mut fingerprint = match thread {
        Some(thread) => own_fingerprint(interpreter, thread).unwrap_or(Fingerprint(UNREADABLE)),
        None => Fingerprint::default(),
    };
    if let Some(backward_call) = backward::fingerprint(interpreter, thread) {
        fingerprint.mix(0, backward_call);
    }
    fingerprint.0
}

#[inline(always)]
fn own_fingerprint(interpreter: &Interpreter, thread: usize) -> Option<Fingerprint> {
    // SAFETY: it reads the calling thread's state, its frames and their code.
    let memory = unsafe { Direct::new() };
    let innermost = walk::innermost(interpreter, &memory, thread)?;
    let identities = Identities::of(interpreter);
    // The first loop calls no function, so its values stay in registers.
    hash_frames(interpreter, &memory, innermost, |code| identities.get_quickly(&memory, code))
        .or_else(|| hash_frames(interpreter, &memory, innermost, |code| identities.get(interpreter, &memory, code)))
}

/// `None` if `identity_of` gives that for a frame's code, or if the frames can't be read.
#[inline(never)]
fn hash_frames(
    interpreter: &Interpreter,
    memory: &Direct,
    innermost: usize,
    identity_of: impl Fn(usize) -> Option<u32>,
) -> Option<Fingerprint> {
    let mut fingerprint = Fingerprint::default();
    let end = walk::walk(interpreter, memory, innermost, |frame| {
        identity_of(frame.code).map(|identity| fingerprint.add(identity, frame))
    })?;
    if end == End::TooDeep {
        fingerprint.mix(0, 0);
    }
    Some(fingerprint)
}

/// The calling thread's stack, with names and lines. It is empty if no Python code has led here.
pub fn stack() -> Stack {
    let Some(python) = Python::get() else { return Stack::default() };
    let thread = python.this_thread();
    // SAFETY: it reads the calling thread's state, its frames and their code.
    let mut stack = thread.map_or_else(Stack::default, |thread| read(python, &unsafe { Direct::new() }, thread));
    match python.interpreter.as_ref().ok().and_then(|interpreter| backward::call(interpreter, thread)) {
        Some(Ok((frames, end))) => {
            stack.backward_call = frames;
            stack.missing = stack.missing.or_else(|| missing_at(end));
        }
        Some(Err(unknown)) => {
            stack.missing.get_or_insert_with(|| format!("the backward() call is unknown: {}", unknown.reason()));
        }
        None => {}
    }
    stack
}

/// The frames of the thread whose `PyThreadState` has this address. No address can make it fault. If that thread is
/// running Python code meanwhile, the frames may be of different moments.
pub fn stack_of(thread_state: usize) -> Stack {
    Python::get().map_or_else(Stack::default, |python| read(python, &Checked::default(), thread_state))
}

fn missing_at(end: End) -> Option<String> {
    (end == End::TooDeep).then(|| format!("only the innermost {MAX_FRAMES} Python frames were read"))
}

fn without_frames(why: String) -> Stack {
    Stack { missing: Some(why), ..Stack::default() }
}

/// Why a Python whose structs are not known gives no frames.
pub fn unknown_build(build: &str) -> String {
    format!("gpulog can't read the frames of {build}")
}

fn read(python: &Python, memory: &impl Memory, thread: usize) -> Stack {
    match &python.interpreter {
        Ok(interpreter) => read_in(interpreter, memory, thread),
        Err(build) => without_frames(unknown_build(build)),
    }
}

/// The frames of the thread whose state has this address in `memory`.
pub fn read_in(interpreter: &Interpreter, memory: &impl Memory, thread: usize) -> Stack {
    match frames_of(interpreter, memory, thread) {
        Some((frames, end)) => Stack { frames, backward_call: Vec::new(), missing: missing_at(end) },
        None if interpreter.is_finalizing() => without_frames("Python was shutting down".to_owned()),
        None => without_frames("Python's frames could not be read".to_owned()),
    }
}

fn frames_of(interpreter: &Interpreter, memory: &impl Memory, thread: usize) -> Option<(Vec<Frame>, End)> {
    let mut raw_frames = Vec::new();
    let end = walk::walk(interpreter, memory, walk::innermost(interpreter, memory, thread)?, |frame| {
        raw_frames.push(frame);
        Some(())
    })?;
    Some((frame::describe(interpreter, memory, &raw_frames)?, end))
}

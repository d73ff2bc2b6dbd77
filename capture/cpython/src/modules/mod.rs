//! The path of the PyTorch module that a thread is running, such as `transformer.h.3.attn`. No module gets a hook.
//!
//! `running` finds the modules in the thread's frames, with no GIL. Their names are in their holders' dicts, so `survey`
//! reads those with the GIL, once for a whole model. `hierarchy` makes paths of them.

mod hierarchy;
mod running;
mod survey;

pub use hierarchy::Start;

use crate::api::{Api, Object};
use crate::gil;
use crate::interpreter::{Interpreter, Python};
use crate::memory::Direct;
use crate::walk::End;
use foldhash::HashMap;
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::{Condvar, Mutex};
use running::Owners;
use std::sync::Arc;
use std::time::{Duration, Instant};
use survey::Survey;

/// Past this many, the paths that were made are dropped.
const MAX_PATHS: usize = 64 << 10;
/// How long a caller waits for the GIL on behalf of a survey. Its holder may be waiting for that caller.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// Surveys take at most one part in this many of the time, after they have taken [`BURST`].
const TIME_SHARE: u32 = 20;
const BURST: Duration = Duration::from_secs(1);

/// No thread waits for the GIL while it has this locked.
#[derive(Default)]
struct Known {
    survey: Survey,
    /// By the running modules that the survey has.
    paths: HashMap<(Owners, Start), Arc<str>>,
    /// When the surveys so far are paid for.
    paid_at: Option<Instant>,
}

static KNOWN: PerProcess<Mutex<Known>> = PerProcess::new();

/// A root for another thread to survey. That thread keeps it locked meanwhile, so its caller can't let go of it.
#[derive(Default)]
struct Request {
    root: Mutex<Option<Object>>,
    answered: Condvar,
}

impl Known {
    fn covers(&self, root: Object) -> bool {
        self.survey.is_current() && self.survey.has(root)
    }

    fn path(&mut self, mut running: Owners, start: Start) -> Arc<str> {
        running.retain(|owner| self.survey.has(*owner));
        if self.paths.len() == MAX_PATHS {
            self.paths.clear();
        }
        let new = |(running, start): &(Owners, Start)| self.survey.hierarchy.path(running, *start).into();
        Arc::clone(self.paths.entry((running, start)).or_insert_with_key(new))
    }
}

/// # Safety
/// The caller must hold the GIL, and `root` must be alive.
unsafe fn survey_now(interpreter: &Interpreter, api: &Api, root: Object) {
    let mut known = KNOWN.get().lock();
    if !known.covers(root) {
        known.paths.clear();
        // SAFETY: the caller promises both.
        unsafe { known.survey.renew(interpreter, api, root) };
    }
}

/// Has `root` surveyed, if there is time for that.
///
/// # Safety
/// `root` must stay alive until this returns.
#[cold]
unsafe fn ask_for_survey(python: &Python, interpreter: &'static Interpreter, root: Object) {
    let began = Instant::now();
    let paid_at = KNOWN.get().lock().paid_at.map_or(began, |paid_at| paid_at.max(began));
    let Some(api) = Api::of(interpreter).filter(|_| paid_at - began < BURST * TIME_SHARE) else { return };
    if gil::is_held(python, api) {
        // SAFETY: this thread holds the GIL, and the caller keeps the root alive.
        unsafe { survey_now(interpreter, api, root) };
    } else {
        let request = Arc::new(Request { root: Mutex::new(Some(root)), ..Request::default() });
        let given = Arc::clone(&request);
        let answer = move || {
            let mut asked = given.root.lock();
            // SAFETY: this runs with the GIL, and the root is still asked for only while the caller waits.
            asked.take().inspect(|&root| unsafe { survey_now(interpreter, api, root) });
            given.answered.notify_all();
        };
        let limit = if gil::start_with(interpreter, api, answer) { LONGEST_WAIT } else { Duration::ZERO };
        request.answered.wait_while_for(request.root.lock(), limit, |root| root.is_some()).take();
    }
    KNOWN.get().lock().paid_at = Some(paid_at + began.elapsed() * TIME_SHARE);
}

/// The path of the innermost module that the calling thread is running, or the class of the outermost if no module
/// within that has a path. `None` outside any module.
///
/// It may be called with or without the GIL, and runs no Python code. For a model that is new or has changed, it waits
/// up to a second for another thread to get the GIL.
pub fn module_path(start: Start) -> Option<Arc<str>> {
    let python = Python::get()?;
    let interpreter = python.interpreter.as_ref().ok()?;
    // SAFETY: it reads the calling thread's state, its frames, and the objects that those keep alive.
    let memory = unsafe { Direct::new() };
    let (mut running, end) = running::owners(interpreter, &memory, python.this_thread()?)?;
    // SAFETY: a frame of this thread keeps each owner alive.
    let class_of = |(index, &owner)| Some((index, unsafe { running::module_class(interpreter, &memory, owner) }?));
    let (index, class) = running.iter().enumerate().find_map(class_of)?;
    running.drain(..index);
    let class = || Some(class.to_string_lossy().into());
    let start = if end == End::TooDeep { Start::Holder } else { start };
    // Programs make a loss's module anew at each step, and that must not cost a survey.
    if running.len() == 1 && start == Start::Running {
        return class();
    }

    let mut known = KNOWN.get_quickly().lock();
    if !known.covers(running[0]) {
        drop(known);
        // SAFETY: a frame of this thread keeps it alive.
        unsafe { ask_for_survey(python, interpreter, running[0]) };
        known = KNOWN.get_quickly().lock();
        if !known.covers(running[0]) {
            return class();
        }
    }
    Some(known.path(running, start)).filter(|path| !path.is_empty()).or_else(class)
}

/// Learns the model that the calling thread is running, so that its parts have their paths when they run by themselves.
pub fn learn_model() {
    module_path(Start::Holder);
}

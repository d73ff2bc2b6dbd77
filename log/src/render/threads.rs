//! Where the threads of a process stand, as text and as JSON.

use super::json_details;
use super::layout::UNLIMITED;
use super::stack;
use super::wording::{escaped, timestamp};
use crate::model::stack::{Language, Stack};
use crate::model::threads::{HostThread, Process, Snapshot, ThreadState};
use serde_json::{Value, json};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

/// What a thread is to its rank. A report with little room shows the earlier kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The main thread.
    Main,
    /// A worker process that has ended.
    DeadWorker,
    /// Another thread that runs Python.
    Python,
    /// A thread of a worker process.
    Worker,
    /// Any other thread.
    Native,
}

/// A thread that is not idle, or a worker that has ended.
#[derive(Clone, Debug)]
pub struct Standing {
    /// What it is to its rank.
    pub kind: Kind,
    /// It is the same for those that stand at one place, in any rank and on any machine.
    pub place: String,
    /// As in ``the thread `loader` ``. It has no ID, and so holds for all ranks.
    pub title: String,
    /// The ID of the thread, or of a worker that has ended.
    pub id: u32,
    stack: Arc<Stack>,
    last_launch: Option<Arc<Stack>>,
    /// What the scheduler says, if that is out of the ordinary.
    state: Option<String>,
}

/// At most `frames` lines for its frames, and one that says why any are missing.
pub fn stack_lines(whole: &Stack, frames: usize) -> Vec<String> {
    let mut lines = stack::lines(&Stack { frames: whole.frames.clone(), missing: None }, frames);
    lines.extend(whole.missing.as_ref().map(|why| format!("({})", escaped(why))));
    lines
}

/// `lines` as they stand under a heading.
pub fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

fn unusual_state(thread: &HostThread) -> Option<String> {
    let channel = thread.wait_channel.as_ref().map_or(String::new(), |name| format!(", in `{}`", escaped(name)));
    match thread.state {
        ThreadState::Uninterruptible => Some(format!("in an uninterruptible wait{channel}")),
        ThreadState::Stopped => Some("stopped by a signal or a debugger".to_owned()),
        _ => None,
    }
}

impl Standing {
    fn of_thread(thread: &HostThread, kind: Kind, title: String) -> Standing {
        let last_launch = thread.last_launch.clone().filter(|_| thread.stack.frames.is_empty());
        let place = match &last_launch {
            Some(launch) => format!("after {}", stack::identity(launch)),
            None => stack::identity(&thread.stack),
        };
        let (stack, state) = (Arc::clone(&thread.stack), unusual_state(thread));
        Standing { kind, place, title, id: thread.id, stack, last_launch, state }
    }

    fn of_dead_worker(worker: &Process, status: i32) -> Standing {
        let title = format!("a worker process has ended ({})", ExitStatus::from_raw(status));
        let (kind, place) = (Kind::DeadWorker, title.clone());
        Standing { kind, place, title, id: worker.pid, stack: Arc::default(), last_launch: None, state: None }
    }

    /// Stands for the main thread of a process that has given no stacks.
    pub fn unanswered(why: String, last_launch: Option<Stack>) -> Standing {
        let stack = Arc::new(Stack { frames: Vec::new(), missing: Some(why) });
        let thread = HostThread { stack, last_launch: last_launch.map(Arc::new), ..HostThread::default() };
        Standing::of_thread(&thread, Kind::Main, "the main thread".to_owned())
    }

    /// Its stack with at most so many frames, or else why it has none and the stack of its last launch.
    pub fn lines(&self, frames: usize) -> Vec<String> {
        let mut lines = stack_lines(&self.stack, frames);
        lines.extend(self.state.as_ref().map(|state| format!("({state})")));
        if let Some(launch) = &self.last_launch {
            lines.push("its last launch was from".to_owned());
            lines.extend(indented(stack_lines(launch, frames)));
        }
        lines
    }
}

/// The threads that are not idle, the main thread first, and the workers if the process waits for them.
pub fn standings(snapshot: &Snapshot) -> Vec<Standing> {
    let mut all = Vec::new();
    for thread in snapshot.process.threads.iter().filter(|thread| !thread.is_idle) {
        let has_python = thread.stack.frames.iter().any(|frame| frame.language == Language::Python);
        all.push(if thread.id == snapshot.process.pid {
            Standing::of_thread(thread, Kind::Main, "the main thread".to_owned())
        } else {
            let kind = if has_python { Kind::Python } else { Kind::Native };
            Standing::of_thread(thread, kind, format!("the thread `{}`", escaped(&thread.name)))
        });
    }
    for worker in snapshot.workers.iter().filter(|_| snapshot.waits_for_workers) {
        if let Some(status) = worker.exit_status {
            all.push(Standing::of_dead_worker(worker, status));
            continue;
        }
        let title = format!("the worker process `{}`", escaped(&worker.name));
        let busy = worker.threads.iter().filter(|thread| !thread.is_idle);
        all.extend(busy.map(|thread| Standing::of_thread(thread, Kind::Worker, title.clone())));
    }
    all.sort_by_key(|standing| standing.kind);
    all
}

/// Some lines for each of [`standings`], with every frame that is no plumbing.
pub fn texts(snapshot: &Snapshot) -> Vec<String> {
    let text = |standing: &Standing| {
        let heading = format!("{}, ID {}", standing.title, standing.id);
        Vec::from_iter([heading].into_iter().chain(indented(standing.lines(UNLIMITED)))).join("\n")
    };
    standings(snapshot).iter().map(text).collect()
}

/// All of it, with its time and no last newline.
pub fn report(snapshot: &Snapshot) -> String {
    let heading = format!("as of {}, without those that were idle:", timestamp(snapshot.time));
    let missing = snapshot.missing.as_ref().map(|why| format!("({})", escaped(why)));
    Vec::from_iter([heading].into_iter().chain(texts(snapshot)).chain(missing)).join("\n")
}

fn thread_json(thread: &HostThread) -> Value {
    json!({ "id": thread.id, "name": thread.name, "state": thread.state.as_str(), "wait_channel": thread.wait_channel,
            "idle": thread.is_idle, "stack": json_details::stack(&thread.stack),
            "last_launch": thread.last_launch.as_deref().map(json_details::stack) })
}

fn process_json(process: &Process) -> Value {
    let status = process.exit_status.map(ExitStatus::from_raw);
    json!({ "pid": process.pid, "name": process.name, "exit_code": status.and_then(|status| status.code()),
            "signal": status.and_then(|status| status.signal()),
            "threads": process.threads.iter().map(thread_json).collect::<Value>() })
}

/// Every thread and worker, idle or not. `docs/reference/json.md` lists the fields.
pub(crate) fn json(snapshot: &Snapshot) -> Value {
    json!({ "time": timestamp(snapshot.time), "process": process_json(&snapshot.process),
            "workers": snapshot.workers.iter().map(process_json).collect::<Value>(),
            "waits_for_workers": snapshot.waits_for_workers, "missing": snapshot.missing })
}

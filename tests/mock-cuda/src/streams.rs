//! Streams, which run what they are given in order, and graphs.

use crate::boundary::functions;
use crate::modules::{Handle, Job};
use crate::state::*;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

/// Given its launch number. An error is a fault.
pub type Task = Box<dyn FnOnce(u64) -> Result<(), Code> + Send>;

/// The tasks that have not ended. The first is taken out while it runs.
#[derive(Default)]
pub struct Queue(VecDeque<(u64, Option<Task>)>);

/// Both handles of the legacy stream are one.
pub fn canonical(stream: usize) -> usize {
    if stream == 1 { 0 } else { stream }
}

/// After a fault, what is still queued never runs.
fn work(context: usize, stream: usize) {
    loop {
        let mut state = lock();
        let known = state.contexts.get_mut(&context).unwrap();
        let Some((number, task)) = known.queues.get_mut(&stream).unwrap().0.front_mut() else {
            return drop(known.queues.remove(&stream));
        };
        let (number, task) = (*number, task.take().filter(|_| known.fault.is_none()));
        drop(state);
        let fault = task.and_then(|task| task(number).err());
        fault.inspect(|_| crate::dumps::after_a_fault());
        lock().contexts.entry(context).and_modify(|context| {
            context.running.remove(&number);
            context.fault = context.fault.or(fault);
            context.queues.get_mut(&stream).unwrap().0.pop_front();
        });
        LAUNCH_ENDED.notify_all();
    }
}

pub fn enqueue(stream: usize, task: Task) -> Result<(), Code> {
    let (handle, stream, number) = (current()?, canonical(stream), lock().new_number() as u64);
    in_context(|context| {
        context.running.insert(number, stream);
        let start = || {
            std::thread::spawn(move || work(handle, stream));
            Queue::default()
        };
        context.queues.entry(stream).or_insert_with(start).0.push_back((number, Some(task)));
    })
}

/// Runs a job, or adds it to the graph that its stream captures.
pub fn launch(job: Job, stream: usize) -> Result<(), Code> {
    if let Some(graph) = in_context(|context| context.captured.get(&stream).copied())? {
        graph.0.lock().unwrap().push(Box::leak(Box::new((lock().new_number() as u64, job))));
        return Ok(());
    }
    enqueue(stream, Box::new(move |number| job.run(number)))?;
    if std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some() { wait(Some(stream)) } else { Ok(()) }
}

/// A kernel, with the launch number that all its replays have.
type Node = (u64, Job);

/// Both a graph and what is made of it to launch.
#[derive(Default)]
pub struct Graph(Mutex<Vec<&'static Node>>);

impl Graph {
    fn nodes(&self) -> Vec<&'static Node> {
        self.0.lock().unwrap().clone()
    }
}

/// The stream that it was last recorded in, and the last number that had been given out then.
type Event = Mutex<(usize, u64)>;

functions! {
    fn cuEventCreate(event: &mut &'static Event, _: u32) { *event = Box::leak(Box::default()) }
    fn cuEventRecord(event: &Event, stream: usize) {
        assert!(!in_context(|context| context.captures.contains_key(&stream))?, "an event is captured");
        let number = lock().new_number() as u64;
        *event.lock().unwrap() = (canonical(stream), number)
    }
    fn cuEventQuery(event: &Event) {
        let (stream, number) = *event.lock().unwrap();
        in_context(|context| context.running.range(..number).all(|(_, &on)| on != stream))?.then_some(()).ok_or(NOT_READY)?
    }
    fn cuEventSynchronize(event: &Event) {
        let (stream, _) = *event.lock().unwrap();
        wait(Some(stream))?
    }
    fn cuEventDestroy_v2(_: usize) {}
    fn cuStreamGetId(stream: usize, id: &mut usize) { *id = if canonical(stream) == 0 { current()? } else { stream } }
    fn cuStreamGetCtx(_: usize, context: &mut usize) { *context = current()? }
    fn cuStreamWriteValue32_v2(stream: usize, word: &'static AtomicU32, value: u32, _: u32) {
        // The real one would add a node to the graph.
        assert!(!in_context(|context| context.captures.contains_key(&stream))?, "a marker is captured");
        enqueue(stream, Box::new(move |_| {
            word.store(value, SeqCst);
            Ok(())
        }))?
    }
    fn cuStreamBeginCapture_v2(stream: usize, _: u32) {
        lock().graphs += 1;
        in_context(|context| (context.captures.insert(stream, 0), context.captured.insert(stream, Box::leak(Box::default()))))?;
    }
    fn cuStreamEndCapture(stream: usize, graph: &mut Option<&'static Graph>) {
        *graph = in_context(|context| context.captured.remove(&stream))?;
        in_context(|context| context.captures.remove(&stream))?.filter(|&code| code != 0).map_or(Ok(()), Err)?
    }
    fn cuGraphGetNodes(graph: &Graph, nodes: *mut &'static Node, count: &mut usize) {
        *count = graph.nodes().len();
        // SAFETY: as for the real driver.
        (!nodes.is_null()).then(|| unsafe { nodes.copy_from(graph.nodes().as_ptr(), *count) });
    }
    fn cuGraphNodeGetType(_: &Node, kind: &mut u32) { *kind = 0 }
    fn cuGraphKernelNodeGetParams_v2(node: &Node, function: &mut &'static Handle) { *function = node.1.handle }
    fn cuGraphInstantiateWithFlags(ready: &mut &'static Graph, graph: &Graph, _: u64) {
        *ready = Box::leak(Box::new(Graph(Mutex::new(graph.nodes()))))
    }
    fn cuGraphExecUpdate_v2(ready: &Graph, graph: &Graph, _: usize) {
        let renumbered = ready.nodes().into_iter().zip(graph.nodes()).map(|(old, new)| &*Box::leak(Box::new((old.0, new.1))));
        *ready.0.lock().unwrap() = renumbered.collect()
    }
    fn cuGraphLaunch(ready: &Graph, stream: usize) {
        let nodes = ready.nodes();
        enqueue(stream, Box::new(move |_| nodes.iter().try_for_each(|(number, job)| job.run(*number))))?
    }
}

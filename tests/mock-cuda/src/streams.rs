//! Streams, which run what they are given in order, and events.

use crate::boundary::functions;
use crate::graphs::{self, KernelParams, Work};
use crate::modules::{Handle, Job};
use crate::state::*;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// The real driver goes on answering for a moment after a fault. A busy machine may not run the shim's thread that
/// soon, so here the moment lasts until an event is asked about twice in quick succession.
const QUICK_SUCCESSION: Duration = Duration::from_micros(500);
const NOTICED_WITHIN: Duration = Duration::from_secs(3);

fn raise(handle: usize, fault: Code) {
    crate::dumps::log_an_xid();
    if crate::dumps::follows_a_fault() {
        // As on a GPU, the launch finishes, and the dump comes later.
        lock().contexts.get_mut(&handle).unwrap().is_halted = true;
        std::thread::spawn(|| {
            std::thread::sleep(Duration::from_millis(100));
            crate::dumps::dump();
        });
        return;
    }
    let mut state = lock();
    let context = state.contexts.get_mut(&handle).unwrap();
    context.unnoticed = Some(fault);
    let can_be_asked = !std::env::var("MOCK_CUDA_FAIL").is_ok_and(|asked| asked.starts_with("cuEventQuery"));
    let limit = if context.is_polled && can_be_asked { NOTICED_WITHIN } else { Duration::ZERO };
    let is_unnoticed = |state: &mut State| state.contexts[&handle].unnoticed.is_some();
    LAUNCH_ENDED.wait_timeout_while(state, limit, is_unnoticed).unwrap().0.notice_fault(handle);
}

/// After a fault, what is still queued never runs.
fn work(context: usize, stream: usize) {
    loop {
        let mut state = lock();
        let known = state.contexts.get_mut(&context).unwrap();
        let Some((number, task)) = known.queues.get_mut(&stream).unwrap().0.front_mut() else {
            return drop(known.queues.remove(&stream));
        };
        if known.is_halted {
            return;
        }
        let (number, task) = (*number, task.take().filter(|_| known.fault.is_none()));
        drop(state);
        if let Some(fault) = task.and_then(|task| task(number).err()) {
            raise(context, fault);
        }
        lock().contexts.entry(context).and_modify(|context| {
            context.running.remove(&number);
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

/// Runs a kernel, or adds it to the graph that its stream captures.
fn launch(params: &KernelParams, argument: u32, stream: usize) -> Result<(), Code> {
    if in_context(|context| context.captures.contains_key(&stream))? {
        return graphs::capture(stream, Work::kernel(params)?);
    }
    let job = Job::new(params.function, params.grid[0], params.block[0], argument)?;
    enqueue(stream, Box::new(move |number| job.run(number)))?;
    if std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some() { wait(Some(stream)) } else { Ok(()) }
}

#[derive(Default)]
struct Event {
    flags: u32,
    /// The stream that it was last recorded in, and the last number that had been given out then.
    stream: usize,
    number: u64,
    /// When it was last asked about, if that was after a fault.
    asked_at: Option<Instant>,
}

const EVENT_DISABLE_TIMING: u32 = 2;

functions! {
    fn cuLaunchKernel(
        handle: &'static Handle, blocks: u32, rows: u32, _: u32, threads: u32, _: u32, _: u32, shared_bytes: u32,
        stream: usize, arguments: Option<&&u32>, extra: usize
    ) {
        crate::causes::check_shape(handle.name(), [blocks, rows], threads)?;
        let argument = arguments.map_or(0, |argument| **argument);
        let arguments = arguments.map_or(0, |list| std::ptr::from_ref(list).expose_provenance());
        let (grid, block) = ([blocks, rows, 1], [threads, 1, 1]);
        let params = KernelParams { function: handle, grid, block, shared_bytes, arguments, extra };
        in_context_of(stream, || launch(&params, argument, stream))?
    }
    fn cuEventCreate(event: &mut &'static Mutex<Event>, flags: u32) {
        *event = Box::leak(Box::new(Mutex::new(Event { flags, ..Event::default() })))
    }
    fn cuEventRecord(event: &Mutex<Event>, stream: usize) {
        if std::env::var_os("MOCK_CUDA_RECORDS_WAIT").is_some() {
            wait(None)?;
        }
        // An event is locked before the state, as in a query of it that another thread may be making.
        let mut event = event.lock().unwrap();
        let number = lock().new_number() as u64;
        let note = |context: &mut Context| {
            assert!(!context.captures.contains_key(&stream), "an event is captured");
            context.is_polled |= event.flags == EVENT_DISABLE_TIMING;
        };
        in_context_of(stream, || in_context(note))?;
        (event.stream, event.number) = (canonical(stream), number)
    }
    fn cuEventQuery(event: &Mutex<Event>) {
        let (now, mut event) = (Instant::now(), event.lock().unwrap());
        let is_behind_a_launch = |context: &Context| context.running.range(..event.number).any(|(_, &on)| on == event.stream);
        let (is_waiting, unnoticed) = in_context(|context| (is_behind_a_launch(context), context.unnoticed))?;
        if let Some(fault) = unnoticed.filter(|_| is_waiting)
            && event.asked_at.replace(now).is_some_and(|before| now - before <= QUICK_SUCCESSION)
        {
            lock().notice_fault(current()?);
            return Err(fault);
        }
        if is_waiting {
            return Err(NOT_READY);
        }
    }
    fn cuEventSynchronize(event: &Mutex<Event>) {
        let stream = event.lock().unwrap().stream;
        wait(Some(stream))?
    }
    fn cuEventDestroy_v2(_: usize) {}
    fn cuStreamGetId(stream: usize, id: &mut usize) {
        in_context_of(stream, || in_context(|_| ()))?;
        *id = if canonical(stream) == 0 { current()? } else { stream }
    }
    fn cuStreamGetCtx(stream: usize, context: &mut usize) { *context = in_context_of(stream, current)? }
    fn cuLaunchHostFunc(stream: usize, function: extern "C" fn(usize), data: usize) {
        enqueue(stream, Box::new(move |_| {
            function(data);
            Ok(())
        }))?
    }
}

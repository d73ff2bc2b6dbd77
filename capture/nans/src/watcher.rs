//! Following each thread's operators, starting their scans, and collecting the findings.

use crate::check::{Check, Purpose};
use crate::elements::Counts;
use crate::gpu::{Capture, Failure, Gpu, Target};
use crate::history::{self, History, Lane};
use crate::judge::Judge;
use crate::marks::{Birth, Storage, Storages};
use crate::operators::{Effect, Scaling, Traits};
use crate::plan::{Checks, Plan, StorageSet};
use crate::report;
use crate::site::{Node, Phase, Site};
use foldhash::HashMap;
use gpulog_log::model::nan::NanDetails;
use gpulog_process::memory::ProcessMemory;
use gpulog_process::per_thread::PerThread;
use gpulog_process::sync::Mutex;
use gpulog_torch::{Call, Device, Dtype, Kind, Value};
use smallvec::SmallVec;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The most bytes of an input on the CPU that are copied, to learn what it holds.
const MAX_COPY_BYTES: usize = 1 << 30;
/// The region around an autograd node, its hooks, and the sum of its gradients with others.
const BACKWARD_REGION: &str = "autograd::engine::evaluate_function";

/// What a [`Watcher`] needs of the shim.
pub trait Host: Send + Sync {
    /// The GPU of this ordinal. The watcher asks once, or once for each thread that is first.
    fn gpu(&self, ordinal: u8) -> Result<Arc<dyn Gpu>, Failure>;

    /// Sends the report on its way. `ordinal` is `None` for a tensor on the CPU.
    fn report(&self, nan: NanDetails, ordinal: Option<u8>);

    /// Says that the search has ended early.
    fn notice(&self, notice: &str);
}

#[derive(Default)]
struct Thread {
    /// The outermost operator that can be scanned, while it runs. What it calls is its own business.
    current: Option<(Arc<Call>, Traits, Option<Plan>)>,
    /// The autograd nodes that are running, the innermost last.
    nodes: Vec<(Arc<Call>, Arc<Node>)>,
    /// By the address of each schema.
    traits: HashMap<usize, Option<Traits>>,
}

static THREAD: PerThread<Thread> = PerThread::new();

struct KnownGpu {
    ordinal: u8,
    gpu: Arc<dyn Gpu>,
    /// Those of a scan whose last has yet to come.
    findings: Vec<(usize, Counts)>,
}

#[derive(Default)]
struct State {
    storages: Storages,
    judge: Judge,
    gpus: Vec<KnownGpu>,
    calls: u64,
    /// Whether a backward pass has begun since a scaler last ended a step.
    has_gradients: bool,
    history: History,
}

impl State {
    fn take_findings(&mut self) -> Result<(), Failure> {
        for KnownGpu { gpu, findings, .. } in &mut self.gpus {
            while let Some(finding) = gpu.take_finding()? {
                findings.extend((!finding.counts.is_empty()).then_some((finding.operand, finding.counts)));
                if !finding.is_last {
                    continue;
                }
                if !findings.is_empty() {
                    let check = self.history.get(finding.scan)?;
                    self.judge.take(check, &std::mem::take(findings), history::is_captured(finding.scan));
                }
                self.history.note_ended(finding.scan);
            }
        }
        Ok(())
    }
}

fn is_backward(call: &Call) -> bool {
    call.schema.kind == Kind::Backward
        || (call.schema.kind == Kind::Region && call.schema.name.starts_with(BACKWARD_REGION))
}

/// Whether these are of the call of `full` with which `GradScaler` makes its counter of steps.
fn starts_scaler(outputs: &[Value]) -> bool {
    let is_counter = matches!(outputs, [Value::Tensor(made)] if made.dtype == Dtype::Int32 && made.sizes().is_empty());
    // The innermost frame may be that of a `TorchFunctionMode`.
    is_counter
        && gpulog_cpython::stack()
            .frames
            .iter()
            .any(|frame| frame.function.ends_with("_lazy_init_scale_growth_tracker"))
}

/// What a scan would find. `None` if an input can't be read.
fn count_on_cpu(check: &Check) -> Option<Vec<(usize, Counts)>> {
    let (always, inputs) = check.operands.split_at(check.always_read());
    // SAFETY: these are arguments at their call's start, or at its end results and lists that it has changed in place.
    let counted = always.iter().map(|operand| unsafe { operand.elements.count_in_place(operand.is_divisor) });
    let mut counts: Vec<Counts> = counted.collect();
    if !counts.iter().all(Counts::is_ordinary) {
        for input in inputs {
            // TorchScript may have freed an input by the end of its last call.
            let bytes = Some(input.elements.span_bytes()).filter(|&bytes| bytes <= MAX_COPY_BYTES)?;
            let copy = ProcessMemory::own().read(input.elements.address as usize, bytes)?;
            counts.push(input.elements.count_in(&copy, input.is_divisor));
        }
    }
    Some(counts.into_iter().enumerate().filter(|(_, counts)| !counts.is_empty()).collect())
}

/// Looks for one process's first NaN.
pub struct Watcher {
    host: Box<dyn Host>,
    /// No lock is held during a driver call. This one is held while the report is made, so that a wait can't pass it.
    state: Mutex<State>,
    is_done: AtomicBool,
}

impl Watcher {
    /// It does nothing until it is told of operators.
    pub fn new(host: impl Host + 'static) -> Watcher {
        Watcher { host: Box::new(host), state: Mutex::default(), is_done: AtomicBool::new(false) }
    }

    /// Whether it has reported, or given up.
    pub fn is_done(&self) -> bool {
        self.is_done.load(Relaxed)
    }

    /// As [`Observer::start`](gpulog_torch::Observer::start).
    pub fn start(&self, call: &Arc<Call>) {
        if !self.is_done() {
            THREAD.with(|thread| self.start_on(thread, call));
        }
    }

    /// As [`Observer::end`](gpulog_torch::Observer::end).
    pub fn end(&self, call: &Arc<Call>, outputs: Option<&[Value]>) {
        if !self.is_done() {
            THREAD.with(|thread| self.end_on(thread, call, outputs));
        }
    }

    fn start_on(&self, thread: &mut Thread, call: &Arc<Call>) {
        if call.schema.kind == Kind::Backward {
            self.state.lock().has_gradients = true;
            return thread.nodes.push((Arc::clone(call), Arc::default()));
        }
        if thread.current.as_ref().is_some_and(|(outer, ..)| call.chain().any(|one| std::ptr::eq(one, &**outer))) {
            return;
        }
        let traits =
            *thread.traits.entry(std::ptr::from_ref(call.schema).addr()).or_insert_with(|| Traits::of(call.schema));
        // A subclass such as `DTensor` calls operators on the tensors within it.
        let Some(traits) = traits.filter(|_| !call.arguments.iter().any(Value::has_opaque_tensor)) else { return };
        let mut plan = (traits.effect == Effect::Computes).then(|| self.plan(thread, call, traits));
        self.run(thread, plan.as_mut().map(Plan::before).unwrap_or_default());
        thread.current = Some((Arc::clone(call), traits, plan));
    }

    fn plan(&self, thread: &Thread, call: &Arc<Call>, traits: Traits) -> Plan {
        let (module, stack) = (gpulog_torch::current_module(), gpulog_stacks::capture());
        let (node, is_backward) =
            (thread.nodes.last().map(|(_, node)| Arc::clone(node)), call.chain().any(is_backward));
        let mut state = self.state.lock();
        state.calls += 1;
        let number = state.calls;
        let phase = match (is_backward, &module) {
            (true, _) => Phase::Backward,
            (false, None) if state.has_gradients => Phase::Update,
            (false, None) => Phase::Forward,
            (false, Some(_)) => {
                state.judge.last_forward = number;
                Phase::Forward
            }
        };
        node.iter().filter(|_| traits.masks).for_each(|node| node.note_mask(number));
        state.judge.has_scaler |= traits.scaling == Some(Scaling::Checks);
        state.has_gradients &= traits.scaling != Some(Scaling::Updates);
        Plan::new(Site { call: Arc::clone(call), traits, number, module, stack, phase, node }, &mut state.storages)
    }

    fn end_on(&self, thread: &mut Thread, call: &Arc<Call>, outputs: Option<&[Value]>) {
        if let Some((_, node)) = thread.nodes.pop_if(|(running, _)| Arc::ptr_eq(running, call)) {
            node.note_end();
            return self.poll();
        }
        let current = thread.current.take_if(|(running, ..)| Arc::ptr_eq(running, call));
        let (Some((_, traits, plan)), Some(outputs)) = (current, outputs) else { return };
        let tensors = || outputs.iter().flat_map(Value::tensors);
        if traits.scaling == Some(Scaling::MayStart) && starts_scaler(outputs) {
            self.state.lock().judge.has_scaler = true;
        }
        let plan = match (traits.effect, plan) {
            (_, Some(plan)) => plan,
            (Effect::Reinterprets, _) => return tensors().for_each(|tensor| self.mark_arbitrary(tensor)),
            // The garbage that the scan of its allocation found is gone.
            (Effect::Adopts, _) if tensors().all(|tensor| tensor.device == Device::Cpu) => {
                return tensors().for_each(|tensor| self.state.lock().storages.forget(tensor));
            }
            (Effect::Allocates, _) => self.plan(thread, call, traits),
            (Effect::Views, _) if self.has_made_numbers(call, traits, outputs) => self.plan(thread, call, traits),
            _ => return,
        };
        let checks = plan.after(outputs, &mut self.state.lock().storages);
        self.run(thread, checks);
        self.poll();
    }

    /// For an operator that gives views or copies: whether it needs a scan. An exact copy takes its source's marks.
    fn has_made_numbers(&self, call: &Call, traits: Traits, outputs: &[Value]) -> bool {
        match (outputs, call.arguments.first()) {
            ([Value::Float(_)], Some(Value::Tensor(source))) => source.device != Device::Cpu,
            ([Value::Tensor(result)], Some(Value::Tensor(source))) if result.storage == source.storage => false,
            ([Value::Tensor(copy)], Some(Value::Tensor(source))) if traits.copies => {
                !self.state.lock().storages.note_copy(source, copy)
            }
            _ => {
                let arguments = StorageSet::of(call.arguments.iter());
                outputs.iter().flat_map(Value::tensors).any(|result| arguments.is_new(result))
            }
        }
    }

    fn mark_arbitrary(&self, tensor: &gpulog_torch::Tensor) {
        self.state.lock().storages.replace(tensor, Storage { is_arbitrary: true, ..Storage::default() });
    }

    fn run(&self, thread: &Thread, checks: Checks) {
        for check in checks {
            match check.operands[0].tensor.device {
                Device::Cuda(ordinal) => {
                    if let Err(failure) = self.launch(thread, ordinal, check) {
                        return self.give_up(&mut self.state.lock(), failure);
                    }
                }
                Device::Cpu => {
                    if let Some(found) = count_on_cpu(&check).filter(|found| !found.is_empty()) {
                        self.state.lock().judge.take(&check, &found, false);
                    }
                }
            }
        }
    }

    fn gpu(&self, ordinal: u8) -> Result<Arc<dyn Gpu>, Failure> {
        let find = |state: &State| {
            state.gpus.iter().find(|known| known.ordinal == ordinal).map(|known| Arc::clone(&known.gpu))
        };
        if let Some(known) = find(&self.state.lock()) {
            return Ok(known);
        }
        let gpu = self.host.gpu(ordinal)?;
        let mut state = self.state.lock();
        if find(&state).is_none() {
            state.gpus.push(KnownGpu { ordinal, gpu: Arc::clone(&gpu), findings: Vec::new() });
        }
        Ok(gpu)
    }

    fn launch(&self, thread: &Thread, ordinal: u8, check: Check) -> Result<(), Failure> {
        let gpu = self.gpu(ordinal)?;
        let Some(queue) = gpu.queue()? else { return Ok(()) };
        // An allocation is no work, so the program need not join its stream again, and a scan would ruin the capture.
        if queue.capture == Some(Capture::Side) && check.site.traits.effect == Effect::Allocates {
            check.operands.iter().for_each(|result| self.mark_arbitrary(&result.tensor));
            return Ok(());
        }
        let (operands, results) = (check.operands.clone(), check.always_read());
        let is_after = matches!(check.purpose, Purpose::After { .. });
        let targets: SmallVec<[_; 4]> = operands
            .iter()
            .map(|one| Target { elements: &one.elements, wants_zeros: is_after && one.is_divisor })
            .collect();
        let id = match queue.capture {
            Some(_) => self.state.lock().history.add_captured(check)?,
            None => {
                let lane = Lane { thread: std::ptr::from_ref(thread).addr(), ordinal, stream: queue.stream };
                self.state.lock().history.add(check, lane)
            }
        };
        // SAFETY: these are tensors of the running operator on this GPU, and this is the operator's stream. PyTorch
        // gives their memory only to later work in that stream, or to work that waits for it.
        unsafe { gpu.scan(queue, id, &targets, results) }
    }

    /// Judges the findings that have come, and makes the report if it is due.
    pub fn poll(&self) {
        let mut state = self.state.lock();
        if self.is_done() {
            return;
        }
        let taken = state.take_findings();
        match (state.judge.verdict(), taken) {
            (Some(birth), _) => self.report(&mut state, &birth),
            (None, Err(failure)) => self.give_up(&mut state, failure),
            (None, Ok(())) => {}
        }
    }

    /// The same at the process's exit, where nothing can excuse an overflow any more.
    pub fn finish(&self) {
        self.poll();
        let mut state = self.state.lock();
        if let Some(birth) = state.judge.pending_overflow() {
            self.report(&mut state, &birth);
        }
    }

    fn report(&self, state: &mut State, birth: &Birth) {
        self.is_done.store(true, Relaxed);
        let ordinal = if let Device::Cuda(ordinal) = birth.spot.tensor.device { Some(ordinal) } else { None };
        self.host.report(report::details(birth), ordinal);
        *state = State::default();
    }

    fn give_up(&self, state: &mut State, failure: Failure) {
        if let (false, Failure::Other(why)) = (self.is_done.swap(true, Relaxed), failure) {
            self.host.notice(&format!("--nans has stopped looking for NaNs: {why}"));
        }
        *state = State::default();
    }
}

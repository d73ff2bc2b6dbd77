//! What runs at the start and the end of each operator.

use crate::bad_values;
use crate::call::Call;
use crate::libtorch::{Callback, Hooks, Record, Scope};
use crate::modules;
use crate::reader::Reader;
use crate::schema::Kind;
use crate::schemas::{Cache, Known};
use crate::value::Value;
use gpulog_process::per_thread::PerThread;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

/// Is told of each call on the call's own thread. Meanwhile [`current`] is that call.
pub trait Observer: Sync {
    /// If not, it is spared most of the calls within PyTorch's own operators, which are most of all calls.
    fn wants_inner_calls(&self) -> bool {
        true
    }

    /// Before the call does anything.
    fn start(&self, call: &Arc<Call>);

    /// `outputs` is `None` if the operator has thrown, which does not show for one that has no results.
    fn end(&self, call: &Arc<Call>, outputs: Option<&[Value]>);
}

struct Registered {
    reader: Reader,
    observer: Option<&'static dyn Observer>,
}

static REGISTERED: OnceLock<Registered> = OnceLock::new();

/// A region that ends on another thread is never taken off its own. So at this depth a thread's calls are forgotten.
const MAX_DEPTH: usize = 256;

/// What the name of the region around each autograd node starts with.
const NODES_REGION: &[u8] = b"autograd::engine::";

struct Frame {
    record: Record,
    call: Arc<Call>,
    /// Whether it is one of PyTorch's operators on ordinary tensors. A report then names none within it.
    is_leaf: bool,
}

#[derive(Default)]
struct Thread {
    /// The innermost is last.
    running: Vec<Frame>,
    /// Ended calls that nobody has kept, whose memory serves for the next ones. They are at most as many as have nested.
    spare: Vec<Arc<Call>>,
    schemas: Cache,
}

impl Thread {
    /// What a record is a call of. `None` if the call is of no use, as most are if there is no observer.
    ///
    /// # Safety
    /// The start callback that was given `record` must be running.
    #[inline]
    unsafe fn identify(
        &mut self,
        reader: &Reader,
        record: Record,
        scope: Scope,
        observer: Option<&dyn Observer>,
    ) -> Option<Known> {
        // SAFETY: the callback is running, and the name is used only here.
        let name = || unsafe { reader.torch.name(record) }.to_bytes();
        if let Scope::BackwardFunction = scope {
            return Some(self.schemas.named(Kind::Backward, name()));
        }
        let is_hidden = self.running.last().is_some_and(|frame| frame.is_leaf)
            && !observer.is_some_and(Observer::wants_inner_calls);
        // SAFETY: the callback is running, and its scope is that of functions.
        if let Some(operator) = unsafe { reader.operator(record, &mut self.schemas) } {
            return (operator.has_rules || !is_hidden).then_some(operator);
        }
        let name = name();
        let is_wanted = !is_hidden && (observer.is_some() || !name.starts_with(NODES_REGION));
        is_wanted.then(|| self.schemas.named(Kind::Region, name))
    }

    /// # Safety
    /// The start callback that was given `record` must be running. For a function, it must have asked for inputs.
    unsafe fn push(&mut self, reader: &Reader, record: Record, scope: Scope, known: Known) -> Option<&Arc<Call>> {
        if self.running.len() == MAX_DEPTH {
            self.running.clear();
        }
        let blank = || Arc::new(Call { schema: known.schema, arguments: Vec::new(), parent: None, sequence: None });
        let mut shared = self.spare.pop().unwrap_or_else(blank);
        let call = Arc::get_mut(&mut shared)?;
        (call.schema, call.parent) = (known.schema, self.running.last().map(|frame| Arc::clone(&frame.call)));
        // SAFETY: the caller vouches for the record, whose inputs are alive during its callback.
        unsafe {
            reader.fill(call, record, scope);
            if known.has_rules {
                bad_values::judge_indices_on_cpu(call);
            }
        }
        let is_leaf = known.is_builtin && !call.arguments.iter().any(Value::has_opaque_tensor);
        self.running.push(Frame { record, call: shared, is_leaf });
        self.running.last().map(|frame| &frame.call)
    }

    #[inline]
    fn place_of(&self, record: Record) -> Option<usize> {
        self.running.iter().rposition(|frame| frame.record == record)
    }

    fn recycle(&mut self, mut ended: Arc<Call>) {
        let Some(call) = Arc::get_mut(&mut ended) else { return };
        call.arguments.clear();
        call.parent = None;
        self.spare.push(ended);
    }
}

static THREAD: PerThread<Thread> = PerThread::new();

/// The innermost call that is running on this thread. Unless an [`Observer`] wants them, that leaves out most of the calls
/// within PyTorch's own operators.
#[inline]
pub fn current() -> Option<Arc<Call>> {
    REGISTERED.get()?;
    THREAD.with(|thread| thread.running.last().map(|frame| Arc::clone(&frame.call)))?
}

/// Whether operators are observed.
#[inline]
pub fn is_registered() -> bool {
    REGISTERED.get().is_some()
}

/// Only the first call in a process has an effect.
pub fn register(reader: Reader, observer: Option<&'static dyn Observer>) {
    let add = reader.torch.functions.add_global_callback;
    if REGISTERED.set(Registered { reader, observer }).is_ok() {
        // SAFETY: any thread may add a callback while others run operators, and this library is never unloaded.
        unsafe {
            add(Callback::new::<Calls<false>>(true, observer.is_some()));
            add(Callback::new::<Calls<true>>(false, false));
        }
    }
}

struct Calls<const BACKWARD: bool>;

/// A panic does not reach PyTorch.
fn guarded(work: impl FnOnce(&Registered) -> Option<()>) {
    let _ = catch_unwind(AssertUnwindSafe(|| work(REGISTERED.get()?)));
}

impl<const BACKWARD: bool> Hooks for Calls<BACKWARD> {
    const SCOPE: Scope = if BACKWARD { Scope::BackwardFunction } else { Scope::Function };

    unsafe fn start(record: Record) {
        guarded(|Registered { reader, observer }| {
            // SAFETY: this is the start callback, and the one for functions asks for inputs.
            let call = THREAD.with(|thread| unsafe {
                let known = thread.identify(reader, record, Self::SCOPE, *observer)?;
                thread.push(reader, record, Self::SCOPE, known).filter(|_| observer.is_some()).cloned()
            })??;
            observer.map(|observer| observer.start(&call))
        });
    }

    unsafe fn end(record: Record) {
        guarded(|Registered { reader, observer }| {
            let observer = (*observer)?;
            let call = THREAD.with(|thread| Some(Arc::clone(&thread.running[thread.place_of(record)?].call)))??;
            // SAFETY: this is the end callback.
            observer.end(&call, unsafe { reader.outputs(record, call.schema) }.as_deref());
            Some(())
        });
        guarded(|Registered { reader, .. }| {
            let call = THREAD.with(|thread| Some(thread.running.remove(thread.place_of(record)?).call))??;
            if !BACKWARD && call.sequence.is_some() {
                // SAFETY: it only reads a counter of this thread's.
                modules::note_nodes(&call, unsafe { (reader.torch.functions.peek_sequence_number)() });
            }
            THREAD.with(|thread| thread.recycle(call))
        });
    }
}

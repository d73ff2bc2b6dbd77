//! Finding the fields of a call's record, from a callback that is given known arguments.

use super::memory::{Memory, SEARCHED_WORDS, not_found};
use super::tensors::Owned;
use crate::layout::{IValue, RecordLayout, Tags};
use crate::libtorch::{Callback, Hooks, Libtorch, Record, Scope};
use std::cell::RefCell;
use std::ffi::CStr;
use std::ptr::{null, with_exposed_provenance};

const PROBABILITY: f64 = 0.375;
const SIZES: [i64; 2] = [3, 7];
const NEW_DIMENSION: usize = 1;
const NEW_SIZES: [usize; 3] = [3, 1, 7];
const SEQUENCE_NUMBER: usize = 41;

/// What the callbacks have found so far.
#[derive(Default)]
pub struct Found {
    schema: Option<usize>,
    inputs: Option<usize>,
    sequence_number: Option<usize>,
    outputs: Option<usize>,
    forward_thread: Option<usize>,
    list_items: Option<usize>,
    /// The arguments of each operator.
    dropout: Option<[IValue; 3]>,
    unsqueeze: Option<[IValue; 2]>,
    as_strided: Option<[IValue; 4]>,
}

struct Trial {
    torch: &'static Libtorch,
    memory: Memory,
    /// The `TensorImpl` that the operators are given.
    tensor: usize,
    found: Found,
}

thread_local! {
    static TRIAL: RefCell<Option<Trial>> = const { RefCell::new(None) };
}

impl Trial {
    fn at_start(&mut self, record: usize, name: &CStr) -> Option<()> {
        let Trial { memory, found, .. } = self;
        match name.to_bytes() {
            b"aten::dropout" => {
                // A schema starts with its name, and a `std::string` with the address of its text.
                found.schema = memory.find(record, |schema| memory.word(schema, 0) == Some(name.as_ptr().addr()));
                let given = [self.tensor, PROBABILITY.to_bits() as usize, 0];
                let is_given = |values: [IValue; 3]| values.map(|value| value.payload) == given;
                found.inputs = (0..SEARCHED_WORDS).find(|&offset| memory.array(record, offset).is_some_and(is_given));
                found.dropout = memory.array(record, found.inputs?);
                // Parts of a record that are not in use may hold anything, so the neighbours must agree.
                found.sequence_number = (found.inputs?.checked_sub(1))
                    .filter(|&offset| memory.word(record, offset) == Some(SEQUENCE_NUMBER));
            }
            b"aten::unsqueeze" => {
                found.unsqueeze = memory.array(record, found.inputs?).filter(|[_, dim]| dim.payload == NEW_DIMENSION);
            }
            b"aten::as_strided" => {
                found.as_strided = memory.array(record, found.inputs?);
                let (sizes, int) = (found.as_strided?[1].payload, found.unsqueeze?[1].tag);
                let expected = NEW_SIZES.map(|size| (size, int));
                let is_expected = |items: [IValue; 3]| items.map(|item| (item.payload, item.tag)) == expected;
                found.list_items =
                    (0..SEARCHED_WORDS).find(|&offset| memory.vector(sizes, offset).is_some_and(is_expected));
            }
            _ => {}
        }
        Some(())
    }

    fn at_end(&mut self, record: usize, name: &CStr) -> Option<()> {
        let Trial { memory, found, .. } = self;
        if name != c"aten::unsqueeze" {
            return None;
        }
        let (tensor_tag, vtable) = (found.dropout?[0].tag, memory.word(self.tensor, 0));
        let is_the_view = |[view]: [IValue; 1]| {
            view.tag == tensor_tag && view.payload != self.tensor && memory.word(view.payload, 0) == vtable
        };
        found.outputs =
            (found.inputs?..SEARCHED_WORDS).find(|&offset| memory.vector(record, offset).is_some_and(is_the_view));
        // Only a backward node sets it. It follows the vector, and then come a handle, a flag and a handle of -1.
        let after = found.outputs? + 3;
        let has_defaults = [0, 1, 3].map(|step| memory.word(record, after + step)) == [0, 0, usize::MAX].map(Some);
        found.forward_thread = has_defaults.then_some(after);
        Some(())
    }

    /// # Safety
    /// The callback that was given `record` must be running.
    unsafe fn step(record: Record, step: fn(&mut Trial, usize, &CStr) -> Option<()>) {
        let _ = TRIAL.try_with(|trial| {
            let mut trial = trial.try_borrow_mut().ok()?;
            let trial = trial.as_mut()?;
            // SAFETY: the callback is running, and the name is used only here.
            step(trial, record.words().addr(), unsafe { trial.torch.name(record) })
        });
    }
}

impl Hooks for Trial {
    const SCOPE: Scope = Scope::Function;

    unsafe fn start(record: Record) {
        // SAFETY: the caller is that callback.
        unsafe { Trial::step(record, Trial::at_start) }
    }

    unsafe fn end(record: Record) {
        // SAFETY: the caller is that callback.
        unsafe { Trial::step(record, Trial::at_end) }
    }
}

impl Found {
    pub fn record(&self) -> Result<RecordLayout, String> {
        Ok(RecordLayout {
            inputs: self.inputs.ok_or_else(|| not_found("an operator's inputs"))?,
            schema: self.schema.ok_or_else(|| not_found("an operator's schema"))?,
            sequence_number: self.sequence_number.ok_or_else(|| not_found("an operator's sequence number"))?,
            outputs: self.outputs.ok_or_else(|| not_found("an operator's outputs"))?,
            forward_thread: self.forward_thread.ok_or_else(|| not_found("a backward node's thread"))?,
        })
    }

    pub fn tags(&self) -> Result<Tags, String> {
        self.distinct_tags().ok_or_else(|| not_found("the types of an operator's inputs"))
    }

    fn distinct_tags(&self) -> Option<Tags> {
        let [tensor, float, bool] = self.dropout?.map(|value| value.tag);
        let [_, list, _, none] = self.as_strided?.map(|value| value.tag);
        let int = self.unsqueeze?[1].tag;
        let mut all = [none, tensor, float, int, bool, list];
        all.sort_unstable();
        all.is_sorted_by(|a, b| a < b).then_some(Tags { none, tensor, float, int, bool, list })
    }

    pub fn list_items(&self) -> Result<usize, String> {
        self.list_items.ok_or_else(|| not_found("a list's items"))
    }
}

/// # Safety
/// The operator must take a tensor and then no more than these numbers, and give one tensor.
unsafe fn call(operator: &CStr, tensor: &Owned<'_>, numbers: [u64; 2]) -> Result<(), String> {
    let (torch, mut shared) = (tensor.torch, null());
    let failed = || format!("its `{}` failed in gpulog's self-test", operator.to_string_lossy());
    // SAFETY: the tensor is alive. The call takes over the second handle, and leaves its result in that place.
    unsafe {
        if (torch.functions.share_tensor)(tensor.handle, &raw mut shared) != 0 {
            return Err(failed());
        }
        let mut stack = [shared.expose_provenance() as u64, numbers[0], numbers[1]];
        if (torch.functions.call_operator)(operator.as_ptr(), c"".as_ptr(), stack.as_mut_ptr()) != 0 {
            return Err(failed());
        }
        drop(Owned { torch, handle: with_exposed_provenance(stack[0] as usize) });
    }
    Ok(())
}

pub fn run(torch: &'static Libtorch, memory: Memory) -> Result<Found, String> {
    let tensor = Owned::empty(torch, SIZES, [SIZES[1], 1], torch.devices.cpu)?;
    TRIAL.set(Some(Trial { torch, memory, tensor: tensor.address(), found: Found::default() }));
    // SAFETY: the counter and the callback are this thread's, and PyTorch keeps its operators' schemas compatible.
    unsafe {
        (0..SEQUENCE_NUMBER).for_each(|_| _ = (torch.functions.next_sequence_number)());
        (torch.functions.add_thread_callback)(Callback::new::<Trial>(true, true));
        // Outside training, dropout returns its input.
        call(c"aten::dropout", &tensor, [PROBABILITY.to_bits(), false.into()])?;
        call(c"aten::unsqueeze", &tensor, [NEW_DIMENSION as u64, 0])?;
    }
    Ok(TRIAL.take().map(|trial| trial.found).unwrap_or_default())
}

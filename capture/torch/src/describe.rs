//! A call as a report shows it.

use crate::call::Call;
use crate::callbacks::{current, is_registered};
use crate::modules::module_of;
use crate::value::Value;
use gpulog_log::model::operator::Operator;
use gpulog_log::ring::trail::operators::{BorrowedInput, BorrowedOperator};
use gpulog_process::per_thread::PerThread;
use smallvec::SmallVec;
use std::borrow::Cow;
use std::sync::Arc;

/// The tensors of a call that are listed. An optimizer's operator takes all of a model's.
const MAX_INPUTS: usize = 8;
/// A longer name or path is cut here.
const MAX_NAME_BYTES: usize = 512;

/// Where a thread encodes its operators.
static BUFFER: PerThread<Vec<u8>> = PerThread::new();

/// The tensors among a call's arguments.
#[derive(Default)]
struct Inputs<'a> {
    listed: SmallVec<[BorrowedInput<'a>; MAX_INPUTS]>,
    unlisted: u32,
}

fn cut(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

fn is_tensor(value: &Value) -> bool {
    matches!(value, Value::Tensor(_) | Value::OpaqueTensor)
}

impl<'a> Inputs<'a> {
    fn add(&mut self, name: Cow<'a, str>, value: &'a Value) {
        let tensor = value.as_tensor();
        let (dtype, shape) = tensor.map(|tensor| (tensor.dtype.name(), tensor.sizes())).unzip();
        self.listed.push(BorrowedInput { name, dtype, shape });
    }

    fn read(&mut self, call: &'a Call) {
        for (parameter, value) in call.named() {
            for (index, item) in value.indexed_items().filter(|(_, item)| is_tensor(item)) {
                match index {
                    _ if self.listed.len() == MAX_INPUTS => self.unlisted += 1,
                    Some(index) => self.add(format!("{}[{index}]", cut(&parameter.name)).into(), item),
                    None => self.add(cut(&parameter.name).into(), item),
                }
            }
        }
    }

    /// Whether a subclass hides the shape of any.
    fn has_opaque(&self) -> bool {
        self.listed.iter().any(|input| input.shape.is_none())
    }

    /// `innermost` is `operator` itself, or a call within it.
    fn describe<'b>(&'b self, operator: Option<&'b Call>, innermost: Option<&'b Call>) -> BorrowedOperator<'b> {
        BorrowedOperator {
            name: operator.map(|operator| cut(&operator.schema.name)),
            inputs: &self.listed,
            unlisted: self.unlisted,
            backward: innermost.and_then(Call::backward_node).map(|node| cut(&node.schema.name)),
            ..BorrowedOperator::default()
        }
    }
}

/// The name, the inputs and the backward node of a call. Its module is known only while it runs: see [`current_module`].
pub fn describe(call: &Call) -> Operator {
    let mut inputs = Inputs::default();
    inputs.read(call);
    inputs.describe(Some(call), Some(call)).to_operator()
}

/// The path of the module that this thread is running, or else whose forward pass made the backward node that it is
/// running. `None` until operators are observed.
pub fn current_module() -> Option<Arc<str>> {
    is_registered().then(|| module_of(current().as_deref()))?.map(|module| module.path)
}

/// The outermost of these operators that takes only plain tensors, as one within a `DTensor`'s does.
#[cold]
fn plain_operator(innermost: &Call) -> Option<(&Call, Inputs<'_>)> {
    let with_inputs = innermost.operators().map(|call| {
        let mut inputs = Inputs::default();
        inputs.read(call);
        (call, inputs)
    });
    with_inputs.filter(|(_, inputs)| !inputs.listed.is_empty() && !inputs.has_opaque()).last()
}

/// Gives `note` what this thread is running, as a ring file holds it, and its innermost call if it is in one. `None`
/// outside any operator and module, and until operators are observed.
///
/// The operator is the one that the program has called. But if that took a tensor subclass, and another within it has
/// the plain tensors, it is that one.
pub fn current_operator<R>(note: impl FnOnce(&[u8], Option<Arc<Call>>) -> R) -> Option<R> {
    if !is_registered() {
        return None;
    }
    let innermost = current();
    let module = module_of(innermost.as_deref());
    BUFFER.with(|buffer| {
        let bytes = {
            let (mut shown, mut inputs) = (innermost.as_deref().and_then(Call::outermost_operator), Inputs::default());
            shown.into_iter().for_each(|call| inputs.read(call));
            if inputs.has_opaque()
                && let Some((call, plain)) = innermost.as_deref().and_then(plain_operator)
            {
                (shown, inputs) = (Some(call), plain);
            }
            let operator = BorrowedOperator {
                module: module.as_ref().map(|module| cut(&module.path)),
                is_recomputed: module.as_ref().is_some_and(|module| module.is_recomputed),
                ..inputs.describe(shown, innermost.as_deref())
            };
            operator.encode_in(buffer)?
        };
        Some(note(bytes, innermost))
    })?
}

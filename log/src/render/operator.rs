//! How the PyTorch operator of a launch reads.

use super::folding::is_compiled_code;
use super::wording::{Count, escaped};
use crate::model::call::Call;
use crate::model::operator::{Input, Operator};
use crate::model::stack::Stack;

/// How the names of the kernels that Inductor generates begin.
const INDUCTOR_KERNELS: [&str; 6] =
    ["triton_poi_", "triton_per_", "triton_red_", "triton_tem_", "triton_for_", "triton_unk_"];
/// How the namespaces of PyTorch's own kernels stand in their symbols.
const PYTORCH_NAMESPACES: [&str; 2] = ["N2at6native", "N2at4cuda"];
const COMPILED: &str = "in compiled code, whose own operators and modules gpulog can't see";

/// Whether code that PyTorch has compiled launched this kernel.
pub(crate) fn is_compiled(symbol: &str, stack: Option<&Stack>) -> bool {
    INDUCTOR_KERNELS.iter().any(|start| symbol.starts_with(start))
        || stack.is_some_and(|stack| stack.frames.iter().any(is_compiled_code))
}

/// Whether a launch was made without `--operators`, which would have named its operator.
pub(super) fn would_be_named(symbols: &str, call: &Call) -> bool {
    let mut libraries = call.stack.iter().flat_map(|stack| &stack.frames).filter_map(|frame| frame.library.as_ref());
    let is_pytorchs = PYTORCH_NAMESPACES.iter().any(|namespace| symbols.contains(namespace))
        || libraries.any(|path| path.ends_with("/libtorch_cuda.so"));
    call.operator.is_none() && is_pytorchs
}

/// As in `` `aten::embedding` in `transformer.wpe` ``. `None` outside any operator, module and backward pass.
pub fn title(operator: &Operator) -> Option<String> {
    let [name, module, node] = [&operator.name, &operator.module, &operator.backward]
        .map(|text| text.as_deref().map(|text| format!("`{}`", escaped(text))));
    let place = match (module, node) {
        (None, None) => return name,
        (Some(module), None) => module,
        (Some(module), Some(_)) if operator.is_recomputed => format!("{module} (run again for the backward pass)"),
        (Some(module), Some(node)) => format!("the backward pass of {module} ({node})"),
        (None, Some(node)) => format!("the backward pass ({node})"),
    };
    Some(format!("{} in {place}", name.as_deref().unwrap_or("a launch")))
}

/// As in `indices: int64 [1, 1030]`.
pub(super) fn input(input: &Input) -> String {
    let shape = input.shape.as_ref().map_or_else(|| "of unknown shape".to_owned(), |shape| format!("{shape:?}"));
    escaped(&format!("{}: {} {shape}", input.name, input.dtype.as_deref().unwrap_or("a tensor")))
}

/// Its tensors in one line, the one with the bad value first. `None` if it has none.
pub fn inputs(operator: &Operator) -> Option<String> {
    let mut all: Vec<&Input> = operator.inputs.iter().collect();
    all.sort_by_key(|input| operator.bad_value.as_ref().is_none_or(|bad| bad.input != input.name));
    let more = (operator.unlisted != 0).then(|| format!("and {}", Count(operator.unlisted.into(), "more tensor")));
    Some(all.into_iter().map(input).chain(more).collect::<Vec<_>>().join("; ")).filter(|line| !line.is_empty())
}

/// `first`, and below it whatever else is known.
fn lines_under(first: String, operator: &Operator) -> Vec<String> {
    let finding = match (&operator.bad_value, &operator.no_bad_value) {
        (Some(bad), _) => Some(escaped(&bad.to_string())),
        (None, why) => why.as_ref().map(|why| format!("no bad value was found: {}", escaped(why))),
    };
    let compiled = operator.is_compiled.then(|| COMPILED.to_owned());
    let rest = [finding, inputs(operator), compiled].into_iter().flatten();
    [first].into_iter().chain(rest.map(|line| format!("  {line}"))).collect()
}

fn subject(operator: &Operator) -> Option<String> {
    title(operator).or_else(|| operator.is_compiled.then(|| "a launch".to_owned()))
}

/// The lines that open the report of a failure which is certainly this operator's. None if nothing is known of it.
pub(super) fn headline(operator: &Operator) -> Vec<String> {
    let Some(subject) = subject(operator) else { return Vec::new() };
    let first = match &operator.bad_value {
        Some(bad) => format!("{subject} got {}", escaped(&bad.problem)),
        None => format!("{subject} failed on the GPU"),
    };
    lines_under(first, operator)
}

/// The same under a candidate, in at most so many lines.
pub(super) fn candidate_lines(operator: &Operator, most: usize) -> Vec<String> {
    let Some(subject) = subject(operator) else { return Vec::new() };
    let mut lines = lines_under(format!("by {subject}"), operator);
    if lines.len() > most && operator.is_compiled {
        lines[0].push_str(", in compiled code");
    }
    lines.truncate(most);
    lines
}

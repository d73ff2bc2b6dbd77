//! Finding the value that has failed an assertion in one of PyTorch's kernels.
//!
//! `rules` says what each operator asks of its arguments, and `elements` reads them.

mod elements;
mod rules;
#[cfg(test)]
mod tests;

pub use elements::ReadMemory;

use crate::call::Call;
use crate::schema::Schema;
use crate::value::{Device, Tensor};
use elements::{Elements, Number};
use gpulog_log::model::operator::BadValue;
use rules::{Check, Family, Negatives, Rule};

/// What a search has found.
#[derive(Debug)]
pub struct Finding<'a> {
    /// The call whose arguments are meant.
    pub call: &'a Call,
    /// The first element that breaks a rule, or a sentence on why none was found.
    pub bad_value: Result<BadValue, String>,
}

/// The most elements of an index on the CPU that are judged at its call.
const MAX_ON_CPU: u64 = 16 << 10;

pub fn has_rules(schema: &Schema) -> bool {
    Family::of(schema).is_some()
}

/// In `x[[1, 99]]` the operator gets an index on the CPU, which is long gone when the kernel fails. The operator's
/// copy on the GPU may be gone too, and its memory be the result's. So such an index is judged at the call.
///
/// # Safety
/// The call's tensors on the CPU must be alive.
pub unsafe fn judge_indices_on_cpu(call: &Call) {
    let is_on_gpu = || call.tensor("self").is_some_and(|indexed| indexed.device != Device::Cpu);
    let is_on_cpu = |index: &Tensor| index.device == Device::Cpu && index.numel() <= MAX_ON_CPU;
    if !call.argument("indices").is_some_and(|indices| indices.tensors().any(is_on_cpu)) || !is_on_gpu() {
        return;
    }
    let read = |_, address: u64, into: &mut [u8]| {
        let source = std::ptr::with_exposed_provenance::<u8>(address as usize);
        // SAFETY: only bytes between the first and the last element of a live tensor on the CPU are asked for.
        unsafe { source.copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
        Ok(())
    };
    let checks = Family::of(call.schema).and_then(|family| family.checks(call)).unwrap_or_default();
    for check in checks.iter().filter(|check| is_on_cpu(check.tensor)) {
        if let Ok(verdict) = first_bad(check, &mut Elements::new(&read)) {
            check.tensor.verdict.get_or_init(|| verdict.map(Box::new));
        }
    }
}

/// The operators of a chain that have rules, from the inside outwards.
fn with_rules(launcher: &Call) -> impl Iterator<Item = (&Call, Family)> {
    launcher.operators().filter_map(|call| Some((call, Family::of(call.schema)?)))
}

/// Whether this source file has an assertion for one of the rules of a launch's operators.
pub fn has_rule_in(launcher: &Call, path: &str) -> bool {
    let file = path.rsplit('/').next().unwrap_or(path);
    with_rules(launcher).any(|(_, family)| family.files().contains(&file))
}

/// Searches the arguments of the call that has launched a failed kernel, and those of the calls around it. The
/// outermost comes first, since its tensors are the ones that the program knows. `None` if none of them has rules.
pub fn find_bad_value<'a>(launcher: &'a Call, read: ReadMemory<'_>) -> Option<Finding<'a>> {
    let calls: Vec<_> = with_rules(launcher).collect();
    // With deterministic algorithms, `index_add` and others leave the work to `index_put`, and so take its negatives.
    let takes_negatives = calls.first()?.1 == Family::Subscript;
    let (mut elements, mut first_miss) = (Elements::new(read), None);
    for (call, family) in calls.into_iter().rev() {
        let family = match family {
            Family::AlongDimension(_) if takes_negatives => Family::AlongDimension(Negatives::CountFromEnd),
            _ => family,
        };
        let finding = Finding { call, bad_value: search(call, family, &mut elements) };
        if finding.bad_value.is_ok() {
            return Some(finding);
        }
        first_miss.get_or_insert(finding);
    }
    first_miss
}

fn search(call: &Call, family: Family, elements: &mut Elements<'_>) -> Result<BadValue, String> {
    let checks = family.checks(call).ok_or("its arguments are not ordinary tensors and numbers")?;
    let mut unread = None;
    for check in &checks {
        match first_bad(check, elements) {
            Ok(Some(bad)) => return Ok(bad),
            Ok(None) => {}
            Err(why) => _ = unread.get_or_insert(why),
        }
    }
    Err(unread.unwrap_or_else(|| "its arguments pass every check that gpulog knows".to_owned()))
}

fn first_bad(check: &Check<'_>, elements: &mut Elements<'_>) -> Result<Option<BadValue>, String> {
    let Check { name, tensor, rule } = check;
    if let Some(verdict) = tensor.verdict.get() {
        return Ok(verdict.as_deref().cloned());
    }
    let bad = |position: &[u64], value, broken| BadValue {
        problem: rule.problem().to_owned(),
        input: name.clone(),
        position: position.to_vec(),
        value,
        rule: broken,
    };
    let last_column = match (tensor.sizes().last(), tensor.strides().last()) {
        (Some(&size), Some(1..)) => size - 1,
        _ => 0,
    };
    let mut is_row_zero = true;
    elements.find(name, tensor, |position, element| {
        if let Some(broken) = rule.broken_by(element) {
            return Some(bad(position, element.to_string(), broken));
        }
        let (&column, row) = position.split_last().filter(|_| matches!(rule, Rule::Weight))?;
        is_row_zero = (is_row_zero || column == 0) && element == Number::Float(0.0);
        (is_row_zero && column as i64 == last_column)
            .then(|| bad(row, "all zeros".to_owned(), "some probability must be above 0".to_owned()))
    })
}

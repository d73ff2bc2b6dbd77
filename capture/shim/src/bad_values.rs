//! Looking for the value that has failed an assertion, while the failed threads wait.

use crate::held::{self, Held, ReadError};
use crate::settings;
use gpulog_capture::plan::Plan;
use gpulog_log::model::operator::Operator;
use gpulog_log::render::blame::{Blame, Suspect};
use gpulog_settings::OPERATORS;
use gpulog_torch::{Call, Device, Finding, describe, find_bad_value, has_rule_in};
use gpulog_trail::OperatorWriter;
use std::sync::Arc;

/// Under `--operators`, has failed threads held. It must come before the first launch.
pub fn start(plan: &Plan) {
    if settings::flags(plan).is_on(OPERATORS) {
        held::on_held(look);
    }
}

/// Stores what it finds in the trail, for the report.
fn look(held: &Held<'_>) {
    let (Some(operators), Some(blame)) = (held.trail.operators(), Blame::of_error(held.error)) else { return };
    let Some((suspect, launcher)) = failed_launch(operators, &blame, held.error.file()) else { return };
    let Some(Finding { call, bad_value }) = find_bad_value(&launcher, &|device, at, into| read(held, device, at, into))
    else {
        return;
    };
    let operator = match bad_value {
        Ok(bad) => Operator { bad_value: Some(bad), ..describe(call) },
        Err(why) => Operator { no_bad_value: Some(why), ..describe(call) },
    };
    operators.note_finding(suspect.launch.number, node_number(&suspect), &operator);
}

fn node_number(suspect: &Suspect<'_>) -> Option<u32> {
    suspect.node.map(|node| node.number)
}

/// The launch whose arguments may be read, with the call that has made it.
///
/// A bad value can't decide between suspects: the inputs of one that has not begun, or has ended, may hold anything.
/// So of several, only one operator's launches may have an assertion in the `file` that has failed.
fn failed_launch<'a>(
    operators: &OperatorWriter,
    blame: &Blame<'a>,
    file: Option<&str>,
) -> Option<(Suspect<'a>, Arc<Call>)> {
    let with_launcher = |suspect: Suspect<'a>| {
        let source = operators.source_of(suspect.launch.number, node_number(&suspect))?;
        Some((suspect, source.downcast::<Call>().ok()?))
    };
    if let Some(culprit) = blame.culprit() {
        return with_launcher(culprit);
    }
    let file = file?;
    let suspects = blame.all_suspects()?.iter().copied().filter_map(with_launcher);
    let mut fitting = suspects.filter(|(_, launcher)| has_rule_in(launcher, file));
    let (suspect, launcher) = fitting.next()?;
    let outermost = |call: &Call| call.outermost_operator().map(std::ptr::from_ref);
    fitting.all(|(_, other)| outermost(&other) == outermost(&launcher)).then_some((suspect, launcher))
}

fn read(held: &Held<'_>, device: Device, address: u64, into: &mut [u8]) -> Result<(), &'static str> {
    match device {
        Device::Cpu => Err("it is on the CPU, where it may have been freed"),
        Device::Cuda(ordinal) if i32::from(ordinal) != held.device.0 => Err("it is on another GPU"),
        Device::Cuda(_) => held.read(address, into).map_err(|error| match error {
            ReadError::NotAllocated => "its memory has been freed",
            ReadError::TimedOut => "the failed threads could wait no longer",
        }),
    }
}

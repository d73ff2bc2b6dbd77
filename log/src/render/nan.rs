//! How the first NaN reads, as text and as JSON.

use super::json::Object;
use super::wording::{Count, Grouped, escaped};
use super::{json_details, operator, stack};
use crate::model::nan::{FirstNan, InfiniteInput, MAX_INFINITE_INPUTS, NanDetails, Numbers, Source};
use serde_json::{Value, json};
use std::fmt;

const STACK_LINES: usize = 8;

/// As in `result[0, 5]`.
fn element(Numbers { tensor, position, .. }: &Numbers) -> String {
    let index = if position.is_empty() { String::new() } else { format!("{position:?}") };
    escaped(&tensor.name) + &index
}

fn source(Source { operator, place }: &Source) -> String {
    let place = place.as_ref().map(|place| format!(", at {}", escaped(place))).unwrap_or_default();
    operator::title(operator).unwrap_or_default() + &place
}

fn infinity_lines(InfiniteInput { infinities, source: from }: &InfiniteInput) -> [String; 2] {
    let others = match infinities.count {
        0 | 1 => String::new(),
        count => format!(" (one of {})", Grouped(count)),
    };
    let origin = from.as_ref().map_or_else(
        || "no operator that gpulog saw made that infinity".to_owned(),
        |from| format!("that infinity came from {}", source(from)),
    );
    [format!("{} was infinite{others}", element(infinities)), format!("  {origin}")]
}

/// The report's first line.
pub fn headline(nan: &FirstNan) -> String {
    let NanDetails { operator, nans, is_in_input, is_on_cpu, is_in_graph, .. } = &*nan.details;
    let (title, count) = (operator::title(operator).unwrap_or_default(), Count(nans.count, "NaN"));
    let what = if *is_in_input {
        format!("{title} was given {count}, made where gpulog can't see")
    } else {
        format!("{title} made {count} from inputs that had none")
    };
    let rank = nan.origin.rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default();
    let place = match nan.origin.device.filter(|_| !is_on_cpu) {
        Some(ordinal) if *is_in_graph => format!("in a graph on GPU {ordinal}"),
        Some(ordinal) => format!("on GPU {ordinal}"),
        None => "on the CPU".to_owned(),
    };
    format!("the first NaN{rank}, {place}: {what}")
}

/// The report, with no last newline.
impl fmt::Display for FirstNan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details = &*self.details;
        let mut lines = vec![format!("{} is NaN; {}", element(&details.nans), operator::input(&details.nans.tensor))];
        if details.is_in_input {
            lines.push("Its source may be a Triton or custom kernel, compiled code, or another rank.".to_owned());
            lines.extend(
                details
                    .allocated_by
                    .iter()
                    .map(|by| format!("The last allocation that gpulog saw there was {}", source(by))),
            );
        } else {
            lines.extend(operator::inputs(&details.operator));
            lines.extend(details.infinite_inputs.iter().take(MAX_INFINITE_INPUTS).flat_map(infinity_lines));
        }
        let frames = details.stack.as_ref().map(|stack| stack::lines(stack, STACK_LINES)).unwrap_or_default();
        if !frames.is_empty() {
            lines.push(if details.is_in_graph { "captured from" } else { "called from" }.to_owned());
            lines.extend(frames.iter().map(|frame| format!("  {frame}")));
        }
        lines.push("The program goes on, and gpulog looks for no more NaNs in this process.".to_owned());
        f.write_str(&headline(self))?;
        lines.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

fn numbers_json(Numbers { tensor, count, position }: &Numbers) -> Value {
    json!({ "name": tensor.name, "dtype": tensor.dtype, "shape": tensor.shape, "count": count, "position": position })
}

fn source_json(Source { operator, place }: &Source) -> Value {
    json!({ "operator": json_details::operator(operator), "place": place })
}

fn infinite_input_json(input: &InfiniteInput) -> Value {
    json!({ "tensor": numbers_json(&input.infinities), "source": input.source.as_ref().map(source_json) })
}

/// Appends a `nan` event.
pub fn write_json(nan: &FirstNan, out: &mut Vec<u8>) {
    let details = &*nan.details;
    Object::event("nan", out)
        .field("text", headline(nan))
        .field("report", nan.to_string())
        .field("operator", json_details::operator(&details.operator))
        .field("tensor", numbers_json(&details.nans))
        .field("in_input", details.is_in_input)
        .field("on_cpu", details.is_on_cpu)
        .field("in_graph", details.is_in_graph)
        .field("infinite_inputs", details.infinite_inputs.iter().map(infinite_input_json).collect::<Vec<_>>())
        .field("allocated_by", details.allocated_by.as_ref().map(source_json))
        .field("caller", details.stack.as_ref().and_then(stack::caller_line))
        .field("stack", details.stack.as_ref().map(json_details::stack))
        .origin(Some(nan.origin()))
        .end();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::batch::Batch;
    use crate::model::event::Event;
    use crate::model::nan::FirstNanExt;
    use crate::model::operator::{Input, Operator};
    use crate::model::origin::Origin;
    use crate::model::samples;
    use crate::recording::decoder::Decoder;
    use crate::recording::encoder::Encoder;
    use std::sync::Arc;

    fn sample(frames: u32) -> FirstNan {
        let tensor = |name: &str| Input { name: name.into(), dtype: Some("float16".into()), shape: Some(vec![4, 8]) };
        let numbers = |name, count| Numbers { tensor: tensor(name), count, position: vec![3, 0] };
        let operator =
            |name: &str| Operator { name: Some(name.into()), module: Some("h\n1".into()), ..Operator::default() };
        let source = Source { operator: operator("aten::exp"), place: Some("a.py:1".into()) };
        let details = NanDetails {
            operator: Operator { inputs: vec![tensor("self")], ..operator("aten::softmax") },
            stack: (frames != 0).then(|| samples::stack(frames, frames)),
            nans: numbers("result", 8),
            infinite_inputs: vec![InfiniteInput { infinities: numbers("self", 2), source: Some(source) }],
            ..NanDetails::default()
        };
        FirstNan::of(details, &Arc::new(Origin { device: Some(1), rank: Some(5), ..Origin::default() }))
    }

    fn through_a_recording(nan: &FirstNan) -> FirstNan {
        let (mut encoder, mut events) = (Encoder::new(nan.origin(), 0), Vec::new());
        encoder.write(&Batch { first: Event::Nan(nan.clone()) });
        Decoder::default().decode_all(encoder.pending_frames(), &mut events).unwrap();
        let [Event::Nan(read)] = &events[..] else { panic!("{events:?}") };
        read.clone()
    }

    #[test]
    fn the_report_names_the_infinity_and_a_module_can_forge_no_line() {
        let expected = "\
the first NaN of rank 5, on GPU 1: `aten::softmax` in `h\\n1` made 8 NaNs from inputs that had none
  result[3, 0] is NaN; result: float16 [4, 8]
  self: float16 [4, 8]
  self[3, 0] was infinite (one of 2)
    that infinity came from `aten::exp` in `h\\n1`, at a.py:1
  The program goes on, and gpulog looks for no more NaNs in this process.";
        assert_eq!(through_a_recording(&sample(0)).to_string(), expected);
    }

    #[test]
    fn a_recording_has_the_stack_or_says_that_it_had_no_room() {
        assert_eq!(through_a_recording(&sample(9)).details, sample(9).details);
        assert!(through_a_recording(&sample(5_000)).to_string().contains("the recording had no room for this stack"));
    }
}

//! How a report names PyTorch's operators.

use super::blame::Blame;
use super::fields::{self, Field};
use super::report_tests::{assert_reads, json_of};
use super::summary::{reminder, summary_with_place};
use crate::model::call::Call;
use crate::model::error::{Error, ErrorExt};
use crate::model::graph::Node;
use crate::model::operator::{BadValue, Input, Operator};
use crate::model::samples::*;
use crate::model::trail::{Progress, Trail};
use serde_json::json;

const PYTORCHS_KERNEL: &str = "_ZN2at6native6gatherEv";
const HINT: &str = "use `gpulog run --operators` or `enable(operators=True)`\nthe log is kept";

fn embedding(module: &str) -> Operator {
    let input = |name: &str, dtype: &str, shape: &[i64]| Input {
        name: name.to_owned(),
        dtype: Some(dtype.to_owned()),
        shape: Some(shape.to_vec()),
    };
    Operator {
        name: Some("aten::embedding".to_owned()),
        module: Some(module.to_owned()),
        inputs: vec![input("weight", "float32", &[1024, 768]), input("indices", "int64", &[1, 1030])],
        ..Operator::default()
    }
}

fn out_of_range() -> Operator {
    let [problem, input, value, rule] =
        ["an index out of range", "indices", "1024", "weight has 1024 rows"].map(str::to_owned);
    let bad_value = Some(BadValue { problem, input, position: vec![0, 1024], value, rule });
    Operator { bad_value, ..embedding("transformer.wpe") }
}

fn by(operator: Operator) -> Call {
    Call { operator: Some(operator), ..call(stack(8, 30), vec![integer(1); 20]) }
}

fn fault_of(operator: Operator) -> Error {
    fault(Trail::default().with_candidate(PYTORCHS_KERNEL, 1, by(operator)))
}

#[test]
fn a_bad_value_opens_the_report_and_is_in_every_form_of_it() {
    let opening = "\
`aten::embedding` in `transformer.wpe` got an index out of range
  indices[0, 1024] is 1024, but weight has 1024 rows
  indices: int64 [1, 1030]; weight: float32 [1024, 768]
kernel `check` failed an assertion";
    let checking = Node { can_fail: true, ..node(6, "check", by(out_of_range())) };
    for trail in [
        Trail::default().with_candidate("check", 1, by(out_of_range())),
        Trail::default().with_graph(1, vec![checking], 0),
    ] {
        let error = assertion(trail);
        assert_eq!(assert_reads(&error, &[opening, "solver.cu:8 "]).matches("aten::embedding").count(), 1);
        assert!(summary_with_place(&error).starts_with(opening));
        assert!(reminder(&error).starts_with("what failed on the GPU was `aten::embedding` in `transformer.wpe`, "));
        let operator = &json_of(&error)["operator"];
        assert_eq!(operator["inputs"][1], json!({ "name": "indices", "dtype": "int64", "shape": [1, 1030] }));
        assert_eq!(
            (&operator["module"], &operator["bad_value"]["position"]),
            (&json!("transformer.wpe"), &json!([0, 1024]))
        );
        let fields = fields::of_blame(&Blame::of_error(&error).unwrap());
        let text = "indices[0, 1024] is 1024, but weight has 1024 rows".to_owned();
        assert!(fields.contains(&("operator.bad_value", Field::Text(text))), "{fields:?}");
    }
}

#[test]
fn any_failure_says_as_much_as_is_known() {
    let backward = || Operator { backward: Some("MmBackward0".to_owned()), ..embedding("fc") };
    let no_bad_value = Some("there was no time".to_owned());
    for (operator, opening) in [
        (embedding("fc"), "`aten::embedding` in `fc` failed on the GPU\n  weight: float32 [1024, 768]; indices: "),
        (Operator { module: None, ..embedding("") }, "`aten::embedding` failed on the GPU\n"),
        (
            Operator { module: Some("fc".to_owned()), ..Operator::default() },
            "a launch in `fc` failed on the GPU\nkernel",
        ),
        (backward(), "`aten::embedding` in the backward pass of `fc` (`MmBackward0`) failed"),
        (Operator { module: None, ..backward() }, "`aten::embedding` in the backward pass (`MmBackward0`) failed"),
        (Operator { is_recomputed: true, ..backward() }, "`aten::embedding` in `fc` (run again for the backward pass)"),
        (Operator { is_compiled: true, ..Operator::default() }, "a launch failed on the GPU\n  in compiled code, "),
        (Operator { no_bad_value, ..embedding("fc") }, "`aten::embedding` in `fc` failed on the GPU\n  no bad value"),
        (Operator::default(), "kernel `at::native::gather"),
    ] {
        assert!(!assert_reads(&fault_of(operator), &[opening]).contains("--operators"));
    }
    assert!(json_of(&fault_of(Operator::default()))["operator"].is_null());
}

#[test]
fn an_operator_is_blamed_only_if_all_candidates_are_its_own() {
    let two = |other| Trail::default().with_candidate("a", 1, by(embedding("x"))).with_candidate("b", 2, by(other));
    assert_reads(&fault(two(embedding("x"))), &["`aten::embedding` in `x` failed", "a kernel faulted"]);
    for error in [fault(two(embedding("y"))), fault(Trail { has_gaps: true, ..two(embedding("x")) })] {
        assert_reads(
            &error,
            &["a kernel faulted", "> #1", "by `aten::embedding` in `x`", "> #2", "by `aten::embedding`"],
        );
        let json = json_of(&error);
        assert!(json["operator"].is_null() && json["launches"]["list"][0]["operator"]["module"] == "x", "{json}");
    }
    let hang = two(embedding("y")).report(17);
    assert!(hang.contains("\n    by `aten::embedding` in `y`\n      weight: float32 [1024, 768]; "), "{hang}");
}

#[test]
fn a_graph_whose_nodes_are_unknown_says_so() {
    let mut trail = Trail::default().with_graph(1, Vec::new(), 0);
    trail.details.values_mut().for_each(|details| details.call.operator = Some(Operator::default()));
    assert_reads(&fault(trail), &["a kernel faulted", "gpulog can't see which of its nodes was running"]);
}

#[test]
fn only_a_report_of_pytorchs_kernel_suggests_the_flag() {
    let plain = || call(stack(8, 30), Vec::new());
    let mut of_cublas = plain();
    of_cublas.stack.as_mut().unwrap().frames[3].library = Some("/site-packages/torch/lib/libtorch_cuda.so".to_owned());
    for trail in [
        Trail::default().with_candidate(PYTORCHS_KERNEL, 1, plain()),
        Trail::default().with_candidate("gemm", 1, of_cublas),
        Trail::default().with_graph(1, vec![node(1, PYTORCHS_KERNEL, plain())], 0),
    ] {
        assert_reads(&fault(trail), &["kernel", HINT]);
    }
    let own = Trail::default().with(PYTORCHS_KERNEL, 1, Progress::Finished).with_candidate("k", 1, plain());
    assert!(!fault(own).to_string().contains("--operators"));
}

#[test]
fn any_number_of_candidates_fits_the_screen() {
    let largest = Operator { is_compiled: true, ..out_of_range() };
    for (count, call) in (1..20).flat_map(|count| [by(largest.clone()), Call::default()].map(|call| (count, call))) {
        let add = |trail: Trail, stream| trail.with_candidate(&format!("check{PYTORCHS_KERNEL}"), stream, call.clone());
        let mut error = assertion((0..count).fold(Trail::default(), add));
        error.details_mut().last_messages = vec![message("x", None, 7, 3); 8];
        assert_reads(&error, &["", "> #1 "]);
    }
}

#[test]
fn names_stay_text() {
    const EVIL: &str = "a\x1b[2J\nb";
    let mut operator = Operator { backward: Some(EVIL.to_owned()), name: Some(EVIL.to_owned()), ..out_of_range() };
    (operator.module, operator.inputs[0].name) = (Some(EVIL.to_owned()), EVIL.to_owned());
    operator.bad_value.iter_mut().for_each(|bad| [bad.problem, bad.rule] = [EVIL; 2].map(str::to_owned));
    let error = fault_of(operator);
    for text in [error.to_string(), reminder(&error), error.details().trail.as_ref().unwrap().to_string()] {
        assert!(text.contains("a\\u{1b}[2J\\nb") && !text.contains('\x1b') && !text.contains("\nb"), "{text}");
    }
}

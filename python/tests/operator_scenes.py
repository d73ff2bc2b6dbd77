"""Failures under `operators=True`. The program goes on after each, so they share one process.

Each scene runs even if another has failed.
"""

import contextlib
import functools
import traceback

import gpulog

gpulog.enable(operators=True, on_assert="exit")

import bad_values  # noqa: E402
import torch  # noqa: E402
import torch.nn.functional as F  # noqa: E402
import transformers  # noqa: E402
from busy_stream import keep_busy  # noqa: E402

SMALL = {"vocab_size": 100, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
SMALL["intermediate_size"] = 64


def operator_of(work):
    """That of the first assertion that `work` fails. Later kernels may fail too, on what the first has left."""
    with contextlib.suppress(gpulog.KernelError), gpulog.capture() as log:
        with contextlib.suppress(RuntimeError):
            work()
        with contextlib.suppress(RuntimeError):
            torch.cuda.synchronize()
    with contextlib.suppress(RuntimeError):
        torch.cuda.synchronize()
    assert log.errors, "nothing has failed"
    assert log.errors[0].operator, log.errors[0]
    return log.errors[0].operator, log.errors[0]


def failure_of(work):
    operator, error = operator_of(work)
    assert operator.bad_value, error
    return operator


def expect(work, operator, text, module=None):
    found = failure_of(work)
    assert (found.name, found.bad_value.text, found.module) == (f"aten::{operator}", text, module), found
    return found


def check_case(case):
    case.call(case.good)
    torch.cuda.synchronize()
    assert expect(lambda: case.call(case.bad), case.operator, case.text).bad_value.problem == case.problem


def ids(*values):
    return torch.tensor([values], device="cuda")


def a_token_past_the_vocabulary():
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL)).cuda()
    text = "indices[0, 2] is 100, but weight has 100 rows"
    expect(lambda: model(ids(1, 99, 100)), "embedding", text, "model.embed_tokens")


def a_label_past_the_classes_under_autocast():
    model = transformers.BertForSequenceClassification(transformers.BertConfig(**SMALL, num_labels=3)).cuda()
    with torch.autocast("cuda", torch.bfloat16):
        text = "target[0] is 3, but there are 3 classes, numbered from 0"
        expect(lambda: model(ids(1, 2), labels=ids(3)), "cross_entropy_loss", text, "BertForSequenceClassification")


def sampling_from_a_model_with_a_nan():
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL)).cuda()
    with torch.no_grad():
        model.lm_head.weight[7] = torch.nan
    found = failure_of(lambda: model.generate(ids(1, 2), do_sample=True, top_k=0, max_new_tokens=1))
    assert (found.name, found.bad_value.position, found.bad_value.value) == ("aten::multinomial", (0, 0), "nan"), found


def the_failing_call_among_many_that_are_queued():
    table, rows = torch.ones(7, 8, device="cuda"), torch.zeros(200, 4, dtype=torch.long, device="cuda")
    rows[120, 3] = 1234

    def look_up_all():
        keep_busy(milliseconds=50)
        for row in rows:
            # Each copy is freed at once, and the next one gets its address.
            F.embedding(row.clone(), table)

    expect(look_up_all, "embedding", "indices[3] is 1234, but weight has 7 rows")


def beside_a_busy_stream():
    table, index, other = torch.ones(7, 8, device="cuda"), ids(0, 7), torch.cuda.Stream()
    scores, target = torch.ones(2, 10, device="cuda"), ids(0, 1)[0]
    F.nll_loss(scores, target)
    torch.cuda.synchronize()

    def fail_on_one():
        with torch.cuda.stream(other):
            keep_busy(milliseconds=200)
            F.nll_loss(scores, target)
        F.embedding(index, table)

    expect(fail_on_one, "embedding", "indices[0, 1] is 7, but weight has 7 rows")


def in_a_graph():
    table, first, second, graph = torch.ones(7, 8, device="cuda"), ids(0, 1), ids(2, 3), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        (F.embedding(first, table) + 1).sum()
        (F.embedding(second, table) + 1).sum()
    graph.replay()
    second[0, 1] = 70
    expect(graph.replay, "embedding", "indices[0, 1] is 70, but weight has 7 rows")


def in_a_backward_pass():
    class Picks(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.clone()

        @staticmethod
        def backward(context, gradient):
            return gradient.index_select(0, ids(0, 2)[0])

    loss = Picks.apply(torch.ones(2, device="cuda", requires_grad=True)).sum()
    found = expect(loss.backward, "index_select", "index[1] is 2, but dimension 0 of self has size 2")
    assert found.backward == "PicksBackward", found


def an_assertion_with_no_rule_still_names_its_operator():
    found, _ = operator_of(lambda: torch._assert_async(torch.zeros(1, device="cuda")))
    assert (found.name, found.bad_value) == ("aten::_assert_async", None), found


scenes = {f"{case.operator}: {case.text}": functools.partial(check_case, case) for case in bad_values.cases("cuda")}
for scene in [
    the_failing_call_among_many_that_are_queued,
    beside_a_busy_stream,
    in_a_graph,
    in_a_backward_pass,
    an_assertion_with_no_rule_still_names_its_operator,
    a_token_past_the_vocabulary,
    a_label_past_the_classes_under_autocast,
    sampling_from_a_model_with_a_nan,
]:
    scenes[scene.__name__] = scene
failed = []
for name, scene in scenes.items():
    try:
        scene()
    except Exception:
        failed.append(name)
        print(name, traceback.format_exc(limit=-2)[-1500:], flush=True)
print(f"{len(scenes)} scenes, failed: {failed}")

"""What the observer sees of PyTorch's calls. The test fails on any output, so PyTorch must print no error either."""

import contextlib
import os
import threading
import warnings
from typing import Any

from probe import event_of, events_of, library, take

warnings.simplefilter("ignore")

# Nothing is loaded for the observer, and it looks again later.
library.observe()
with open("/proc/self/maps") as maps:
    assert "libtorch" not in maps.read()

import torch  # noqa: E402
from torch._subclasses.fake_tensor import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing._internal.two_tensor import TwoTensor  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402


def described(tensor: torch.Tensor) -> dict[str, Any]:
    return {
        "address": tensor.data_ptr(),
        "storage": tensor.untyped_storage().data_ptr(),
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "device": "Cpu",
        "sizes": list(tensor.shape),
        "strides": list(tensor.stride()),
    }


def the_self_test_leaves_no_trace() -> None:
    class Refuses(TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            raise AssertionError(func)

    before = torch.get_rng_state(), torch.autograd._get_sequence_nr()
    with Refuses(), torch.inference_mode():
        library.observe()
    assert take() == []
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == torch.autograd._get_sequence_nr()


def arguments_have_their_names_and_values() -> None:
    x = torch.zeros(4, 5, 6)[1:, ::2].transpose(0, 2)
    out = torch.empty(0)
    event = event_of("aten::add", lambda: torch.add(x, x, alpha=2.5, out=out))
    assert (event["overload"], event["kind"], event["is_current"]) == ("out", "Operator", True)
    assert event["aliasing"] == ["None", "None", "None", "Written"]
    assert event["arguments"]["self"] == described(x) and event["arguments"]["alpha"] == 2.5
    assert event["arguments"]["out"]["address"] is None and event["outputs"] == [described(out)]

    arguments = event_of("aten::sum", lambda: x.sum((0, -1), keepdim=True))["arguments"]
    assert (arguments["dim"], arguments["keepdim"], arguments["dtype"]) == ("other", True, None)
    index = torch.tensor([1, 0])
    assert event_of("aten::index", lambda: x[:, index])["arguments"]["indices"] == [None, described(index)]
    assert event_of("aten::div", lambda: x.div(x, rounding_mode="floor"))["arguments"]["rounding_mode"] == "other"
    event = event_of("aten::_foreach_mul_", lambda: torch._foreach_mul_([x, out], [0.5, 2]))
    assert event["arguments"] == {"self": [described(x), described(out)], "scalars": [0.5, 2]}
    assert (event["aliasing"], event["outputs"]) == (["Written", "None"], [])
    assert len(event_of("aten::cat", lambda: torch.cat([index] * 5000))["arguments"]["tensors"]) == 4096


def every_dtype_and_rank_is_read() -> None:
    names = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex32"
    names += " complex64 complex128 float8_e5m2 float8_e4m3fn float8_e5m2fnuz float8_e4m3fnuz"
    for rank, name in enumerate(names.split()):
        x = torch.empty([3] + [2] * (rank % 8), dtype=getattr(torch, name))[1]
        assert event_of("aten::detach", x.detach)["arguments"]["self"] == described(x), name


def unusual_tensors_are_opaque() -> None:
    x = torch.ones(2, 2)
    for unusual in [
        x.to("meta"),
        x.to_sparse(),
        x.to_sparse_csr(),
        torch.nested.nested_tensor([x, x[:1]]),
        torch.nested.nested_tensor([x, x[:1]], layout=torch.jagged),
        torch.complex(x, x).conj(),
        torch._neg_view(x),
        torch._efficientzerotensor(2),
        torch.quantize_per_tensor(x, 1.0, 0, torch.qint8),
        TwoTensor(x, x),
        FakeTensorMode().from_tensor(x),
    ]:
        assert event_of("aten::clone", unusual.clone)["arguments"]["self"] == "opaque", unusual
    for transform in [torch.vmap, torch.func.functionalize, lambda f: torch.func.grad(lambda x: f(x).sum())]:
        assert event_of("aten::sin", lambda: transform(torch.sin)(x))["arguments"]["self"] == "opaque"  # noqa: B023
    traced = make_fx(lambda x: x.view(x.shape[0] * 3), tracing_mode="symbolic")
    views = [
        event["arguments"] for event in events_of(lambda: traced(torch.ones(5, 3))) if event["name"] == "aten::view"
    ]
    assert {"self": "opaque", "size": ["other"]} in views, views


def storages_are_left_as_they_are() -> None:
    freed = torch.ones(8)[2:]
    freed.untyped_storage().resize_(0)
    assert event_of("aten::detach", freed.detach)["arguments"]["self"]["address"] is None
    shared = torch._lazy_clone(torch.ones(8))
    assert event_of("aten::detach", shared.detach)["arguments"]["self"]["address"] is not None
    assert torch._C._is_cow_tensor(shared)


def calls_nest_and_may_throw() -> None:
    x = torch.ones(2, 2)
    event = event_of("aten::addmm", lambda: torch.nn.functional.linear(x, x, x[0]))
    assert (event["chain"], event["outermost"]) == (["aten::addmm", "aten::linear"], "aten::linear")

    def throw() -> None:
        with contextlib.suppress(RuntimeError):
            x @ torch.ones(3, 3)

    assert event_of("aten::matmul", throw)["outputs"] is None and not library.running()
    with torch.inference_mode():
        event = event_of("aten::neg", torch.ones(2).neg)
    assert event["sequence"] is None and event["arguments"]["self"]["sizes"] == [2]


def a_node_has_the_sequence_of_its_operator() -> None:
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
            return x * 2

        @staticmethod
        def backward(ctx: Any, gradient: torch.Tensor) -> torch.Tensor:
            return gradient * 2

    x, results = torch.ones(2, 2, requires_grad=True), []
    forward = threading.Thread(target=lambda: results.append(Twice.apply(x.mm(x)).sum()))
    ahead = {event["name"]: event for event in events_of(lambda: (forward.start(), forward.join()))}
    back = {event["name"]: event for event in events_of(results[0].backward)}
    assert ahead["aten::mm"]["sequence"] == back["MmBackward0"]["sequence"] is not None
    assert ahead["Twice"]["sequence"] == back["TwiceBackward"]["sequence"] != ahead["aten::mm"]["sequence"]
    assert (ahead["Twice"]["kind"], back["MmBackward0"]["kind"]) == ("Region", "Backward")
    assert (back["aten::mm"]["node"], back["aten::mm"]["outermost"]) == ("MmBackward0", "aten::mm")


def a_custom_operator_can_be_defined_again() -> None:
    for parameters in ["Tensor x", "Tensor(a!) y, int n=3"]:
        with torch.library._scoped_library("gpulog_test", "DEF") as operators:
            operators.define(f"work({parameters}) -> ()")
            operators.impl("work", lambda *_: None, "CPU")
            event = event_of("gpulog_test::work", lambda: torch.ops.gpulog_test.work(torch.ones(1)))
            assert sorted(event["arguments"]) == (["x"] if parameters == "Tensor x" else ["n", "y"])


def a_forked_child_is_observed() -> None:
    if (child := os.fork()) == 0:
        os._exit(0 if event_of("aten::cos", torch.ones(1).cos)["outputs"] else 1)
    assert os.waitpid(child, 0)[1] == 0


the_self_test_leaves_no_trace()
arguments_have_their_names_and_values()
every_dtype_and_rank_is_read()
unusual_tensors_are_opaque()
storages_are_left_as_they_are()
calls_nest_and_may_throw()
a_node_has_the_sequence_of_its_operator()
a_custom_operator_can_be_defined_again()
a_forked_child_is_observed()

"""Checks of `log_tensor` and `assert_finite` that share one process, since PyTorch takes long to import.

    python logged_scenes.py DEVICE GROUP

Each scene of the group runs even if another has failed.
"""

import contextlib
import io
import math
import os
import sys
import traceback
import warnings

import gpulog

DEVICE, GROUP = sys.argv[1:]
# On the CPU there may be no driver.
warnings.filterwarnings("ignore" if DEVICE == "cpu" else "error", "gpulog: ")
gpulog.enable()

import numpy  # noqa: E402
import torch  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
FLOATS += [f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
scenes = []


def scene(group, only_on=DEVICE):
    return lambda function: scenes.append(function) if (group, only_on) == (GROUP, DEVICE) else None


def ramp(*shape):
    return torch.arange(math.prod(shape), dtype=torch.float32).reshape(shape).to(DEVICE)


def firsts(log):
    return [(tensor.name, tensor.values.flat[0].item()) for tensor in log.tensors()]


def assert_equal(got, wanted):
    assert got == wanted, f"{got} instead of {wanted}"


@contextlib.contextmanager
def raises(kind, text):
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__} with {text!r}")


def assert_logged_exactly(x):
    with gpulog.capture() as log:
        gpulog.log_tensor("x", x)
    [tensor], dtype = log.tensors(), str(x.dtype).removeprefix("torch.")
    wanted = (x.cpu().float() if dtype.startswith(("bfloat", "float8")) else x.cpu()).numpy()
    kept = 8192 if x.element_size() == 8 else 16384
    numbers = wanted[~numpy.isnan(wanted)]
    extremes = (numbers.min().item(), numbers.max().item()) if numbers.size else (None, None)
    counts = int(numpy.isnan(wanted).sum()), int(numpy.isinf(wanted).sum())
    assert_equal(tensor.summary, gpulog.TensorSummary(dtype, tuple(x.shape), *extremes, *counts))
    assert_equal(tensor.may_be_incomplete, wanted.size > kept)
    wanted = wanted.flatten()[:kept] if wanted.size > kept else wanted
    numpy.testing.assert_array_equal(tensor.values, wanted, strict=True, err_msg=dtype)
    assert (numpy.signbit(tensor.values) == numpy.signbit(wanted))[wanted == 0].all(), dtype
    assert_equal(len(log.messages), 1)


@scene("eager", only_on="cuda")
def not_even_the_first_call_waits():
    from busy_stream import keep_busy

    x = ramp(4)
    with gpulog.capture() as log:
        keep_busy(milliseconds=1000)
        asleep = torch.cuda.Event()
        asleep.record()
        gpulog.log_tensor("x", x)
        assert not asleep.query(), "log_tensor has waited"
        gpulog.assert_finite("x", x)
        assert not asleep.query(), "assert_finite has waited"
    assert_equal(firsts(log), [("x", 0)])


@scene("eager")
def every_type_with_any_bits():
    random = torch.randint(256, [1 << 16], dtype=torch.uint8, generator=torch.Generator().manual_seed(1))
    for name in INTEGERS + FLOATS:
        dtype = getattr(torch, name)
        assert_logged_exactly(random.view(dtype).to(DEVICE))
        assert_logged_exactly(random[:24].view(dtype).to(DEVICE))
    assert_logged_exactly((random > 100).to(DEVICE))
    for values in [math.nan] * 3, [-math.inf, -1.0, -0.0], [-3.0, -2.0], [math.inf, math.nan, 1e-42]:
        assert_logged_exactly(torch.tensor(values, device=DEVICE))
        assert_logged_exactly(torch.tensor(values, device=DEVICE, dtype=torch.float64))


@scene("eager")
def any_strides():
    x = ramp(4, 5, 6)
    views = [x, x.permute(2, 0, 1), x[1:, ::2, 3:], x[:, :1].expand(4, 7, 6), x[2, 3, 4], x[:, :0], x.diagonal()]
    views += [x.flatten().unfold(0, 5, 2), x[0, 0, 1].expand(3, 3), x.reshape(1, 120, 1), x[3:].to(torch.int8)[:, 1:]]
    for view in [*views, ramp(128, 128), ramp(16385), ramp(1100, 1001).T, ramp(*[1] * 30, 2, 3)]:
        assert_logged_exactly(view)


@scene("eager", only_on="cuda")
def more_elements_than_32_bits_count():
    x = torch.zeros((1 << 32) + 5, dtype=torch.int8, device=DEVICE)
    x[-1], x[1 << 31] = 7, -3
    nans = torch.tensor([math.nan, 1], device=DEVICE).expand((1 << 32) + 1, 2)
    with gpulog.capture() as log:
        gpulog.log_tensor("dense", x)
        gpulog.log_tensor("expanded", nans)
    dense, expanded = (tensor.summary for tensor in log.tensors())
    assert_equal((dense.min, dense.max, expanded.nans), (-3, 7, (1 << 32) + 1))


@scene("eager")
def lines_are_summaries_and_names_stay_text():
    with gpulog.capture() as log:
        gpulog.log_tensor("a{0}%s", torch.tensor([[0.5, math.nan], [-2, math.inf]], device=DEVICE).bfloat16())
        gpulog.log_tensor("ids", torch.tensor([3, -1], device=DEVICE))
        gpulog.log_tensor("none", ramp(0, 2))
        gpulog.log_tensor("é" * 128, ramp(20_000))
    wanted = ["a{0}%s: bfloat16 [2, 2], min -2.0, max inf, 1 NaN, 1 inf", "ids: int64 [2], min -1, max 3"]
    assert_equal([message.text for message in log.messages[:3]], [*wanted, "none: float32 [0, 2], empty"])
    assert "only the first 16,384 of 20,000 values" in str(log.tensors()[3])
    gpulog.enable(output="python")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        gpulog.log_tensor("a\n\x1b[2J\0", ramp(10_000))
        if DEVICE == "cuda":
            gpulog.synchronize()
    gpulog.enable(output="console")
    line = printed.getvalue().removesuffix("\n")
    assert line.isprintable() and line.endswith(": float32 [10000], min 0.0, max 9999.0, 0 NaN, 0 inf"), repr(line)


@scene("eager")
def anything_else_gets_a_clear_error():
    x, freed = ramp(2, 2), ramp(4)
    freed.untyped_storage().resize_(0)
    nested = torch.nested.nested_tensor([ramp(1), ramp(2)], layout=torch.jagged)
    wrong = [([1.0], "not list"), (x.cfloat(), "complex64"), (x.to_sparse(), "sparse_coo"), (nested, "nested")]
    for function in gpulog.log_tensor, gpulog.assert_finite:
        for value, text in [*wrong, (x.to("meta"), "meta")]:
            with raises(TypeError, text):
                function("x", value)
        with raises(TypeError, "name must be a str"):
            function(x, "x")
        with raises(ValueError, "256 bytes"):
            function("x" * 257, x)
        with raises(ValueError, "storage was freed"):
            function("x", freed)


@scene("eager")
def training_gives_the_same_bits():
    def step(look):
        def block(x):
            hidden = torch.nn.functional.dropout(x @ weight)
            look("hidden", hidden)
            return hidden.tanh() @ weight

        torch.manual_seed(0)
        weight = torch.randn(16, 16, device=DEVICE, requires_grad=True)
        weight.register_hook(lambda gradient: look("gradient", gradient))
        with torch.autocast(DEVICE, torch.bfloat16):
            checkpoint(block, torch.randn(4, 16, device=DEVICE), use_reentrant=False).sum().backward()
        return weight.grad

    with gpulog.capture() as log:
        logged = step(lambda name, x: gpulog.log_tensor(name, x) or gpulog.assert_finite(name, x))
        with torch.inference_mode():
            gpulog.log_tensor("inferred", ramp(2))
        torch.vmap(lambda row: gpulog.log_tensor("batch", row) or row, in_dims=1)(ramp(2, 3))
    assert torch.equal(logged, step(lambda name, x: None))
    seen = [(tensor.name, tensor.summary.dtype, tensor.values.shape) for tensor in log.tensors()]
    wanted = [("hidden", "bfloat16", (4, 16))] * 2 + [("gradient", "float32", (16, 16))]
    assert_equal(seen, [*wanted, ("inferred", "float32", (2,)), ("batch", "float32", (3, 2))])


@scene("eager", only_on="cuda")
def each_stream_logs_in_its_own_order():
    x, streams = torch.zeros(2, 1 << 20, device=DEVICE), [torch.cuda.Stream(), torch.cuda.Stream()]
    with gpulog.capture() as log:
        for _ in range(50):
            for index, stream in enumerate(streams):
                with torch.cuda.stream(stream):
                    gpulog.log_tensor(str(index), x[index].add_(index + 1))
    for index in range(2):
        seen = [(one.summary.min, one.summary.max, one.values[-1]) for one in log.tensors() if one.name == str(index)]
        assert_equal(seen, [((index + 1) * step,) * 3 for step in range(1, 51)])


@scene("eager", only_on="cuda")
def every_replay_of_a_graph_logs():
    x, graph = ramp(3), torch.cuda.CUDAGraph()
    with gpulog.capture() as log:
        with torch.cuda.graph(graph):
            gpulog.log_tensor("before", x)
            gpulog.assert_finite("x", x.add_(1))
            gpulog.log_tensor("after", x * 10)
        for _ in range(3):
            graph.replay()
    assert_equal(firsts(log), [pair for n in range(3) for pair in [("before", n), ("after", 10 * n + 10)]])


@scene("eager", only_on="cpu")
def a_failure_on_the_cpu_raises_at_once():
    x = ramp(3, 4)
    gpulog.assert_finite("x", x)
    gpulog.assert_finite("ids", x.long())
    x[2, 1], x[1, 3] = -math.inf, math.nan
    with raises(RuntimeError, "x: float32 [4, 3] is not finite in 2 of 12 elements; the first is -inf at [1, 2]"):
        gpulog.assert_finite("x", x.T)


@scene("eager", only_on="cuda")
def a_failure_in_a_graph_is_a_device_side_assert():
    """It comes last, since the process can't use the GPU again."""
    x, graph = ramp(3, 4), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        gpulog.assert_finite("x", x.T)
    graph.replay()
    torch.cuda.synchronize()
    x[2, 1], x[1, 3] = -math.inf, math.nan
    with raises(RuntimeError, "device-side assert"):
        graph.replay()
        torch.cuda.synchronize()
    error = gpulog.last_error()
    assert_equal(error.text, "x: float32 [4, 3] is not finite in 2 of 12 elements; the first is -inf at [1, 2]")
    assert_equal((error.kind, error.kernel), ("assertion", "gpulog_assert_finite"))


def compiled(function, **how):
    return torch.compile(function, **{"fullgraph": True} | how)


@scene("compiled")
def calls_keep_their_places_among_writes():
    """This is the process's first call."""

    @compiled
    def step(x):
        gpulog.log_tensor("a'\n\"", x)
        x.add_(1)
        gpulog.log_tensor("added", x)
        y = x * 2
        gpulog.log_tensor("unused", y + 5)
        y[0] = -1
        gpulog.log_tensor("written", y)
        gpulog.assert_finite("x", x.mul_(3))
        return y

    x = ramp(4)
    with gpulog.capture() as log:
        step(x)
        with torch.compiler.set_stance("fail_on_recompile"):
            gpulog.log_tensor("eager", x)
            step(x)
    wanted = [[("a'\n\"", n), ("added", n + 1), ("unused", 2 * n + 7), ("written", -1)] for n in (0, 3)]
    assert_equal(firsts(log), [*wanted[0], ("eager", 3), *wanted[1]])


@scene("compiled")
def a_training_step_logs_each_time_and_gives_the_same_bits():
    """Each of these tensors is in memory anyway, so logging it changes no fusion."""

    def model(x, weight, look):
        look("x", x)
        hidden = x @ weight
        look("hidden", hidden)
        scaled = hidden * 0.3 + 0.7
        look("scaled", scaled)
        return (scaled * 1.1 - hidden).float().sum(), scaled.detach()

    def train(look):
        step, results = compiled(model, mode="reduce-overhead" if DEVICE == "cuda" else None), []
        weight = (ramp(8, 8) / 77).bfloat16().requires_grad_()
        for number in range(4):
            torch.compiler.cudagraph_mark_step_begin()
            with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
                loss, scaled = step((ramp(4, 8) / 9 + number).bfloat16(), weight, look)
            results += [loss.detach().clone(), scaled.clone(), torch.autograd.grad(loss, weight)[0].clone()]
        return results

    with gpulog.capture() as log:
        logged = train(gpulog.log_tensor)
    assert_equal([tensor.name for tensor in log.tensors()], ["x", "hidden", "scaled"] * 4)
    assert_equal(firsts(log)[::3], [("x", number) for number in range(4)])
    assert_equal(torch._dynamo.utils.counters["inductor"]["cudagraph_skips"], 0)
    assert all(map(torch.equal, logged, train(lambda name, x: None)))


@scene("compiled")
def checkpoints_and_backward_functions_compile():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            gpulog.log_tensor("gradient", gradient)
            return gradient * 2

    def block(x):
        gpulog.log_tensor("inside", x + 1)
        return x.sin()

    step = compiled(lambda x: Double.apply(checkpoint(block, x, use_reentrant=False)).sum(), backend="aot_eager")
    with gpulog.capture() as log:
        step(ramp(4).requires_grad_()).backward()
    assert_equal(firsts(log), [("inside", 1), ("gradient", 1)])


@scene("compiled")
def calls_in_branches_and_regions_are_kept():
    def branch(x):
        gpulog.log_tensor("inside", x)
        return x + 1

    def step(x):
        gpulog.log_tensor("outside", x)
        return region(region(torch.cond(x.sum() > 0, branch, torch.neg, [x + 1])))

    region = torch.compiler.nested_compile_region(lambda x: branch(x))
    with gpulog.capture() as log:
        compiled(step, backend="aot_eager")(ramp(4))
    assert_equal(firsts(log), [("outside", 0), ("inside", 1), ("inside", 2), ("inside", 3)])


@scene("compiled")
def neither_sizes_nor_names_behind_a_graph_break_compile_again():
    def broken(x):
        for name in "abc":
            torch._dynamo.graph_break()
            gpulog.log_tensor(name, x)

    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    step = compiled(lambda x: gpulog.log_tensor("x", x) or x * 2, backend=backend, dynamic=True)
    with gpulog.capture() as log:
        for size in 2, 3, 4:
            step(ramp(size))
        compiled(broken, backend=backend, fullgraph=False)(ramp(5))
    assert_equal(([tensor.values.size for tensor in log.tensors()], len(graphs)), ([2, 3, 4, 5, 5, 5], 1))


failed = []
for run in scenes:
    try:
        run()
    except Exception:
        failed.append(run.__name__)
        print(f"---- {run.__name__}\n{traceback.format_exc(limit=-4)[-1200:]}", flush=True)
print(f"{len(scenes)} scenes, failed: {failed}", flush=True)
# After the failed assertion, PyTorch's destructors would abort.
os._exit(0)

"""Failures in models on the CPU, whose operators are made to launch kernels. Each scene runs in a child of its own."""

import ctypes
import os
import signal
import subprocess
import sys
import traceback
import warnings

import gpulog

gpulog.enable(operators=True)

import tinycuda  # noqa: E402
import torch  # noqa: E402
from torch import nn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

warnings.simplefilter("ignore")
torch.set_num_threads(1)
aten = torch.library.Library("aten", "IMPL")
TOKENS = torch.zeros(1, 6, dtype=torch.long)


def fault():
    tinycuda.launch("stray", 300)


def at_call(number, launch):
    """A function that launches only at this call of it."""
    calls = iter(range(1, 1000))
    return lambda: next(calls) == number and launch()


def launch_in_lookup(launch):
    """`aten::embedding` calls this operator, as it does on a GPU."""
    aten.impl("index_select", lambda table, _, indices: (launch(), table[indices])[1], "CPU")


def launch_in_lookups_gradient(launch):
    def gradient(output, indices, rows, *_):
        launch()
        return output.new_zeros(rows, output.shape[-1])

    aten.impl("embedding_dense_backward", gradient, "CPU")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.mix = nn.Embedding(10, 4), nn.Linear(4, 4)

    def forward(self, x):
        return self.mix(x + self.table(TOKENS)).tanh()


class Model(nn.Module):
    def __init__(self, run=lambda block, x: block(x)):
        super().__init__()
        self.blocks, self.run = nn.ModuleList(Block() for _ in range(3)), run

    def forward(self):
        x = torch.ones(1, 6, 4, requires_grad=True)
        for block in self.blocks:
            x = self.run(block, x)
        return x.sum()


def error_of(step):
    step()
    try:
        gpulog.synchronize()
    except gpulog.KernelError as error:
        return error
    raise AssertionError("nothing has failed")


def expect(step, opening):
    error = error_of(step)
    assert str(error).startswith(opening), error
    return error


def dump():
    (ring,) = [entry.path for entry in os.scandir(os.environ["GPULOG_DIR"]) if f"-{os.getpid()}-" in entry.name]
    return ring, subprocess.check_output(["gpulog", "dump", ring], text=True)


def a_fault():
    launch_in_lookup(at_call(2, fault))
    opening = "`aten::embedding` in `blocks.1.table` failed on the GPU\n"
    error = expect(Model(), opening + "  weight: float32 [10, 4]; indices: int64 [1, 6]\nkernel `stray` faulted")
    inputs = [gpulog.OperatorInput("weight", "float32", (10, 4)), gpulog.OperatorInput("indices", "int64", (1, 6))]
    assert error.operator == gpulog.Operator("aten::embedding", "blocks.1.table", inputs, None, None, False, False)
    assert opening in RuntimeError("CUDA error").__notes__[0]
    ring, text = dump()
    subprocess.run(["gpulog", "dump", "--save", "saved.rec", ring], check=True, capture_output=True)
    assert opening in text and gpulog.open("saved.rec").errors[0].operator == error.operator, text


def an_assertion_under_a_forward_that_is_called_directly():
    launch_in_lookup(at_call(3, lambda: tinycuda.launch("check_index", 1)))
    assert expect(Model().forward, "`aten::embedding` in `blocks.2.table` ").kind == "assertion"


def a_kernel_outside_any_operator():
    model = Model()
    model.blocks[1].mix.register_forward_hook(lambda *_: fault())
    expect(model, "a launch in `blocks.1.mix` failed on the GPU\nkernel")


def a_kernel_outside_any_module():
    assert expect(fault, "kernel `stray` faulted").operator is None


def lists_of_tensors():
    aten.impl("cat", lambda tensors, dim=0: (fault(), tensors[0])[1], "CPU")
    error = expect(lambda: torch.cat([TOKENS] * 11), "`aten::cat` failed on the GPU\n  tensors[0]: int64 [1, 6]; ")
    assert "tensors[7]: int64 [1, 6]; and 3 more tensors\n" in str(error), error


def a_backward_pass():
    launch_in_lookups_gradient(at_call(1, fault))
    opening = "`aten::embedding_backward` in the backward pass of `blocks.2.table` (`EmbeddingBackward0`) failed"
    expect(lambda: Model()().backward(), opening)


def a_python_functions_backward_pass():
    class Faulting(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, gradient: (fault(), gradient)[1])

    model = Model()
    model.blocks[0].mix.register_forward_hook(lambda _, __, output: Faulting.apply(output))
    expect(lambda: model().backward(), "a launch in the backward pass of `blocks.0.mix` (`FaultingBackward`) failed")


def checkpointed(is_reentrant):
    model = Model(lambda block, x: checkpoint(block, x, use_reentrant=is_reentrant))
    return lambda: model().backward()


def a_recomputation(is_reentrant=False):
    launch_in_lookup(at_call(5, fault))
    expect(checkpointed(is_reentrant), "`aten::embedding` in `blocks.1.table` (run again for the backward pass) ")


def a_reentrant_recomputation():
    a_recomputation(True)


def the_backward_pass_of_a_recomputation():
    launch_in_lookups_gradient(at_call(3, fault))
    expect(checkpointed(True), "`aten::embedding_backward` in the backward pass of `blocks.0.table` ")


def a_wrapper():
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    launch_in_lookup(at_call(1, fault))
    expect(nn.parallel.DistributedDataParallel(Model()), "`aten::embedding` in `module.blocks.0.table` ")


def compiled_code():
    model = Model()
    model.blocks[1] = torch.compile(model.blocks[1], backend="aot_eager", fullgraph=True)
    model()
    launch_in_lookup(at_call(2, fault))
    error = expect(model, "`aten::embedding` in `blocks.1._orig_mod` failed")
    assert error.operator.compiled and "in compiled code" in str(error), error


def a_graph():
    stream, kernels = tinycuda.handle("cuStreamCreate", 1), tinycuda.start()[1]
    names = iter(["hello", "stray", "hello"])
    argument = ctypes.pointer(ctypes.pointer(ctypes.c_uint(300)))
    shape = [1] * 6
    launch_in_lookup(lambda: tinycuda.call("cuLaunchKernel", kernels[next(names)], *shape, 0, stream, argument, None))
    graph = ctypes.c_void_p()
    tinycuda.call("cuStreamBeginCapture_v2", stream, 0)
    Model()()
    tinycuda.call("cuStreamEndCapture", stream, ctypes.byref(graph))
    executable = tinycuda.handle("cuGraphInstantiateWithFlags", graph, ctypes.c_ulonglong(0))
    error = expect(lambda: tinycuda.call("cuGraphLaunch", executable, stream), "`aten::embedding` in `blocks.1.table`")
    assert error.node.number == 2, error


def a_hang():
    launch_in_lookup(at_call(3, lambda: tinycuda.launch("stall", 60_000)))
    Model()()
    text = dump()[1]
    assert "by `aten::embedding` in `blocks.2.table`\n" in text and "weight: float32 [10, 4]; indices" in text, text


def has_passed(scene):
    if (child := os.fork()) == 0:
        try:
            tinycuda.start()
            scene()
        except BaseException:
            traceback.print_exc(file=sys.stdout)
            sys.stdout.flush()
            os._exit(1)
        # No kernel is waited for.
        os.kill(os.getpid(), signal.SIGKILL)
    return os.waitpid(child, 0)[1] == signal.SIGKILL


SCENES = [
    a_fault,
    an_assertion_under_a_forward_that_is_called_directly,
    a_kernel_outside_any_operator,
    a_kernel_outside_any_module,
    lists_of_tensors,
    a_backward_pass,
    a_python_functions_backward_pass,
    a_recomputation,
    a_reentrant_recomputation,
    the_backward_pass_of_a_recomputation,
    a_wrapper,
    compiled_code,
    a_graph,
    a_hang,
]
print("failed:", [scene.__name__ for scene in SCENES if not has_passed(scene)])

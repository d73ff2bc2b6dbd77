"""Failures within a model's modules: `module_faults.py SCENARIO...`. It knows nothing of gpulog.

Each scenario runs in a child of its own, so that PyTorch is imported once. A line on stderr stands before each.
"""

import os
import sys
import traceback

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

FAR = 1 << 40


@triton.jit
def read_at(source, target, offset):
    tl.store(target, tl.load(source + offset))


def stray(x: Tensor) -> Tensor:
    """Its kernel is the only unfinished one, however late the polls are."""
    result = torch.empty_like(x)
    torch.cuda.synchronize()
    read_at[(1,)](x, result, FAR)
    torch.cuda.synchronize()
    return result


class Step(nn.Module):
    def __init__(self, work):
        super().__init__()
        self.work = work

    def forward(self, x):
        return self.work(x)


def model_with(step):
    """The step is `1.0`."""
    return nn.Sequential(nn.Linear(8, 8), nn.Sequential(step, nn.Linear(8, 8))).cuda()


def rows():
    return torch.ones(4, 8, device="cuda")


def triton_kernel():
    model_with(Step(stray))(rows())


def custom_operator():
    library = torch.library.Library("demo", "DEF")
    library.define("stray(Tensor x) -> Tensor")
    library.impl("stray", stray, "CUDA")
    with torch.no_grad(), torch.autocast("cuda", torch.bfloat16):
        model_with(Step(torch.ops.demo.stray))(rows())


def picking():
    """A model, and the indices by which it picks."""
    indices = torch.zeros(4, 8, dtype=torch.long, device="cuda")
    return model_with(Step(lambda x: x.gather(1, indices))), indices


def backward_pass():
    model, indices = picking()
    loss = model(rows()).sum()
    indices.data[2, 3] = 99
    loss.backward()


def recomputation():
    model, indices = picking()
    model[1] = nn.Sequential(model[1])
    model[1].forward = lambda x: checkpoint(model[1][0], x, use_reentrant=False)
    loss = model(rows()).sum()
    indices.data[2, 3] = 99
    loss.backward()


@torch.no_grad()
def graph():
    (model, indices), x, captured = picking(), rows(), torch.cuda.CUDAGraph()
    model(x)
    with torch.cuda.graph(captured):
        model(x)
    captured.replay()
    indices[2, 3] = 99
    captured.replay()


@torch.no_grad()
def compiled():
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    indices = torch.zeros(4, 8, dtype=torch.long, device="cuda")
    model = model_with(torch.compile(Step(lambda x: x.gather(1, indices) + 1), fullgraph=True))
    model(rows())
    indices[2, 3] = 99
    model(rows())


for scenario in sys.argv[1:]:
    print(f"=== {scenario}", file=sys.stderr, flush=True)
    if (child := os.fork()) == 0:
        try:
            globals()[scenario]()
            torch.cuda.synchronize()
        except Exception as error:
            print(traceback.format_tb(error.__traceback__)[-1], repr(error)[:300], file=sys.stderr, flush=True)
        os._exit(0)
    os.waitpid(child, 0)
print("=== end", file=sys.stderr, flush=True)

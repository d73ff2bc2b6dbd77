"""Ordinary programs of each framework: `frameworks.py SCENARIO`."""

import hashlib
import importlib.util
import os
import sys


def warm_up():
    """Reads PyTorch's files, and fills its compilers' caches with what all programs share. No test has this graph."""
    if not importlib.util.find_spec("torch"):
        return
    import torch
    import torch.utils.cpp_extension
    import torch.utils.data

    torch.compile(lambda x: x.sin() + 3)(torch.ones(5, device="cuda"))
    torch.cuda.synchronize()


def torch_assert():
    import torch

    torch.nn.Embedding(10, 64).cuda()(torch.tensor([1, 12] * 500).cuda())
    torch.cuda.synchronize()


def torch_train():
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    import torch
    from torch import nn

    torch.use_deterministic_algorithms(True)
    torch.manual_seed(1)
    layers = [nn.Embedding(50, 32), nn.TransformerEncoderLayer(32, 4, batch_first=True), nn.Conv1d(16, 4, 3)]
    model = nn.Sequential(*layers, nn.BatchNorm1d(4), nn.Flatten(), nn.Linear(120, 10)).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(20):
        tokens = torch.randint(50, (8, 16), device="cuda")
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(tokens), tokens[:, 0] % 10).backward()
        optimizer.step()
    weights = torch.cat([weight.detach().flatten() for weight in model.parameters()])
    print(hashlib.sha256(weights.cpu().numpy().tobytes()).hexdigest())


def torch_tools():
    """A graph, NCCL and the profiler."""
    import torch
    import torch.distributed as ranks

    ranks.init_process_group("nccl", store=ranks.HashStore(), rank=0, world_size=1)
    values, index = torch.ones(64, device="cuda"), torch.arange(8, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        picked = values[index]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        ranks.all_reduce(values, ranks.ReduceOp.AVG)
        graph.replay()
        print(picked.sum().item())
    print(any(event.device_type.name == "CUDA" for event in profile.events()))
    ranks.destroy_process_group()


def among_many(fail):
    import torch

    values = torch.zeros(1024, device="cuda")
    for step in range(300):
        if step == 200:
            fail(values)
        values.mul_(2)
    torch.cuda.synchronize()


def torch_fault():
    import torch

    def add_far_away(values):
        storage = torch._C._construct_storage_from_data_pointer(values.data_ptr() + (1 << 40), values.device, 4096)
        values.new_empty(0).set_(storage).add_(1)

    among_many(add_far_away)


def torch_hang():
    import torch

    # At least eight seconds. A fault in another process can prolong it without bound, so a test has to end it.
    among_many(lambda _: torch.cuda._sleep(17_000_000_000))


def triton_fault():
    global tl
    import triton
    import triton.language as tl

    @triton.jit
    def stray(values, offset):
        tl.store(values + offset + tl.arange(0, 128), 1.0)

    among_many(lambda values: stray[(4,)](values, 1 << 40))


def triton_hang():
    global tl
    import triton
    import triton.language as tl

    @triton.jit
    def stall(values):
        began = tl.extra.cuda.globaltimer()
        while tl.extra.cuda.globaltimer() - began < 10_000_000_000:
            tl.store(values, 1.0)

    among_many(stall[(1,)])


def inductor_assert():
    import torch

    torch.compile(lambda x, i: x[i] * 2)(torch.ones(10, device="cuda"), torch.tensor([1, 12], device="cuda"))
    torch.cuda.synchronize()


def triton_print():
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def kernel(values):
        tl.device_print("x", tl.load(values + tl.arange(0, 128)))

    compiled = kernel[(4,)](torch.arange(128, device="cuda") / 8)
    torch.cuda.synchronize()
    print("registers and spills:", compiled.n_regs, compiled.n_spills)


def cupy_print():
    import cupy

    source = 'extern "C" __global__ void k(int n) { printf("cupy %d %d\\n", n, threadIdx.x); }'
    cupy.RawKernel(source, "k")((2,), (32,), (cupy.int32(os.environ.get("RANK", 9)),))
    cupy.cuda.Device().synchronize()


def cupy_macros():
    import cupy

    with open(os.path.join(os.path.dirname(__file__), "device.hpp")) as header:
        source = header.read() + 'extern "C" __global__ void k() { GPULOG_PRINTF("macro %d\\n", threadIdx.x); }'
    cupy.RawKernel(source, "k", ("-std=c++17",))((1,), (2,), ())
    cupy.cuda.Device().synchronize()


def numba_print():
    import numpy

    # numba-cuda 0.30 imports a name that NumPy has dropped.
    numpy.row_stack = numpy.vstack
    from numba import cuda

    cuda.jit(lambda n: print("numba", n, 0.5))[2, 32](9)
    cuda.synchronize()


def jax_print():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax.numpy as jnp
    from jax.experimental import pallas
    from jax.experimental.pallas import triton

    def kernel(values, out):
        pallas.debug_print("pallas", values[...])
        out[...] = values[...]

    values = jnp.arange(32)
    pallas.pallas_call(kernel, out_shape=values, compiler_params=triton.CompilerParams())(values).block_until_ready()


globals()[sys.argv[1]]()

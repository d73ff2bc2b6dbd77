"""The operators `gpulog::log_tensor` and `gpulog::assert_finite`. Importing this defines them, and needs PyTorch."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import torch

from . import _capture
from ._native import SCRATCH_BYTES, CpuScan, NamedTensor, assert_finite_on_gpu, log_on_gpu

if TYPE_CHECKING:
    from ._native import Place

try:
    from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy
    from torch._library.effects import EffectType
except ImportError as error:
    raise RuntimeError(
        f"log_tensor and assert_finite need operators with side effects, which PyTorch {torch.__version__} lacks: "
        "use 2.11 or later"
    ) from error

# The elements of a tensor on the CPU that are copied at a time.
_PIECE = 1 << 20
# Higher-order operators, by their names.
_WITHOUT_ORDERED_EFFECTS = ("cond", "while_loop", "map_impl", "scan", "invoke_subgraph")


def _described(name: str, x: torch.Tensor) -> NamedTensor:
    if x.layout != torch.strided:
        raise TypeError(f"gpulog can't read a tensor whose layout is {x.layout}: pass its values() or to_dense()")
    tensor = NamedTensor(name, str(x.dtype).removeprefix("torch."), x.shape)
    last = x.storage_offset() + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    # FSDP frees a parameter so, and to read it would be a fault.
    if x.numel() != 0 and (last + 1) * x.element_size() > x.untyped_storage().nbytes():
        raise ValueError(f"{name!r} has no values: its storage was freed or cut short")
    return tensor


def _launch(launch: Callable[[NamedTensor, Place], None], tensor: NamedTensor, x: torch.Tensor) -> None:
    # PyTorch's allocator knows streams and captures, so no other work gets this memory before the kernels have ended.
    scratch = torch.empty(SCRATCH_BYTES, dtype=torch.uint8, device=x.device)
    place: Place = {
        "device": x.device.index,
        "stream": torch.cuda.current_stream(x.device).cuda_stream,
        "address": x.data_ptr(),
        "strides": x.stride(),
        "scratch": scratch.data_ptr(),
    }
    launch(tensor, place)


def _pieces(x: torch.Tensor) -> Iterator[torch.Tensor]:
    """In row-major order."""
    if x.numel() <= _PIECE:
        yield x
    elif len(x) == 1:
        yield from _pieces(x[0])
    else:
        for half in x.chunk(2):
            yield from _pieces(half)


def _scan(tensor: NamedTensor, x: torch.Tensor) -> CpuScan:
    scan = CpuScan(tensor)
    for piece in _pieces(x):
        widened = piece.to(getattr(torch, tensor.widened_dtype)).contiguous()
        scan.add(ctypes.string_at(widened.data_ptr(), widened.nbytes))
    return scan


def _log_tensor(name: str, x: torch.Tensor) -> None:
    tensor = _described(name, x)
    if x.is_cuda:
        _launch(log_on_gpu, tensor, x)
    else:
        _capture.deliver(_scan(tensor, x).message())


def _assert_finite(name: str, x: torch.Tensor) -> None:
    tensor = _described(name, x)
    if not x.is_floating_point() or x.numel() == 0:
        return
    if x.is_cuda:
        _launch(assert_finite_on_gpu, tensor, x)
    elif (failure := _scan(tensor, x).failure()) is not None:
        raise RuntimeError(failure)


def _define(name: str, kernel: Callable[[str, torch.Tensor], None]) -> None:
    def under_vmap(info: object, batch_dims: tuple[None, int], label: str, x: torch.Tensor) -> tuple[None, None]:
        getattr(torch.ops.gpulog, name)(label, x.movedim(batch_dims[1], 0))
        return None, None

    for overload in name, f"{name}.unordered":
        # With this tag Inductor passes the tensor as it lies, and makes no copy with the strides of eager mode.
        _library.define(f"{overload}(str name, Tensor x) -> ()", tags=[torch.Tag.flexible_layout])
        _library.impl(overload, kernel, "CompositeExplicitAutograd")
        torch.library.register_fake(f"gpulog::{overload}", lambda name, x: None, lib=_library)
        torch.library.register_vmap(f"gpulog::{overload}", under_vmap, lib=_library)
    # An operator with no result would be removed as dead code. Either mark keeps it, and the first orders the calls.
    _library._register_effectful_op(f"gpulog::{name}", EffectType.ORDERED)
    torch.fx.node.has_side_effect(getattr(torch.ops.gpulog, name).unordered)


def overload_for_caller() -> str:
    """The compiler drops or refuses an ordered effect in some subgraphs, so a call there has the other overload."""
    if (tracing := sys.modules.get("torch._dynamo.symbolic_convert")) is None:
        return "default"
    translator = getattr(tracing.tls, "current_tx", None)
    tracer = translator and translator.output.current_tracer
    while tracer is not None:
        if getattr(tracer.source_target, "__name__", None) in _WITHOUT_ORDERED_EFFECTS:
            return "unordered"
        tracer = tracer.parent
    return "default"


def never_compile_alone(*functions: Any) -> None:
    """Behind a graph break, the compiler would compile such a function as a frame of its own, again for each name."""
    for function in functions:
        set_code_exec_strategy(function.__code__, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP))


_library = torch.library.Library("gpulog", "DEF")
_define("log_tensor", _log_tensor)
_define("assert_finite", _assert_finite)

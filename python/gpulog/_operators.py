"""Defines the operators `gpulog::log_tensor` and `gpulog::assert_finite` on import. Requires PyTorch."""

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
        f"log_tensor and assert_finite need PyTorch 2.11 or later: PyTorch {torch.__version__} does not support "
        "custom operators with side effects"
    ) from error

# How many elements of a CPU tensor are copied at a time.
_PIECE = 1 << 20
# The higher-order operators whose subgraphs don't support ordered effects.
_WITHOUT_ORDERED_EFFECTS = ("cond", "while_loop", "map_impl", "scan", "invoke_subgraph")


def _described(name: str, x: torch.Tensor) -> NamedTensor:
    if x.layout != torch.strided:
        raise TypeError(f"gpulog can't read a tensor whose layout is {x.layout}: pass its values() or to_dense()")
    tensor = NamedTensor(name, str(x.dtype).removeprefix("torch."), x.shape)
    last = x.storage_offset() + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    # FSDP frees a parameter by shrinking its storage. Reading such a tensor would fault.
    if x.numel() != 0 and (last + 1) * x.element_size() > x.untyped_storage().nbytes():
        raise ValueError(f"{name!r} has no values: its storage was freed or is too small for its shape")
    return tensor


def _launch(launch: Callable[[NamedTensor, Place], None], tensor: NamedTensor, x: torch.Tensor) -> None:
    # PyTorch's allocator tracks streams and graph captures, so it does not reuse this memory until the kernels finish.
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
    """Splits `x` into views of at most `_PIECE` elements, in row-major order."""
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
        # This tag lets Inductor pass the tensor in any layout, instead of copying it to get eager mode's strides.
        _library.define(f"{overload}(str name, Tensor x) -> ()", tags=[torch.Tag.flexible_layout])
        _library.impl(overload, kernel, "CompositeExplicitAutograd")
        torch.library.register_fake(f"gpulog::{overload}", lambda name, x: None, lib=_library)
        torch.library.register_vmap(f"gpulog::{overload}", under_vmap, lib=_library)
    # The compiler removes an operator with no result as dead code, unless the operator is marked as having an effect.
    # The first mark also keeps the calls in order.
    _library._register_effectful_op(f"gpulog::{name}", EffectType.ORDERED)
    torch.fx.node.has_side_effect(getattr(torch.ops.gpulog, name).unordered)


def overload_for_caller() -> str:
    """Returns "unordered" inside a subgraph where the compiler would drop or reject an ordered effect."""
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
    """Stops the compiler from compiling each function on its own after a graph break, once for every `name`."""
    for function in functions:
        set_code_exec_strategy(function.__code__, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP))


_library = torch.library.Library("gpulog", "DEF")
_define("log_tensor", _log_tensor)
_define("assert_finite", _assert_finite)

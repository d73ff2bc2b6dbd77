"""`log_tensor` and `assert_finite`. `torch.compile` traces this code, and adds a custom operator to its graph."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from ._native import Shim, preload_tensor_kernels

if TYPE_CHECKING:
    import torch


def _overload() -> str | None:
    """Defines the operators, and returns the overload to call. Returns None if PyTorch has not been imported."""
    if "torch" not in sys.modules:
        return None
    from . import _operators

    _operators.never_compile_alone(log_tensor, assert_finite)
    return _operators.overload_for_caller()


# Equivalent to `torch.compiler.assume_constant_result`, without importing PyTorch. The compiler calls the function
# instead of tracing it, and adds no guard.
_overload._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _call(operator: str, name: object, x: object) -> None:
    """Calls the operator. The operator itself checks the layout and dtype, which may be unknown during tracing."""
    if not isinstance(name, str):
        raise TypeError(f"the name must be a str, not {type(name).__name__}")
    overload = _overload()
    if overload is not None:
        import torch
    if overload is None or not isinstance(x, torch.Tensor):
        raise TypeError(f"x must be a torch.Tensor, not {type(x).__name__}")
    if x.is_nested:
        raise TypeError("gpulog can't read a nested tensor: pass its values()")
    if x.device.type not in ("cuda", "cpu"):
        raise TypeError(f"gpulog can't read a tensor on the device {x.device.type}")
    getattr(getattr(torch.ops.gpulog, operator), overload)(name, x.detach())


def log_tensor(name: str, x: torch.Tensor) -> None:
    """Logs a PyTorch tensor without waiting for the GPU.

    Prints one line with the tensor's type, shape, minimum, maximum, and counts of NaNs and infinities. To get the
    elements, call `tensors()` on a capture or a log file. gpulog keeps the first 16,384 elements, or the first 8,192 of
    a 64-bit type. The call works in a CUDA graph and under `torch.compile`.

    Args:
        name: A label for the tensor, of at most 256 bytes in UTF-8.
        x: A tensor on a GPU or on the CPU. A tensor on a GPU requires `enable()` or `gpulog run`.

    Raises:
        TypeError: `name` is not a string, or `x` is not a supported tensor. Complex, quantized, sparse, nested and meta
            tensors are not supported.
        ValueError: `name` is too long, `x` has more than 64 dimensions, or the storage of `x` was freed.
        RuntimeError: PyTorch is older than 2.11, or `x` is on a GPU and gpulog is not enabled.
    """
    _call("log_tensor", name, x)


def assert_finite(name: str, x: torch.Tensor) -> None:
    """Fails a device-side assertion if a PyTorch tensor holds a NaN or an infinity, without waiting for the GPU.

    The report shows how many elements are not finite, and the position of the first. As with any device-side assertion,
    PyTorch raises its own exception at a later call. The call works in a CUDA graph and under `torch.compile`.

    Args:
        name: A label for the tensor, of at most 256 bytes in UTF-8.
        x: A tensor on a GPU or on the CPU. A tensor on a GPU requires `enable()` or `gpulog run`.

    Raises:
        TypeError: `name` is not a string, or `x` is not a supported tensor. Complex, quantized, sparse, nested and meta
            tensors are not supported.
        ValueError: `name` is too long, `x` has more than 64 dimensions, or the storage of `x` was freed.
        RuntimeError: `x` is on the CPU and is not finite. Also raised if PyTorch is older than 2.11, or if `x` is on a
            GPU and gpulog is not enabled.
    """
    _call("assert_finite", name, x)


# Under `gpulog run` the program may never call `enable`, which otherwise preloads the kernels.
if (_shim := Shim.find()) is not None:
    preload_tensor_kernels(_shim)

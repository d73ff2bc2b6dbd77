"""`log_tensor` and `assert_finite`. `torch.compile` traces this file's code, and puts an operator in its graph."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from ._native import Shim, preload_tensor_kernels

if TYPE_CHECKING:
    import torch


def _overload() -> str | None:
    """Defines the operators, and chooses an overload. None if PyTorch is not imported, so that there is no tensor."""
    if "torch" not in sys.modules:
        return None
    from . import _operators

    _operators.never_compile_alone(log_tensor, assert_finite)
    return _operators.overload_for_caller()


# What `torch.compiler.assume_constant_result` sets: the compiler calls the function, and neither traces nor guards it.
_overload._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _call(operator: str, name: object, x: object) -> None:
    """The operator checks the tensor's layout and type, which the compiler may not know."""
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
    """Logs a line with the tensor's type, shape, least and greatest value, NaNs and infinities.

    It does not wait for the GPU, and works in a CUDA graph and under `torch.compile`. `tensors()` of a capture or a
    file has the first 16,384 values, or 8,192 of a 64-bit type. A tensor on a GPU needs `enable` or `gpulog run`.
    """
    _call("log_tensor", name, x)


def assert_finite(name: str, x: torch.Tensor) -> None:
    """Fails a device-side assertion if the tensor has a NaN or an infinity, with their count and the first's position.

    It does not wait for the GPU, and works in a CUDA graph and under `torch.compile`. A tensor on a GPU needs `enable`
    or `gpulog run`. For one on the CPU it raises RuntimeError at once.
    """
    _call("assert_finite", name, x)


# Under `gpulog run` a program need not call `enable`.
if (_shim := Shim.find()) is not None:
    preload_tensor_kernels(_shim)

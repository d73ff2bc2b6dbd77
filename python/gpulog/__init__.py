"""Captures output and errors from GPU kernels in PyTorch, Triton, CuPy, JAX and your own CUDA code.

    import gpulog
    gpulog.enable()                  # before any import that loads CUDA

    with gpulog.capture() as log:
        kernel[grid](x)
    print(log.messages[0].text)

Start with `enable`. Use `capture`, `events` or `open` to read kernel messages, `synchronize` or `last_error` to get a
kernel's failure, and `log_tensor` or `assert_finite` to inspect a PyTorch tensor. `DEVICE_HEADER` is the source of
gpulog's C++ macros, to put in front of a kernel that is compiled at run time.

Importing the package needs no GPU, and does not turn gpulog on.

PYTEST_DONT_REWRITE (this marker stops pytest from warning when the package was imported before pytest started).
"""

from ._capture import Capture, capture
from ._details import (
    Access,
    Allocation,
    Argument,
    BadValue,
    Frame,
    GraphNode,
    Operator,
    OperatorInput,
    Pointee,
    Pointer,
    Stack,
)
from ._enable import enable
from ._events import KernelError, Lost, Notice
from ._files import LogFile, WarpGroup, Whereabouts, open
from ._headers import include_dir, link_flags
from ._log import Log
from ._logged import assert_finite, log_tensor
from ._nans import FirstNan, InfiniteInput
from ._native import DEVICE_HEADER, VERSION, Message
from ._stream import Events, events
from ._tensors import Tensor, TensorSummary
from ._waiting import last_error, synchronize

__version__ = VERSION

__all__ = [
    "DEVICE_HEADER",
    "Access",
    "Allocation",
    "Argument",
    "BadValue",
    "Capture",
    "Events",
    "FirstNan",
    "Frame",
    "GraphNode",
    "InfiniteInput",
    "KernelError",
    "Log",
    "LogFile",
    "Lost",
    "Message",
    "Notice",
    "Operator",
    "OperatorInput",
    "Pointee",
    "Pointer",
    "Stack",
    "Tensor",
    "TensorSummary",
    "WarpGroup",
    "Whereabouts",
    "assert_finite",
    "capture",
    "enable",
    "events",
    "include_dir",
    "last_error",
    "link_flags",
    "log_tensor",
    "open",
    "synchronize",
]

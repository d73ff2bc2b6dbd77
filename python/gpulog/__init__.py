"""Messages and errors out of GPU kernels: PyTorch's, Triton's, CuPy's, JAX's and your own.

    import gpulog
    gpulog.enable()                  # above the imports that load CUDA

    with gpulog.capture() as log:
        kernel[grid](x)
    print(log.messages[0].text)

Importing it needs no GPU, and changes nothing.

PYTEST_DONT_REWRITE, or pytest would warn whenever this package was imported before it started.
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

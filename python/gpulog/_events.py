"""The events other than messages: kernel failures, lost messages and notices."""

import json
import linecache
import os
from dataclasses import dataclass
from typing import Any

from ._details import (
    Access,
    Argument,
    GraphNode,
    Operator,
    Stack,
    access_of,
    arguments_of,
    node_of,
    operator_of,
    optional,
    stack_of,
)
from ._nans import FirstNan, first_nan_of
from ._native import Batch

Coordinates = tuple[int, int, int]


class KernelError(RuntimeError):
    """A kernel failed an assertion, threw an error, panicked or faulted.

    `str(error)` is the full report. A field that is unknown or uncertain is None.

    Attributes:
        kind: "assertion", "throw", "panic" or "fault".
        text: The failed condition and its message. For a fault, the driver's description of the error.
        kernel: The kernel's name.
        file: The source file of the failure in the kernel. None for a fault.
        line: The line number in `file`.
        threads: The (block, thread) coordinates of the first threads that failed, from up to 32 warps.
        count: A lower bound on the number of threads that failed. 0 for a fault, where the number is unknown.
        device: The GPU's ordinal.
        caller: The line of your own code that launched the kernel, as "file:line".
        stack: The host stack that launched the kernel.
        arguments: The kernel's arguments, one for each parameter.
        node: If a CUDA graph failed, the node that failed. `stack` and `arguments` then describe that node.
        operator: With `enable(operators=True)`, the PyTorch operator and module that launched the kernel.
        access: The memory access that faulted, if gpulog could read it from the Linux kernel log.
        hardware_error: What is wrong with the GPU itself, if the Linux kernel log or the driver reports a hardware
            error. In that case gpulog blames no kernel.
        sticky: True if the failure destroyed the CUDA context, so that the process can no longer use the GPU.
    """

    kind: str
    text: str
    kernel: str | None
    file: str | None
    line: int | None
    threads: list[tuple[Coordinates, Coordinates]]
    count: int
    device: int | None
    caller: str | None
    stack: Stack | None
    arguments: list[Argument] | None
    node: GraphNode | None
    operator: Operator | None
    access: Access | None
    hardware_error: str | None
    sticky: bool

    def __init__(self, event: dict[str, Any]) -> None:
        super().__init__(event["report"])
        self._event = event
        self.kind, self.text, self.kernel = event["kind"], event["text"], event["kernel"]
        self.file, self.line, self.count = event["file"], event["line"], event["count"] or 0
        self.threads = [(tuple(one["block"]), tuple(one["thread"])) for one in event["threads"]]
        self.device, self.caller = event["device"], event["caller"]
        # This process may run under an older `gpulog run`, whose events lack these fields.
        self.stack = optional(stack_of, event.get("stack"))
        self.arguments = optional(arguments_of, event.get("arguments"))
        self.node, self.sticky = optional(node_of, event.get("node")), bool(event.get("sticky"))
        self.operator = optional(operator_of, event.get("operator"))
        xid = event.get("xid") or {}
        self.access = optional(access_of, xid.get("access"))
        self.hardware_error = xid.get("hardware_error") or (self.text if event.get("hardware") else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._event,)

    def _summary(self) -> str:
        """Returns the report's first lines, and the source line that launched the kernel."""
        return "\n".join(filter(None, [self._event["summary"], self._source_in_memory()]))

    def _source_in_memory(self) -> str | None:
        """Returns the launch's source line if it is in no file, as in a notebook, where only Python can read it."""
        file, _, line = (self.caller or "").rpartition(":")
        source = linecache.getline(file, int(line)).strip() if line.isdigit() and not os.path.exists(file) else ""
        return f"    {source}" if source else None


KernelError.__module__ = "gpulog"


@dataclass(frozen=True)
class Lost:
    """A count of kernel messages that were lost. `str(lost)` is `text`.

    Attributes:
        count: The number of lost messages.
        exact: False if more than `count` messages may have been lost.
        cause: The reason, such as "ring_full" (the buffer between the GPU and the host was full), "overwritten",
            "too_large", "limit" (the filter's `limit=` was reached) or "slow" (the reader did not keep up).
        text: The count and the cause as a sentence.
    """

    count: int
    exact: bool
    cause: str
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Notice:
    """A warning from gpulog itself, not from a kernel. `str(notice)` is `text`.

    Attributes:
        text: The warning.
    """

    text: str

    def __str__(self) -> str:
        return self.text


OtherEvent = KernelError | Lost | Notice | FirstNan


def error_of(event: bytes | None) -> KernelError | None:
    return None if event is None else KernelError(json.loads(event))


def other_event(batch: Batch) -> OtherEvent | None:
    """Returns the batch's single event, or None if the batch holds messages."""
    match json.loads(batch.other() or "null"):
        case {"event": "error"} as event:
            return KernelError(event)
        case {"event": "lost"} as event:
            return Lost(event["count"], event["exact"], event["cause"], event["text"])
        case {"event": "notice"} as event:
            return Notice(event["text"])
        case {"event": "nan"} as event:
            return first_nan_of(event)
    return None


def remark(text: str) -> str:
    """Prefixes each line of `text` with "gpulog: ", and ends it with a newline."""
    return "".join(f"gpulog: {line}\n" for line in text.split("\n"))

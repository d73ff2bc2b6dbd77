"""The events that are no messages."""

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
    """A kernel failed an assertion, threw or faulted. `str` gives the whole report."""

    kind: str
    """"assertion", "throw", "panic" or "fault"."""
    text: str
    """The condition and the message; for a fault, the driver's words."""
    kernel: str | None
    """The kernel's name, where that is certain."""
    file: str | None
    """The kernel's source file. A fault has none."""
    line: int | None
    threads: list[tuple[Coordinates, Coordinates]]
    """The block and the thread of the first to fail, up to 32 warps of them."""
    count: int
    """How many threads failed, at least. For a fault it is unknown, and zero."""
    device: int | None
    caller: str | None
    """The line of your own code that made the launch, as "file:line"."""
    stack: Stack | None
    """The stack of the launch. Like `caller`, `arguments` and `node`, it is None unless it is certain."""
    arguments: list[Argument] | None
    node: GraphNode | None
    """If a graph has failed, its node. `stack` and `arguments` are then the node's."""
    operator: Operator | None
    """With `enable(operators=True)`, the PyTorch operator and module that made the launch, if that is certain."""
    access: Access | None
    """The access that faulted, if the operating system's log could be read and has it."""
    hardware_error: str | None
    """What is wrong with the GPU itself, if that log or the driver tells of it. Then no kernel is blamed."""
    sticky: bool
    """Whether the process can't use the GPU again."""

    def __init__(self, event: dict[str, Any]) -> None:
        super().__init__(event["report"])
        self._event = event
        self.kind, self.text, self.kernel = event["kind"], event["text"], event["kernel"]
        self.file, self.line, self.count = event["file"], event["line"], event["count"] or 0
        self.threads = [(tuple(one["block"]), tuple(one["thread"])) for one in event["threads"]]
        self.device, self.caller = event["device"], event["caller"]
        # The `gpulog run` above this process may be of a release that has none of these.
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
        """The report's first lines, and the line that made the launch."""
        return "\n".join(filter(None, [self._event["summary"], self._source_in_memory()]))

    def _source_in_memory(self) -> str | None:
        """The summary's last line, if only Python has that source, as it has a notebook's."""
        file, _, line = (self.caller or "").rpartition(":")
        source = linecache.getline(file, int(line)).strip() if line.isdigit() and not os.path.exists(file) else ""
        return f"    {source}" if source else None


KernelError.__module__ = "gpulog"


@dataclass(frozen=True)
class Lost:
    """Messages that are missing."""

    count: int
    exact: bool
    """False if there may be more."""
    cause: str
    text: str
    """The same as a sentence."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Notice:
    """Something that gpulog has to say about itself."""

    text: str

    def __str__(self) -> str:
        return self.text


OtherEvent = KernelError | Lost | Notice | FirstNan


def error_of(event: bytes | None) -> KernelError | None:
    return None if event is None else KernelError(json.loads(event))


def other_event(batch: Batch) -> OtherEvent | None:
    """None for a batch of messages."""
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
    """Whole lines, as said by gpulog itself."""
    return "".join(f"gpulog: {line}\n" for line in text.split("\n"))

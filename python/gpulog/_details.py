"""What explains a kernel's failure: the launch's stack and arguments, and the memory that is involved."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Json = dict[str, Any]
Part = TypeVar("Part")


@dataclass(frozen=True)
class Frame:
    """One call in a `Stack`. What is unknown is None."""

    language: str
    """"python" or "native"."""
    function: str | None
    file: str | None
    line: int | None
    source: str | None
    """The text of that line."""
    library: str | None
    """For native code, the path of its program or library."""
    address: int | None
    """For native code, the call's address in that file."""


@dataclass(frozen=True)
class Stack:
    """Where the program made a launch, an allocation or a free."""

    frames: list[Frame]
    """Innermost first, with none folded away."""
    missing: str | None
    """Why frames are missing, if any are."""


@dataclass(frozen=True)
class Allocation:
    """Memory that the program got from the driver. For a framework with a pool, that is a whole block of the pool."""

    address: int
    bytes: int
    kind: str
    """Such as "device", "managed", "pinned" or "stream_ordered"."""
    freed: bool
    reused: bool | None
    """Whether later memory has taken the address that was freed. None if the driver's own memory may have."""
    allocated_at: Stack | None
    freed_at: Stack | None


@dataclass(frozen=True)
class Pointee:
    """What an address points into."""

    kind: str
    """"within" or "near" an allocation, or else "nothing", "null", "host", "unseen" or "unknown"."""
    text: str | None
    """The same in the report's words."""
    allocation: Allocation | None


@dataclass(frozen=True)
class Pointer:
    """An argument that is an address, or a part of a struct that seems to be one."""

    offset: int
    """Where it stands in the argument's bytes."""
    address: int
    pointee: Pointee


@dataclass(frozen=True)
class Argument:
    """What a kernel was given for one parameter."""

    name: str | None
    """Only those of a copy or a memset have names."""
    type: str | None
    """The parameter's type, if the kernel's name gives it."""
    value: str
    """As the report shows it."""
    bytes: bytes
    is_pointer: bool
    """Whether its type says so. If not, `pointers` are only values that look like addresses."""
    pointers: list[Pointer]


@dataclass(frozen=True)
class OperatorInput:
    """A tensor that an `Operator` was given. What is unknown is None."""

    name: str
    """Its name in the operator's schema, such as "weight", or "indices[1]" within a list."""
    dtype: str | None
    """Such as "int64"."""
    shape: tuple[int, ...] | None


@dataclass(frozen=True)
class BadValue:
    """The element of an input that failed an assertion."""

    problem: str
    """Such as "an index out of range"."""
    input: str
    """The input's name."""
    position: tuple[int, ...]
    value: str
    """As the report shows it."""
    text: str
    """Such as "indices[0, 1024] is 1024, but weight has 1024 rows"."""


@dataclass(frozen=True)
class Operator:
    """The call of a PyTorch operator that made a launch. What is unknown is None."""

    name: str | None
    """Such as "aten::embedding". A kernel that Python launches itself, as Triton's are, has none."""
    module: str | None
    """The module's path, such as "transformer.wpe", or the outermost module's class."""
    inputs: list[OperatorInput]
    """The first eight tensors among its arguments."""
    bad_value: BadValue | None
    backward: str | None
    """In a backward pass, the autograd node. `module` is then the one that made that node."""
    recomputed: bool
    """Whether `module` was running its forward pass again within that backward pass, as under a checkpoint."""
    compiled: bool
    """Whether compiled code made the launch, whose own operators and modules are unknown."""


@dataclass(frozen=True)
class GraphNode:
    """A node of a CUDA graph."""

    number: int
    """Its place among the graph's nodes, from one."""
    kind: str
    """"kernel", "copy", "memset" or "other"."""
    kernel: str | None
    stack: Stack | None
    """The stack that captured or added it."""
    arguments: list[Argument] | None


@dataclass(frozen=True)
class Access:
    """The access to memory that faulted, from the operating system's log."""

    page: int
    """The start of the 4 KiB that hold the address."""
    kind: str | None
    """"read" or "write", if that is known."""
    pointee: Pointee


def optional(convert: Callable[[Any], Part], value: Any) -> Part | None:
    return None if value is None else convert(value)


def _address_of(text: str) -> int:
    return int(text, 16)


def _frame_of(frame: Json) -> Frame:
    place = frame["function"], frame["file"], frame["line"], frame["source"]
    return Frame(frame["language"], *place, frame["library"], optional(_address_of, frame["address"]))


def stack_of(stack: Json) -> Stack:
    return Stack([_frame_of(frame) for frame in stack["frames"]], stack["missing"])


def _allocation_of(allocation: Json) -> Allocation:
    stacks = optional(stack_of, allocation["allocated_at"]), optional(stack_of, allocation["freed_at"])
    state = allocation["kind"], allocation["freed"], allocation["reused"]
    return Allocation(_address_of(allocation["address"]), allocation["bytes"], *state, *stacks)


def _pointee_of(pointee: Json) -> Pointee:
    return Pointee(pointee["kind"], pointee["text"], optional(_allocation_of, pointee["allocation"]))


def _argument_of(argument: Json) -> Argument:
    pointers = [
        Pointer(pointer["offset"], _address_of(pointer["address"]), _pointee_of(pointer["pointee"]))
        for pointer in argument["pointers"]
    ]
    value = argument["value"], bytes.fromhex(argument["bytes"])
    return Argument(argument["name"], argument["type"], *value, argument["is_pointer"], pointers)


def arguments_of(arguments: list[Json]) -> list[Argument]:
    return [_argument_of(argument) for argument in arguments]


def _bad_value_of(bad: Json) -> BadValue:
    return BadValue(bad["problem"], bad["input"], tuple(bad["position"]), bad["value"], bad["text"])


def operator_of(operator: Json) -> Operator:
    inputs = [OperatorInput(one["name"], one["dtype"], optional(tuple, one["shape"])) for one in operator["inputs"]]
    call = operator["name"], operator["module"], inputs, optional(_bad_value_of, operator["bad_value"])
    return Operator(*call, operator["backward"], operator["recomputed"], operator["compiled"])


def node_of(node: Json) -> GraphNode:
    call = optional(stack_of, node["stack"]), optional(arguments_of, node["arguments"])
    return GraphNode(node["number"], node["kind"], node["kernel"], *call)


def access_of(access: Json) -> Access:
    return Access(_address_of(access["page"]), access["kind"], _pointee_of(access["pointee"]))

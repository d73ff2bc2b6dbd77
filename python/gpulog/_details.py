"""The details of a kernel failure: the launch's stack and arguments, and the memory that they point to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Json = dict[str, Any]
Part = TypeVar("Part")


@dataclass(frozen=True)
class Frame:
    """One function call in a `Stack`. A field that is unknown is None.

    Attributes:
        language: "python" or "native".
        function: The function's name.
        file: The path of the source file.
        line: The line number in `file`.
        source: The text of that line.
        library: For native code, the path of the executable or shared library.
        address: For native code, the address of the call within `library`.
    """

    language: str
    function: str | None
    file: str | None
    line: int | None
    source: str | None
    library: str | None
    address: int | None


@dataclass(frozen=True)
class Stack:
    """The host call stack that launched a kernel, called an operator, or allocated or freed memory.

    Attributes:
        frames: The frames, innermost first, including those that the printed report collapses.
        missing: The reason why some frames are missing, or None if the stack is complete.
    """

    frames: list[Frame]
    missing: str | None


@dataclass(frozen=True)
class Allocation:
    """A block of memory that the program got from the CUDA driver.

    If a framework has its own allocator, as PyTorch does, this is a whole cached block and not a single tensor.

    Attributes:
        address: The address of the first byte.
        bytes: The size in bytes.
        kind: The kind of memory, such as "device", "managed", "pinned" or "stream_ordered".
        freed: True if the program had freed the memory before the launch.
        reused: True if a later allocation reused the freed address. None if the driver may have reused it internally.
        allocated_at: The stack that allocated the memory, or None if it is unknown.
        freed_at: The stack that freed the memory, or None if it is unknown or the memory was not freed.
    """

    address: int
    bytes: int
    kind: str
    freed: bool
    reused: bool | None
    allocated_at: Stack | None
    freed_at: Stack | None


@dataclass(frozen=True)
class Pointee:
    """The memory that an address points to.

    Attributes:
        kind: One of these strings:
            "within": inside `allocation`.
            "near": in no allocation, but shortly before or after `allocation`.
            "null": a null pointer.
            "nothing": an address that is not mapped in the process.
            "host": ordinary host memory that CUDA has neither allocated nor registered.
            "unseen": in no allocation that gpulog has seen. It may be the driver's own memory.
            "unknown": gpulog can't tell.
        text: The description that the report prints, or None if it prints none.
        allocation: The allocation for "within" and "near". Otherwise None.
    """

    kind: str
    text: str | None
    allocation: Allocation | None


@dataclass(frozen=True)
class Pointer:
    """An address in a kernel argument: either the argument itself, or a part of a struct that looks like an address.

    Attributes:
        offset: The position of the address within the argument, in bytes.
        address: The address.
        pointee: The memory that the address points to.
    """

    offset: int
    address: int
    pointee: Pointee


@dataclass(frozen=True)
class Argument:
    """The value that a kernel launch, a copy or a memset received for one parameter.

    Attributes:
        name: The parameter's name for a copy or a memset, such as "to". None for a kernel.
        type: The parameter's C++ type, or None if the kernel's mangled name does not include it.
        value: The value as the report prints it.
        bytes: The raw bytes of the value.
        is_pointer: True if `type` is a pointer type. If False, the `pointers` only look like addresses.
        pointers: The addresses found in the value.
    """

    name: str | None
    type: str | None
    value: str
    bytes: bytes
    is_pointer: bool
    pointers: list[Pointer]


@dataclass(frozen=True)
class OperatorInput:
    """A tensor that was passed to a PyTorch `Operator`.

    Attributes:
        name: The name in the operator's schema, such as "weight", or "indices[1]" for an item of a list.
        dtype: The element type, such as "int64", or None if it is unknown.
        shape: The tensor's shape, or None if it is unknown.
    """

    name: str
    dtype: str | None
    shape: tuple[int, ...] | None


@dataclass(frozen=True)
class BadValue:
    """The tensor element that made a PyTorch operator fail an assertion.

    Attributes:
        problem: The kind of error, such as "an index out of range".
        input: The name of the input tensor that holds the element.
        position: The element's index in that tensor.
        value: The element's value as the report prints it.
        text: The full explanation, such as "indices[0, 1024] is 1024, but weight has 1024 rows".
    """

    problem: str
    input: str
    position: tuple[int, ...]
    value: str
    text: str


@dataclass(frozen=True)
class Operator:
    """One call of a PyTorch operator. A field that is unknown is None.

    Attributes:
        name: The operator's name, such as "aten::embedding". None for a kernel that was launched outside any
            operator, for example by Triton.
        module: The path of the calling module, such as "transformer.wpe". For the outermost module, its class name.
        inputs: The first eight tensors among the arguments.
        bad_value: The element that failed an assertion, if gpulog found it.
        backward: In a backward pass, the name of the autograd node. `module` is then the module whose forward pass
            created that node.
        recomputed: True if `module` was repeating its forward pass during the backward pass, as it does under
            activation checkpointing.
        compiled: True if code from `torch.compile` launched the kernel. gpulog can't see the operators and modules
            inside such code.
    """

    name: str | None
    module: str | None
    inputs: list[OperatorInput]
    bad_value: BadValue | None
    backward: str | None
    recomputed: bool
    compiled: bool


@dataclass(frozen=True)
class GraphNode:
    """A node of a CUDA graph. A field that is unknown is None.

    Attributes:
        number: The node's position among the graph's nodes, counted from 1.
        kind: "kernel", "copy", "memset" or "other".
        kernel: For a kernel node, the kernel's name.
        stack: The stack that captured the node or added it to the graph.
        arguments: The node's arguments, one for each parameter.
    """

    number: int
    kind: str
    kernel: str | None
    stack: Stack | None
    arguments: list[Argument] | None


@dataclass(frozen=True)
class Access:
    """The memory access that caused a fault, as the NVIDIA driver recorded it in the Linux kernel log.

    Attributes:
        page: The start address of the 4 KiB page that was accessed.
        kind: "read" or "write", or None if it is unknown.
        pointee: The memory that `page` belongs to.
    """

    page: int
    kind: str | None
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

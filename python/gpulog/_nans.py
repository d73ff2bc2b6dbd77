"""The event that `enable(nans=True)` produces."""

from dataclasses import dataclass
from typing import Any

from ._details import Operator, Stack, operator_of, optional, stack_of


@dataclass(frozen=True)
class InfiniteInput:
    """An input tensor that held infinities when an operator produced the first NaN from it.

    Attributes:
        name: The input's name in the operator's schema, such as "self".
        count: The number of infinities in the tensor.
        position: The index of the infinity that comes first in memory.
        source: The first operator whose result held the infinity. None if gpulog saw no operator produce it.
        place: The line of your own code that called `source`, as the report prints it, or None if it is unknown.
    """

    name: str
    count: int
    position: tuple[int, ...]
    source: Operator | None
    place: str | None


@dataclass(frozen=True)
class FirstNan:
    """The first NaN that `enable(nans=True)` found in a process.

    Attributes:
        operator: The PyTorch operator that produced the NaN. If `in_input` is True, the first that received the NaN.
        tensor: The name of the result or input that holds the NaN, such as "result" or "self[3]".
        count: The number of NaNs in that tensor.
        position: The index of the NaN that comes first in memory.
        in_input: True if `operator` did not produce the NaN. The source is then code that gpulog can't inspect: a
            Triton or custom kernel, compiled code, or another rank.
        in_graph: True if the NaN appeared in the replay of a CUDA graph. `stack` then shows the graph's capture.
        device: The GPU's ordinal, or None for a tensor on the CPU.
        infinite_inputs: Up to four inputs of `operator` that held infinities.
        caller: The line of your own code that called `operator`, as "file:line", or None if it is unknown.
        stack: The stack that called `operator`, or None if it is unknown.
        report: The full report. `str()` returns the same text.
    """

    operator: Operator
    tensor: str
    count: int
    position: tuple[int, ...]
    in_input: bool
    in_graph: bool
    device: int | None
    infinite_inputs: list[InfiniteInput]
    caller: str | None
    stack: Stack | None
    report: str

    def __str__(self) -> str:
        return self.report


def _infinite_input_of(value: dict[str, Any]) -> InfiniteInput:
    tensor, source = value["tensor"], value["source"] or {}
    operator = optional(operator_of, source.get("operator"))
    return InfiniteInput(tensor["name"], tensor["count"], tuple(tensor["position"]), operator, source.get("place"))


def first_nan_of(event: dict[str, Any]) -> FirstNan:
    return FirstNan(
        operator=operator_of(event["operator"]),
        tensor=event["tensor"]["name"],
        count=event["tensor"]["count"],
        position=tuple(event["tensor"]["position"]),
        in_input=event["in_input"],
        in_graph=event["in_graph"],
        device=None if event["on_cpu"] else event["device"],
        infinite_inputs=[_infinite_input_of(value) for value in event["infinite_inputs"]],
        caller=event["caller"],
        stack=optional(stack_of, event["stack"]),
        report=event["report"],
    )

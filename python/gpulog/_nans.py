"""The event of `nans=True`."""

from dataclasses import dataclass
from typing import Any

from ._details import Operator, Stack, operator_of, optional, stack_of


@dataclass(frozen=True)
class InfiniteInput:
    """An input that had infinities, of the operator that made the first NaN."""

    name: str
    count: int
    position: tuple[int, ...]
    """The index of the infinity that comes first in memory."""
    source: Operator | None
    """The first call whose result had the infinity. None if that was made where gpulog can't see."""
    place: str | None
    """Your own line that made that call, as the report shows it."""


@dataclass(frozen=True)
class FirstNan:
    """The first NaN of a process. `str` gives the whole report."""

    operator: Operator
    """The call that made it, or with `in_input` the first that was given it."""
    tensor: str
    """The name of the result or the input that has it, such as "result" or "self[3]"."""
    count: int
    position: tuple[int, ...]
    """The index of the NaN that comes first in memory."""
    in_input: bool
    """Whether it was made where gpulog can't see, so that `operator` is innocent."""
    in_graph: bool
    """Whether it came in the replay of a CUDA graph. `stack` is then that of the capture."""
    device: int | None
    """None for a tensor on the CPU."""
    infinite_inputs: list[InfiniteInput]
    caller: str | None
    """The line of your own code that made the call, as "file:line"."""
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

"""Triton's `device_print` as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._native import Array


@dataclass(frozen=True, eq=False)
class Tensor:
    """One operand of one `tl.device_print`, in one program."""

    name: str
    program: tuple[int, int, int]
    values: NDArray[Any]
    """In the type that `printf` widens them to, and exact unless `doubt` is set. If any are missing it is masked."""
    operand: int
    """Its place among the print's operands."""
    kernel: str | None
    may_be_incomplete: bool
    """After a loss or a filter, elements may be missing or be of another round of a loop, and the shape too small."""
    doubt: str | None = None
    """Why the numbers may not be the tensor's values, where Triton prints several types alike."""

    def __str__(self) -> str:
        operand = f" (operand {self.operand})" if self.operand else ""
        gaps = ", may be incomplete" if self.may_be_incomplete else ""
        name = self.name if self.name.isprintable() else repr(self.name)
        doubt = f"\nmay be wrong: {self.doubt}" if self.doubt else ""
        return f"pid {self.program} {name}{operand}, shape {self.values.shape}{gaps}:\n{self.values}{doubt}"


def tensor_of(array: Array, *, is_doubtful: bool) -> Tensor:
    import numpy

    words = numpy.frombuffer(array["values"], "float64" if array["dtype"] == "float64" else "int64")
    values = words.astype(array["dtype"]).reshape(array["shape"])
    missing = ~numpy.frombuffer(array["present"], bool).reshape(array["shape"])
    has_gaps = bool(missing.any())
    return Tensor(
        name=array["name"],
        program=array["program"],
        values=numpy.ma.MaskedArray(values, missing) if has_gaps else values,
        operand=array["operand"],
        kernel=array["kernel"],
        may_be_incomplete=is_doubtful or has_gaps or not array["has_all_threads"],
        doubt=array["doubt"],
    )

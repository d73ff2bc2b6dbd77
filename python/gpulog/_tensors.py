"""`log_tensor` and Triton's `device_print` as arrays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._native import Array, Logged


@dataclass(frozen=True)
class TensorSummary:
    """What `log_tensor` has found in a whole tensor, however large."""

    dtype: str
    """PyTorch's name for it, such as "bfloat16"."""
    shape: tuple[int, ...]
    min: float | None
    """Of the elements that are no NaN, or None if there are none. It is an int or a bool in such a tensor."""
    max: float | None
    nans: int
    infinities: int


@dataclass(frozen=True, eq=False)
class Tensor:
    """One call of `log_tensor`; or one operand of one `tl.device_print`, in one program."""

    name: str
    program: tuple[int, int, int]
    values: NDArray[Any]
    """Exact unless `doubt` is set.

    From Triton they have the type that `printf` widens them to, and any that are missing are masked. From `log_tensor`
    they have the tensor's type, or float32 if NumPy lacks that. Of a large tensor they are only the first, flattened.
    """
    operand: int
    """Its place among the print's operands."""
    kernel: str | None
    may_be_incomplete: bool
    """After a loss or a filter, elements may be missing or be of another round of a loop, and the shape too small.

    From `log_tensor`, it is set exactly if `values` has only the first elements.
    """
    doubt: str | None = None
    """Why the numbers may not be the tensor's values, where Triton prints several types alike."""
    summary: TensorSummary | None = None
    """Set for `log_tensor`, whose `program` and `operand` are zeros."""

    def __str__(self) -> str:
        name = self.name if self.name.isprintable() else repr(self.name)
        if self.summary is not None:
            count = math.prod(self.summary.shape)
            cut = f", only the first {self.values.size:,} of {count:,} values" if self.may_be_incomplete else ""
            return f"{name}: {self.summary.dtype} {list(self.summary.shape)}{cut}:\n{self.values}"
        operand = f" (operand {self.operand})" if self.operand else ""
        gaps = ", may be incomplete" if self.may_be_incomplete else ""
        doubt = f"\nmay be wrong: {self.doubt}" if self.doubt else ""
        return f"pid {self.program} {name}{operand}, shape {self.values.shape}{gaps}:\n{self.values}{doubt}"


def _logged_tensor(logged: Logged) -> Tensor:
    import numpy

    # An extension can teach NumPy the other types, but the result is to be the same without it.
    dtype = "float32" if logged["dtype"].startswith(("bfloat", "float8")) else logged["dtype"]
    values = numpy.frombuffer(logged["values"], logged["widened_dtype"]).astype(dtype)
    extremes = numpy.frombuffer(logged["extremes"], logged["widened_dtype"])
    shape, count = tuple(logged["shape"]), math.prod(logged["shape"])
    least, most = extremes.astype(dtype).tolist() if logged["nans"] < count else (None, None)
    return Tensor(
        name=logged["name"],
        program=(0, 0, 0),
        values=values.reshape(shape) if values.size == count else values,
        operand=0,
        kernel=None,
        may_be_incomplete=values.size != count,
        summary=TensorSummary(logged["dtype"], shape, least, most, logged["nans"], logged["infinities"]),
    )


def tensor_of(array: Array | Logged, *, is_doubtful: bool) -> Tensor:
    import numpy

    if "extremes" in array:
        return _logged_tensor(array)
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

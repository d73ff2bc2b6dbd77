"""Converts the output of `log_tensor` and of Triton's `device_print` to NumPy arrays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._native import Array, Logged


@dataclass(frozen=True)
class TensorSummary:
    """Statistics that `log_tensor` computed over a whole tensor, including any elements that it did not keep.

    Attributes:
        dtype: PyTorch's name for the element type, such as "bfloat16".
        shape: The tensor's shape.
        min: The smallest element that is not NaN, or None if there is no such element. For an integer or bool tensor,
            the value is an int or a bool.
        max: The largest element, by the same rules as `min`.
        nans: The number of NaNs.
        infinities: The number of infinities, positive or negative.
    """

    dtype: str
    shape: tuple[int, ...]
    min: float | None
    max: float | None
    nans: int
    infinities: int


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor's values from one call of `log_tensor`, or from one operand of `tl.device_print` in one Triton program.

    Attributes:
        name: The name that was passed to `log_tensor`, or the prefix that was passed to `device_print`.
        program: The Triton program's ID on each of the three axes. Zeros for `log_tensor`.
        values: The elements as a NumPy array. They are exact unless `doubt` is set.
            From Triton, the array has the type that `printf` promotes the elements to, and missing elements are masked.
            From `log_tensor`, the array has the tensor's type, except that bfloat16 and fp8 become float32. For a
            large tensor, the array holds only the first elements, flattened.
        operand: The position among the operands of `device_print`, counted from 0. Always 0 for `log_tensor`.
        kernel: The Triton kernel's name. None if the name is uncertain, and for `log_tensor`.
        may_be_incomplete: From Triton, True if messages may have been lost or filtered. Elements may then be missing
            or belong to another loop iteration, and the shape may be too small.
            From `log_tensor`, True if `values` holds only the first elements.
        doubt: Triton prints some types ambiguously. In that case, an explanation of why `values` may be wrong.
            Otherwise None.
        summary: From `log_tensor`, statistics of the whole tensor. None for Triton.
    """

    name: str
    program: tuple[int, int, int]
    values: NDArray[Any]
    operand: int
    kernel: str | None
    may_be_incomplete: bool
    doubt: str | None = None
    summary: TensorSummary | None = None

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

    # An extension can add these types to NumPy, but the result must not depend on whether it is installed.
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

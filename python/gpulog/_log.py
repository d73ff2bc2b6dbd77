"""The base class of `Capture` and `LogFile`."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING

from . import _native
from ._events import KernelError, Lost, Notice, other_event
from ._nans import FirstNan
from ._native import Batch, Message
from ._tensors import Tensor, tensor_of

if TYPE_CHECKING:
    import pyarrow

# Held while any log grows, so that threads which share one neither repeat nor reorder its messages.
growing = threading.RLock()
os.register_at_fork(before=growing.acquire, after_in_parent=growing.release, after_in_child=growing.release)


class Log:
    """The messages, failures and other events from GPU kernels. `capture` and `open` return a `Log`."""

    def __init__(self) -> None:
        self._batches: list[Batch] = []
        self._messages: list[Message] = []
        self._unpacked = 0

    def _all_batches(self) -> list[Batch]:
        return self._batches

    def _is_partial(self) -> bool:
        """Returns True if messages may be missing that `losses` does not count."""
        return False

    @property
    def messages(self) -> list[Message]:
        """Every `Message`. Messages from one GPU thread are in order. Those from different threads can interleave."""
        batches = self._all_batches()
        with growing:
            for batch in batches[self._unpacked :]:
                self._messages += batch.messages()
                self._unpacked += 1
        return self._messages

    @property
    def errors(self) -> list[KernelError]:
        """A `KernelError` for each kernel failure, oldest first."""
        return [event for event in map(other_event, self._all_batches()) if isinstance(event, KernelError)]

    @property
    def nans(self) -> list[FirstNan]:
        """The `FirstNan` that `enable(nans=True)` found, as a list of one item. Empty if no NaN was found."""
        return [event for event in map(other_event, self._all_batches()) if isinstance(event, FirstNan)]

    @property
    def losses(self) -> list[Lost]:
        """A `Lost` for each group of lost messages.

        Messages that a filter excludes don't count as lost, except those that exceed the filter's `limit=`.
        """
        return [event for event in map(other_event, self._all_batches()) if isinstance(event, Lost)]

    @property
    def notices(self) -> list[Notice]:
        """gpulog's own warnings about the log, for example that it skipped data written by a newer release."""
        return [event for event in map(other_event, self._all_batches()) if isinstance(event, Notice)]

    def tensors(self) -> list[Tensor]:
        """Returns a `Tensor` for each call of `log_tensor` and for each array that Triton's `device_print` printed.

        The list is ordered by kernel launch, then by Triton program, and then by print.

        Raises:
            ImportError: The log holds a tensor, and NumPy is not installed.
        """
        tensors = _native.Tensors()
        for batch in self._all_batches():
            tensors.add_with_logged(batch)
        is_doubtful = self._is_partial() or bool(self.losses or self.errors)
        return [tensor_of(array, is_doubtful=is_doubtful) for array in tensors.take()]

    def to_arrow(self) -> pyarrow.Table:
        """Returns the messages as a `pyarrow.Table` with one row each, for `.to_pandas()` or `polars.from_arrow`.

        Arguments that are numbers or strings are in the columns `arg0`, `arg1` and so on. If messages have different
        types at one position, each type gets its own column, such as `arg0_int64` and `arg0_float64`.

        Raises:
            ImportError: pyarrow is not installed.
        """
        import pyarrow

        batches = self._all_batches()
        rows, table = sum(map(len, batches)), {}
        for name, kind, buffers in _native.columns(batches):
            arrow_type = pyarrow.timestamp("ns", "UTC") if name == "time" else pyarrow.type_for_alias(kind)
            table[name] = pyarrow.Array.from_buffers(arrow_type, rows, [pyarrow.py_buffer(one) for one in buffers])
        return pyarrow.table(table)

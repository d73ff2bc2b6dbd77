"""What a capture and a file have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _native
from ._events import KernelError, Lost, Notice, other_event
from ._nans import FirstNan
from ._native import Batch, Message
from ._tensors import Tensor, tensor_of

if TYPE_CHECKING:
    import pyarrow


class Log:
    """The events that kernels have sent. `capture` and `open` give one."""

    def __init__(self) -> None:
        self._batches: list[Batch] = []
        self._messages: list[Message] = []
        self._unpacked = 0

    def _all_batches(self) -> list[Batch]:
        return self._batches

    def _is_partial(self) -> bool:
        """Whether messages may be missing of which no loss tells."""
        return False

    @property
    def messages(self) -> list[Message]:
        """Every message. Each thread's are in its order, and threads have none."""
        for batch in self._all_batches()[self._unpacked :]:
            self._messages += batch.messages()
            self._unpacked += 1
        return self._messages

    @property
    def errors(self) -> list[KernelError]:
        """The kernels' failures, oldest first."""
        return [event for event in map(other_event, self._all_batches()) if isinstance(event, KernelError)]

    @property
    def nans(self) -> list[FirstNan]:
        """What `nans=True` has found: the first NaN of the process, or nothing."""
        return [event for event in map(other_event, self._all_batches()) if isinstance(event, FirstNan)]

    @property
    def losses(self) -> list[Lost]:
        """The messages that are missing. Those that a filter leaves out are no loss, but for its `limit`."""
        return [event for event in map(other_event, self._all_batches()) if isinstance(event, Lost)]

    @property
    def notices(self) -> list[Notice]:
        """What gpulog has to say about the log, such as that it has skipped parts from a newer release."""
        return [event for event in map(other_event, self._all_batches()) if isinstance(event, Notice)]

    def tensors(self) -> list[Tensor]:
        """`log_tensor` and Triton's `device_print` as NumPy arrays: by launch, by program, and then by print."""
        tensors = _native.Tensors()
        for batch in self._all_batches():
            tensors.add_with_logged(batch)
        is_doubtful = self._is_partial() or bool(self.losses or self.errors)
        return [tensor_of(array, is_doubtful=is_doubtful) for array in tensors.take()]

    def to_arrow(self) -> pyarrow.Table:
        """The messages as a table, for `.to_pandas()` or `polars.from_arrow`. It needs pyarrow.

        Arguments that are numbers or strings are in `arg0`, `arg1` and so on. Where messages differ in a position's
        type, it has a column for each, as in `arg0_int64` and `arg0_float64`.
        """
        import pyarrow

        batches = self._all_batches()
        rows, table = sum(map(len, batches)), {}
        for name, kind, buffers in _native.columns(batches):
            arrow_type = pyarrow.timestamp("ns", "UTC") if name == "time" else pyarrow.type_for_alias(kind)
            table[name] = pyarrow.Array.from_buffers(arrow_type, rows, [pyarrow.py_buffer(one) for one in buffers])
        return pyarrow.table(table)
